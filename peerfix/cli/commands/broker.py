"""Run a broker. With a set-up from `peerfix broker init`, that is Mosquitto for the network, with TLS and
passwords. Without one it is the embedded broker, which has neither and listens on 127.0.0.1 only."""

import asyncio
import socket
from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path
from typing import get_args

from peerfix.broker.mosquitto import run_mosquitto, write_configuration
from peerfix.broker.setup import MEMBERS_FILE, Role, Setup
from peerfix.cli.options import whole_number
from peerfix.cli.serving import serve
from peerfix.formats.site_file import load_site

_FOLDER = Path("peerfix-broker")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=whole_number(0, 65535), help="run the embedded broker here; 0 is any (1883)")
    actions = parser.add_subparsers(dest="action", title="set-up", metavar="ACTION")
    init = actions.add_parser("init", help="write a set-up for the network")
    init.add_argument("--site", type=Path, default=Path("site.toml"), metavar="FILE", help="(site.toml)")
    init.add_argument("--host", action="append", default=[], help="how devices reach this machine (its name.local)")
    init.add_argument("--port", type=whole_number(1, 65535), default=8883, help="(8883)")
    init.add_argument("--bind", default="", metavar="ADDRESS", help="listen on this address only (all)")
    add = actions.add_parser("add", help="let a member in, and write its one file")
    add.add_argument("id")
    add.add_argument("--role", choices=get_args(Role), default="device", help="(device)")
    add.add_argument("--track", action="append", default=[], metavar="ID", help="a tag or gateway that it speaks for")
    revoke = actions.add_parser("revoke", help="shut a member out, at once if the broker is running")
    revoke.add_argument("id")
    for command in (parser, init, add, revoke):
        default = None if command is parser else SUPPRESS
        command.add_argument("--dir", type=Path, default=default, metavar="FOLDER", help=f"the set-up ({_FOLDER})")


def run(arguments: Namespace) -> None:
    folder = arguments.dir or _FOLDER
    if arguments.action == "init":
        _init(folder, arguments)
    elif arguments.action == "add":
        path = Setup(folder).add(arguments.id, arguments.role, arguments.track)
        print(f"Wrote {path}. Move it to that machine, and pass it there with --credentials.")
    elif arguments.action == "revoke":
        Setup(folder).revoke(arguments.id)
        print(f"Revoked {arguments.id}.")
    elif arguments.dir or (arguments.port is None and (folder / MEMBERS_FILE).exists()):
        setup = Setup(folder)
        print(f"Starting Mosquitto for {setup.url}", flush=True)
        serve(run_mosquitto(setup))
    else:
        serve(_embedded(1883 if arguments.port is None else arguments.port))


def _init(folder: Path, arguments: Namespace) -> None:
    name = socket.gethostname().split(".")[0]
    hosts = [*arguments.host, f"{name}.local", name, "localhost", "127.0.0.1"]
    setup = Setup.create(folder, load_site(arguments.site).topic_name, hosts, arguments.port, arguments.bind)
    viewer, replay = setup.add("viewer", "viewer"), setup.add("replay", "replay")
    write_configuration(setup)
    print(
        f"Wrote a set-up for {setup.url} to {folder}.\n"
        f"  {viewer}  reads everything, for watch, record and map\n"
        f"  {replay}  is for replays\n"
        "Add each device with `peerfix broker add ID`, and start with `peerfix broker`."
    )


async def _embedded(port: int) -> None:
    from peerfix.broker.embedded import embedded_broker  # amqtt is slow to load

    async with embedded_broker(port) as url:
        print(f"Listening on {url}", flush=True)
        await asyncio.Event().wait()
