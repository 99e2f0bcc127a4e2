"""The backbone that has mn04's shape: a MobileNetV3 (Schmid, Koutini and Widmer, 2023).

It reads each second as an image of its own, so it adds no delay. Only its squeeze-and-excitation
gates look further back.
"""

from pathlib import Path
from typing import NamedTuple

import onnx
import torch
from onnx.numpy_helper import to_array
from torch import Tensor, nn
from torch.nn import functional as F

from offline_train.systems.streaming.frontend import with_context

FILE = "mn04_as.onnx"

_GATE_SECONDS = 4


class _Shape(NamedTuple):
    expanded: int
    outputs: int
    kernel: int
    stride: int
    squeezed: int = 0


_STEM, _LAST = 8, 384
_RELU_BLOCKS = 6  # the later ones use hard swish
_BLOCKS = (
    _Shape(8, 8, 3, 1),
    _Shape(24, 16, 3, 2),
    _Shape(32, 16, 3, 1),
    _Shape(32, 16, 5, 2, 8),
    _Shape(48, 16, 5, 1, 16),
    _Shape(48, 16, 5, 1, 16),
    _Shape(96, 32, 3, 2),
    _Shape(80, 32, 3, 1),
    _Shape(72, 32, 3, 1),
    _Shape(72, 32, 3, 1),
    _Shape(192, 48, 3, 1, 48),
    _Shape(272, 48, 3, 1, 72),
    _Shape(272, 64, 5, 2, 72),
    _Shape(384, 64, 5, 1, 96),
    _Shape(384, 64, 5, 1, 96),
)
FEATURES = sum(shape.expanded for shape in _BLOCKS if shape.squeezed) + _LAST


class MobileNet(nn.Module):
    """Describes each second by the mean activations before each gate and of the last layer.

    mn04's weights include its batch normalisations, so those are needed only without them.
    """

    context_shapes = tuple(
        (channels, _GATE_SECONDS - 1)
        for channels in (1, *(shape.expanded for shape in _BLOCKS if shape.squeezed))
    )

    def __init__(self, *, batch_norm: bool) -> None:
        super().__init__()
        self.stem = _convolution(nn.Conv2d(1, _STEM, 3, 2, 1), batch_norm)
        inputs = (_STEM, *(shape.outputs for shape in _BLOCKS))
        self.blocks = nn.ModuleList(
            _Block(inputs[n], shape, nn.ReLU() if n < _RELU_BLOCKS else nn.Hardswish(), batch_norm)
            for n, shape in enumerate(_BLOCKS)
        )
        self.last = _convolution(nn.Conv2d(inputs[-1], _LAST, 1), batch_norm)

    def forward(self, images: Tensor, context: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """From (streams × seconds, 1, bands, frames) to (streams, FEATURES, seconds)."""
        streams, past = context[0].shape[0], iter(context)
        # Ones for the seconds heard, so that the zeros before a start do not dilute a mean.
        heard, next_heard = with_context(
            next(past), images[:, :, 0, 0].reshape(streams, 1, -1) * 0 + 1
        )
        share_heard = F.avg_pool1d(heard, _GATE_SECONDS, 1)
        means, carried = [], [next_heard]
        maps = F.hardswish(self.stem(images))
        for block in self.blocks:
            assert isinstance(block, _Block)
            expanded = block.expand(maps)
            if block.gate:
                means.append(_mean_per_second(expanded, streams, block.channels))
                recent, next_recent = with_context(next(past), means[-1])
                carried.append(next_recent)
                average = F.avg_pool1d(recent, _GATE_SECONDS, 1) / share_heard
                gates = block.gate(average.transpose(1, 2).reshape(-1, block.channels))
                expanded = expanded * gates.reshape(-1, block.channels, 1, 1)
            maps = maps + block.project(expanded) if block.is_residual else block.project(expanded)
        means.append(_mean_per_second(F.hardswish(self.last(maps)), streams, _LAST))
        return torch.cat(means, 1), carried

    @torch.no_grad()
    def load_mn04(self, folder: Path) -> None:
        """Copy the weights, which stand in the graph in the order of our parameters."""
        graph = onnx.load(folder / FILE).graph
        tensors = {tensor.name: tensor for tensor in graph.initializer}
        layers = (node for node in graph.node if node.op_type in ("Conv", "Gemm"))
        names = [name for node in layers for name in node.input[1:]]
        for parameter, name in zip(self.parameters(), names, strict=False):  # not its classifier
            parameter.copy_(torch.tensor(to_array(tensors[name])))


class _Block(nn.Module):
    """The layers of an inverted residual block."""

    def __init__(self, inputs: int, shape: _Shape, activation: nn.Module, batch_norm: bool) -> None:
        super().__init__()
        self.channels = wide = shape.expanded
        self.is_residual = shape.stride == 1 and inputs == shape.outputs
        layers = [nn.Conv2d(inputs, wide, 1)] if wide != inputs else []
        layers.append(nn.Conv2d(wide, wide, shape.kernel, shape.stride, shape.kernel // 2, 1, wide))
        self.expand = nn.Sequential(
            *(nn.Sequential(_convolution(layer, batch_norm), activation) for layer in layers)
        )
        self.gate = None
        if shape.squeezed:
            self.gate = nn.Sequential(
                nn.Linear(wide, shape.squeezed),
                nn.ReLU(),
                nn.Linear(shape.squeezed, wide),
                nn.Sigmoid(),
            )
        self.project = _convolution(nn.Conv2d(wide, shape.outputs, 1), batch_norm)


def _convolution(layer: nn.Conv2d, batch_norm: bool) -> nn.Module:
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels)) if batch_norm else layer


def _mean_per_second(maps: Tensor, streams: int, channels: int) -> Tensor:
    return F.adaptive_avg_pool2d(maps, 1).reshape(streams, -1, channels).transpose(1, 2)
