"""Prepares audio for the model: cuts it into seconds, measures them, and mixes and resamples."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import soxr

from streamgenre.audio.decode import Block
from streamgenre.util.arrays import Floats

FLOOR_DBFS = -120.0

_CLIP_LEVEL = 0.999
_MAX_SAMPLE = 1e6  # float files may pass full scale, but larger values overflow when squared
_CANCELLING = -0.5  # below this correlation, a mix of the channels loses most of the programme


@dataclass(frozen=True, slots=True)
class Levels:
    """One second's measurements, without its DC offset.

    `correlation` is what a phase meter shows: 1 for mono, about 0 for unrelated channels, and -1
    for channels that cancel.
    """

    dbfs: float
    channel_dbfs: tuple[float, ...]
    correlation: float
    clipped_ratio: float
    bad_samples: int
    audio: Floats | None = None  # the mono second, only on request: lists of windows stay small


class SecondCutter:
    """Cuts blocks of any size into whole seconds. A change of format starts a new second."""

    def __init__(self) -> None:
        self._second = np.empty((0, 0), np.float32)
        self._filled = 0

    def cut(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """A block that is one whole second is passed on. The others are copied."""
        for block in blocks:
            samples, rate = block
            if self._second.shape != (len(samples), rate):
                self._filled = 0
            if not self._filled and samples.shape[1] == rate:
                yield block
                continue
            while count := min(rate - self._filled, samples.shape[1]):
                if not self._filled:
                    self._second = np.empty((len(samples), rate), np.float32)
                self._second[:, self._filled : self._filled + count] = samples[:, :count]
                samples, self._filled = samples[:, count:], (self._filled + count) % rate
                if not self._filled:
                    yield Block(self._second, rate)


class Preprocessor:
    """Turns one source's seconds, in order, into mono at the model's rate, and their levels."""

    def __init__(self, sample_rate: int, *, keep_audio: bool = False) -> None:
        self._keep_audio = keep_audio
        self._sample_rate = sample_rate
        self._source_rate = sample_rate
        self._resampler: soxr.ResampleStream | None = None
        self._pending = np.zeros(0, np.float32)

    def __call__(self, second: Block) -> tuple[Floats, Levels]:
        samples, bad_samples = second.samples, 0
        peak = max(samples.max(), -samples.min())
        if not peak < _MAX_SAMPLE:
            usable = np.abs(samples) < _MAX_SAMPLE
            bad_samples = int(samples.size - np.count_nonzero(usable))
            samples = np.where(usable, samples, np.float32(0))
        clipped = np.count_nonzero(np.abs(samples) >= _CLIP_LEVEL) if peak >= _CLIP_LEVEL else 0

        channels, frames = samples.shape
        centred = samples - samples.sum(1, keepdims=True) / frames
        powers = (np.vecdot(centred, centred) / frames).tolist()
        mono, correlation = centred[0], 1.0
        if channels > 1:
            mono = centred.sum(0)
            if total := sum(powers):
                correlation = min(1.0, float(mono @ mono) / frames / total - 1)
            loudest = centred[powers.index(max(powers))]
            mono = loudest if correlation < _CANCELLING else mono / channels
        mono = self._resample(mono, second.sample_rate)
        levels = Levels(
            dbfs=_dbfs(sum(powers) / channels),
            channel_dbfs=tuple(map(_dbfs, powers)),
            correlation=correlation,
            clipped_ratio=int(clipped) / samples.size,
            bad_samples=bad_samples,
            audio=mono if self._keep_audio else None,
        )
        return mono, levels

    def _resample(self, mono: Floats, source_rate: int) -> Floats:
        if source_rate == self._sample_rate:
            return mono
        if self._resampler is None or source_rate != self._source_rate:
            self._source_rate = source_rate
            self._resampler = soxr.ResampleStream(source_rate, self._sample_rate, 1)
            # soxr holds samples back. A lead of silence that covers them lets every second in
            # give a second out, with no wait for the next block.
            lead_seconds = max(0.1, 1100 / min(source_rate, self._sample_rate))
            self._pending = np.zeros(int(lead_seconds * self._sample_rate), np.float32)
        ready = np.concatenate([self._pending, self._resampler.resample_chunk(mono)])
        self._pending = ready[self._sample_rate :].copy()
        return ready[: self._sample_rate]


def _dbfs(power: float) -> float:
    return max(FLOOR_DBFS, 10 * math.log10(power)) if power > 0 else FLOOR_DBFS
