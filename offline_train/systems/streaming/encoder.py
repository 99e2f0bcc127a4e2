"""One encoding for each second of audio. All context is carried, so no second is encoded twice."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from offline_train.network import tagger
from offline_train.systems.streaming.frontend import BANDS, FRAMES_PER_SECOND, LogMel, with_context

STRIDE = 2
STEPS_PER_SECOND = 8
POOL_SECONDS = 3
SOUND_EMBEDDING = 128
EMBEDDING = tagger.EMBEDDING + SOUND_EMBEDDING
CUES = 48
ENCODING = EMBEDDING + CUES

_BRANCH_CHANNELS = 64
_GROWTH = 48
_DILATIONS = (1, 1, 2, 2)
_HIDDEN = 256


def _unit(conv: nn.Conv1d | nn.Conv2d) -> nn.Sequential:
    norm = nn.BatchNorm1d if isinstance(conv, nn.Conv1d) else nn.BatchNorm2d
    return nn.Sequential(conv, norm(conv.out_channels), nn.ReLU())


class Texture(nn.Module):
    """A small 2-D network. Unlike the tagger it has no delay, so it tells talk from music first."""

    context = 8

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _unit(nn.Conv2d(1, 16, (6, 4), (4, 2), (1, 0), bias=False)),
            _unit(nn.Conv2d(16, 32, (3, 3), (2, 2), (1, 0), bias=False)),
            _unit(nn.Conv2d(32, 48, (3, 3), (2, 2), (1, 0), bias=False)),
        )
        self.mix = _unit(nn.Conv1d(48 * BANDS // 16, _BRANCH_CHANNELS, 1, bias=False))

    def forward(self, mel: Tensor) -> Tensor:
        image = mel[:, None, :, tagger.MEL_CONTEXT - self.context :]
        return self.mix(self.layers(image - 1.5).flatten(1, 2))


class DenseBlock(nn.Module):
    """Causal 1-D DenseNet: each layer reads the outputs of all before it."""

    context = 2 * sum(_DILATIONS)
    inputs = 2 * _BRANCH_CHANNELS
    outputs = inputs + _GROWTH * len(_DILATIONS)

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            _unit(nn.Conv1d(self.inputs + _GROWTH * index, _GROWTH, 3, dilation=gap, bias=False))
            for index, gap in enumerate(_DILATIONS)
        )

    def forward(self, features: Tensor) -> Tensor:
        for layer, gap in zip(self.layers, _DILATIONS, strict=True):
            features = torch.cat([features[..., 2 * gap :], layer(features)], 1)
        return features


class TrunkContext(NamedTuple):
    peaks: Tensor
    branches: Tensor
    maxima: Tensor
    means: Tensor


class Trunk(nn.Module):
    """All that is trained: from the spectrogram and the filter banks' peaks to the encodings."""

    def __init__(self) -> None:
        super().__init__()
        self.middle = tagger.Middle(STRIDE)
        self.narrow = nn.Sequential(
            nn.BatchNorm1d(tagger.CHANNELS),
            _unit(nn.Conv1d(tagger.CHANNELS, _BRANCH_CHANNELS, 1, bias=False)),
        )
        self.texture = Texture()
        self.dense = DenseBlock()
        self.describe = _unit(nn.Conv1d(2 * DenseBlock.outputs + tagger.EMBEDDING, _HIDDEN, 1))
        self.dropout = nn.Dropout(0.1)
        self.correct = nn.Conv1d(_HIDDEN, EMBEDDING, 1)
        nn.init.zeros_(self.correct.weight)
        self.cue = nn.Conv1d(2 * DenseBlock.outputs + _HIDDEN, CUES - 1, 1)
        pooled = (tagger.CHANNELS + DenseBlock.outputs, POOL_SECONDS - 1)
        self.context_shapes = (
            (tagger.FILTERS, self.middle.context),
            (DenseBlock.inputs, DenseBlock.context),
            pooled,
            pooled,
        )

    def forward(
        self, mel: Tensor, peaks: Tensor, context: TrunkContext
    ) -> tuple[Tensor, TrunkContext]:
        """Encodings of shape (batch, seconds, ENCODING). `mel` includes its context."""
        peaks, next_peaks = with_context(context.peaks, peaks)
        tags = self.middle(peaks)
        step = FRAMES_PER_SECOND // STEPS_PER_SECOND
        tag_maxima = F.max_pool1d(tags, step)
        branches = torch.cat([self.narrow(tag_maxima), self.texture(mel)], 1)
        branches, next_branches = with_context(context.branches, branches)
        dense = self.dense(branches)

        dense_maxima = F.max_pool1d(dense, STEPS_PER_SECOND)
        dense_means = F.avg_pool1d(dense, STEPS_PER_SECOND)
        maxima = torch.cat([F.max_pool1d(tag_maxima, STEPS_PER_SECOND), dense_maxima], 1)
        means = torch.cat([F.avg_pool1d(tags, FRAMES_PER_SECOND), dense_means], 1)
        maxima, next_maxima = with_context(context.maxima, maxima)
        means, next_means = with_context(context.means, means)
        sizes = [tagger.CHANNELS, DenseBlock.outputs]
        maxima_parts = F.max_pool1d(maxima, POOL_SECONDS, 1).split(sizes, 1)
        means_parts = F.avg_pool1d(means, POOL_SECONDS, 1).split(sizes, 1)

        inherited = self.middle.embedding(maxima_parts[0], means_parts[0])
        hidden = self.describe(
            self.dropout(torch.cat([maxima_parts[1], means_parts[1], inherited], 1))
        )
        music, sound = self.correct(hidden).split([tagger.EMBEDDING, SOUND_EMBEDDING], 1)
        cues = torch.tanh(self.cue(torch.cat([dense_maxima, dense_means, hidden], 1)))
        # The last cue is always 1, which sets a second apart from the zeros before a start.
        present = cues[:, :1] * 0 + 1
        encodings = torch.cat([inherited + music, sound, cues, present], 1).transpose(1, 2)
        return encodings, TrunkContext(next_peaks, next_branches, next_maxima, next_means)

    def from_start(self, mel: Tensor, peaks: Tensor) -> Tensor:
        context = TrunkContext(*(mel.new_zeros(len(mel), *shape) for shape in self.context_shapes))
        return self.forward(mel, peaks, context)[0]


def pad_start(mel: Tensor) -> Tensor:
    """Give a spectrogram the context of silence that a new stream has."""
    return F.pad(mel, (tagger.MEL_CONTEXT, 0))


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.log_mel = LogMel()
        self.banks = tagger.FilterBanks(STRIDE)
        self.trunk = Trunk()
        self._shapes = (
            *LogMel.context_shapes,
            (BANDS, tagger.MEL_CONTEXT),
            *self.trunk.context_shapes,
        )
        self._sizes = [math.prod(shape) for shape in self._shapes]
        self.context_size = sum(self._sizes)

    def forward(self, audio: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """Whole seconds and a flat context (zeros at a start), to encodings and the next one."""
        tail, powers, past_mel, *trunk_context = (
            part.reshape(-1, *shape)
            for part, shape in zip(context.split(self._sizes, 1), self._shapes, strict=True)
        )
        mel, tail, powers = self.log_mel(audio, tail, powers)
        mel, past_mel = with_context(past_mel, mel)
        encodings, carried = self.trunk(mel, self.banks(mel), TrunkContext(*trunk_context))
        parts = (tail, powers, past_mel, *carried)
        flat = [part.reshape(-1, size) for part, size in zip(parts, self._sizes, strict=True)]
        return encodings, torch.cat(flat, 1)
