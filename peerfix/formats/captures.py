"""Capture files and streams: pcap, pcapng and btsnoop."""

import io
import logging
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import dpkt

from peerfix.formats import frames
from peerfix.shared.adverts import Advert
from peerfix.shared.errors import InputError

MAX_RECORD_BYTES = 1 << 20
_PCAP_MAGICS = tuple(map(bytes.fromhex, ("a1b2c3d4", "d4c3b2a1", "a1b23c4d", "4d3cb2a1")))
_PCAPNG_MAGIC, _BTSNOOP_MAGIC = bytes.fromhex("0a0d0d0a"), b"btsnoop\0"
_LINK_TYPES = {
    201: frames.uart_with_direction,
    254: frames.linux_monitor,
    256: frames.with_rf_header,
    272: frames.nordic,
}
_BTSNOOP_BARE, _BTSNOOP_UART, _BTSNOOP_MONITOR = 1001, 1002, 2001
_BTSNOOP_EPOCH = 0x00DCDDB30F2F8000  # microseconds from its year 0 to 1970
_log = logging.getLogger(__name__)

Decoder = Callable[[float, bytes], Iterator[Advert]]
Records = Iterator[tuple[float, bytes]]


def is_capture(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8).startswith((*_PCAP_MAGICS, _PCAPNG_MAGIC, _BTSNOOP_MAGIC))


class _Exact:
    """A stream that never asks for much memory and notes a record that ends early; dpkt does neither."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.magic = stream.read(8)
        self._unread = io.BytesIO(self.magic)
        self.offset = 0

    def read(self, size: int) -> bytes:
        if not 0 <= size <= MAX_RECORD_BYTES:
            raise ValueError("impossible length")
        data = self._unread.read(size)
        data += self._stream.read(size - len(data))
        self.offset += len(data)
        if 0 < len(data) < size:
            raise EOFError
        return data


def read_capture(stream: BinaryIO, path: Path, skipped: Counter[str]) -> Iterator[Advert]:
    """The advertisements, as they come. Damage ends them with a warning; `skipped` counts bad frames."""
    source = _Exact(stream)
    damage = (EOFError, ValueError, struct.error, dpkt.Error)
    try:
        records, decode = _open_btsnoop(source, path) if source.magic == _BTSNOOP_MAGIC else _open_pcap(source, path)
    except damage:
        raise InputError("this is not a pcap, pcapng or btsnoop capture, or its header is damaged", path) from None
    count = 0
    try:
        for time, frame in records:
            count += 1
            try:
                yield from decode(time, frame)
            except frames.DroppedFrameError as reason:
                skipped[str(reason)] += 1
    except damage:
        _log.warning(
            "%s: cut off or damaged near byte %d; kept the %d packets before that.", path, source.offset, count
        )


def _open_pcap(source: _Exact, path: Path) -> tuple[Records, Decoder]:
    reader = (dpkt.pcapng if source.magic.startswith(_PCAPNG_MAGIC) else dpkt.pcap).Reader(source)
    link_type = reader.datalink()
    if link_type not in _LINK_TYPES:
        cause = f"link type {link_type} has no Bluetooth LE levels that peerfix can read"
        raise InputError(
            f"{cause}; it reads 201 and 254 (an adapter), 272 (nRF Sniffer), 256 (Ubertooth) and btsnoop", path
        )
    return ((float(time), frame) for time, frame in reader), _LINK_TYPES[link_type]


def _open_btsnoop(source: _Exact, path: Path) -> tuple[Records, Decoder]:
    version, kind = struct.unpack(">8xII", source.read(16))
    if version != 1 or kind not in (_BTSNOOP_BARE, _BTSNOOP_UART, _BTSNOOP_MONITOR):
        raise InputError(f"btsnoop version {version} with data link {kind} is not supported", path)

    def events() -> Records:
        while header := source.read(24):
            length, flags, microseconds = struct.unpack(">4xII4xq", header)
            packet = source.read(length)
            time = (microseconds - _BTSNOOP_EPOCH) / 1e6
            if kind == _BTSNOOP_UART:
                yield time, frames.uart_event(packet)
            else:  # a received event has flags 3 in the one, and opcode 3 in the other
                yield time, packet if flags & 0xFFFF == 3 else b""

    return events(), frames.hci_event
