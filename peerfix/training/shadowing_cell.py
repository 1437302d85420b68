"""The shipped detector of people in a link: one tick, for a batch of links.

Theory of operation. Each cell of a link keeps two baselines of its level, and the network reads departures
from those, never a level itself. One is a slow running median. The other moves, or starts afresh, as a
recurrent memory of the link tells it to, and stands all but still while it is shadowed, so that this may last
for minutes. Each link also sees a summary of all the device's links: a passer-by stirs one or two, but the
device's own step changes them all.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softsign

from peerfix.models.shadowing_network import CELLS, MOMENTS

_HIDDEN, _CELL_WIDTH, _CONTEXT = 40, 16, 12
_UNITS = (4, 4, 4, 4, 4, 4, 3, 2, 3, 3, 6, 3, 3, 15, 4, 1)  # of a cell's features, in their order
_UNREST_RATES = torch.tensor([1, 0.5, 0.2, 0.05]).repeat_interleave(3)[:, None]  # per tick
_STATE_ROWS = [CELLS] * 8 + [len(_UNREST_RATES), _HIDDEN, 1, 1]
STATE_SIZE = sum(_STATE_ROWS)
_NAMELESS = torch.tensor([[0.0], [0], [0], [1]] * 2)
_BY_DIRECTION = torch.eye(2).repeat_interleave(CELLS // 2, 1)
_JOLT_DB = 1.8  # from one tick to the next
_LASTING = 0.6  # of the running mean of scores, which takes clear shadowing two ticks


class Verdict(NamedTuple):
    states: Tensor
    blocked: Tensor  # chance
    moved: Tensor  # chance that an end did, which only training uses
    departure: Tensor  # per cell, from the baseline
    heard: Tensor


class _Layer(nn.Linear):
    """For a column per link."""

    def forward(self, columns: Tensor) -> Tensor:
        return torch.addmm(self.bias[:, None], self.weight, columns)


class ShadowingCell(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.read_cell = _Layer(len(_UNITS), _CELL_WIDTH)
        self.read_link = _Layer(2 * _CELL_WIDTH + len(_UNREST_RATES) + _HIDDEN, _HIDDEN)
        self.tell = _Layer(_HIDDEN, _CONTEXT)
        self.read_context = _Layer(_CONTEXT, _HIDDEN)
        self.remember = _Layer(_HIDDEN, 2 * _HIDDEN)
        self.decide = _Layer(_HIDDEN + len(_UNREST_RATES), 4)
        with torch.no_grad():
            self.remember.bias[:_HIDDEN] = torch.linspace(-3, 2, _HIDDEN)
            self.decide.bias[:] = torch.tensor([-2, -2, 1, -4])

    def advance(self, states: Tensor, moments: Tensor, pool: Callable[[Tensor], Tensor]) -> Verdict:
        """`pool` sums over each device's links."""
        baseline, median, usual, spread, last, weight, age, silence, unrest, hidden, jolt, lasting = torch.split(
            states, _STATE_ROWS
        )
        count, recency, levels, squares = torch.split(moments, [CELLS] * MOMENTS)
        heard, known = count.sign(), last.sign().abs()
        level = levels / (recency + 1e-9)
        scatter = ((squares / (recency + 1e-9) - level * level).relu() + 0.1).sqrt()
        baseline, median = (reference + level * (1 - known) for reference in (baseline, median))
        departure, offset, step = ((level - reference) * heard for reference in (baseline, median, last))
        changes = [part for change in (departure, offset, step * known) for part in (change, change.abs())]

        # A channel in a deep fade swings at the least stir, so the strong ones say more of the direct path.
        prominence = median - (median - 200 * (1 - known)).amax(0, keepdim=True)
        say = (prominence / 7).exp() * heard
        say = say / (say.sum(0, keepdim=True) + 0.1)
        overall = torch.cat([(say * changes[number]).sum(0, keepdim=True) for number in (2, 3, 5)])
        unrest = unrest + _UNREST_RATES * say.sum(0, keepdim=True) * (overall.repeat(4, 1) - unrest)
        felt = unrest.sign() * (1.5 * unrest.abs()).log1p()
        features = [*changes, departure / (usual + 0.3), usual, scatter - spread, scatter, prominence]
        features += [count, recency, weight, silence, _NAMELESS.expand_as(heard)]
        scaled = 2 * softsign(torch.cat(features).reshape(len(_UNITS), -1) / torch.tensor(_UNITS)[:, None])
        cells = self.read_cell(scaled).relu() * (3 * say).reshape(1, -1)
        directions = cells.reshape(2 * _CELL_WIDTH, CELLS // 2, -1).sum(1)

        reading = self.read_link(torch.cat([directions, felt, hidden])).relu()
        told = pool(self.tell(reading).sigmoid())
        reading = (reading + self.read_context(told / (told[:1] + 0.5))).relu()
        gate, news = torch.split(self.remember(reading).sigmoid(), _HIDDEN)
        hidden = hidden + gate * (4 * news - 2 - hidden)
        blocked, moved, calm, restart = torch.split(self.decide(torch.cat([hidden, felt])).sigmoid(), 1)

        # Both baselines move fast while they are young, and shrug off outliers once they have settled.
        evidence = heard * calm * (1.01 - blocked.detach())
        weight, age = (weight / (1 + weight * restart) + evidence).clamp(max=90), (age + heard).clamp(max=40)
        rate = evidence / (weight + 1e-3)
        taken = departure / (1 + departure.abs() * weight / (60 + 6 * usual * weight))
        kept = [
            baseline + rate * taken,
            median + offset / (age + 1e-3 + offset.abs() * age * age / 150) * (1.2 - blocked.detach()),
            usual + rate * (taken.abs() - usual),
            spread + rate * (scatter - spread),
            last + step,
        ]
        jolt = torch.maximum(overall[2:], jolt * (0.7 + 0.6 * blocked.detach()).clamp(max=1))
        kept += [weight, age, (silence + 1) * (1 - heard), unrest, hidden, jolt, lasting + 0.4 * (blocked - lasting)]
        return Verdict(torch.cat(kept), blocked, moved, departure, heard)

    def forward(self, states: Tensor, moments: Tensor) -> tuple[Tensor, ...]:
        """For one device: the new states, the scores, and the gain that restores each direction.

        A brief crossing gets none. Estimators average it away, and its stirring even evens out their fading.
        """
        verdict = self.advance(states, moments, lambda values: values.sum(1, keepdim=True))
        drops = -_BY_DIRECTION @ verdict.departure / (_BY_DIRECTION @ verdict.heard + 1e-6)
        # A body comes with a jolt. A level that only slides is a device that is being carried away.
        scores = verdict.blocked * (6 * (verdict.states[-2:-1] - _JOLT_DB)).sigmoid()
        return verdict.states, scores, drops * (states[-1:] > _LASTING)
