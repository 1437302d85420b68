"""Check this device's site, radio, credentials and broker, then the health of the whole fleet, and say how to mend
each fault. With a viewer's credentials, or no id, only the fleet is checked. The exit code is 1 if there is a fault."""

from argparse import ArgumentParser, Namespace

from peerfix.cli import options
from peerfix.cli.radio import add_radio
from peerfix.cli.verdicts import doctor_from, report


def configure(parser: ArgumentParser) -> None:
    options.add_site(parser)
    options.add_id(parser)
    options.add_broker(parser)
    options.add_duration(parser, 5)
    add_radio(parser)
    parser.add_argument("--only", choices=("device", "fleet"), help="check this alone; the fleet takes 12 to 25 s")
    parser.add_argument("--json", action="store_true", help="print one JSON object, for monitoring")
    parser.add_argument("--strict", action="store_true", help="let a warning fail too")


def run(arguments: Namespace) -> None:
    doctor = doctor_from(arguments, only=arguments.only, sniffer=arguments.sniffer, seconds=arguments.duration)
    report(doctor, as_json=arguments.json, strict=arguments.strict)
