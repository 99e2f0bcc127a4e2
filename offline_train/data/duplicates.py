"""Finds copies of a recording that differ in codec, rate, level, or silence at the start."""

import base64
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from streamgenre.util.arrays import Floats

_STEPS_PER_SECOND, _STEPS = 4, 48
_BAND_EDGES = np.geomspace(200, 3400, 17)  # even a telephone line keeps these
_START_LEVEL = 0.05  # of the peak
_FLOOR = 1e-5  # of the strongest band; below that a codec's noise decides
_SAME_START = 0.8  # correlation
_SAME_TIMBRE = 0.55  # RMS difference of natural logarithms of power; copies stay under 0.45
_ROWS_AT_ONCE = 1024
_HASH_BITS, _SAME_HASH_BITS = 128, 24


class Signature(NamedTuple):
    """What a recording sounds like.

    `start` is a unit vector of how the balance between neighbouring bands moves in the first 12 s.
    `timbre` is the mean spectrum of the rest, which tells apart songs that open with the same
    jingle. It is empty for a short track.
    """

    start: np.ndarray
    timbre: np.ndarray = np.zeros(0)


def signature_of(start: Floats, rest: Floats) -> Signature:
    """Both are (seconds, samples)."""
    samples, sample_rate = start.ravel(), start.shape[1]
    step = sample_rate // _STEPS_PER_SECOND
    loudness = np.abs(samples[: 2 * _STEPS * step])
    onset = int(np.argmax(loudness >= _START_LEVEL * loudness.max()))
    opening = samples[onset : onset + _STEPS * step]
    bands = _band_powers(np.pad(opening, (0, _STEPS * step - len(opening))), sample_rate)
    changes = np.diff(np.diff(_levels(bands), axis=1), axis=0)
    changes[max(0, len(opening) // step - 1) :] = 0  # clips are not alike for ending together
    changes = np.tanh(changes).ravel()  # nor for one loud note at the same moment
    unit = np.asarray(changes / (np.linalg.norm(changes) + 1e-9), np.float16)
    if not len(rest):
        return Signature(unit)
    timbre = _levels(_band_powers(rest, sample_rate)).mean(0)
    return Signature(unit, timbre - timbre.mean())


def find_duplicates(signatures: Sequence[Signature]) -> list[tuple[int, int]]:
    """The pairs of indexes that are the same recording."""
    vectors = np.array([x.start for x in signatures], np.float32)
    pairs = []
    for first in range(0, len(vectors), _ROWS_AT_ONCE):
        alike = vectors[first : first + _ROWS_AT_ONCE] @ vectors[first:].T > _SAME_START
        pairs += [(first + a, first + b) for a, b in np.argwhere(alike).tolist() if a < b]
    return [(a, b) for a, b in pairs if _same_timbre(signatures[a].timbre, signatures[b].timbre)]


def pack_hashes(signatures: Sequence[Signature]) -> str:
    """16 bytes for each recording, as text for a model's metadata. No audio can be had from it."""
    return base64.b64encode(np.packbits(_hashes(signatures)).tobytes()).decode()


def found_in(packed: str, signatures: Sequence[Signature]) -> np.ndarray:
    """For each signature, whether its recording is among those that `pack_hashes` was given."""
    bits = np.unpackbits(np.frombuffer(base64.b64decode(packed), np.uint8))
    known = bits.reshape(-1, _HASH_BITS).astype(bool)
    return np.array([((known != x).sum(1) <= _SAME_HASH_BITS).any() for x in _hashes(signatures)])


def _hashes(signatures: Sequence[Signature]) -> np.ndarray:
    """The signs of evenly spaced cosine coefficients, of which a copy changes few."""
    coefficients = fft.dct(np.array([x.start for x in signatures], np.float32))
    return coefficients[:, np.linspace(0, coefficients.shape[1] - 1, _HASH_BITS, dtype=int)] > 0


def _band_powers(samples: Floats, sample_rate: int) -> np.ndarray:
    frames = samples.reshape(-1, sample_rate // _STEPS_PER_SECOND)
    window = np.hanning(frames.shape[1]).astype(np.float32)
    power = np.abs(fft.rfft(frames * window, sample_rate // 2)) ** 2
    return np.add.reduceat(power, (_BAND_EDGES / 2).astype(int), 1)[:, :-1]


def _levels(bands: np.ndarray) -> np.ndarray:
    return np.log(bands + _FLOOR * bands.max() + 1e-30)


def _same_timbre(one: np.ndarray, other: np.ndarray) -> bool:
    return not (len(one) and len(other)) or bool(np.std(one - other) < _SAME_TIMBRE)
