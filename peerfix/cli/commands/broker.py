"""Run a broker, and serve the site file to the fleet. With a set-up from `peerfix broker init`, that is Mosquitto for
the network, with TLS and passwords. Without one it is the embedded broker, which has neither and listens on 127.0.0.1
only."""

import logging
from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path
from typing import get_args

from peerfix.broker import enrolment
from peerfix.broker.members import AGENT_ROLES, Role
from peerfix.broker.mosquitto import confirm_in_force
from peerfix.broker.publishing import publish_site
from peerfix.broker.secured import run_secured
from peerfix.broker.setup import MEMBERS_FILE, Setup
from peerfix.cli import options
from peerfix.cli.options import whole_number
from peerfix.cli.serving import serve
from peerfix.shared import tasks
from peerfix.shared.errors import BrokerError, InputError

_FOLDER, _SITE = Path("peerfix-broker"), Path("site.toml")
_ANCHORS = "every anchor that has no identities and is no member yet"
_log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=whole_number(0, 65535), help="run the embedded broker here; 0 is any (1883)")
    actions = parser.add_subparsers(dest="action", title="set-up", metavar="ACTION")
    init = actions.add_parser("init", help="write a set-up for the network")
    init.add_argument("--host", action="append", default=[], help="how devices reach this machine (its name.local)")
    init.add_argument("--port", type=whole_number(1, 65535), default=8883, help="(8883)")
    init.add_argument("--bind", default="", metavar="ADDRESS", help="listen on this address only (all)")
    init.add_argument("--anchors", action="store_true", help=f"also add {_ANCHORS}")
    add = actions.add_parser("add", help="let members in, and write one file for each")
    add.add_argument("ids", nargs="*", metavar="ID")
    add.add_argument("--anchors", action="store_true", help=_ANCHORS)
    add.add_argument("--role", choices=get_args(Role), default="device", help="(device)")
    role = actions.add_parser("role", help="change what a member may do; its file stays good")
    role.add_argument("id")
    role.add_argument("role", choices=get_args(Role))
    revoke = actions.add_parser("revoke", help="shut a member out, at once if the broker is running")
    revoke.add_argument("id")
    listing = actions.add_parser("list", help="show the members, and who is online")
    publish = actions.add_parser("publish", help="serve a site file on another broker")
    options.add_broker(publish)
    publish.add_argument("--follow", action="store_true", help="keep running, and publish each edit")
    publish.add_argument(
        "--guarded", action="store_true", help="its access list is as docs/security.md says: serve keys, take edits"
    )
    for command in (add, role):
        command.add_argument(
            "--track", action="append", default=[], metavar="ID", help="a tag or gateway that it speaks for"
        )
    parser.add_argument("--site", type=Path, metavar="FILE", help=f"the file to serve (the set-up's, or {_SITE})")
    parser.add_argument("--dir", type=Path, metavar="FOLDER", help=f"the set-up ({_FOLDER})")
    for command in (init, publish):
        command.add_argument("--site", type=Path, default=SUPPRESS, metavar="FILE", help=f"({_SITE})")
    for command in (init, add, role, revoke, listing):
        command.add_argument("--dir", type=Path, default=SUPPRESS, metavar="FOLDER", help=f"the set-up ({_FOLDER})")


def run(arguments: Namespace) -> None:
    folder = arguments.dir or _FOLDER
    if arguments.action == "init":
        _init(folder, arguments)
    elif arguments.action == "publish":
        serve(_publish(arguments))
    elif arguments.action:
        {"add": _add, "role": _set_role, "revoke": _revoke, "list": _list}[arguments.action](Setup(folder), arguments)
    elif arguments.dir or (arguments.port is None and (folder / MEMBERS_FILE).exists()):
        setup = Setup(folder)
        serve(run_secured(setup, arguments.site, lambda: print(f"Mosquitto is running for {setup.url}", flush=True)))
    else:
        from peerfix.broker.embedded import run_embedded  # amqtt is slow to load

        port = 1883 if arguments.port is None else arguments.port
        serve(run_embedded(port, arguments.site, lambda url: print(f"Listening on {url}", flush=True)))


def _init(folder: Path, arguments: Namespace) -> None:
    setup = enrolment.initialise(folder, arguments.site or _SITE, arguments.host, arguments.port, arguments.bind)
    admin, viewer, replay = map(setup.credentials_file, setup.read().members)
    print(
        f"Wrote a set-up for {setup.url} to {folder}.\n"
        f"  {admin}  reads everything, and edits the site\n"
        f"  {viewer}  reads every position, for watch, record and map\n"
        f"  {replay}  is for replays"
    )
    if arguments.anchors:
        _print_files(setup.add(enrolment.unenrolled_anchors(setup, enrolment.current_site(setup))))
    print(f"Add devices with `peerfix broker add ID...`{' or `--anchors`' * (not arguments.anchors)}.")
    print("Start with `peerfix broker`, which serves the site file to them.")


def _add(setup: Setup, arguments: Namespace) -> None:
    if not (arguments.ids or arguments.anchors):
        raise InputError("say whom to add: ids, or --anchors")
    if arguments.anchors and arguments.role != "device":
        raise InputError("--anchors adds members of the role device")
    site = enrolment.current_site(setup)
    names = enrolment.as_in_site(site if arguments.role in AGENT_ROLES else None, arguments.ids)
    if arguments.anchors:
        names += [name for name in enrolment.unenrolled_anchors(setup, site) if name not in names]
    _print_files(setup.add(names, arguments.role, enrolment.as_in_site(site, arguments.track)))
    try:
        tasks.run(confirm_in_force(setup))
    except BrokerError as error:  # nobody is let in who should not be
        _log.warning("Not let in yet: %s.", error)


def _print_files(paths: list[Path]) -> None:
    for path in paths:
        print(f"Wrote {path}.")
    if paths:
        print("Move each file to its machine, and pass it there with --credentials.")
    else:
        print("No anchor was added: each is a member already, or has identities, as a beacon does. Name any such.")


def _set_role(setup: Setup, arguments: Namespace) -> None:
    tracks = enrolment.as_in_site(enrolment.current_site(setup), arguments.track)
    setup.set_role(arguments.id, arguments.role, tracks)
    speaks = f", and speaks for {', '.join(tracks)}" if tracks else ""
    _report_change(setup, arguments.id, f"{arguments.id} now has the role {arguments.role}{speaks}.")


def _revoke(setup: Setup, arguments: Namespace) -> None:
    setup.revoke(arguments.id)
    _report_change(setup, arguments.id, f"Revoked {arguments.id}.")


def _report_change(setup: Setup, name: str, success: str) -> None:
    try:
        running = tasks.run(confirm_in_force(setup))
    except BrokerError as error:
        raise BrokerError(f"the change is saved, but {name} STILL has its old permissions: {error}") from None
    print(success if running else f"{success} No broker runs on this machine now; this holds from its next start.")


def _list(setup: Setup, _: Namespace) -> None:
    site = enrolment.current_site(setup)
    presences, running = tasks.run(enrolment.presences(setup))
    width = max((len(presence.name) for presence in presences), default=0)
    for name, member, condition, hosts in presences:
        remarks = ["anchor"] if site and name in site.anchors else []
        remarks += [f"{verb} {', '.join(ids)}" for verb, ids in (("tracks", member.tracks), ("hosts", hosts)) if ids]
        print(f"{name:{width}}  {member.role:13}  {condition or '-':7}  {'; '.join(remarks)}".rstrip())
    if site and (missing := enrolment.unenrolled_anchors(setup, site)):
        print(f"Anchors that are no members: {', '.join(missing)}. `peerfix broker add --anchors` adds them.")
    if not running:
        print("The broker is not running.")


async def _publish(arguments: Namespace) -> None:
    broker, path = options.broker_from(arguments), arguments.site or _SITE
    keeper = await publish_site(broker, path, arguments.guarded)
    print(
        f"Published {path} on {broker}." if keeper else f"{path} has replaced the file that {broker} serves.",
        flush=True,
    )
    if keeper and arguments.follow:
        await keeper.run(broker)
