"""Options that choose where packets come from."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from peerfix.radio import bluetooth, sources
from peerfix.radio.sources import Packet


def add_radio(parser: ArgumentParser) -> None:
    parser.add_argument("--adapter", metavar="NAME", help="the Bluetooth adapter on Linux, such as hci1 (the first)")
    parser.add_argument("--sniffer", type=Path, metavar="PIPE", help="listen to a live pcap stream instead; - is stdin")


async def listen(arguments: Namespace, seconds: float) -> list[Packet]:
    return await bluetooth.listen(arguments.adapter, arguments.sniffer, seconds)


input_is_piped = sources.input_is_piped


def radio_source(arguments: Namespace) -> sources.Source:
    from peerfix.radio.scanner import Scanner

    return sources.sniffed(arguments.sniffer) if arguments.sniffer else Scanner(arguments.adapter).packets()
