"""Checks of a device's Bluetooth, each with the way to mend it."""

import asyncio
import sys
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path

from peerfix.radio import faults
from peerfix.radio.bluetooth import Catch, listen
from peerfix.radio.duplicates import STEPS_TO_SUSPECT
from peerfix.radio.faults import AdapterError
from peerfix.radio.sources import Packet
from peerfix.services.findings import FAULT, OK, WARNING, Finding
from peerfix.services.packet_rates import SLOW_RATE
from peerfix.shared.adverts import agent_token, agent_uuid
from peerfix.shared.site import Site

_BEACON_ADVICE = "Set its advertising interval to 100-300 ms. On a Pi, Wi-Fi on 2.4 GHz also takes the radio's time."
_UNHEARD = "Others will not hear this device, but it still uses the links that it hears."


async def check_radio(
    site: Site, device: str, adapter: str | None, sniffer: Path | None, seconds: float
) -> AsyncIterator[Finding]:
    """Safe beside a running agent. It listens for `seconds`, and for longer if packets come slowly."""
    if sniffer:
        findings = list(_check_reception(site, device, await listen(None, sniffer, seconds), seconds, _BEACON_ADVICE))
    else:
        try:
            findings = await _check_scanning(site, device, adapter, seconds)
        except AdapterError as error:
            yield Finding(FAULT, "scanning", error.cause, error.remedy)
            return
    for finding in findings:
        yield finding
    yield await _check_advertising(site, device, adapter)


async def _check_scanning(site: Site, device: str, adapter: str | None, seconds: float) -> list[Finding]:
    from peerfix.radio.scanner import STEP, Scanner  # bleak is only loaded where it is used

    shared = await _another_program_scans(adapter)
    catch = Catch()
    async with Scanner(adapter).scanning(catch.keep) as duplicates:
        await asyncio.sleep(seconds)
        packets = list(catch)
        counts = _count_anchors(site, packets).values()
        # In a short time even one packet looks like a fair rate.
        slow = any(count < max(SLOW_RATE * seconds, 3) for count in counts) or (shared and not counts)
        if slow and shared:  # the scan began before we joined it, so a filter may have let nothing through yet
            await asyncio.sleep(longer := STEPS_TO_SUSPECT * STEP)
            packets, seconds = list(catch), seconds + longer
        elif slow or duplicates.suspected:
            await duplicates.judged.wait()
        if duplicates.present:  # measure what an agent would get
            catch.clear()
            await asyncio.sleep(seconds)
            packets = list(catch)
    findings, advice = [], _BEACON_ADVICE
    if duplicates.present:
        detail = "the adapter reports a transmitter once per scan, so an agent restarts the scan twice a second"
        remedy = "That works. For over 2 packets a second from each, use Linux with a Broadcom or Intel adapter."
        findings.append(Finding(WARNING, "duplicates", detail, remedy))
    elif slow and shared and duplicates.suspected:
        detail = "the adapter seems to report a transmitter once per scan, and another program keeps that scan going"
        remedy = f"If that is this machine's agent, all is well once this check ends. Otherwise: {faults.OWN_ADAPTER}"
        findings.append(Finding(WARNING, "duplicates", detail, remedy))
        advice = ""
    return [*findings, *_check_reception(site, device, packets, seconds, advice)]


async def _another_program_scans(adapter_name: str | None) -> bool:
    if sys.platform != "linux":
        return False
    from peerfix.radio.bluez import opened

    async with opened(adapter_name) as adapter:
        return await adapter.is_scanning()


def _count_anchors(site: Site, packets: Sequence[Packet]) -> dict[str, int]:
    counts = Counter(site.recognise(packet.transmitter) for packet in packets)
    return {name: counts[name] for name in site.anchors if counts[name]}


def _check_reception(
    site: Site, device: str, packets: Sequence[Packet], seconds: float, advice_if_slow: str
) -> Iterator[Finding]:
    # An anchor may be out of all others' range, as in a home with one in each room.
    severity = WARNING if device in site.anchors else FAULT
    if not packets:
        advice = "Bring a beacon near, or try another --adapter."
        yield Finding(severity, "scanning", "nothing at all was heard", advice)
        return
    yield Finding(OK, "scanning", f"{len(packets) / seconds:.0f} packets a second in all")
    heard = _count_anchors(site, packets)
    if silent := [name for name in site.anchors if name not in heard and name != device]:
        advice = "If they are in range, compare their identities with `peerfix scan`, and check batteries and agents."
        yield Finding(WARNING if heard else severity, "packet rates", f"not heard: {', '.join(silent[:20])}", advice)
    for name, count in heard.items():
        detail = f"{name}: {count / seconds:.1f} a second"
        if count < SLOW_RATE * seconds:
            yield Finding(WARNING, "packet rates", detail, advice_if_slow)
        else:
            yield Finding(OK, "packet rates", detail)


async def _check_advertising(site: Site, device: str, adapter_name: str | None) -> Finding:
    if sys.platform != "linux":
        return Finding(WARNING, "advertising", "this system cannot", _UNHEARD)
    from peerfix.radio.advertiser import SHARED, Advertisement
    from peerfix.radio.bluez import opened

    try:
        async with opened(adapter_name) as adapter:
            advertisement = Advertisement(adapter, agent_uuid(agent_token(site.topic_name, device)))
            if await adapter.count_adverts():  # a second advert would disturb it
                return Finding(OK, "advertising", "the adapter is sending an advert already, as for a running agent")
            await advertisement.renew()
            await advertisement.withdraw()
    except AdapterError as error:
        return Finding(WARNING, "advertising", error.cause, f"{error.remedy} {_UNHEARD}")
    if advertisement.connectable:
        return Finding(WARNING, "advertising", SHARED, faults.OWN_ADAPTER)
    return Finding(OK, "advertising", "works")
