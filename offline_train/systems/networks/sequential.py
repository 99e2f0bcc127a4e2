"""Networks that read a spectrogram as a sequence of frames."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from offline_train.systems.networks.convolutional import resnet_maps
from offline_train.systems.networks.parts import (
    Apply,
    Classifier,
    Parallel,
    Shape,
    convolution,
    grey_image,
)

_HIDDEN = 256
_MEAN = Apply(lambda steps: steps.mean(2))

Cell = type[nn.LSTM] | type[nn.GRU]


class Recurrent(nn.Module):
    """Recurrent layers, from (batch, inputs, steps) to (batch, `width`, steps)."""

    def __init__(
        self,
        cell: Cell,
        inputs: int,
        *,
        bidirectional: bool,
        hidden: int = _HIDDEN,
        layers: int = 1,
    ) -> None:
        super().__init__()
        self.cell = cell(inputs, hidden, layers, batch_first=True, bidirectional=bidirectional)
        self.width = hidden * (1 + bidirectional)

    def forward(self, steps: Tensor) -> Tensor:
        return self.cell(steps.transpose(1, 2))[0].transpose(1, 2)


class _Attention(nn.Module):
    """The mean over the steps, with learnt weights."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Conv1d(width, 1, 1)

    def forward(self, steps: Tensor) -> Tensor:
        return (steps * self.score(steps).softmax(2)).sum(2)


class _PositionalEncoding(nn.Module):
    """Adds the usual sinusoids to (batch, steps, width)."""

    def forward(self, steps: Tensor) -> Tensor:
        length, half = int(steps.shape[1]), int(steps.shape[2]) // 2
        angles = torch.arange(length)[:, None] * 1e-4 ** (torch.arange(half) / half)
        return steps + torch.cat([angles.sin(), angles.cos()], 1).to(steps)


def recurrent(
    cell: Cell, shape: Shape, *, bidirectional: bool = False, attention: bool = False
) -> Classifier:
    layers = Recurrent(cell, shape.bands, bidirectional=bidirectional, layers=2)
    pooling = _Attention(layers.width) if attention else _MEAN
    return Classifier(nn.BatchNorm1d(shape.bands), layers, pooling, width=layers.width, shape=shape)


def resnet_recurrent(cell: Cell, shape: Shape, *, bidirectional: bool = False) -> Classifier:
    layer = Recurrent(cell, 512, bidirectional=bidirectional)
    return Classifier(resnet_maps(shape), layer, _MEAN, width=layer.width, shape=shape)


def transformer(shape: Shape) -> Classifier:
    layers = [
        nn.TransformerEncoderLayer(_HIDDEN, 4, 4 * _HIDDEN, 0.0, batch_first=True, norm_first=True)
        for _ in range(4)
    ]
    swap = Apply(lambda steps: steps.transpose(1, 2))
    embedding = (nn.Conv1d(shape.bands, _HIDDEN, 1), swap, _PositionalEncoding())
    return Classifier(
        *embedding, *layers, nn.LayerNorm(_HIDDEN), swap, _MEAN, width=_HIDDEN, shape=shape
    )


def prcnn(shape: Shape) -> Classifier:
    """After Yang and others (2020): five convolutions beside a bidirectional GRU."""
    widths = (1, 16, 32, 64, 128, 64)
    blocks = [x for pair in pairwise(widths) for x in (convolution(*pair, (3, 1)), nn.MaxPool2d(2))]
    maps = nn.Sequential(grey_image(), *blocks, Apply(lambda maps: maps.mean(3).flatten(1)))
    gru = Recurrent(nn.GRU, shape.bands, bidirectional=True, hidden=128)
    steps = nn.Sequential(nn.MaxPool1d(2), nn.BatchNorm1d(shape.bands), gru, _MEAN)
    width = widths[-1] * (shape.bands // 32) + gru.width
    return Classifier(Parallel([maps, steps]), width=width, shape=shape)


def mlp(shape: Shape) -> Classifier:
    scaler = nn.BatchNorm1d(shape.bands, affine=False, momentum=None)
    return Classifier(
        scaler, nn.Linear(shape.bands, 256), nn.ReLU(), width=256, shape=shape, dropout=0.5
    )
