"""One second as a source gives it, to mono at the model's rate, with its levels."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import soxr

from streamgenre.arrays import Floats
from streamgenre.audio.decode import Block

FLOOR_DBFS = -120.0

_CLIP_LEVEL = 0.999
_MAX_SAMPLE = 1e6  # float files may pass full scale, but larger values overflow when squared
_CANCELLED = 0.1  # of the power that the channels would sum to if they were unrelated


class Audio(NamedTuple):
    """One second's samples, without DC offset."""

    channels: Floats  # (channels, frames), at the source's rate
    mono: Floats  # at the model's rate


@dataclass(frozen=True, slots=True)
class Levels:
    """What one second measures, without its DC offset."""

    dbfs: float
    channel_dbfs: tuple[float, ...]
    phase_reversed: bool
    clipped_ratio: float
    bad_samples: int
    audio: Audio | None = None  # only on request, so that a list of windows stays small


class Conditioner:
    """Holds one source's resampler. Give it whole seconds, in order."""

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
        mono, phase_reversed = centred[0], False
        if channels > 1:
            mono = centred.sum(0)
            phase_reversed = float(mono @ mono) / frames < _CANCELLED * sum(powers)
            mono = centred[powers.index(max(powers))] if phase_reversed else mono / channels
        mono = self._resample(mono, second.sample_rate)
        levels = Levels(
            dbfs=_dbfs(sum(powers) / channels),
            channel_dbfs=tuple(map(_dbfs, powers)),
            phase_reversed=phase_reversed,
            clipped_ratio=int(clipped) / samples.size,
            bad_samples=bad_samples,
            audio=Audio(centred, mono) if self._keep_audio else None,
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
