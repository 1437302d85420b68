"""The radio channel: from a scene to the packets that its nodes hear.

A packet's level is the sum, in dB, of
- a log-distance loss, and a loss per wall that saturates as signals find a way round;
- each end's gain: per device, per channel, per direction (lobes, the carrier's body), drifting;
- shadowing, the same both ways and smooth in the position of either end;
- Rician fading per channel, frozen while both ends stand still, but for what moves around them;
- obstructions that come and go at random, the people of the scene (see `bodies`), and noise.
Weak packets are lost, so the ones that arrive overstate a weak link, as real ones do.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from peerfix.scenarios.simulation.bodies import WAVELENGTHS, Passage, passage
from peerfix.scenarios.simulation.plans import Floor
from peerfix.scenarios.simulation.routes import Route
from peerfix.shared.arrays import Flags, Floats, Integers

STEPS_PER_SECOND = 4
HALF_WAVELENGTH = 0.0625  # m: the distance over which fading decorrelates
_STOREY_HEIGHT = 3.0  # m
_WAVES = 16  # in the shadowing field
_NOISE_LENGTH = 1 << 16
_NOISE_OVERSAMPLING = 16


def _smooth_noise() -> Floats:
    """A looped Gaussian sequence of unit variance; random offsets into it give independent ones."""
    spectrum = np.fft.rfft(np.random.default_rng(0).standard_normal(_NOISE_LENGTH))
    noise = np.fft.irfft(spectrum * (np.fft.rfftfreq(_NOISE_LENGTH) < 0.5 / _NOISE_OVERSAMPLING))
    return np.array(noise / noise.std(), np.float32)


_NOISE = _smooth_noise()


def _wander(stream: Integers, progress: Floats) -> Floats:
    """Each stream's value, which decorrelates as `progress` grows by one."""
    return _NOISE[(stream + (progress * _NOISE_OVERSAMPLING).astype(np.int64)) % _NOISE_LENGTH]


@dataclass(frozen=True)
class Air:
    """What the building does to a signal. Defaults are an ordinary furnished room."""

    rssi_1m: float = -62.0
    exponent: float = 2.1
    shadowing_db: float = 4.0
    shadowing_length: float = 3.0  # m
    rician_k: float = 3.0  # direct over scattered power at 3 m
    rician_spread_db: float = 0.0  # if given, K varies by this from place to place instead of falling with distance
    stirred_share: float = 0.15  # of the scattered power, from things that move
    stirring_rate: float = 0.5  # Hz
    obstructed_share: float = 0.05  # of the time, per link
    obstruction_db: float = 6.0
    overhead_db: float = 3.0  # loss straight above or below an antenna
    noise_db: float = 1.0
    floor_db: float = 15.0  # through each slab
    body_stirring: float = 2.5  # a person right at an end leaves exp(-this) of the scattered power as it was


@dataclass(frozen=True)
class Node:
    """An anchor or a device. Gains are relative to `Air.rssi_1m`."""

    route: Route
    height: float = 1.2
    transmit_db: float = 0.0
    receive_db: float = 0.0
    channel_db: tuple[float, float, float] = (0.0, 0.0, 0.0)
    lobes_db: tuple[float, float] = (0.0, 0.0)  # amplitudes of cos(a) and cos(2a) off the heading
    body_db: float = 0.0  # loss straight behind the carrier
    drift_db: float = 0.0
    rate: float = 4.0  # packets sent per second; 0 for a pure listener
    catch: float = 0.7  # share of packets caught while scanning; 0 for a pure transmitter
    sensitivity: float = -98.0
    scan_period: float = 1.0  # s
    scan_share: float = 1.0  # of each period
    present: tuple[float, float] = (0.0, np.inf)  # from and until; reversed, it is an absence


def present(spans: Floats, times: Floats) -> Flags:
    """Whether nodes are there, given their `Node.present`."""
    arrives, leaves = spans.T
    there: Flags = (times >= arrives) ^ (times >= leaves) ^ (leaves < arrives)
    return there


@dataclass(frozen=True)
class Scene:
    """Everything that decides a recording but the seed. Anchors come first in `nodes`."""

    floor: Floor
    air: Air
    nodes: list[Node]
    anchors: int
    peer_links: bool = True
    channel_dwell: float = 0.0  # s that all nodes stay on a channel; 0 draws one per packet
    people: Sequence[Route] = ()  # who carry no device
    anchor_links: bool = True  # between two anchors


class Packets(NamedTuple):
    """Columns of received packets, in no order. Channels count from 0."""

    time: Floats
    receiver: Integers
    transmitter: Integers
    rssi: Floats
    channel: Integers


class Radio:
    """Yields the packets of any stretch of time."""

    def __init__(self, scene: Scene, rng: Generator, building: Generator | None = None) -> None:
        """`building` draws the shadowing, so that different scenes can share it."""
        self._scene, self._rng = scene, rng
        building = building or rng
        wavenumbers = building.lognormal(0, 0.6, (1, _WAVES)) / scene.air.shadowing_length
        self._waves = building.standard_normal((2, _WAVES)) * wavenumbers
        self._phases = building.uniform(0, 2 * np.pi, _WAVES)
        self._signs = np.resize(np.array([1, -1], np.float32), _WAVES)
        self._streams = rng.integers(1, 1 << 20, (len(scene.nodes), 2))
        self._scan_phase = rng.random(len(scene.nodes))
        self._traits = {
            name: np.array([getattr(node, name) for node in scene.nodes], np.float32)
            for name in Node.__dataclass_fields__
            if name != "route"
        }

    def packets(self, start: float, seconds: int) -> Packets:
        """What is heard in the `seconds` after `start`."""
        rng, traits = self._rng, self._traits
        step_times = start + (np.arange(seconds * STEPS_PER_SECOND) + 0.5) / STEPS_PER_SECOND
        poses = np.stack([node.route.at(step_times) for node in self._scene.nodes], axis=1)
        on_air = self._on_air(step_times, poses)
        scanning = (step_times[:, None] / traits["scan_period"] + self._scan_phase) % 1 < traits["scan_share"]

        receiver, transmitter = self._pairs_in_reach(poses)
        counts = rng.poisson(traits["catch"][receiver] * traits["rate"][transmitter] * seconds)
        receiver, transmitter = np.repeat(receiver, counts), np.repeat(transmitter, counts)
        offset = rng.uniform(0, seconds, len(receiver))
        step = (offset * STEPS_PER_SECOND).astype(np.int64)
        sent = (on_air & scanning)[step, receiver] & on_air[step, transmitter]
        time, step = start + offset[sent], step[sent]
        receiver, transmitter = receiver[sent], transmitter[sent]
        if self._scene.channel_dwell:
            channel = (time // self._scene.channel_dwell).astype(np.int64) % 3
        else:
            channel = rng.integers(0, 3, len(time))

        packets = Packets(time, receiver, transmitter, np.zeros(0), channel)
        level = self._levels(packets, step, step_times, poses)
        heard = level + rng.logistic(0, 1.5, len(level)) > traits["sensitivity"][receiver]
        packets = packets._replace(rssi=np.clip(np.rint(level), -120, -5))
        return Packets._make(column[heard] for column in packets)

    def _on_air(self, step_times: Floats, poses: Floats) -> Flags:
        moving = np.gradient(poses[..., 3], axis=0) > 0
        silent = moving & [node.route.silent_on_the_move for node in self._scene.nodes]
        on_air: Flags = present(self._traits["present"], step_times[:, None]) & ~silent
        return on_air

    def _pairs_in_reach(self, poses: Floats) -> tuple[Integers, ...]:
        """Pairs that a lucky packet could join, so that a large site costs what its links do."""
        scene, traits = self._scene, self._traits
        low, high = poses[..., :2].min(axis=0), poses[..., :2].max(axis=0)
        gap = np.linalg.norm(np.maximum(np.maximum(low[:, None] - high, low - high[:, None]), 0), axis=-1)
        best = scene.air.rssi_1m + 20 - 10 * scene.air.exponent * np.log10(gap + 0.1)
        linked = best + traits["transmit_db"] > (traits["sensitivity"] - traits["receive_db"])[:, None]
        np.fill_diagonal(linked, False)
        if not scene.peer_links:
            linked[scene.anchors :, scene.anchors :] = False
        if not scene.anchor_links:
            linked[: scene.anchors, : scene.anchors] = False
        return np.nonzero(linked)

    def _levels(self, packets: Packets, step: Integers, step_times: Floats, poses: Floats) -> Floats:
        air, floor, traits = self._scene.air, self._scene.floor, self._traits
        ends = np.stack([packets.receiver, packets.transmitter])
        rows = step * len(self._scene.nodes) + ends

        def at_ends(per_step_and_node: Floats) -> Floats:
            return per_step_and_node.astype(np.float32).ravel()[rows]

        x, y, heading, odometer = (at_ends(poses[..., column]) for column in range(4))
        east, north = x[1] - x[0], y[1] - y[0]
        storeys = np.stack([node.route.storey_at(step_times) for node in self._scene.nodes], axis=1).ravel()[rows]
        slabs = np.diff(storeys, axis=0)[0].astype(np.float32)
        rise = np.diff(traits["height"][ends], axis=0)[0] + _STOREY_HEIGHT * slabs
        distance = np.sqrt(east**2 + north**2 + rise**2 + 0.04)
        level = air.rssi_1m - 10 * air.exponent * np.log10(distance)
        level -= air.overhead_db * (rise / distance) ** 2 + air.floor_db * np.abs(slabs)

        walls = floor.walls_db(np.stack([x, y]), storeys)
        level -= 35 * np.tanh(walls / 35)

        facing = np.cos(np.arctan2(north, east) - heading) * np.array([[1], [-1]], np.float32)
        drift = traits["drift_db"] * _wander(self._streams[:, 0], step_times[:, None] / 60)
        level += traits["receive_db"][packets.receiver] + traits["transmit_db"][packets.transmitter]
        level += (
            traits["channel_db"][ends, packets.channel]
            + traits["lobes_db"][:, 0][ends] * facing
            + traits["lobes_db"][:, 1][ends] * (2 * facing**2 - 1)
            - traits["body_db"][ends] * np.clip(0.2 - facing, 0, 1)
            + at_ends(drift)
        ).sum(axis=0)

        waves = np.cos((poses[..., :2] @ self._waves + self._phases).astype(np.float32))
        here, there = waves.reshape(-1, _WAVES)[rows]
        level += air.shadowing_db * 2 / _WAVES**0.5 * ((here * there) @ self._signs)

        link = self._streams[:, 0][ends].prod(axis=0) // 7 + self._streams[:, 1][ends].sum(axis=0)
        people = None
        if self._scene.people:
            near, far = np.stack([x, y, traits["height"][ends]], axis=1)
            people = passage(self._scene.people, packets.time, near, far, WAVELENGTHS[packets.channel])
        level += self._fading_db(packets, link, odometer.sum(axis=0), distance, walls, people)
        obstruction = _wander(link * 13, packets.time / 4)
        level -= air.obstruction_db * (obstruction > np.quantile(_NOISE[::64], 1 - air.obstructed_share))
        levels: Floats = level + air.noise_db * self._rng.standard_normal(len(level), np.float32)
        return levels

    def _fading_db(
        self,
        packets: Packets,
        link: Integers,
        walked: Floats,
        distance: Floats,
        walls_db: Floats,
        people: Passage | None,
    ) -> Floats:
        air = self._scene.air
        in_the_open = air.rician_k * 3 / distance
        if air.rician_spread_db:
            in_the_open = air.rician_k * 10 ** (air.rician_spread_db / 10 * _wander(link * 17, walked / 4))
        direct_to_scattered = in_the_open / (1 + walls_db / 3)
        streams = link + packets.channel * 4099 + np.array([[0], [20011]])
        frozen = _wander(streams, walked / HALF_WAVELENGTH)
        stirred = _wander(streams + 40009, packets.time * air.stirring_rate)
        field = (1 - air.stirred_share) ** 0.5 * frozen + air.stirred_share**0.5 * stirred
        direct = np.sqrt(2 * direct_to_scattered)
        if people:
            # Standing people sway, so even they stir the echoes a little.
            disturbed = _wander(streams + 50021, people.shift / (2 * HALF_WAVELENGTH) + packets.time / 20)
            share = -np.expm1(-air.body_stirring * people.nearness)
            field = np.sqrt(1 - share) * field + np.sqrt(share / 2) * disturbed  # half is absorbed
            field += direct * np.stack([people.direct.real, people.direct.imag])
        else:
            field[0] += direct
        # The 1 MHz of a packet and the antenna's size fill in the deepest nulls.
        power = (field**2).sum(axis=0) / (2 + 2 * direct_to_scattered) + 0.01
        fading: Floats = 10 * np.log10(power)
        return fading
