"""Hand-crafted features of each second of audio, for training and serving alike.

Only the models that read them import this, so that librosa stays optional.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import librosa
import numpy as np

from streamgenre.util.arrays import Floats

FRAME, HOP = 2048, 512
TINY = 1e-20

_PITCH_HERTZ = (50, 1000)
_NOISE_BANDS = 16
_OVERSUBTRACTION = 3.0
_MIN_GAIN = 0.1
_PURE_TONE_FLATNESS_DB = -60
_HARMONICS = 12
_MAIN_LOBE_BINS = 2  # on each side, for a Hann window


def extract_features(
    seconds: Floats, sample_rate: int, names: Sequence[str], *, denoise: bool
) -> Floats:
    """Each second's mean features, from (seconds, samples). Digital silence gives zeros."""
    frames = Frames(denoised(seconds) if denoise else seconds, sample_rate)
    rows = np.concatenate([DESCRIPTORS[name](frames).mean(2) for name in names], 1)
    return np.asarray(rows * seconds.any(1, keepdims=True), np.float32)


def denoised(seconds: Floats) -> Floats:
    """Spectral subtraction. The noise is a band's median in that second, which tones pass."""
    spectrum = librosa.stft(seconds, n_fft=FRAME, hop_length=HOP)
    power = np.abs(spectrum) ** 2
    noise = np.empty_like(power)
    for band in np.array_split(np.arange(power.shape[1]), _NOISE_BANDS):
        noise[:, band] = np.median(power[:, band], (1, 2), keepdims=True) / np.log(2)
    gain = np.sqrt(np.maximum(1 - _OVERSUBTRACTION * noise / (power + TINY), _MIN_GAIN**2))
    return librosa.istft(spectrum * gain, hop_length=HOP, length=seconds.shape[1])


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
    def normalised(self) -> np.ndarray:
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
    nats = -(frames.normalised * np.log(frames.normalised + TINY)).sum(1, keepdims=True)
    return np.asarray(nats / np.log(len(frames.hertz)))


def _harmonic_ratio(frames: Frames) -> np.ndarray:
    spacing = FRAME / frames.period[0]
    bins = np.arange(len(frames.hertz))[:, None]
    nearest = (bins / spacing).round().clip(1, _HARMONICS) * spacing
    harmonic = np.abs(bins - nearest) <= _MAIN_LOBE_BINS
    return np.asarray((frames.normalised * harmonic).sum(1, keepdims=True))


# Each maps frames to an array of (seconds, values, frames).
DESCRIPTORS: dict[str, Callable[[Frames], np.ndarray]] = {
    "bark_centroid": _bark_centroid,
    "centroid": lambda frames: _centroid(frames.magnitude, frames.hertz),
    "chroma": _chroma,
    "contrast": _contrast,
    "crest": lambda frames: frames.normalised.max(1, keepdims=True) * len(frames.hertz),
    "energy": lambda frames: np.square(frames.samples).mean(1, keepdims=True),
    "entropy": _entropy,
    "flux": lambda frames: np.square(np.diff(frames.normalised)).sum(1, keepdims=True),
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
