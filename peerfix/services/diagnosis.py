"""Checks of a device's set-up, each with the way to mend it."""

import asyncio
import math
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from secrets import token_hex

import numpy as np
from scipy.spatial import KDTree

from peerfix.broker.transport import Broker
from peerfix.models.lateration import in_a_line
from peerfix.models.radio_map import Grid
from peerfix.radio.sources import Packet
from peerfix.services.findings import FAULT, OK, WARNING, Finding
from peerfix.shared import messages
from peerfix.shared.adverts import agent_token, agent_uuid
from peerfix.shared.errors import BrokerError, RadioError
from peerfix.shared.site import Site

_REACH = 15.0  # m: beyond this an anchor says little
_SLOW = 0.8  # packets a second
_ECHO_WAIT = 3.0  # s
_BROKER_ADVICE = {
    "authorized": "Unknown or revoked credentials. Run `peerfix broker add ID` there, and bring the new file here.",
    "password": "Wrong password. Run `peerfix broker revoke ID` and `add ID` there, and bring the new file here.",
    "mismatch": "The certificate is for other names. Use one that `peerfix broker init --host` was given.",
    "certificate": "This is not the broker that wrote the credentials file. Bring a new file from it.",
    "refused": "Nothing listens there. Start `peerfix broker` on that machine, and check its firewall.",
    "": "Check the host name and the network; a secured broker needs --credentials.",
}


def check_geometry(site: Site) -> Iterator[Finding]:
    for floor in site.floors or [None]:
        names = [name for name, anchor in site.anchors.items() if anchor.floor == floor]
        subject = f"anchors on {floor}" if floor else "anchors"
        yield from (
            _check_floor(site, names, subject)
            if names
            else [Finding(WARNING, subject, "none", "No fix will be on it.")]
        )


def _check_floor(site: Site, names: list[str], subject: str) -> Iterator[Finding]:
    places = np.array([(site.anchors[name].x, site.anchors[name].y) for name in names])
    tree = KDTree(places)
    gap = float(np.max(tree.query(Grid(site.bounds, 40, 40).centres())[0]))
    outside = [
        name
        for name, place in zip(names, places.tolist(), strict=True)
        if math.dist(place, site.bounds.clamp(*place)) > 3
    ]
    together = sorted({names[number] for pair in tree.query_pairs(0.2) for number in pair})
    problems = [
        (
            len(names) < 3,
            FAULT,
            f"only {len(names)}",
            "Add anchors: three is the least, four in the corners is better.",
        ),
        (len(names) >= 3 and in_a_line(places), WARNING, "all in a line", "Move one to the opposite wall."),
        (together, FAULT, f"at one place: {', '.join(together[:10])}", "Fill in each anchor's own x and y."),
        (
            outside,
            WARNING,
            f"far outside the bounds: {', '.join(outside[:10])}",
            "Check their x and y, and the units: metres.",
        ),
        (
            gap > _REACH,
            WARNING,
            f"part of the site is {gap:.0f} m from any",
            "Add an anchor there, or shrink the bounds.",
        ),
    ]
    found = [Finding(verdict, subject, detail, advice) for present, verdict, detail, advice in problems if present]
    yield from found or [Finding(OK, subject, f"{len(names)}, and no place is over {gap:.0f} m from one")]


def check_reception(site: Site, device: str, packets: Sequence[Packet], seconds: float) -> Iterator[Finding]:
    if not packets:
        yield Finding(FAULT, "scanning", "nothing at all was heard", "Bring a beacon near, or try another --adapter.")
        return
    yield Finding(OK, "scanning", f"{len(packets) / seconds:.0f} packets a second in all")
    counts = Counter(site.recognise(packet.transmitter) for packet in packets)
    heard = {name: counts[name] / seconds for name in site.anchors if counts[name]}
    silent = [name for name in site.anchors if name not in heard and name != device]
    if silent:
        advice = "If they are in range, compare their identities with `peerfix scan`, and check batteries and agents."
        yield Finding(WARNING if heard else FAULT, "packet rates", f"not heard: {', '.join(silent[:20])}", advice)
    for name, rate in heard.items():
        advice = "Set its advertising interval to 100-300 ms. On a Pi, Wi-Fi on 2.4 GHz also takes the radio's time."
        slow = rate < _SLOW
        yield Finding(WARNING if slow else OK, "packet rates", f"{name}: {rate:.1f} a second", advice * slow)


async def check_advertising(site: Site, device: str, adapter: str | None) -> Finding:
    meaning = "Others will not hear this device, but it still uses the links that it hears."
    if sys.platform != "linux":
        return Finding(WARNING, "advertising", "this system cannot", meaning)
    from peerfix.radio.advertiser import advertising

    try:
        async with advertising(agent_uuid(agent_token(site.topic_name, device)), adapter):
            return Finding(OK, "advertising", "works")
    except RadioError as error:
        return Finding(WARNING, "advertising", str(error), f"{meaning} It needs BlueZ and a Bluetooth 4 adapter.")


def check_secret(path: Path) -> Finding:
    if sys.platform != "win32" and path.stat().st_mode & 0o077:
        return Finding(FAULT, "credentials", f"others can read {path}", f"Run `chmod 600 {path}`.")
    return Finding(OK, "credentials", f"{path} is private")


async def check_broker(site: Site, device: str, broker: Broker) -> Finding:
    """Sends this device a notice from itself, which a running agent ignores."""
    topic = messages.Address(site.topic_name, device, messages.HEARD, device).topic
    echoed = asyncio.Event()
    try:
        async with broker.connect(f"peerfix-doctor-{token_hex(4)}", lambda *_: echoed.set()) as session:
            await session.subscribe([topic])
            await session.publish([(topic, messages.encode(messages.Heard(messages.VERSION, [])))])
            await asyncio.wait_for(echoed.wait(), _ECHO_WAIT)
    except BrokerError as error:
        advice = next(advice for sign, advice in _BROKER_ADVICE.items() if sign in str(error).lower())
        return Finding(FAULT, "broker", str(error), advice)
    except TimeoutError:
        advice = "Use the credentials that were made for this id, and the site name that the broker was set up with."
        return Finding(FAULT, "broker", f"connected, but may not publish as {device} in {site.topic_name}", advice)
    return Finding(OK, "broker", f"{broker} takes and delivers this device's messages")
