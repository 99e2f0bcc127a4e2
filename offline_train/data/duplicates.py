"""Finds copies of a recording that differ in codec, rate, level, or silence at the start."""

import numpy as np
from scipy import fft

from streamgenre.arrays import Floats

_STEPS_PER_SECOND, _STEPS = 4, 48
_BAND_EDGES = np.geomspace(200, 3400, 17)  # even a telephone line keeps these
_START_LEVEL = 0.05  # of the peak
_FLOOR = 1e-5  # of the strongest band; below that a codec's noise decides
_SAME = 0.8  # correlation
_ROWS_AT_ONCE = 1024


def signature_of(samples: Floats, sample_rate: int) -> np.ndarray:
    """How the balance between neighbouring bands moves in the first 12 s, as a unit vector."""
    step = sample_rate // _STEPS_PER_SECOND
    loudness = np.abs(samples[: 2 * _STEPS * step])
    start = int(np.argmax(loudness >= _START_LEVEL * loudness.max()))
    heard = samples[start : start + _STEPS * step]
    frames = np.pad(heard, (0, _STEPS * step - len(heard))).reshape(_STEPS, step)
    power = np.abs(fft.rfft(frames * np.hanning(step).astype(np.float32), sample_rate // 2)) ** 2
    bands = np.add.reduceat(power, (_BAND_EDGES / 2).astype(int).clip(max=power.shape[1] - 1), 1)
    levels = np.log(bands[:, :-1] + _FLOOR * bands[:, :-1].max() + 1e-30)
    changes = np.diff(np.diff(levels, axis=1), axis=0)
    changes[max(0, len(heard) // step - 1) :] = 0  # a short clip's end is no likeness
    changes = np.tanh(changes).ravel()  # nor is one loud note at the same moment
    return np.asarray(changes / (np.linalg.norm(changes) + 1e-9), np.float16)


def copies_among(signatures: list[np.ndarray]) -> list[tuple[int, int]]:
    vectors = np.array(signatures, np.float32)
    pairs = []
    for start in range(0, len(vectors), _ROWS_AT_ONCE):
        alike = vectors[start : start + _ROWS_AT_ONCE] @ vectors[start:].T > _SAME
        pairs += [(start + a, start + b) for a, b in np.argwhere(alike).tolist() if a < b]
    return pairs
