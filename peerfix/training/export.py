"""Write trained networks as the ONNX files that agents load."""

import io
import warnings
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from peerfix.models import shadowing_network
from peerfix.models.link_statistics import COLUMNS
from peerfix.models.provenance import stamped
from peerfix.models.runtime import OPSET
from peerfix.models.tracker_layout import (
    BROADCAST_SIZE,
    INPUT_NAMES,
    LAYOUT_VERSION,
    MEMORY_SIZE,
    OUTPUT_NAMES,
    Far,
    Own,
)
from peerfix.training.network import Tracker
from peerfix.training.shadowing_cell import STATE_SIZE, ShadowingCell

_NODES, _LINKS = "nodes", "links"  # axes of any length


class _AsAgentsRunIt(nn.Module):
    def __init__(self, tracker: Tracker) -> None:
        super().__init__()
        self.tracker = tracker

    def forward(self, *arrays: Tensor) -> tuple[Tensor, ...]:
        move, memory, broadcast, _ = self.tracker(*arrays)
        return move, memory, broadcast


def to_onnx(tracker: Tracker, seed: int | None, updates: int, checksum: int | None = None) -> bytes:
    """`checksum` is that of an earlier export of the same weights, whose agents can then work with this one's."""
    per_node = (len(Own),), (_LINKS, len(Far)), (_LINKS, 2, COLUMNS), (_LINKS, BROADCAST_SIZE), (MEMORY_SIZE,)
    sizes = {name: (_NODES, *shape) for name, shape in zip(INPUT_NAMES, per_node, strict=True)}
    return stamped(_export(_AsAgentsRunIt(tracker), sizes, OUTPUT_NAMES), LAYOUT_VERSION, seed, updates, checksum)


def detector_to_onnx(cell: ShadowingCell, seed: int, updates: int) -> bytes:
    sizes = (STATE_SIZE, _LINKS), (shadowing_network.MOMENTS * shadowing_network.CELLS, _LINKS)
    model = _export(cell, dict(zip(shadowing_network.INPUT_NAMES, sizes, strict=True)), shadowing_network.OUTPUT_NAMES)
    return stamped(model, shadowing_network.LAYOUT_VERSION, seed, updates)


def _export(network: nn.Module, inputs: Mapping[str, Sequence[int | str]], outputs: list[str]) -> bytes:
    free = {
        name: {axis: size for axis, size in enumerate(shape) if isinstance(size, str)} for name, shape in inputs.items()
    }
    file = io.BytesIO()
    # The tracing exporter is deprecated, but the newer one cannot write this opset and embeds paths.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            tuple(torch.ones([5 if isinstance(size, str) else size for size in shape]) for shape in inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=free,
            opset_version=OPSET,
            dynamo=False,
        )
    return file.getvalue()
