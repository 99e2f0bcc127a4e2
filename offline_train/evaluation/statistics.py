"""Bootstrap intervals, and the statistics that they are taken of."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

CALIBRATION_BINS = 10

_RESAMPLES = 1000


class Figure(NamedTuple):
    """A value, its 95 % interval, and how many clips or changes it rests on."""

    value: float
    low: float
    high: float
    cases: int


def interval(statistic: Callable[[np.ndarray], ArrayLike], artists: ArrayLike) -> np.ndarray:
    """A statistic and its 95 % bootstrap interval, along a last axis of (value, low, high).

    `artists` has a number for each row, and `statistic` is given the indexes of rows. Whole artists
    are resampled, because one artist's tracks are far from independent.
    """
    unique, artist_of = np.unique(artists, return_inverse=True)
    rows, chances = np.arange(len(artist_of)), np.full(len(unique), 1 / len(unique))
    draws = np.random.default_rng(0).multinomial(len(unique), chances, _RESAMPLES)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        # A resample may lack a genre or a fold, which then gives NaN.
        values = np.array([statistic(rows.repeat(times[artist_of])) for times in draws])
        low, high = np.nanpercentile(values, (2.5, 97.5), 0, method="nearest")
        return np.stack([statistic(rows), low, high], -1)


def bootstrap(
    rows: Sequence[object],
    statistic: Callable[[np.ndarray], float],
    artists: ArrayLike | None = None,
) -> Figure | None:
    """The `interval` of one number. Without `artists`, each row stands for its own."""
    if not len(rows):
        return None
    table = np.array(rows, float)
    groups = np.arange(len(table)) if artists is None else artists
    value, low, high = interval(lambda chosen: statistic(table[chosen]), groups).tolist()
    return Figure(value, low, high, len(table))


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
