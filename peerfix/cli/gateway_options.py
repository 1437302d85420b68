"""Options of the commands that listen to other systems' gateways."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

from peerfix.cli import options

if TYPE_CHECKING:
    from peerfix.services.gateway_survey import GatewaySurvey


def add_gateways(parser: ArgumentParser) -> None:
    options.add_broker(parser)
    options.add_other_broker(parser, "the gateways")
    parser.add_argument(
        "--base-topic",
        action="append",
        default=[],
        type=_base_topic,
        metavar="TOPIC",
        help="look for Theengs and OpenMQTTGateway gateways under this alone (any of one or two levels)",
    )


def survey_from(arguments: Namespace) -> "GatewaySurvey":
    from peerfix.services.gateway_survey import survey
    from peerfix.shared import tasks

    return tasks.run(survey(options.other_broker_from(arguments), arguments.duration, arguments.base_topic))


def _base_topic(text: str) -> str:
    if not text.strip("/") or {"#", "+"} & set(text) or not text.isprintable() or len(text) > 1000:
        raise ArgumentTypeError("must be the levels before a gateway's name, such as home, with no wildcard")
    return text
