"""From a captured frame to the advertisements in it, for sniffers' link layers and for HCI.

Each decoder raises `DroppedFrameError` with the reason for a frame that cannot be trusted, and yields
nothing for one that is no advertisement. Section numbers are of the Bluetooth Core Specification.
"""

import struct
from collections.abc import Iterator

from peerfix.shared.adverts import Advert
from peerfix.shared.observations import CHANNELS

BAD_CRC, MALFORMED, NO_LEVEL = "bad CRC", "malformed packet", "no RSSI"
_ADVERTISING_ACCESS_ADDRESS = bytes.fromhex("d6be898e")
_ADVERTS_WITH_DATA, _DIRECTED, _EXTENDED = (0, 2, 4, 6), 1, 7  # PDU types: vol 6, part B, 2.3
_CODED_PHY = 2
_RF_CHANNELS = {0: 37, 12: 38, 39: 39}  # by frequency, to the advertising channels' indices
_RF_DEWHITENED, _RF_LEVEL_VALID, _RF_CRC_CHECKED, _RF_CRC_VALID = 0x0001, 0x0002, 0x0400, 0x0800
_LE_META_EVENT, _LEGACY_REPORTS, _EXTENDED_REPORTS = 0x3E, 0x02, 0x0D


class DroppedFrameError(ValueError):
    pass


def _crc_step(value: int) -> int:
    for _ in range(8):
        value = value >> 1 ^ (0xDA6000 if value & 1 else 0)
    return value


_CRC_TABLE = [_crc_step(byte) for byte in range(256)]


def advertising_crc(pdu: bytes) -> bytes:
    """Vol 6, part B, 3.1.1, with the bits reflected as they are in a capture."""
    crc = 0xAAAAAA
    for byte in pdu:
        crc = crc >> 8 ^ _CRC_TABLE[(crc ^ byte) & 0xFF]
    return crc.to_bytes(3, "little")


def nordic(time: float, frame: bytes) -> Iterator[Advert]:
    """Link type 272, the nRF Sniffer's: a board id, a six-byte header, then the packet's own."""
    if len(frame) < 17:
        return
    if frame[6] in (0x02, 0x06):  # the two ids of a received packet
        length, flags, channel, loss = frame[7:11]
        if not flags & 1:
            raise DroppedFrameError(BAD_CRC)
        coded = flags >> 4 & 7 == _CODED_PHY
        yield from _link_layer(time, frame[7 + length :], -loss, channel if channel in CHANNELS else None, coded, False)


def with_rf_header(time: float, frame: bytes) -> Iterator[Advert]:
    """Link type 256, which Ubertooth and Sniffle write."""
    if len(frame) < 10:
        raise DroppedFrameError(MALFORMED)
    frequency, rssi, flags = struct.unpack_from("<Bb6xH", frame)
    if not flags & _RF_DEWHITENED or flags & (_RF_CRC_CHECKED | _RF_CRC_VALID) == _RF_CRC_CHECKED:
        raise DroppedFrameError(BAD_CRC)
    if not flags & _RF_LEVEL_VALID:
        raise DroppedFrameError(NO_LEVEL)
    unchecked = not flags & _RF_CRC_CHECKED  # Ubertooth leaves that to the reader
    yield from _link_layer(time, frame[10:], rssi, _RF_CHANNELS.get(frequency), flags >> 14 == _CODED_PHY, unchecked)


def _link_layer(
    time: float, packet: bytes, rssi: int, channel: int | None, coded: bool, check: bool
) -> Iterator[Advert]:
    if not packet.startswith(_ADVERTISING_ACCESS_ADDRESS):
        return
    pdu = packet[4 + coded :]  # the coded PHY has a coding indicator after the access address
    end = 2 + (pdu[1] if len(pdu) > 1 else 0)
    if check and advertising_crc(pdu[:end]) != pdu[end : end + 3]:
        raise DroppedFrameError(BAD_CRC)
    if len(pdu) < end:
        raise DroppedFrameError(MALFORMED)
    kind, body = pdu[0] & 0x0F, pdu[2:end]
    if kind in _ADVERTS_WITH_DATA:
        address, data = body[:6], body[6:]
    elif kind == _DIRECTED:
        address, data = body[:6], b""
    elif kind == _EXTENDED and len(body) > 1 and body[0] & 0x3F and body[1] & 1:  # it names its advertiser
        address, data = body[2:8], body[1 + (body[0] & 0x3F) :]
    else:
        return
    if len(address) < 6:
        raise DroppedFrameError(MALFORMED)
    yield Advert(time, address[::-1].hex(":"), rssi, channel, data)


def uart_event(packet: bytes) -> bytes:
    """The event in a packet of the UART transport (vol 4, part A, 2), or nothing."""
    return packet[1:] if packet.startswith(b"\x04") else b""


def uart_with_direction(time: float, frame: bytes) -> Iterator[Advert]:
    """Link type 201, Wireshark's `bluetooth0`: four bytes of direction, then a UART packet."""
    return hci_event(time, uart_event(frame[4:]))


def linux_monitor(time: float, frame: bytes) -> Iterator[Advert]:
    """Link type 254, Wireshark's `bluetooth-monitor`: an adapter's number and an opcode, of which 3 is an event."""
    return hci_event(time, frame[4:] if frame[2:4] == b"\x00\x03" else b"")


def hci_event(time: float, event: bytes) -> Iterator[Advert]:
    """LE Advertising Reports and LE Extended Advertising Reports: vol 4, part E, 7.7.65.2 and 13."""
    if len(event) < 4 or event[0] != _LE_META_EVENT or event[2] not in (_LEGACY_REPORTS, _EXTENDED_REPORTS):
        return
    at = 4
    try:
        for _ in range(event[3]):
            if event[2] == _LEGACY_REPORTS:
                address, length = struct.unpack_from("<2x6sB", event, at)
                data, rssi = struct.unpack_from(f"<{length}sb", event, at + 9)
                at += 10 + length
            else:
                address, rssi, length = struct.unpack_from("<3x6s4xb9xB", event, at)
                (data,) = struct.unpack_from(f"{length}s", event, at + 24)
                at += 24 + length
            yield Advert(time, address[::-1].hex(":"), rssi, None, data)
    except struct.error:
        raise DroppedFrameError(MALFORMED) from None
