"""Write a commented site file to fill in. Or make one from the ESPresense nodes, Theengs and OpenMQTTGateway
gateways and Home Assistant proxies that are on a broker, with a room for each."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from peerfix.cli import gateway_options, options
from peerfix.formats.files import replacing
from peerfix.formats.site_file import TEMPLATE, parse_site
from peerfix.shared.errors import BrokerError, InputError

_TEMPLATE_ADVICE = ". Put your own anchors in it. (With proxies or ESPresense nodes, use --from-broker instead.)"
_NO_DEVICES = """
# Each device to locate needs an entry like this. `peerfix scan --gateways` prints them.
# [devices.keys]
# name = "Keys"
# identities = ["AA:BB:CC:DD:EE:FF"]
"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("path", type=Path, nargs="?", default=Path("site.toml"), help="a file or folder (site.toml)")
    parser.add_argument("--from-broker", action="store_true", help="take the gateways and named devices on a broker")
    options.add_duration(parser, 15)
    gateway_options.add_gateways(parser)


def run(arguments: Namespace) -> None:
    path = arguments.path / "site.toml" if arguments.path.is_dir() else arguments.path
    if path.is_file():
        raise InputError("this exists already, and was left as it is", path)
    text, summary = _from_broker(arguments) if arguments.from_broker else (TEMPLATE, _TEMPLATE_ADVICE)
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
    print(f"Wrote {path}{summary}")


def _from_broker(arguments: Namespace) -> tuple[str, str]:
    from peerfix.formats.site_writing import format_site

    site = gateway_options.survey_from(arguments).new_site(options.broker_from(arguments).site_name or "home")
    if not site.anchors:
        raise BrokerError(
            f"no gateway was heard on {options.other_broker_from(arguments)}. Name their broker with --broker or "
            "--credentials. ESPHome proxies need the peerfix integration, and an OpenMQTTGateway --duration 70."
        )
    text = format_site(site) + _NO_DEVICES * (not site.devices)
    parse_site(text, Path("the site made from the broker"))
    lines = [f"  anchor {name}, in {site.rooms[anchor.room or ''].name}" for name, anchor in site.anchors.items()]
    lines += [f"  device {name}" for name in site.devices] or ["  no device yet; the file says how to add one"]
    return text, "\n".join([":", *lines, "Run `peerfix bridge` to use them."])
