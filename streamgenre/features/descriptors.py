"""The hand-crafted features. Each maps frames to an array of (seconds, values, frames)."""

from collections.abc import Callable
from functools import partial

import librosa
import numpy as np

from streamgenre.features.frames import FRAME, TINY, Frames

_PURE_TONE_FLATNESS_DB = -60
_HARMONICS = 12
_MAIN_LOBE_BINS = 2  # on each side, for a Hann window


def _mfcc(frames: Frames, count: int) -> np.ndarray:
    mel = librosa.feature.melspectrogram(S=frames.power, sr=frames.sample_rate)
    # A floor below the batch's peak would make one second depend on the others.
    return librosa.feature.mfcc(S=librosa.power_to_db(mel, top_db=None), n_mfcc=count)


def _chroma(frames: Frames) -> np.ndarray:
    return librosa.feature.chroma_stft(S=frames.power, sr=frames.sample_rate, tuning=0)


def _contrast(frames: Frames) -> np.ndarray:
    contrast = partial(librosa.feature.spectral_contrast, sr=frames.sample_rate)
    return np.array([contrast(S=second) for second in frames.magnitude])  # its floor is fixed


def _centroid(weights: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return np.asarray((scale @ weights / (weights.sum(1) + TINY))[:, None])


def _bark_centroid(frames: Frames) -> np.ndarray:
    """On Zwicker and Terhardt's scale, with each bin weighted by its width there."""
    bark = 13 * np.arctan(0.00076 * frames.hertz) + 3.5 * np.arctan((frames.hertz / 7500) ** 2)
    return _centroid(frames.power * np.diff(bark, prepend=0)[:, None], bark)


def _roll_off(frames: Frames) -> np.ndarray:
    return librosa.feature.spectral_rolloff(S=frames.magnitude, sr=frames.sample_rate)


def _zero_crossings(frames: Frames) -> np.ndarray:
    return np.asarray(np.diff(frames.samples >= 0, axis=1).mean(1, keepdims=True))


def _tonality(frames: Frames) -> np.ndarray:
    flatness = librosa.feature.spectral_flatness(S=frames.magnitude)
    return np.asarray(np.minimum(10 * np.log10(flatness) / _PURE_TONE_FLATNESS_DB, 1))


def _entropy(frames: Frames) -> np.ndarray:
    """Scaled so that a flat spectrum gives 1."""
    nats = -(frames.shares * np.log(frames.shares + TINY)).sum(1, keepdims=True)
    return np.asarray(nats / np.log(len(frames.hertz)))


def _harmonic_ratio(frames: Frames) -> np.ndarray:
    spacing = FRAME / frames.period[0]
    bins = np.arange(len(frames.hertz))[:, None]
    nearest = (bins / spacing).round().clip(1, _HARMONICS) * spacing
    harmonic = np.abs(bins - nearest) <= _MAIN_LOBE_BINS
    return np.asarray((frames.shares * harmonic).sum(1, keepdims=True))


DESCRIPTORS: dict[str, Callable[[Frames], np.ndarray]] = {
    "bark_centroid": _bark_centroid,
    "centroid": lambda frames: _centroid(frames.magnitude, frames.hertz),
    "chroma": _chroma,
    "contrast": _contrast,
    "crest": lambda frames: frames.shares.max(1, keepdims=True) * len(frames.hertz),
    "energy": lambda frames: np.square(frames.samples).mean(1, keepdims=True),
    "entropy": _entropy,
    "flux": lambda frames: np.square(np.diff(frames.shares)).sum(1, keepdims=True),
    "harmonic_ratio": _harmonic_ratio,
    "harmonicity": lambda frames: frames.period[1],
    "mfcc13": partial(_mfcc, count=13),
    "mfcc20": partial(_mfcc, count=20),
    "pitch": lambda frames: frames.sample_rate / frames.period[0],
    "power_centroid": lambda frames: _centroid(frames.power, frames.hertz),
    "roll_off": _roll_off,
    "tonality": _tonality,
    "zero_crossings": _zero_crossings,
}
