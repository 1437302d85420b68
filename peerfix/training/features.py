"""The tracker's first stage, which has no weights: from a link's sums to what they say."""

from typing import NamedTuple

import torch
from torch import Tensor

from peerfix.models import link_statistics as stats
from peerfix.models.tracker_layout import Far, Own


class Signals(NamedTuple):
    levels: Tensor  # (nodes, links, time scales) in dB
    per_link: Tensor
    per_node: Tensor


PER_LINK = 28
PER_NODE = 12


def column(values: Tensor, number: int) -> Tensor:
    """As a slice, which keeps its axis."""
    return values[..., number : number + 1]


def link_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * (weights / (weights.sum(1, keepdim=True) + 1e-6))).sum(1, keepdim=True)


def _known(values: Tensor) -> tuple[Tensor, Tensor]:
    """The values with 0 for NaN, and a flag for the others."""
    missing = values.isnan()
    return torch.where(missing, 0.0, values), torch.where(missing, 0.0, 1.0)


def height_difference(own: Tensor, far: Tensor) -> tuple[Tensor, Tensor]:
    return _known((column(far, Far.HEIGHT) - column(own[:, None], Own.HEIGHT)).abs())


def read_signals(own: Tensor, far: Tensor, sums: Tensor) -> Signals:
    used = column(far, Far.USED)
    counts, level_sums = sums[..., stats.COUNTS], sums[..., stats.LEVELS]

    # Each direction has an offset of its own. Level the two over all links, average them for the
    # long run, and measure everything faster as a departure from its own direction's mean.
    settled = level_sums[..., -1:] / (counts[..., -1:] + 1e-6)
    trust = counts[..., -1:] / (counts[..., -1:] + 1)
    both = trust[:, :, 0] * trust[:, :, 1] * used
    imbalance = settled[:, :, 0] - settled[:, :, 1]
    own_imbalance = (imbalance * both).sum(1, keepdim=True) / (both.sum(1, keepdim=True) + 0.2)
    levelled = settled - own_imbalance[..., None] * torch.tensor([[0.5], [-0.5]])
    long_run = (levelled * trust).sum(2) / (trust.sum(2) + 1e-6)
    count = counts.sum(2)
    departures = (level_sums - counts * settled).sum(2)

    # A time scale with no recent packets falls back on the next slower one.
    own_parts, carried = (torch.split(of / (count + 0.1), 1, -1) for of in (departures, 0.1))
    means = [own_parts[-2], long_run * 0]
    for scale in reversed(range(len(stats.TIME_SCALES) - 2)):
        means.insert(0, own_parts[scale] + carried[scale] * means[0])
    departure = torch.cat(means, -1)
    levels = long_run + departure

    some = slice(1, None, 2)
    squares = sums[..., stats.SQUARES] - settled * (2 * level_sums[..., some] - settled * counts[..., some])
    variance = (squares.sum(2) - count[..., some] * departure[..., some] ** 2) / (count[..., some] + 0.5)
    amplitude = (sums[..., stats.AMPLITUDES] * torch.exp(settled * -0.11513)).sum(2)
    prior = 0.1 * torch.exp(departure[..., some] * 0.11513)
    # Fades drag a mean in dB down; a mean of amplitudes is closer to the local level.
    fade_depth = 8.686 * torch.log((amplitude + prior) / (count[..., some] + 0.1)) - departure[..., some]

    channel_counts = sums[..., stats.CHANNEL_COUNTS]
    channel_count = channel_counts.sum(2)
    channels = (sums[..., stats.CHANNEL_LEVELS] - channel_counts * settled).sum(2) / (channel_count + 0.1)
    channels_seen = (channel_count / (channel_count + 0.3)).mean(-1, keepdim=True)

    mean = link_mean(levels, used)
    peak = (levels - 200 * (1 - used)).amax(1, keepdim=True)
    own_1m, own_registered = _known(column(own[:, None], Own.RSSI_1M) - stats.REFERENCE_DBM)
    far_1m, far_registered = _known(column(far, Far.RSSI_1M) - stats.REFERENCE_DBM)
    log_count = torch.log(count + 0.02)
    mean_log_count = link_mean(log_count, used)
    per_link = _scaled(
        (levels - mean, 8, 0),
        ((levels - peak)[..., some], 12, 1),
        (levels[..., 2:3], 15, 0),
        (log_count, 3, 0),
        (log_count[..., 3:4] - mean_log_count[..., 3:4], 3, 0),
        ((variance.clamp(min=0) + 0.1).sqrt(), 4, -1),
        (fade_depth, 1, 0),
        (channels.amax(-1, keepdim=True), 4, 0),
        (channels.amin(-1, keepdim=True), 4, 0),
        (channels.mean(-1, keepdim=True), 2, 0),
        (channels_seen, 1, 0),
        (trust[..., 0], 1, 0),
        ((imbalance - own_imbalance) * both, 5, 0),
        ((long_run - own_1m) * own_registered, 15, 0),
        ((long_run - far_1m) * far_registered, 15, 0),
        (far_registered, 1, 0),
    )
    per_node = _scaled(
        (mean[..., some], 15, 0),
        (peak[..., some], 15, 0),
        (torch.log(used.sum(1, keepdim=True) + 0.5), 1, -2),
        (mean_log_count[..., :3], 3, 0),
        (own_imbalance, 6, 0),
        (own_registered, 1, 0),
        (own[:, None, Own.FRESH : Own.PINNED + 1], 1, 0),
    )
    return Signals(levels, per_link, per_node[:, 0])


def _scaled(*features: tuple[Tensor, float, float]) -> Tensor:
    """Join features, each divided by its unit and shifted, in three operations: an agent pays by the operation."""
    units, shifts = torch.tensor([(unit, shift) for values, unit, shift in features for _ in range(values.shape[-1])]).T
    return torch.clamp(torch.cat([values for values, _, _ in features], -1) / units + shifts, -6, 6)
