"""The papers' augmentations. A set lists the copies that each training track gets."""

from collections.abc import Callable
from functools import partial

import librosa
import numpy as np
from numpy.random import Generator

from streamgenre.arrays import Floats
from streamgenre.errors import ConfigError

ORIGINAL = "original"

_NOISE_OF_PEAK = 0.03
_ECHO_SECONDS, _ECHO_GAIN, _ECHOES = 0.25, 0.25, 3
_PITCH_SEMITONES = (-2, -1, 1, 2)
_STRETCH_RATES = (0.9, 1.1)


def _noise(samples: Floats, sample_rate: int, rng: Generator) -> np.ndarray:
    """Uniform, which gives the 19 dB that the paper measured. Gaussian noise would give 15."""
    return samples + _NOISE_OF_PEAK * np.abs(samples).max() * rng.uniform(-1, 1, len(samples))


def _echo(samples: Floats, sample_rate: int, rng: Generator) -> np.ndarray:
    result = samples.copy()
    for repeat in range(1, _ECHOES + 1):
        delay = round(repeat * _ECHO_SECONDS * sample_rate)
        result[delay:] += _ECHO_GAIN**repeat * samples[:-delay]
    return result


def _pitch(
    choices: tuple[int, ...], samples: Floats, sample_rate: int, rng: Generator
) -> np.ndarray:
    return librosa.effects.pitch_shift(samples, sr=sample_rate, n_steps=rng.choice(choices))


def _stretch(samples: Floats, sample_rate: int, rng: Generator) -> np.ndarray:
    return librosa.effects.time_stretch(samples, rate=rng.choice(_STRETCH_RATES))


_EFFECTS: dict[str, Callable[[Floats, int, Generator], np.ndarray]] = {
    ORIGINAL: lambda samples, *_: samples,
    "noise": _noise,
    "echo": _echo,
    "noisy-echo": lambda samples, rate, rng: _noise(_echo(samples, rate, rng), rate, rng),
    "semitone": partial(_pitch, (1,)),
    "tone": partial(_pitch, (2,)),
    "pitch": partial(_pitch, _PITCH_SEMITONES),
    "stretch": _stretch,
}
_S4 = ("noise", "echo", "noisy-echo")
SETS = {
    "S1": (),
    "S2": ("noise",),
    "S3e": ("noise", "echo"),
    "S3s": ("noise", "semitone"),
    "S4fL": _S4,
    "S4fH": _S4,
    "S5s": (*_S4, "semitone"),
    "S5t": (*_S4, "tone"),
}


def spelt(augment: str) -> str:
    """A set's name, or effects joined by +, as we spell it."""
    known = {name.casefold(): name for name in (*SETS, *_EFFECTS) if name != ORIGINAL}
    words = [known.get(word.strip().casefold(), "") for word in augment.split("+")]
    if not all(words) or (len(words) > 1 and SETS.keys() & words):
        raise ConfigError(
            f"--augment {augment}: give one of {', '.join(SETS)}, "
            f"or join some of {', '.join(list(_EFFECTS)[1:])} with +"
        )
    return "+".join(dict.fromkeys(words))


def variants_of(augment: str) -> tuple[str, ...]:
    return (ORIGINAL, *SETS.get(augment, augment.split("+")))


def augmented(seconds: Floats, variant: str, seed: int) -> Floats:
    """(seconds, samples) to the same. A stretched track has more or fewer seconds."""
    sample_rate = seconds.shape[1]
    rng = np.random.default_rng([seed, *variant.encode()])
    samples = _EFFECTS[variant](seconds.ravel(), sample_rate, rng).astype(np.float32)
    return samples[: len(samples) // sample_rate * sample_rate].reshape(-1, sample_rate)
