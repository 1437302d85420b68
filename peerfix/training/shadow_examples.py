"""A recording's links as labelled windows of epochs, split by time for training and testing."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from peerfix.formats.clearances import labels_at
from peerfix.formats.recording import Recording
from peerfix.models.epochs import MEMORY, Epoch, EpochAssembler, EpochMemory, Series
from peerfix.models.shadowing_detectors import Trends
from peerfix.models.tracker_layout import LINK_TIMEOUT
from peerfix.shared.arrays import Flags, Floats
from peerfix.training.range_training import placed_truth

# Epochs; every third stretch is held out. Not a round number, which a staged routine could keep step with.
_STRETCH = 57


def link_epochs(recording: Recording) -> dict[tuple[str, str], list[Epoch]]:
    """By receiver and transmitter, as an agent would assemble them."""
    assemblers: dict[tuple[str, str], EpochAssembler] = defaultdict(EpochAssembler)
    epochs: dict[tuple[str, str], list[Epoch]] = defaultdict(list)
    for receiver, (time, transmitter, rssi, channel) in recording.log:
        if anchor := recording.site.anchors.get(receiver):
            rssi += anchor.rssi_offset
        epochs[receiver, transmitter] += assemblers[receiver, transmitter].add(time, rssi, channel)
    return {link: assembled for link, assembled in sorted(epochs.items()) if assembled}


class Examples(NamedTuple):
    """A row per epoch of one direction of a link between a device and an anchor."""

    anchor: str
    series: Series
    around: Trends
    times: Floats
    places: Floats
    blocked: Flags
    clear: Flags
    training: Flags
    testing: Flags
    """A row whose memory reaches across the edge of a held-out stretch is for neither."""


def collect_examples(recording: Recording) -> Iterator[Examples]:
    """From the links that name their channels, to devices with truth."""
    anchors, truth = recording.site.anchors, placed_truth(recording)
    links = {
        link: assembled
        for link, assembled in link_epochs(recording).items()
        if all(epoch.by_channel for epoch in assembled)
    }
    times = {link: np.array([epoch.time for epoch in assembled]) for link, assembled in links.items()}
    stretch = _STRETCH * max(
        float(np.median([np.median(np.diff(moments, prepend=0)) for moments in times.values()] or 1)), 0.01
    )
    for device, track in truth.items():
        ends = {link: anchor for anchor in anchors for link in ((anchor, device), (device, anchor)) if link in links}
        series = {link: EpochMemory().extend(links[link]) for link in ends}
        for link, anchor in ends.items():
            around = {}
            for other, far in ends.items():  # the device's own direction comes last, and so wins
                rows = np.searchsorted(times[other], times[link], side="right") - 1
                heard = (rows >= 0) & (times[link] - times[other][rows] < LINK_TIMEOUT)
                around[far] = np.where(heard[:, None], series[other].trends[rows], np.nan)
            oldest = times[link][np.maximum(np.arange(len(times[link])) - MEMORY + 1, 0)]
            first, last = ((time - recording.log.span[0]) // stretch for time in (oldest, times[link]))
            split = (first // 3 == last // 3) & (last % 3 < 2), (first == last) & (last % 3 == 2)
            labels = labels_at(recording.clearances or {}, link, times[link])
            yield Examples(anchor, series[link], around, times[link], track.at(times[link]), *labels, *split)
