"""Write trained networks as the ONNX files that agents load."""

import io
import warnings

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


class _OneNode(nn.Module):
    def __init__(self, tracker: Tracker) -> None:
        super().__init__()
        self.tracker = tracker

    def forward(self, *arrays: Tensor) -> tuple[Tensor, ...]:
        move, memory, broadcast, _ = self.tracker(*(array[None] for array in arrays))
        return move[0], memory[0], broadcast[0]


def to_onnx(tracker: Tracker, seed: int, updates: int) -> bytes:
    sizes = (len(Own),), (0, len(Far)), (0, 2, COLUMNS), (0, BROADCAST_SIZE), (MEMORY_SIZE,)
    model = _export(_OneNode(tracker), dict(zip(INPUT_NAMES, sizes, strict=True)), OUTPUT_NAMES)
    return stamped(model, LAYOUT_VERSION, seed, updates)


def detector_to_onnx(cell: ShadowingCell, seed: int, updates: int) -> bytes:
    sizes = (STATE_SIZE, 0), (shadowing_network.MOMENTS * shadowing_network.CELLS, 0)
    model = _export(cell, dict(zip(shadowing_network.INPUT_NAMES, sizes, strict=True)), shadowing_network.OUTPUT_NAMES)
    return stamped(model, shadowing_network.LAYOUT_VERSION, seed, updates)


def _export(network: nn.Module, inputs: dict[str, tuple[int, ...]], outputs: list[str]) -> bytes:
    """A size of 0 stands for any number of links."""
    file = io.BytesIO()
    # The tracing exporter is deprecated, but the newer one cannot write this opset and embeds paths.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            tuple(torch.ones([size or 5 for size in shape]) for shape in inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: {shape.index(0): "links"} for name, shape in inputs.items() if 0 in shape},
            opset_version=OPSET,
            dynamo=False,
        )
    return file.getvalue()
