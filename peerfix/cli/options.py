"""Options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from peerfix.shared.errors import InputError, quote

if TYPE_CHECKING:
    from peerfix.broker.mqtt import MqttBroker
    from peerfix.broker.site_feed import SiteFeed
    from peerfix.shared.site import Site

_SITE_NOT_GIVEN = Path("site.toml")  # told from a typed site.toml by its identity


def whole_number(low: int, high: int = 2**32 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise ArgumentTypeError(f"must be a whole number from {low} to {high}")
        return int(text)

    return parse


def add_seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=whole_number(0), default=0, help="the same seed gives the same result (0)")


def add_site(parser: ArgumentParser) -> None:
    summary = "a site file, in place of the one that the broker serves (site.toml, if it serves none)"
    parser.add_argument("--site", type=Path, default=_SITE_NOT_GIVEN, metavar="FILE", help=summary)


def site_is_given(arguments: Namespace) -> bool:
    return arguments.site is not _SITE_NOT_GIVEN


def following_site(
    arguments: Namespace, pictures: bool = False, patient: bool = True, check: bool = True
) -> "AbstractAsyncContextManager[SiteFeed]":
    from peerfix.broker import site_finder

    broker, given = broker_from(arguments), site_is_given(arguments)
    return site_finder.following_site(
        broker, arguments.site, given=given, pictures=pictures, patient=patient, check=check
    )


def site_from(arguments: Namespace) -> "Site":
    """The site as it is now, for a command that does not follow edits."""
    from peerfix.shared.tasks import run

    async def fetch() -> "Site":
        async with following_site(arguments, patient=False) as feed:
            return feed.site

    return run(fetch())


def add_id(parser: ArgumentParser) -> None:
    parser.add_argument("--id", help="this device, or the anchor that it is (the name in --credentials)")


def add_duration(parser: ArgumentParser, default: int | None) -> None:
    parser.add_argument(
        "--duration", type=whole_number(1), default=default, metavar="S", help=f"seconds ({default or 'no end'})"
    )


def add_broker(
    parser: ArgumentParser, summary: str = "mqtt:// or mqtts://; commas between a cluster's (mqtt://127.0.0.1:1883)"
) -> None:
    parser.add_argument("--broker", metavar="URL", help=summary)
    parser.add_argument(
        "--credentials", type=Path, metavar="FILE", help="from `peerfix broker add`; names the broker too"
    )


def add_replay_broker(parser: ArgumentParser, default: str) -> None:
    add_broker(parser, f"a broker's URL, `embedded`, or `memory` for no sockets ({default})")
    parser.set_defaults(default_broker=default)  # not that of --broker, which would override the credentials'


def broker_from(arguments: Namespace) -> "MqttBroker":
    from peerfix.broker.mqtt import MqttBroker

    return MqttBroker(arguments.broker, arguments.credentials)


def add_other_broker(parser: ArgumentParser, user: str) -> None:
    parser.add_argument("--their-broker", metavar="URL", help=f"the broker of {user}, if it is another one")
    parser.add_argument("--their-credentials", type=Path, metavar="FILE", help="for that broker")


def other_broker_from(arguments: Namespace) -> "MqttBroker":
    from peerfix.broker.mqtt import MqttBroker

    theirs = arguments.their_broker, arguments.their_credentials
    return MqttBroker(*theirs) if any(theirs) else broker_from(arguments)


def tags_from(arguments: Namespace, feed: "SiteFeed") -> list[str]:
    tags = [feed.site.resolve(tag) or tag for tag in arguments.track]
    for tag in tags:
        if tag not in feed.site.devices:
            raise InputError(f"to track {quote(tag)}, list it as [devices.ID] with its identities", feed.where)
    return tags


def replay_broker_from(arguments: Namespace) -> "str | MqttBroker":
    return broker_from(arguments) if arguments.credentials else arguments.broker or arguments.default_broker


def checked_id(site: "Site", name: str) -> str:
    try:
        return site.id_of(name)
    except ValueError as error:
        raise InputError(str(error)) from None


def id_from(arguments: Namespace, site: "Site") -> str:
    from peerfix.broker.credentials import load_credentials

    if not (arguments.id or arguments.credentials):
        raise InputError("say which device this is, with --id")
    return checked_id(site, arguments.id or load_credentials(arguments.credentials).username)
