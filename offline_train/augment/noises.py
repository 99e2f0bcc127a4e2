"""Synthetic sounds that are neither music nor talk, of kinds that a corpus has few clips of."""

import numpy as np
from numpy.random import Generator
from scipy.signal import oaconvolve

from offline_train.augment.effects import coloured_noise, filtered, gain, unit_power
from streamgenre.util.arrays import Floats


def line_noise(length: int, sample_rate: int, rng: Generator) -> Floats:
    """What a broken chain sends: a noise floor, mains hum, a line-up tone, or several of them."""
    floor = _noise_floor(length, sample_rate, rng)
    if rng.random() < 0.55:
        return floor
    if rng.random() < 0.55:
        harmonics = np.arange(1, rng.choice([2, 4, 10, 40]), rng.choice([1, 2]))
        frequencies = rng.choice([50, 60, 100, 120]) * harmonics
        weights = rng.uniform(0.2, 1, len(harmonics)) / harmonics ** rng.uniform(0, 2)
    else:
        frequencies = np.array([rng.choice([400, 440, 1000, 1000, int(2 ** rng.uniform(6, 12.8))])])
        weights = np.ones(1)
    second = weights @ np.sin(
        2 * np.pi * np.outer(frequencies, np.arange(sample_rate) / sample_rate)
    )
    tone = np.resize(second.astype(np.float32), length)
    return unit_power(tone) + floor * gain(rng.uniform(-90, 10))


def applause(length: int, sample_rate: int, rng: Generator) -> Floats:
    """Many hands, as short bursts of resonant noise at random times."""
    claps_per_second, result = 2 ** rng.uniform(2, 8), np.zeros(length, np.float32)
    time = np.arange(sample_rate // 8) / sample_rate
    for _ in range(4):
        burst = rng.standard_normal(len(time)) * np.exp(-time / rng.uniform(0.002, 0.015))
        clap = _band(burst, sample_rate, rng.uniform(400, 1500), rng.uniform(1500, 5000), 2)
        count = int(claps_per_second * length / sample_rate) + 1
        onsets = np.zeros(length, np.float32)
        onsets[rng.integers(length, size=count)] = rng.lognormal(0, 0.7, count)
        result += oaconvolve(onsets, clap, "same")
    return unit_power(result * _drift(length, rng))


def _noise_floor(length: int, sample_rate: int, rng: Generator) -> Floats:
    """Noise of any slope and band, whose level may wander as under automatic gain control."""
    noise = coloured_noise(length, sample_rate, rng)
    if rng.random() < 0.7:
        low = 2 ** rng.uniform(2, 11) if rng.random() < 0.4 else 1
        high = max(low, 50) * 2 ** rng.uniform(0.5, 7)
        noise = unit_power(_band(noise, sample_rate, low, high, int(rng.choice([1, 1, 2, 4, 8]))))
    if rng.random() < 0.3:
        noise = noise * _drift(length, rng)
    if rng.random() < 0.3:  # so low that the steps of a 16-bit converter are heard
        step = gain(rng.uniform(-60, -10))
        noise = np.asarray(np.round(noise / step) * step, np.float32)
    return unit_power(noise)


def _band(samples: np.ndarray, sample_rate: int, low: float, high: float, order: int) -> Floats:
    def response(hertz: Floats) -> np.ndarray:
        ratios = np.array([low / hertz, hertz / high], float)
        return np.prod(1 + ratios ** (2 * order), 0) ** -0.5

    return filtered(samples, sample_rate, response)


def _drift(length: int, rng: Generator) -> Floats:
    """Gains that move slowly by a few decibels."""
    points = np.exp(rng.normal(0, 0.3, rng.integers(2, 9)))
    places = np.linspace(0, length, len(points))
    return np.interp(np.arange(length), places, points).astype(np.float32)
