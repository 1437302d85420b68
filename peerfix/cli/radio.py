"""Options that choose where packets come from, and listening to them for a while."""

import asyncio
import os
import stat
import sys
from argparse import ArgumentParser, Namespace
from contextlib import aclosing, suppress
from pathlib import Path

from peerfix.radio import sources
from peerfix.radio.sources import Packet, Source
from peerfix.shared.observations import is_possible

_MAX_PACKETS = 1_000_000


def add_radio(parser: ArgumentParser) -> None:
    parser.add_argument("--adapter", metavar="NAME", help="the Bluetooth adapter on Linux, such as hci1 (the first)")
    parser.add_argument("--sniffer", type=Path, metavar="PIPE", help="listen to a live pcap stream instead; - is stdin")


def radio_source(arguments: Namespace) -> Source:
    if arguments.sniffer:
        return sources.sniffed(arguments.sniffer)
    from peerfix.radio.scanner import scan  # bleak is only loaded where it is used

    return scan(arguments.adapter)


def input_is_piped() -> bool:
    mode = os.fstat(sys.stdin.fileno()).st_mode if sys.stdin else 0
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode) or stat.S_ISSOCK(mode)


async def listen(arguments: Namespace, seconds: float) -> list[Packet]:
    """Raises `RadioError` at once if the adapter cannot scan."""
    packets: list[Packet] = []

    def keep(packet: Packet) -> None:
        if is_possible(packet.rssi) and len(packets) < _MAX_PACKETS:
            packets.append(packet)

    if arguments.sniffer:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), aclosing(sources.sniffed(arguments.sniffer)) as source:
                async for packet in source:
                    keep(packet)
    else:
        from peerfix.radio.scanner import scanning

        async with scanning(arguments.adapter, keep):
            await asyncio.sleep(seconds)
    return packets
