"""The encoder, which gives one encoding for each second of audio.

All context is carried from call to call, so no second is encoded twice.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from offline_train.systems.streaming import mobilenet, musicnn
from offline_train.systems.streaming.frontend import MUSICNN_BANDS, FrontEnd, with_context

# An encoding is an embedding, from which the genre is read, then what the BiLSTM reads: a unit
# vector that is alike within one song, and features that tell the state.
EMBEDDING_PARTS = {"musicnn": 128, "mn04": 192, "audioset": 64}
EMBEDDING = sum(EMBEDDING_PARTS.values())
IDENTITY, STATE_FEATURES = 32, 32
ENCODING = EMBEDDING + IDENTITY + STATE_FEATURES
FEATURES = musicnn.FEATURES + mobilenet.FEATURES

_SOUND = 48  # for what the embedding leaves out, such as talk and the kind of degradation
_GROWTH = 128
_DILATIONS = (1, 1, 2)


class Backbones(nn.Module):
    """The feature extractor and the two pretrained networks, which stay frozen in distillation."""

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.front_end = FrontEnd()
        self.banks = musicnn.FilterBanks(musicnn.STRIDE)
        self.middle = musicnn.Middle(musicnn.STRIDE)
        self.mobilenet = mobilenet.MobileNet(batch_norm=not pretrained)
        self.context_shapes = (
            *FrontEnd.context_shapes,
            (MUSICNN_BANDS, musicnn.MEL_CONTEXT),
            (musicnn.FILTERS, self.middle.context),
            *mobilenet.MobileNet.context_shapes,
        )

    def forward(self, audio: Tensor, context: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Features of shape (streams, FEATURES, seconds), and the next context."""
        mel, images, carried = self.front_end(audio, context[:2])
        mel, past_mel = with_context(context[2], mel)
        peaks, past_peaks = with_context(context[3], self.banks(mel))
        means, gates = self.mobilenet(images, context[4:])
        return torch.cat([self.middle(peaks), means], 1), [*carried, past_mel, past_peaks, *gates]


class DenseNet(nn.Module):
    """A causal 1-D DenseNet over seconds: each layer reads the outputs of all before it."""

    context = sum(_DILATIONS)
    inputs = EMBEDDING + _SOUND
    outputs = inputs + _GROWTH * len(_DILATIONS)

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(self.inputs + _GROWTH * index, _GROWTH, 2, dilation=gap),
                nn.ReLU(),
                nn.Dropout(0.05),
            )
            for index, gap in enumerate(_DILATIONS)
        )

    def forward(self, features: Tensor) -> Tensor:
        for layer, gap in zip(self.layers, _DILATIONS, strict=True):
            features = torch.cat([features[..., gap:], layer(features)], 1)
        return features


class Trunk(nn.Module):
    """From the backbones' features to the encodings: a linear embedding, and the DenseNet."""

    context_shapes = ((DenseNet.inputs, DenseNet.context),)

    def __init__(self) -> None:
        super().__init__()
        self.standardise = musicnn.ScaleShift(FEATURES).requires_grad_(False)
        self.projection = nn.Linear(FEATURES, EMBEDDING)
        self.sound = nn.Linear(FEATURES, _SOUND)
        self.dense = DenseNet()
        self.correction = nn.Conv1d(DenseNet.outputs - DenseNet.inputs, EMBEDDING, 1)
        for weights in self.correction.parameters():
            nn.init.zeros_(weights)
        self.identity = nn.Conv1d(DenseNet.outputs, IDENTITY, 1)
        self.state = nn.Conv1d(DenseNet.outputs, STATE_FEATURES - 1, 1)

    def forward(self, features: Tensor, context: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Encodings of shape (streams, seconds, ENCODING), and the next context."""
        rows = self.standardise(features).transpose(1, 2).reshape(-1, FEATURES)
        both = torch.cat([self.projection(rows), self.sound(rows)], 1)
        both = both.reshape(features.shape[0], -1, DenseNet.inputs).transpose(1, 2)
        recent, next_recent = with_context(context[0], both)
        dense = self.dense(recent)
        embedding = both[:, :EMBEDDING] + self.correction(dense[:, DenseNet.inputs :])
        identity = self.identity(dense)
        identity = identity / ((identity * identity).sum(1, keepdim=True) + 1e-6).sqrt()
        state = F.tanh(self.state(dense))
        # The last value is always 1, which sets a second apart from the zeros before a start.
        present = state[:, :1] * 0 + 1
        encodings = torch.cat([embedding, identity, state, present], 1).transpose(1, 2)
        return encodings, [next_recent]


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
