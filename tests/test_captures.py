import csv
import io
import struct
from collections import Counter
from pathlib import Path

import dpkt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ADDRESS, EDDYSTONE, IBEACON, NAMED_SITE, pcap, sniffed

import peerfix
from peerfix import InputError, Observation
from peerfix.cli.main import main
from peerfix.formats.captures import read_capture

RAW_ADDRESS = bytes.fromhex(ADDRESS.replace(":", ""))[::-1]


def read(content):
    skipped = Counter()
    return list(read_capture(io.BytesIO(content), Path("capture"), skipped)), skipped


def nordic(channel, loss, pdu, crc_ok=True):
    packet = bytes([10, crc_ok, channel, loss]) + bytes(6) + bytes.fromhex("d6be898e") + pdu + bytes(3)
    return struct.pack("<BHBHB", 0, len(packet), 3, 0, 2) + packet


def btsnoop(kind, *packets):
    time = 0x00DCDDB30F2F8000 + 1_500_000
    records = (struct.pack(">IIIIq", len(packet), len(packet), flags, 0, time) + packet for flags, packet in packets)
    return b"btsnoop\0" + struct.pack(">II", 1, kind) + b"".join(records)


def event(subevent, *reports):
    body = bytes([subevent, len(reports)]) + b"".join(reports)
    return bytes([0x3E, len(body)]) + body


def legacy(data, rssi):
    return b"\0\1" + RAW_ADDRESS + bytes([len(data)]) + data + struct.pack("b", rssi)


def extended(data, rssi):
    return b"\0\0\1" + RAW_ADDRESS + struct.pack("<BBBbbH7xB", 1, 0, 255, 127, rssi, 0, len(data)) + data


HCI = [event(2, legacy(IBEACON, -61), legacy(b"", -62)), event(13, extended(EDDYSTONE, -63), extended(b"", -64))]
CAPTURES = [
    pcap(256, [sniffed(12, -60, IBEACON)] * 3),
    pcap(272, [nordic(37, 60, b"\x40\x06" + RAW_ADDRESS)] * 3, dpkt.pcapng),
    btsnoop(2001, *((3, packet) for packet in HCI)),
]


@pytest.mark.parametrize(("kind", "prefix"), [(1002, b"\x04"), (2001, b"")], ids=["android", "btmon"])
def test_btsnoop_gives_legacy_and_extended_reports_but_not_commands(kind, prefix):
    adverts, _ = read(btsnoop(kind, (2, b"\x01" * len(prefix) + HCI[0]), *((3, prefix + packet) for packet in HCI)))
    assert [(advert.time, advert.address, advert.rssi) for advert in adverts] == [
        (1.5, ADDRESS, -n) for n in (61, 62, 63, 64)
    ]
    assert adverts[0].identities[0] == "ibeacon:000102030405060708090a0b0c0d0e0f:1:258"
    assert adverts[2].identities[0] == "eddystone:00010203040506070809:0a0b0c0d0e0f"


def test_sniffers_give_channels_and_drop_bad_checksums():
    good = sniffed(12, -60, IBEACON)
    adverts, skipped = read(pcap(256, [good, good[:30] + b"\xee" + good[31:], sniffed(39, -70, b"")]))
    assert ([(advert.channel, advert.rssi) for advert in adverts], skipped) == ([(38, -60), (39, -70)], {"bad CRC": 1})
    plain, scan_request = b"\x40\x06" + RAW_ADDRESS, b"\x43\x0c" + RAW_ADDRESS * 2
    auxiliary = bytes([7, 8 + len(EDDYSTONE), 7, 1]) + RAW_ADDRESS + EDDYSTONE
    frames = [
        nordic(37, 55, plain),
        nordic(37, 55, plain, False),
        nordic(38, 50, scan_request),
        nordic(9, 56, auxiliary),
    ]
    adverts, skipped = read(pcap(272, frames))
    assert [advert[1:] for advert in adverts] == [(ADDRESS, -55, 37, b""), (ADDRESS, -56, None, EDDYSTONE)]
    assert skipped == {"bad CRC": 1}


@pytest.mark.parametrize("content", CAPTURES, ids=["pcap", "pcapng", "btsnoop"])
def test_a_truncated_capture_keeps_its_good_part_and_says_so(content, caplog):
    assert read(content[:-5])[0] == read(content)[0][:2]
    assert "cut off" in caplog.text


@given(st.sampled_from(CAPTURES), st.integers(0, 400), st.binary(min_size=1, max_size=6))
def test_a_damaged_capture_is_refused_or_gives_whole_adverts(content, at, damage):
    at %= len(content)
    try:
        adverts, _ = read(content[:at] + damage + content[at + len(damage) :])
    except InputError:
        return
    assert all(len(advert.identities[-1]) == 17 for advert in adverts)


def test_another_link_type_is_named():
    with pytest.raises(InputError, match="link type 1 "):
        read(pcap(1, [b"ethernet"]))


def test_import_keeps_what_the_site_names_and_list_shows_everything(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("site.toml").write_text(NAMED_SITE)
    bystander = sniffed(0, -40, b"", "11:22:33:44:55:66")
    Path("pi.pcap").write_bytes(pcap(256, [sniffed(0, -60, IBEACON), bystander]))
    Path("phone.log").write_bytes(btsnoop(2001, (3, HCI[1])))
    assert main(["import", "pi.pcap", "phone.log", "--site", "site.toml", "--out", "rec"]) == 0
    assert list(peerfix.load_recording("rec").log) == [
        ("pi", Observation(0, "a", -60, 37)),
        ("phone", Observation(1.5, "b", -63)),
        ("phone", Observation(1.5, "c", -64)),
    ]
    assert main(["import", "pi.pcap", "--list"]) == 0
    assert "11:22:33:44:55:66" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["nrf52", "ubertooth"])
def test_real_captures_agree_with_their_authors_export(recordings, name):
    folder = recordings.parent / "captures"
    adverts, _ = read((folder / f"{name}.pcapng").read_bytes())
    with (folder / f"{name}.csv").open() as file:
        rows = list(csv.DictReader(file))
    start = next(iter(dpkt.pcapng.Reader(io.BytesIO((folder / f"{name}.pcapng").read_bytes()))))[0]
    exported = {(round(float(row["Time"]), 2), row["Source"], row["RSSI"]) for row in rows}
    ours = [(round(advert.time - start, 2), advert.address, str(advert.rssi)) for advert in adverts]
    assert sum(row in exported for row in ours) > 0.995 * len(ours)  # rounding moves a few times
    assert len(ours) > 0.8 * sum(row["PDU Type"] in ("0", "1", "2", "4", "6") for row in rows)


def test_a_real_android_log_holds_ibeacons(recordings):
    adverts, skipped = read((recordings.parent / "captures/btsnoop_hci.log").read_bytes())
    assert not skipped
    assert any(advert.identities[0].startswith("ibeacon:") for advert in adverts)
