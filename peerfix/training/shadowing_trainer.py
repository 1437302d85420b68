"""Train the shadowing detector on simulated rooms, by back-propagation through time."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.optim.swa_utils import AveragedModel

from peerfix.formats.clearances import BLOCKED_UNDER, CLEAR_OVER
from peerfix.scenarios.simulation.bodies import clearances
from peerfix.scenarios.simulation.passers_by import draw_busy_room
from peerfix.scenarios.simulation.radio import Radio
from peerfix.shared.observations import CHANNELS, Rows
from peerfix.training.link_ticks import link_ticks
from peerfix.training.shadowing_cell import STATE_SIZE, ShadowingCell

_TICKS, _LINKS = 160, 256  # in one update
_ROOMS_IN_PLAY, _NEW_ROOMS = 1500, 3  # the latter in each update
_BLOCKED_WEIGHT = 2.0
_RATE = 8e-3


def _draw_room(rng: Generator) -> tuple[Tensor, Tensor]:
    """Per tick and link of one device: the input, then the metres to the nearest person and whether an end moved."""
    scene = draw_busy_room(rng, _TICKS)
    time, receiver, transmitter, rssi, channel = Radio(scene, rng).packets(0, _TICKS)
    rows = Rows(time, receiver, transmitter, rssi, (channel + CHANNELS[0]) * (rng.random() < 0.55))
    far, moments = link_ticks(rows, scene.anchors, _TICKS)
    times = np.arange(_TICKS) + 1.5  # a verdict stands until the next tick
    poses = [node.route.at(times).T for node in scene.nodes]
    metres = [clearances(scene.people, times, poses[-1], poses[end]) for end in far]
    moved = [np.diff(poses[-1][3] + poses[end][3], prepend=0) > 0.02 for end in far]
    truth = np.reshape([metres, moved], (2, -1, _TICKS)).transpose(2, 0, 1)
    return torch.from_numpy(moments), torch.tensor(truth, dtype=torch.float32)


def _advance(cell: ShadowingCell, states: Tensor, moments: Tensor, truth: Tensor, rooms: Tensor) -> tuple[Tensor, ...]:
    verdict = cell.advance(states, moments, lambda values: values @ rooms)
    metres, moved = truth
    # A link with a moving end has no level to be restored to, so it is never to be called blocked.
    blocked, clear = (metres < BLOCKED_UNDER) * (1 - moved), (metres > CLEAR_OVER) * (1 - 0.8 * moved)
    # The two small terms teach early on when to start a baseline afresh.
    misfit = (verdict.departure.abs().sum(0) / (verdict.heard.sum(0) + 1) * clear).mean()
    loss = _surprise(verdict.blocked, _BLOCKED_WEIGHT * blocked, clear)
    return verdict.states, loss + 0.1 * _surprise(verdict.moved, moved, 1 - moved) + 0.02 * misfit


def _surprise(chance: Tensor, yes: Tensor, no: Tensor) -> Tensor:
    """Cross-entropy, with a weight for each answer."""
    return -(yes * (chance + 1e-6).log() + no * (1 + 1e-6 - chance).log()).mean()


def train_detector(
    updates: int, seed: int, report: Callable[[int, float], None], compiled: bool = True
) -> ShadowingCell:
    """Return the mean of the weights over the second half of the updates."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    rng, cell = np.random.default_rng(seed), ShadowingCell()
    average = AveragedModel(cell)
    advance = torch.compile(_advance, dynamic=False) if compiled else _advance
    optimiser = torch.optim.AdamW(cell.parameters(), _RATE, betas=(0.9, 0.98), weight_decay=0.3)
    rooms = [_draw_room(rng) for _ in range(_LINKS // 2)]
    for update in range(updates):
        rooms = rooms[-_ROOMS_IN_PLAY:] + [_draw_room(rng) for _ in range(_NEW_ROOMS)]
        batch: list[tuple[Tensor, Tensor]] = []
        room_of_link: list[int] = []
        while len(room_of_link) < _LINKS:
            batch.append(rooms[rng.integers(len(rooms))])
            room_of_link += [len(batch)] * batch[-1][1].shape[-1]
        moments, truths = (torch.cat(part, -1)[..., :_LINKS].contiguous() for part in zip(*batch, strict=True))
        numbers = torch.tensor(room_of_link[:_LINKS])
        together = (numbers == numbers[:, None]).float()
        states, losses = torch.zeros(STATE_SIZE, _LINKS, requires_grad=True), []
        for tick in zip(moments, truths, strict=True):
            states, loss = advance(cell, states, *tick, together)
            losses.append(loss)
        loss = torch.stack(losses).mean()
        optimiser.param_groups[0]["lr"] = _RATE * min((update + 1) / 20, 1 - update / updates)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        if torch.nn.utils.clip_grad_norm_(cell.parameters(), 0.3).isfinite():
            optimiser.step()
        if update >= updates // 2:
            average.update_parameters(cell)
        report(update + 1, loss.item())
    cell.load_state_dict(average.module.state_dict())
    return cell
