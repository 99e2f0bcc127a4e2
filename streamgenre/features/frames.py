"""Seconds of audio as frames, with the transforms that several features share."""

from functools import cached_property

import librosa
import numpy as np

from streamgenre.util.arrays import Floats

FRAME, HOP = 2048, 512
TINY = 1e-20

_PITCH_HERTZ = (50, 1000)


class Frames:
    """Short frames within each second, in arrays of (seconds, samples or bins, frames)."""

    def __init__(self, seconds: Floats, sample_rate: int) -> None:
        self.seconds, self.sample_rate = seconds, sample_rate
        self.samples = librosa.util.frame(seconds, frame_length=FRAME, hop_length=HOP)
        self.hertz = librosa.fft_frequencies(sr=sample_rate, n_fft=FRAME)

    @cached_property
    def magnitude(self) -> np.ndarray:
        spectrum = librosa.stft(self.seconds, n_fft=FRAME, hop_length=HOP, center=False)
        return np.asarray(np.abs(spectrum))

    @cached_property
    def power(self) -> np.ndarray:
        return np.asarray(self.magnitude**2)

    @cached_property
    def shares(self) -> np.ndarray:
        """The magnitudes, scaled so that each frame sums to 1."""
        return np.asarray(self.magnitude / (self.magnitude.sum(1, keepdims=True) + TINY))

    @cached_property
    def period(self) -> tuple[np.ndarray, np.ndarray]:
        """The lag of the autocorrelation's highest peak, and how well the frame repeats there."""
        longest, shortest = (self.sample_rate // hertz for hertz in _PITCH_HERTZ)
        correlation = librosa.autocorrelate(self.samples, max_size=longest + 2, axis=1)
        before, at, after = (correlation[:, shortest + n : longest + 1 + n] for n in (-1, 0, 1))
        best = np.where((at > before) & (at >= after), at, -np.inf).argmax(1, keepdims=True)
        before, at, after = (np.take_along_axis(x, best, 1) for x in (before, at, after))
        between_samples = (after - before) / (2 * (2 * at - before - after) + TINY)
        lag = shortest + best + between_samples.clip(-0.5, 0.5)
        overlap = 1 - lag / FRAME
        return lag, (at / (correlation[:, :1] * overlap + TINY)).clip(0, 1)
