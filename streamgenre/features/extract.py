"""Extracts a row of features from each second of audio, for training and serving alike."""

from collections.abc import Sequence

import librosa
import numpy as np

from streamgenre.features.descriptors import DESCRIPTORS
from streamgenre.features.frames import FRAME, HOP, TINY, Frames
from streamgenre.util.arrays import Floats

_NOISE_BANDS = 16
_OVERSUBTRACTION = 3.0
_LEAST_GAIN = 0.1


def describe(seconds: Floats, sample_rate: int, names: Sequence[str], *, denoise: bool) -> Floats:
    """Each second's mean features, from (seconds, samples). Digital silence gives zeros."""
    frames = Frames(without_noise(seconds) if denoise else seconds, sample_rate)
    rows = np.concatenate([DESCRIPTORS[name](frames).mean(2) for name in names], 1)
    return np.asarray(rows * seconds.any(1, keepdims=True), np.float32)


def without_noise(seconds: Floats) -> Floats:
    """Spectral subtraction. The noise is a band's median in that second, which tones pass."""
    spectrum = librosa.stft(seconds, n_fft=FRAME, hop_length=HOP)
    power = np.abs(spectrum) ** 2
    noise = np.empty_like(power)
    for band in np.array_split(np.arange(power.shape[1]), _NOISE_BANDS):
        noise[:, band] = np.median(power[:, band], (1, 2), keepdims=True) / np.log(2)
    gain = np.sqrt(np.maximum(1 - _OVERSUBTRACTION * noise / (power + TINY), _LEAST_GAIN**2))
    return librosa.istft(spectrum * gain, hop_length=HOP, length=seconds.shape[1])
