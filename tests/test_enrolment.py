"""Adding a phone or a tag: an anchor's look, keys, and the `add` command."""

import asyncio
import base64
import io
import json
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ADDRESS, IBEACON, NAMED_SITE, pcap, sniffed

from peerfix import MqttBroker
from peerfix.agents.lookout import Lookout
from peerfix.cli.main import main
from peerfix.formats.site_file import load_site
from peerfix.services.adding import Candidate, candidates, identity_from_key, look_through
from peerfix.shared.errors import InputError, PeerfixError
from peerfix.shared.looks import MAX_SIGHTINGS, Look, Seen
from peerfix.shared.site import Anchor, Site
from peerfix.shared.tasks import alongside

# The Bluetooth Core specification's sample for the random address hash (Vol 3, Part H, D.7).
KEY, ROTATING = "ec0234a357c8ad05341010a60a397d9b", "70:81:94:0d:fb:aa"
HEARD = [Candidate("5a:00:00:00:00:01", -40, 5), Candidate(ROTATING, -45, 5)]
TAG = "d0:00:00:00:00:07"
NAMES = st.lists(st.sampled_from(["", TAG, "ü" * 200]), max_size=6)


def look(serial, seconds=5):
    return msgspec.json.encode(Look(1, serial, seconds))


def test_an_anchor_tells_only_what_it_heard_during_the_look_and_only_once():
    lookout = Lookout("home", "hall", has_login=True)
    lookout.hear("before", -30)
    assert lookout.answers(0) == []
    lookout.receive(0, look(7))
    for transmitter, rssi in ((("ibeacon:x", TAG), -40), (("ibeacon:x", TAG), -50), ("far", -90), ("unknown", 127)):
        lookout.hear(transmitter, rssi)
    assert lookout.answers(4) == []
    [(topic, payload)] = lookout.answers(5)
    assert topic == "peerfix-site/home/seen/hall"
    assert json.loads(payload)["sightings"] == [
        {"identities": ["ibeacon:x", TAG], "level": -45, "packets": 2},
        {"identities": ["far"], "level": -90, "packets": 1},
    ]
    lookout.hear("after", -30)
    assert lookout.answers(60) == []
    lookout.receive(60, look(8))
    assert json.loads(lookout.answers(65)[0][1])["sightings"] == []


def test_an_anchor_refuses_a_look_without_logins_and_a_second_at_once():
    for has_login, refusal in ((False, "no logins"), (True, "busy")):
        lookout = Lookout("home", "hall", has_login=has_login)
        lookout.receive(0, look(1))
        lookout.receive(0, look(2))
        lookout.hear(TAG, -40)
        [(_, payload)] = lookout.answers(1)
        assert (json.loads(payload)["serial"], refusal in json.loads(payload)["refusal"]) == (2, True)
        assert bool(lookout.answers(10)) == has_login


@given(st.binary(max_size=40), st.lists(st.tuples(NAMES, st.floats()), max_size=5))
def test_any_question_and_any_packets_give_an_answer_that_can_be_read(junk, packets):
    lookout = Lookout("home", "hall", has_login=True)
    for payload in (junk, look(1, seconds=10**6), look(2)):
        lookout.receive(0, payload)
    for identities, rssi in [*packets, *(([f"crowd-{number}"], -80) for number in range(50))]:
        lookout.hear(tuple(identities), rssi)
    [(_, payload)] = lookout.answers(5)
    assert len(msgspec.json.decode(payload, type=Seen).sightings) == MAX_SIGHTINGS


@pytest.mark.parametrize(
    "typed",
    [
        KEY,
        f" irk:{KEY.upper()} ",
        bytes.fromhex(KEY).hex(":"),
        bytes.fromhex(KEY).hex(" "),
        f"Key={bytes.fromhex(KEY)[::-1].hex().upper()}",
        base64.b64encode(bytes.fromhex(KEY)[::-1]).decode(),
    ],
)
def test_a_key_is_taken_as_each_tool_spells_it(typed):
    assert identity_from_key(typed, HEARD) == f"irk:{KEY}"


@pytest.mark.parametrize(("typed", "cause"), [(KEY[:-1], "32 hexadecimal"), (KEY[:-1] + "0", "fits none")])
def test_a_mistyped_key_is_refused_and_not_repeated(typed, cause):
    with pytest.raises(InputError, match=cause) as raised:
        identity_from_key(typed, HEARD)
    assert KEY[:8] not in str(raised.value)


@pytest.fixture
def add(tmp_path, monkeypatch, capsys):
    """Runs `peerfix add` beside a site file. Two anchors are loudest, then a phone, then a tag."""
    monkeypatch.chdir(tmp_path)
    Path("site.toml").write_text(f"# Our home\n{NAMED_SITE}")
    on_air = [(-30, b"", ADDRESS), (-32, IBEACON, "c0:00:00:00:00:09"), (-40, b"", ROTATING), (-60, b"", TAG)]
    Path("air.pcap").write_bytes(pcap(256, [sniffed(0, *packet) for packet in on_air]))

    def run(typed, *words):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        code = main(["add", *words, "--sniffer", "air.pcap"])
        return code, "".join(capsys.readouterr())

    return run


def test_a_phone_and_a_tag_are_picked_named_and_added(add):
    code, printed = add(f"1\n{KEY}\n", "Ann's phone")
    assert (code, KEY in printed, ADDRESS in printed) == (0, False, False)
    code, printed = add('2\nKüche "keys"\n')
    assert (code, "in the site as anns-phone" in printed) == (0, True)
    devices = load_site(Path("site.toml")).devices
    assert {name: (device.name, device.identities) for name, device in devices.items()} == {
        "anns-phone": ("Ann's phone", (f"irk:{KEY}",)),
        "kuche-keys": ('Küche "keys"', (TAG,)),
    }
    assert Path("site.toml").read_text().startswith(f"# Our home\n{NAMED_SITE}")


@pytest.mark.parametrize(
    ("typed", "words", "cause"),
    [
        ("3\n", ["keys"], "a number from 1 to 2"),
        ("1\n\n", ["phone"], "32 hexadecimal"),
        ("2\n", ["A"], "the site has a already"),
        ("2\n", ["keys", "--as", "my keys"], "cannot be an id"),
        ("2\n", [], "the input ended"),
        ("2\n", ["keys", "--near", "attic"], "not one anchor of this site; these are: a, b, c"),
    ],
)
def test_a_wrong_answer_adds_nothing(add, typed, words, cause):
    code, printed = add(typed, *words)
    assert (code, cause in printed) == (2, True)
    assert Path("site.toml").read_text() == f"# Our home\n{NAMED_SITE}"


async def test_a_gateways_reports_stand_in_for_an_anchor_with_no_agent(mosquitto):
    site = Site("home", None, {name: Anchor(room=name) for name in ("hall", "den", "attic")})
    broker = MqttBroker(mosquitto.url)

    async def report():
        async with broker.connect("nodes", lambda *_: None) as session:
            while True:
                for node, address, rssi in (("hall", TAG, -40), ("den", ADDRESS, -30)):
                    mac = address.replace(":", "")
                    payload = json.dumps({"mac": mac, "id": mac, "rssi": rssi}).encode()
                    await session.publish([(f"espresense/devices/{mac}/{node}", payload)])
                await asyncio.sleep(0.1)

    async with alongside(report(), "nodes"):
        [heard] = candidates(site, await look_through(site, "hall", 2, broker, broker))
        assert (heard.identity, heard.level) == (TAG, -40)
        with pytest.raises(PeerfixError, match="no agent on the broker, and no gateway"):
            await look_through(site, "attic", 1, broker, broker)
