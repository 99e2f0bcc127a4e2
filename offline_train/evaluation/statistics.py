"""Figures with bootstrap intervals."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

CALIBRATION_BINS = 10

_RESAMPLES = 1000


class Figure(NamedTuple):
    """A value, its 95 % interval, and how many clips or changes it rests on."""

    value: float
    low: float
    high: float
    cases: int


def bootstrap(rows: Sequence[object], statistic: Callable[[np.ndarray], float]) -> Figure | None:
    """Resamples whole rows, because one clip's windows are far from independent."""
    if not len(rows):
        return None
    table = np.array(rows, float)
    draws = np.random.default_rng(0).integers(len(table), size=(_RESAMPLES, len(table)))
    with np.errstate(all="ignore"):
        values = [statistic(table[draw]) for draw in draws]
        low, high = np.percentile(values, (2.5, 97.5), method="nearest")
        return Figure(float(statistic(table)), float(low), float(high), len(table))


def mean(rows: np.ndarray) -> float:
    return float(rows.mean())


def median(rows: np.ndarray) -> float:
    return float(np.median(rows))


def ratio(rows: np.ndarray) -> float:
    """Of the first column's sum to the second's."""
    return float(rows[:, 0].sum() / rows[:, 1].sum())


def calibration_bins(confidences: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """One clip's share of windows, of confidence and of hits, in each bin of confidence."""
    bins = np.minimum(confidences * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    columns = (np.ones(len(hits)), confidences, hits)
    return np.array([np.bincount(bins, x, CALIBRATION_BINS) for x in columns]) / len(hits)


def calibration_error(rows: np.ndarray) -> float:
    shares, confidence, hits = rows.sum(0)
    return float(np.abs(confidence - hits).sum() / shares.sum())
