"""Options that choose where packets come from."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from peerfix.radio import bluetooth
from peerfix.radio.sources import Packet


def add_radio(parser: ArgumentParser) -> None:
    parser.add_argument("--adapter", metavar="NAME", help="the Bluetooth adapter on Linux, such as hci1 (the first)")
    parser.add_argument("--sniffer", type=Path, metavar="PIPE", help="listen to a live pcap stream instead; - is stdin")


async def listen(arguments: Namespace, seconds: float) -> list[Packet]:
    return await bluetooth.listen(arguments.adapter, arguments.sniffer, seconds)
