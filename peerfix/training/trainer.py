"""Train the tracker by back-propagation through time and through the messages between nodes."""

import copy
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from peerfix.models import tracker_layout as layout
from peerfix.models.tracker_layout import BROADCAST_SIZE, MAX_LINKS, MEMORY_SIZE, Far, Inputs
from peerfix.training.episodes import NARROW, ROWS, Episode, Tick, draw_parts
from peerfix.training.network import Tracker

UNROLL = 12  # ticks that a gradient reaches back; state carries on for the whole episode
_EPISODE_UNROLLS, _EPISODE_ODDS = (4, 6, 9, 30), (0.45, 0.35, 0.15, 0.05)
_EPISODES_IN_PLAY = 24  # per width, so that one update's scenes are not the last one's
_AVERAGED_SHARE = 0.32
_COVERAGE = 0.95
_MUON_RATE, _ADAM_RATE = 6e-3, 2e-3
_FAST_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
_QUANTA = torch.from_numpy(layout.QUANTA)


class Nodes(NamedTuple):
    """What each row carries from one tick to the next."""

    position: Tensor
    memory: Tensor
    broadcast: Tensor
    active: Tensor


Constants = tuple[Tensor, ...]
Advance = Callable[[Tracker, Constants, Nodes, tuple[Tensor, ...], Tensor], tuple[Nodes, Tensor, Tensor]]


def begin(episode: Episode) -> tuple[Constants, Nodes]:
    constants = tuple(
        torch.from_numpy(array if array.dtype == bool else array.astype(np.float32))
        for array in (episode.bounds, episode.pinned, episode.facts, episode.liars, episode.error_scale)
    )
    bounds, pinned, *_ = constants
    memory, broadcast = (torch.zeros(len(pinned), size) for size in (MEMORY_SIZE, BROADCAST_SIZE))
    return constants, Nodes((bounds[:, :2] + bounds[:, 2:]) / 2, memory, broadcast, torch.zeros_like(pinned))


def advance_rows(
    tracker: Tracker, constants: Constants, nodes: Nodes, tick: tuple[Tensor, ...], lies: Tensor
) -> tuple[Nodes, Tensor, Tensor]:
    """One tick of every row. Returns the rows after it, the loss and the scaled error."""
    bounds, pinned, facts, liars, error_scale = constants
    position, memory, broadcast, was_active = nodes
    active, truth, far_row, true_far, sums = tick
    position = torch.where(pinned[:, None], truth, position)

    # Rounded as on the air, while the gradient passes as if it were not.
    sent = broadcast + (layout.in_quanta(broadcast, _QUANTA) * _QUANTA - broadcast).detach()
    told = torch.cat([position, sent], -1)
    told = torch.where(liars[:, None] & ~lies.isnan(), lies.nan_to_num(), told)[far_row]
    far_truth, used = true_far[..., : Far.USED], true_far[..., Far.USED, None]
    places = torch.where(true_far[..., Far.ANCHOR, None] > 0, far_truth, told[..., :2])
    far = torch.cat([places, true_far[..., Far.USED :]], -1)
    own = layout.own_columns(
        bounds=bounds.unbind(-1), fresh=~was_active, pinned=pinned, height=facts[:, 0], rssi_1m=facts[:, 1]
    )
    known = Inputs(torch.stack([column.float() for column in own], -1), far, sums, told[..., 2:], memory)
    inputs = layout.seen_from(position, known, torch.cat)
    with torch.autocast("cpu", torch.bfloat16, enabled=_FAST_BFLOAT16):
        step = tracker(*inputs)
    position = position + step.move * active[:, None]

    scored = (active & ~pinned & ~liars).float()
    error = ((position - truth).square().sum(-1) + 1e-3).sqrt()
    shortfall = error.detach().log() - step.broadcast[:, 0]
    pinball = torch.maximum(_COVERAGE * shortfall, (_COVERAGE - 1) * shortfall)
    restlessness = (step.move.square().sum(-1) + 1e-3).sqrt() * was_active
    true_ranges = ((far_truth - truth[:, None]).norm(dim=-1) + 0.5).log()
    range_error = ((step.log_ranges - true_ranges).abs() * used[..., 0]).sum(1) / (used.sum((1, 2)) + 1)
    loss = (error + 0.06 * restlessness) / error_scale + pinball + 0.3 * range_error
    mean_error = (error / error_scale * scored).sum() / scored.sum().clamp(min=1)
    return Nodes(position, step.memory, step.broadcast, active), (loss * scored).mean(), mean_error.detach()


def _tame(gradient: Tensor | None) -> Tensor | None:
    """Cap each node's gradient: near a tipping point one node's would drown all the others'."""
    if gradient is None:
        return None
    norms = gradient.norm(dim=-1, keepdim=True)
    tamed: Tensor = gradient * (4 * norms.quantile(0.8) / (norms + 1e-12)).clamp(max=1)
    return tamed


class _Run:
    """An episode part-way through."""

    def __init__(self, rng: Generator, links: int) -> None:
        self._rng = rng
        self.unrolls_left = int(rng.choice(_EPISODE_UNROLLS, p=_EPISODE_ODDS))
        episode = Episode(draw_parts(rng, links, self.unrolls_left * UNROLL), links)
        self._ticks: Iterator[Tick] = iter(episode)
        self._bounds = episode.bounds
        self._constants, self._nodes = begin(episode)
        self._lies = self._draw_lies()

    def _draw_lies(self) -> Tensor:
        """A false place, great confidence, and half the time a made-up digest; NaN keeps the truth."""
        rng = self._rng
        digests = rng.uniform(-1, 1, (ROWS, BROADCAST_SIZE - 1)) * rng.random((ROWS, 1))
        digests[rng.random(ROWS) < 0.6] = np.nan
        log_radii = np.where(rng.random((ROWS, 1)) < 0.7, rng.uniform(-3, 1, (ROWS, 1)), np.nan)
        places = rng.uniform(self._bounds[:, :2], self._bounds[:, 2:])
        return torch.from_numpy(np.hstack([places, log_radii, digests]).astype(np.float32))

    def learn(self, tracker: Tracker, advance: Advance) -> float:
        """Add the gradient of the next `UNROLL` ticks to the tracker's; return their scaled error."""
        if self._rng.random() < 0.2:
            self._lies = self._draw_lies()
        position, memory, broadcast = (carried.detach().requires_grad_() for carried in self._nodes[:3])
        nodes = Nodes(position, memory, broadcast, self._nodes.active)
        losses, errors = [], []
        for tick in islice(self._ticks, UNROLL):
            nodes, loss, error = advance(
                tracker, self._constants, nodes, tuple(map(torch.from_numpy, tick)), self._lies
            )
            for carried in nodes[:3]:
                carried.register_hook(_tame)  # type: ignore[no-untyped-call]
            losses.append(loss)
            errors.append(error)
        torch.autograd.backward(torch.stack(losses).mean())
        self._nodes = Nodes._make(carried.detach() for carried in nodes)
        self.unrolls_left -= 1
        return float(torch.stack(errors).mean())


def train_tracker(
    updates: int,
    seed: int,
    report: Callable[[int, float, Tracker], None],
    compiled: bool = True,
) -> Tracker:
    """Return the mean of the weights over the last updates, which errs less than any one of them.

    `report` gets each update's number and error."""
    torch.set_num_threads(1)  # the layers are too small to share out
    torch.set_flush_denormal(True)
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    tracker = Tracker()
    average = copy.deepcopy(tracker)
    advance: Advance = torch.compile(advance_rows, dynamic=False) if compiled else advance_rows

    matrices = [weights for weights in tracker.parameters() if weights.ndim == 2 and min(weights.shape) >= 16]
    others = [weights for weights in tracker.parameters() if all(weights is not m for m in matrices)]
    optimisers = [
        torch.optim.Muon(matrices, _MUON_RATE, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, _ADAM_RATE, betas=(0.9, 0.98), weight_decay=0.01),
    ]
    runs: dict[tuple[int, int], _Run] = {}
    for update in range(updates):
        error = 0.0
        for links in (NARROW, MAX_LINKS):
            key = links, update % _EPISODES_IN_PLAY
            if key not in runs or not runs[key].unrolls_left:
                runs[key] = _Run(rng, links)
            error += runs[key].learn(tracker, advance) / 2
        sound = torch.nn.utils.clip_grad_norm_(tracker.parameters(), 1.0).isfinite()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * min((update + 1) / 50, 1.02 - update / updates)
            if sound:
                optimiser.step()
            optimiser.zero_grad()
        with torch.no_grad():
            for mean, weights in zip(average.parameters(), tracker.parameters(), strict=True):
                mean.lerp_(weights, 1 / max(update + 1 - int(updates * (1 - _AVERAGED_SHARE)), 1))
        report(update + 1, error, average)
    torch.set_flush_denormal(False)  # it holds for the whole thread
    return average
