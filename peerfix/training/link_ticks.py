"""A log as the shipped shadowing detector meets it in an agent: tick by tick, the far end's readings a tick late."""

import numpy as np

from peerfix.models.link_statistics import NO_CHANNEL
from peerfix.models.shadowing_network import ShadowingNetwork, moments_of
from peerfix.shared.arrays import Floats, Integers
from peerfix.shared.observations import CHANNELS, Log, Rows


def link_ticks(rows: Rows, device: int, ticks: int) -> tuple[Integers, Floats]:
    """The far ends of a device's links, and their moments in the ticks at 1, 2, ... s."""
    time, receiver, transmitter, rssi, channel = rows.where((rows.receiver == device) | (rows.transmitter == device))
    by_far_end = receiver != device
    far, link = np.unique(np.where(by_far_end, receiver, transmitter), return_inverse=True)
    tick = time.astype(np.int64) + by_far_end
    channels = np.where(channel > 0, channel - CHANNELS[0], NO_CHANNEL)
    due = tick < ticks
    columns, ages = tick * len(far) + link, tick + 1 - time
    moments = moments_of(columns[due], by_far_end[due], channels[due], ages[due], rssi[due], ticks * len(far))
    return far, moments.reshape(len(moments), ticks, len(far)).swapaxes(0, 1)


def link_scores(log: Log, network: ShadowingNetwork) -> dict[tuple[str, str], Floats]:
    """By device and far end, the chance of being blocked at each tick."""
    found: dict[tuple[str, str], Floats] = {}
    for device, name in enumerate(log.names):
        ends, ticks = link_ticks(log.rows, device, int(log.span[1]))
        states, scores = network.start(len(ends)), np.zeros((len(ticks), len(ends)))
        for tick, moments in enumerate(ticks):
            states, scores[tick], _ = network.step(states, moments)
        found |= {(name, log.names[far]): series for far, series in zip(ends, scores.T, strict=True)}
    return found
