"""The tracker's first stage, which has no weights: from a link's sums to what they say.

Theory of operation. For direction d and time scale t, `link_statistics` keeps sums over the readings r
(in dB, weighted by w = exp(-age / t)):

    N = sum w        L = sum w r        Q = sum w r²        A = sum w 10^(r / 20)

Each direction has an offset of its own, so everything fast is measured from that direction's slowest mean:

    settled     s[d] = L[d, slowest] / N[d, slowest]
    trust       k[d] = N[d, slowest] / (N[d, slowest] + 1)
    imbalance   b    = mean over the node's links of s[0] - s[1], weighted by k[0] k[1]
    long run    m    = mean of s[0] - b/2 and s[1] + b/2, weighted by k
    departure   e[t] = (sum over d of (L - N s) + p e[next slower t]) / (sum over d of N + p)
    level       l[t] = m + e[t]
    variance    v[t] = (sum w (r - s)² - N e²) / (N + 1/2)
    fade depth  f[t] = 20 log10((sum w 10^((r - s) / 20) + p 10^(e / 20)) / (N + p)) - e

Here p is a fraction of a reading, which makes a time scale with no recent packets fall back on a slower one.
The shipped weights were trained with these constants. Changing one takes a retraining.
"""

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

_NEPERS_PER_DB, _DB_PER_NEPER = 0.11513, 8.686  # ln(10) / 20 and its inverse
_TINY = 1e-6  # keeps a division by no readings finite
# In readings. Each pulls an estimate from few of them toward its neutral value.
_PRIOR = 0.1  # p above
_TRUST_PRIOR, _VARIANCE_PRIOR, _CHANNEL_PRIOR, _LOG_COUNT_PRIOR = 1, 0.5, 0.3, 0.02
_IMBALANCE_PRIOR = 0.2  # in links
_LEAST_VARIANCE = 0.1  # dB²: a square root is too steep at 0
_PADDING_DB = 200  # taken off a link that only pads the batch, so that it is never the loudest
_FEATURE_LIMIT = 6  # in a feature's own units
_WITH_SQUARES = slice(1, None, 2)  # the time scales at which Q and A are kept


def column(values: Tensor, number: int) -> Tensor:
    """As a slice, which keeps its axis."""
    return values[..., number : number + 1]


def link_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * (weights / (weights.sum(1, keepdim=True) + _TINY))).sum(1, keepdim=True)


def _known(values: Tensor) -> tuple[Tensor, Tensor]:
    """The values with 0 for NaN, and a flag for the others."""
    missing = values.isnan()
    return torch.where(missing, 0.0, values), torch.where(missing, 0.0, 1.0)


def height_difference(own: Tensor, far: Tensor) -> tuple[Tensor, Tensor]:
    return _known((column(far, Far.HEIGHT) - column(own[:, None], Own.HEIGHT)).abs())


def read_signals(own: Tensor, far: Tensor, sums: Tensor) -> Signals:
    used = column(far, Far.USED)
    counts, level_sums = sums[..., stats.COUNTS], sums[..., stats.LEVELS]

    # s, k, b and m
    settled = level_sums[..., -1:] / (counts[..., -1:] + _TINY)
    trust = counts[..., -1:] / (counts[..., -1:] + _TRUST_PRIOR)
    both = trust[:, :, 0] * trust[:, :, 1] * used
    imbalance = settled[:, :, 0] - settled[:, :, 1]
    own_imbalance = (imbalance * both).sum(1, keepdim=True) / (both.sum(1, keepdim=True) + _IMBALANCE_PRIOR)
    levelled = settled - own_imbalance[..., None] * torch.tensor([[0.5], [-0.5]])
    some, channel_counts = _WITH_SQUARES, sums[..., stats.CHANNEL_COUNTS]
    long_sum, trusted, count, departures, squares, amplitude, channel_count, channel_departures = _both_ways(
        levelled * trust,
        trust,
        counts,
        level_sums - counts * settled,
        sums[..., stats.SQUARES] - settled * (2 * level_sums[..., some] - settled * counts[..., some]),
        sums[..., stats.AMPLITUDES] * torch.exp(settled * -_NEPERS_PER_DB),
        channel_counts,
        sums[..., stats.CHANNEL_LEVELS] - channel_counts * settled,
    )
    long_run = long_sum / (trusted + _TINY)

    # e and l, from the slowest time scale to the fastest
    own_parts, carried = (torch.split(term / (count + _PRIOR), 1, -1) for term in (departures, _PRIOR))
    means = [own_parts[-2], long_run * 0]
    for scale in reversed(range(len(stats.TIME_SCALES) - 2)):
        means.insert(0, own_parts[scale] + carried[scale] * means[0])
    departure = torch.cat(means, -1)
    levels = long_run + departure

    # v and f
    variance = (squares - count[..., some] * departure[..., some] ** 2) / (count[..., some] + _VARIANCE_PRIOR)
    prior = _PRIOR * torch.exp(departure[..., some] * _NEPERS_PER_DB)
    # Fades drag a mean in dB down; a mean of amplitudes is closer to the local level.
    fade_depth = _DB_PER_NEPER * torch.log((amplitude + prior) / (count[..., some] + _PRIOR)) - departure[..., some]

    # Each channel's departure from s, and how many of the three have been heard
    channels = channel_departures / (channel_count + _PRIOR)
    channels_seen = (channel_count / (channel_count + _CHANNEL_PRIOR)).mean(-1, keepdim=True)

    mean = link_mean(levels, used)
    peak = (levels - _PADDING_DB * (1 - used)).amax(1, keepdim=True)
    own_1m, own_registered = _known(column(own[:, None], Own.RSSI_1M) - stats.REFERENCE_DBM)
    far_1m, far_registered = _known(column(far, Far.RSSI_1M) - stats.REFERENCE_DBM)
    log_count = torch.log(count + _LOG_COUNT_PRIOR)
    mean_log_count = link_mean(log_count, used)
    # A row is a feature, its unit, and a shift that brings its usual value near 0.
    per_link = _scaled(
        (levels - mean, 8, 0),
        ((levels - peak)[..., some], 12, 1),
        (levels[..., 2:3], 15, 0),
        (log_count, 3, 0),
        (log_count[..., 3:4] - mean_log_count[..., 3:4], 3, 0),
        ((variance.clamp(min=0) + _LEAST_VARIANCE).sqrt(), 4, -1),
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


def _both_ways(*parts: Tensor) -> tuple[Tensor, ...]:
    """Each part's sum over the two directions. onnxruntime is slow at `sum` on so short an axis."""
    there, back = torch.cat(parts, -1).unbind(2)
    return tuple(torch.split(there + back, [int(part.shape[-1]) for part in parts], -1))


def _scaled(*features: tuple[Tensor, float, float]) -> Tensor:
    """Join features, each divided by its unit and shifted, in three operations: an agent pays by the operation."""
    units, shifts = torch.tensor([(unit, shift) for values, unit, shift in features for _ in range(values.shape[-1])]).T
    return torch.clamp(
        torch.cat([values for values, _, _ in features], -1) / units + shifts, -_FEATURE_LIMIT, _FEATURE_LIMIT
    )
