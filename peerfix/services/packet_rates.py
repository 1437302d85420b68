"""Who in a fleet sends or receives packets too slowly."""

import math
from collections import defaultdict
from collections.abc import Iterator

from peerfix.services.findings import WARNING, Finding
from peerfix.services.fleet_view import DeviceView, LinkView
from peerfix.shared.site import Site

SLOW_RATE = 0.7  # packets a second from an anchor: under the 0.78 of an agent whose advert is connectable
_SLOW_TAG_RATE = 0.05  # phones and watches are much rarer than beacons, and that is no fault
_SLOW_SHARE = 0.25  # of the packets that another anchor gets from the same transmitter
_LOUD = -80.0  # dBm: a fainter link loses packets anyway
_RATE_NEEDS = 10.0  # s of a link


def check_rates(site: Site, agents: dict[str, DeviceView]) -> Iterator[Finding]:
    """A listener is slow if it gets few of the packets that others get. Otherwise the transmitter is."""
    heard_by: dict[str, dict[str, LinkView]] = defaultdict(dict)
    for name, agent in agents.items():
        for far, link in agent.links.items():
            if link.level >= _LOUD and link.at - link.since >= _RATE_NEEDS:
                heard_by[far][name] = link
    # As of each link's last packet, so that walking away is not slow. A gateway's reports are not packets.
    rates = {
        far: {name: link.rate(link.at) for name, link in links.items() if not agents[name].host}
        for far, links in heard_by.items()
    }
    keeps_up: dict[str, bool] = defaultdict(bool)
    for by_listener in rates.values():
        if (best := max(by_listener.values(), default=0)) >= SLOW_RATE:
            for name, rate in by_listener.items():
                keeps_up[name] |= rate >= min(_SLOW_SHARE * best, SLOW_RATE)
    lagging = {name for name in keeps_up if not keeps_up[name]}
    for name in lagging & site.anchors.keys():
        advice = "Run `peerfix doctor` there. On a Pi, Wi-Fi on 2.4 GHz takes the radio's time."
        yield Finding(WARNING, name, "it gets few of the packets that others get", advice, "slow_rate")
    for far, links in heard_by.items():
        if far in site.anchors:
            slow = max((rate for name, rate in rates[far].items() if name not in lagging), default=math.inf) < SLOW_RATE
        else:
            slow = far in site.devices and all(link.mean_rate < _SLOW_TAG_RATE for link in links.values())
        if slow:
            advice = "Advertise every 100 to 300 ms, if that can be set. If all are slow, run `peerfix doctor` nearby."
            yield Finding(WARNING, far, "its packets come slowly, even nearby", advice, "slow_rate")
