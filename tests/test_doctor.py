"""What `peerfix doctor` says of a site's anchors, and of a broker that is not there."""

import json
from dataclasses import replace

import pytest
from support import PEERFIX, ROOM, Process, free_port, pcap

from peerfix.cli.main import main
from peerfix.services.findings import worst
from peerfix.services.geometry_checks import check_geometry
from peerfix.shared.site import Anchor, Bounds, Room, Site

ROOMS = {"den": Room(((0, 0), (4, 0), (4, 4), (0, 4))), "hall": Room(((4, 0), (8, 0), (8, 4), (4, 4)))}
FLAT = Site("flat", Bounds(0, 0, 8, 4), {"a": Anchor(1, 1), "b": Anchor(7, 1)}, rooms=ROOMS)
UNMEASURED = Site("flat", None, {"a": Anchor(room="den")}, rooms={"den": Room(), "hall": Room()})


@pytest.mark.parametrize(
    ("site", "verdict", "detail"),
    [
        (ROOM, "ok", "4, and no place is over 6 m"),
        (FLAT, "ok", "2, and no place"),
        (replace(FLAT, anchors={**FLAT.anchors, "c": Anchor(4, 1)}), "ok", "3, and no place"),
        (replace(FLAT, anchors={"a": Anchor(room="den"), "b": Anchor(room="den")}), "ok", "2, and no place"),
        (UNMEASURED, "ok", "with no anchor: hall"),
        (replace(UNMEASURED, bounds=FLAT.bounds), "warning", "a place for a"),
        (replace(FLAT, rooms={}), "warning", "only 2"),
        (replace(FLAT, anchors={**FLAT.anchors, "c": Anchor(7, 1)}), "warning", "at one place: b, c"),
        (replace(ROOM, bounds=Bounds(0, 0, 40, 8)), "warning", "30 m from any"),
    ],
)
def test_a_sparse_or_unmeasured_home_is_no_fault(site, verdict, detail):
    findings = list(check_geometry(site))
    assert worst(findings) == verdict
    assert any(detail in finding.detail for finding in findings), findings


def test_a_monitor_gets_a_fault_as_json_when_the_broker_is_down(tmp_path, capsys):
    (tmp_path / "site.toml").write_text('name = "home"\nanchors.pi.room = "den"\n')
    broker = f"mqtt://127.0.0.1:{free_port()}"
    assert main(["doctor", "--json", "--site", str(tmp_path / "site.toml"), "--broker", broker]) == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["verdict"], report["findings"][-1]["kind"]) == ("fault", "disconnected")


def test_a_warning_fails_only_a_strict_check(mosquitto, tmp_path, capsys):
    (tmp_path / "site.toml").write_text('name = "home"\nanchors.pi.room = "den"\n')
    (tmp_path / "empty.pcap").write_bytes(pcap(256, []))
    words = ["doctor", "--id", "pi", "--site", str(tmp_path / "site.toml"), "--broker", mosquitto.url]
    words += ["--sniffer", str(tmp_path / "empty.pcap")]
    assert (main(words), main([*words, "--strict"])) == (0, 1)
    assert "no agent is on the broker yet" in capsys.readouterr().out


def test_watch_says_that_an_edit_was_refused(mosquitto, tmp_path):
    (site := tmp_path / "site.toml").write_text('name = "home"\nanchors.pi.room = "den"\n')
    with Process(*PEERFIX, "watch", "--site", site, "--broker", mosquitto.url) as watch:
        assert any("home" in watch.line() for _ in range(100))
        site.write_text("[oops")
        assert any("site: its file holds a broken edit" in watch.line() for _ in range(100))
