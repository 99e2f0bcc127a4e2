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

_SOUND = 48  # for what the embedding leaves out, such as talk and the kind of degradation
_GROWTH = 128
_DILATIONS = (1, 1, 2)


class Backbones(nn.Module):
    """The feature extractor and the pretrained layers that stay frozen in distillation."""

    context_shapes = (
        *FrontEnd.context_shapes,
        (MUSICNN_BANDS, musicnn.MEL_CONTEXT),
        *mobilenet.MobileNet.context_shapes,
    )

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.front_end = FrontEnd()
        self.banks = musicnn.FilterBanks(musicnn.STRIDE)
        self.mobilenet = mobilenet.MobileNet(batch_norm=not pretrained)

    def forward(self, audio: Tensor, context: list[Tensor]) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The filter banks' peaks, MobileNet's features, and the next context."""
        mel, images, carried = self.front_end(audio, context[:2])
        mel, past_mel = with_context(context[2], mel)
        features, gates = self.mobilenet(images, context[3:])
        return self.banks(mel), features, [*carried, past_mel, *gates]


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
    """The layers that distillation trains, from the backbones' outputs to the encodings."""

    def __init__(self) -> None:
        super().__init__()
        self.middle = musicnn.Middle(musicnn.STRIDE)
        own = EMBEDDING_PARTS["musicnn"]
        self.from_musicnn = _projection(musicnn.FEATURES, own)
        self.from_mobilenet = _projection(mobilenet.FEATURES, DenseNet.inputs - own)
        self.dense = DenseNet()
        self.correction = nn.Conv1d(DenseNet.outputs, EMBEDDING, 1)
        nn.init.zeros_(self.correction.weight)
        self.identity = nn.Conv1d(DenseNet.outputs, IDENTITY, 1)
        self.state = nn.Conv1d(DenseNet.outputs, STATE_FEATURES - 1, 1)
        self.context_shapes = (
            (musicnn.FILTERS, self.middle.context),
            (DenseNet.inputs, DenseNet.context),
        )

    def forward(
        self, peaks: Tensor, features: Tensor, context: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """Encodings of shape (streams, seconds, ENCODING), and the next context."""
        peaks, next_peaks = with_context(context[0], peaks)
        both = torch.cat([self.from_musicnn(self.middle(peaks)), self.from_mobilenet(features)], 1)
        recent, next_recent = with_context(context[1], both)
        dense = self.dense(recent)
        embedding = both[:, :EMBEDDING] + self.correction(dense)
        identity = self.identity(dense)
        identity = identity / ((identity * identity).sum(1, keepdim=True) + 1e-6).sqrt()
        state = F.tanh(self.state(dense))
        # The last value is always 1, which sets a second apart from the zeros before a start.
        present = state[:, :1] * 0 + 1
        encodings = torch.cat([embedding, identity, state, present], 1).transpose(1, 2)
        return encodings, [next_peaks, next_recent]


def _projection(inputs: int, outputs: int) -> nn.Sequential:
    standardise = musicnn.ScaleShift(inputs).requires_grad_(False)
    return nn.Sequential(standardise, nn.Conv1d(inputs, outputs, 1))


class Encoder(nn.Module):
    """The graph that the daemon runs. Its context is one flat vector, which is zero at a start."""

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.backbones = Backbones(pretrained=pretrained)
        self.trunk = Trunk()
        self._shapes = (*Backbones.context_shapes, *self.trunk.context_shapes)
        self._sizes = [math.prod(shape) for shape in self._shapes]
        self.context_size = sum(self._sizes)

    def forward(self, audio: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        parts = [
            part.reshape(-1, *shape)
            for part, shape in zip(context.split(self._sizes, 1), self._shapes, strict=True)
        ]
        count = len(Backbones.context_shapes)
        peaks, features, first = self.backbones(audio, parts[:count])
        encodings, second = self.trunk(peaks, features, parts[count:])
        carried = zip(first + second, self._sizes, strict=True)
        return encodings, torch.cat([part.reshape(-1, size) for part, size in carried], 1)
