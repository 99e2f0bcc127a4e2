"""The encoder, which gives one encoding for each second of audio.

All context is carried from call to call, so no second is encoded twice.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from offline_train.systems.streaming import musicnn
from offline_train.systems.streaming.backbones import FEATURES, OUTPUT_PARTS, Backbones
from offline_train.systems.streaming.frontend import with_context
from offline_train.systems.streaming.song_profile import RHYTHM, SPECTRUM

# An encoding is an embedding, from which the genre is read, then what the BiLSTM reads: three unit
# vectors that are alike within one song, and features that tell the state.
EMBEDDING_PARTS = {"musicnn": 96, "tags": 32, "mn04": 192, "audioset": 64}
EMBEDDING = sum(EMBEDDING_PARTS.values())
IDENTITY, STATE_FEATURES = 32, 32
SONG_PARTS = (IDENTITY, SPECTRUM, RHYTHM)
ENCODING_PARTS = (EMBEDDING, *SONG_PARTS, STATE_FEATURES)
ENCODING = sum(ENCODING_PARTS)

_SOUND = 48  # for what the embedding leaves out, such as talk and the kind of degradation
_GROWTH = 128
_DILATIONS = (1, 1, 2)


def _unit_length(vectors: Tensor) -> Tensor:
    return vectors / ((vectors * vectors).sum(-1, keepdim=True) + 1e-6).sqrt()


class DenseNet(nn.Module):
    """A causal 1-D DenseNet over seconds: each layer reads the outputs of all before it.

    A layer is a convolution of width two. It is written as a linear layer on pairs of seconds,
    because ONNX Runtime then reads its weights once for a whole batch of streams.
    """

    inputs = EMBEDDING + _SOUND
    outputs = inputs + _GROWTH * len(_DILATIONS)
    context_shapes = tuple(zip(range(inputs, outputs, _GROWTH), _DILATIONS, strict=True))

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(2 * channels, _GROWTH), nn.ReLU(), nn.Dropout(0.05))
            for channels, _ in self.context_shapes
        )

    def forward(self, rows: Tensor, context: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """From (streams × seconds, inputs) to (streams × seconds, outputs)."""
        carried = []
        for layer, past, (size, gap) in zip(self.layers, context, self.context_shapes, strict=True):
            series = rows.reshape(past.shape[0], -1, size).transpose(1, 2)
            recent, next_past = with_context(past, series)
            earlier = _rows(recent[..., :-gap], size)
            rows = torch.cat([rows, layer(torch.cat([earlier, rows], 1))], 1)
            carried.append(next_past)
        return rows, carried


class Trunk(nn.Module):
    """From the backbones' features to the encodings: a linear embedding, and the DenseNet."""

    context_shapes = DenseNet.context_shapes

    def __init__(self) -> None:
        super().__init__()
        self.standardise = musicnn.ScaleShift(FEATURES).requires_grad_(False)
        self.projection = nn.Linear(FEATURES, EMBEDDING)
        self.sound = nn.Linear(FEATURES, _SOUND)
        self.dense = DenseNet()
        self.correction = nn.Linear(DenseNet.outputs - DenseNet.inputs, EMBEDDING)
        for weights in self.correction.parameters():
            nn.init.zeros_(weights)
        self.identity = nn.Linear(DenseNet.outputs, IDENTITY)
        self.spectrum = nn.Linear(SPECTRUM, SPECTRUM)
        self.state = nn.Linear(DenseNet.outputs, STATE_FEATURES - 1)

    def forward(self, features: Tensor, context: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Encodings of shape (streams, seconds, ENCODING), and the next context."""
        learnt, spectrum, rhythm = features.split(OUTPUT_PARTS, 1)
        rows = _rows(self.standardise(learnt), FEATURES)
        projected = self.projection(rows)
        dense, carried = self.dense(torch.cat([projected, self.sound(rows)], 1), context)
        embedding = projected + self.correction(dense[:, DenseNet.inputs :])
        song = self.identity(dense), self.spectrum(_rows(spectrum, SPECTRUM)), _rows(rhythm, RHYTHM)
        state = F.tanh(self.state(dense))
        # The last value is always 1, which sets a second apart from the zeros before a start.
        present = state[:, :1] * 0 + 1
        encodings = torch.cat([embedding, *map(_unit_length, song), state, present], 1)
        return encodings.reshape(features.shape[0], -1, ENCODING), carried


def _rows(series: Tensor, channels: int) -> Tensor:
    return series.transpose(1, 2).reshape(-1, channels)


class Encoder(nn.Module):
    """The graph that the daemon runs. Its context is one flat vector, which is zero at a start."""

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.backbones = Backbones(pretrained=pretrained)
        self.trunk = Trunk()
        self._shapes = (*self.backbones.context_shapes, *self.trunk.context_shapes)
        self._sizes = [math.prod(shape) for shape in self._shapes]
        self.context_size = sum(self._sizes)

    def forward(self, audio: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        parts = [
            part.reshape(-1, *shape)
            for part, shape in zip(context.split(self._sizes, 1), self._shapes, strict=True)
        ]
        count = len(self.backbones.context_shapes)
        features, first = self.backbones(audio, parts[:count])
        encodings, second = self.trunk(features, parts[count:])
        carried = zip(first + second, self._sizes, strict=True)
        return encodings, torch.cat([part.reshape(-1, size) for part, size in carried], 1)
