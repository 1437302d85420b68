"""Turn a simulated scene into a recording."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from peerfix.formats.clearances import Clearances
from peerfix.formats.recording import Recording
from peerfix.formats.tracks import Track
from peerfix.models.polygons import contains
from peerfix.scenarios.simulation.bodies import clearances
from peerfix.scenarios.simulation.radio import Radio, Scene, present
from peerfix.scenarios.simulation.routes import Route
from peerfix.shared.arrays import Floats, rows_by_key
from peerfix.shared.errors import InputError
from peerfix.shared.observations import CHANNELS, Log, Rows, assemble
from peerfix.shared.site import Anchor, Bounds, Device, Plan, Site

_FIRST_TRUTH = 5  # s: no method can be blamed for the moments before its first packets
_NODE_SECONDS_AT_ONCE = 4000
_MAX_PACKETS = 100_000_000


def check_packet_count(most: float) -> None:
    if most > _MAX_PACKETS:
        raise InputError(f"this could make over {_MAX_PACKETS:,} packets; lower the duration, the rate or the count")


def site_of(
    scene: Scene, name: str, ids: Sequence[str], rssi_1m: Sequence[float] | None = None, floors: Sequence[str] = ()
) -> Site:
    """What a user would write down: places and heights, and each device's `rssi_1m` if given."""
    anchors, devices = {}, {}
    for number, (id_, node) in enumerate(zip(ids, scene.nodes, strict=True)):
        z = round(float(node.height), 2)
        if number < scene.anchors:
            x, y = node.route.points[0].round(2).tolist()
            anchors[id_] = Anchor(x, y, floors[node.route.storey_at(np.zeros(1))[0]] if floors else None, z=z)
        else:
            devices[id_] = Device(z=z, rssi_1m=rssi_1m[number - scene.anchors] if rssi_1m else None)
    return Site(
        name,
        Bounds(0.0, 0.0, *scene.floor.size.round(2).tolist()),
        anchors,
        devices,
        floors=dict.fromkeys(floors, Plan()),
    )


def record(
    scene: Scene, site: Site, seconds: int, rng: Generator, building: Generator | None = None, truth_step: float = 1.0
) -> Recording:
    radio = Radio(scene, rng, building)
    ids = [*site.anchors, *site.devices]
    stretch = max(10, _NODE_SECONDS_AT_ONCE // len(ids))

    def blocks() -> Iterator[Rows]:
        for start in range(0, seconds, stretch):
            time, receiver, transmitter, rssi, channel = radio.packets(start, min(stretch, seconds - start))
            yield Rows(time.round(3), receiver, transmitter, rssi, channel + CHANNELS[0])

    times = np.arange(min(_FIRST_TRUTH, seconds), seconds + truth_step / 2, truth_step)
    truth = {}
    for device, node in zip(site.devices, scene.nodes[scene.anchors :], strict=True):
        there = times[present(np.array(node.present), times)]
        if len(there):
            truth[device] = _true_track(site, node.route, there)
    log = assemble(ids, blocks(), ids)
    return Recording(site, log, truth, _clearances(scene, log) if scene.people else None)


def _true_track(site: Site, route: Route, times: Floats) -> Track:
    places = route.at(times)[:, :2]
    floors = np.array([*site.floors] or [""])[route.storey_at(times)]
    rooms = np.full(len(times), "", object)
    for name, room in site.rooms.items():
        rooms[contains(room.points, *places.T) & (floors == (room.floor or ""))] = name
    return Track.from_rows(np.column_stack([times, places]), rooms.astype(str), floors)


def _clearances(scene: Scene, log: Log) -> Clearances:
    """For each link, in every tenth of a second in which it carried a packet."""
    links = log.rows.receiver.astype(np.int64) * len(scene.nodes) + log.rows.transmitter
    found = {}
    for link, rows in rows_by_key(links).items():
        ends, moments = divmod(link, len(scene.nodes)), np.unique(log.rows.time[rows].round(1))
        near, far = (scene.nodes[end].route.at(moments).T for end in ends)
        metres = clearances(scene.people, moments, near, far)
        found[log.names[ends[0]], log.names[ends[1]]] = np.column_stack([moments, metres])
    return found
