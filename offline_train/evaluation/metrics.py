"""Accuracy of windows and of tracks, precision, recall, F1 and AUC.

`targets` are booleans with a column per genre, true for each genre that counts as right.
"""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from offline_train.data.track import Track
from offline_train.evaluation.statistics import interval

METRICS = ("accuracy", "precision", "recall", "f1", "auc")


def targets_of(tracks: Sequence[Track], genres: Sequence[str]) -> np.ndarray:
    rows = [[genre in track.labels for genre in genres] for track in tracks]
    return np.array(rows, bool).reshape(len(tracks), len(genres))


def is_correct(probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each row, whether its most probable genre is a right one."""
    targets = np.broadcast_to(targets, probabilities.shape)
    return targets[np.arange(len(targets)), probabilities.argmax(1)]


def window_accuracy(windows: np.ndarray, targets: np.ndarray) -> float:
    """The share of one track's windows that are right. Window accuracy is its mean over tracks."""
    return float(is_correct(windows, targets).mean())


def track_probabilities(windows: np.ndarray) -> np.ndarray:
    """A track's one prediction. Track accuracy is the share of these that are right."""
    return windows.mean(0)


def mean_over_folds(
    statistic: Callable[[np.ndarray], ArrayLike], folds: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Turn a statistic of rows into its mean over folds. `folds` has each row's fold number."""

    def mean(rows: np.ndarray) -> np.ndarray:
        own = folds[rows]
        return np.nanmean(np.array([statistic(rows[own == x]) for x in np.unique(own)]), 0)

    return mean


def cross_validated(values: ArrayLike, folds: np.ndarray, artists: np.ndarray) -> list[float]:
    """The mean over folds of a value per track, such as being right, with its 95 % interval."""
    known = np.asarray(values, float)
    statistic = mean_over_folds(lambda rows: known[rows].mean(), folds)
    return interval(statistic, artists).round(4).tolist()


def confusion(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    count = probabilities.shape[1]
    cells = labels * count + probabilities.argmax(1)
    return np.bincount(cells, minlength=count * count).reshape(count, count)


def metric_table(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """All METRICS of some tracks: a row over all genres, then one for each, with NaN if absent.

    A genre's accuracy is against the rest. This is in NumPy because an interval needs thousands.
    """
    counts = confusion(labels, probabilities)
    hits, present, named, total = counts.diagonal(), counts.sum(1), counts.sum(0), len(labels)
    own_ranks = rankdata(probabilities, axis=0)[np.arange(total), labels]
    wins = np.bincount(labels, own_ranks, len(hits)) - present * (present + 1) / 2
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        rows = np.column_stack(
            [
                1 - (present + named - 2 * hits) / total,
                hits / np.maximum(named, 1),
                hits / present,
                2 * hits / (present + named),
                wins / (present * (total - present)),
            ]
        )
        rows[present == 0] = np.nan
        accuracy = is_correct(probabilities, np.eye(len(hits), dtype=bool)[labels]).mean()
        return np.vstack([[accuracy, *np.nanmean(rows[:, 1:], 0)], rows])
