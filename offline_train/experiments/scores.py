"""Accuracy, precision, recall, F1 and AUC: of each fold, and their mean with its interval."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

MEASURES = ("accuracy", "precision", "recall", "f1", "auc")

_RESAMPLES = 400


class Answers(NamedTuple):
    """A fold's test tracks. `groups` numbers their artists, across all folds."""

    labels: np.ndarray
    probabilities: np.ndarray
    groups: np.ndarray


def confusion(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    count = probabilities.shape[1]
    cells = labels * count + probabilities.argmax(1)
    return np.bincount(cells, minlength=count * count).reshape(count, count)


def table(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """(1 + genres, MEASURES): first over all genres, then each. One that is absent has NaNs.

    A genre's accuracy is against the rest. In NumPy, because an interval needs thousands of these.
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
        return np.vstack([[hits.sum() / total, *np.nanmean(rows[:, 1:], 0)], rows])


def mean_with_interval(folds: list[Answers]) -> np.ndarray:
    """(1 + genres, MEASURES, 3): the mean over folds, and its 95 % interval.

    The interval resamples artists. The spread of the folds would be too narrow where they share
    a test part, and one fold has none.
    """
    rng, groups = np.random.default_rng(0), np.unique(np.concatenate([x.groups for x in folds]))

    def mean(times: np.ndarray) -> np.ndarray:
        drawn = [
            np.arange(len(x.labels)).repeat(times[groups.searchsorted(x.groups)]) for x in folds
        ]
        pairs = zip(folds, drawn, strict=True)
        return np.nanmean([table(x.labels[i], x.probabilities[i]) for x, i in pairs if len(i)], 0)

    with warnings.catch_warnings(action="ignore"):  # of genres that a resample lacks
        draws = rng.multinomial(len(groups), np.full(len(groups), 1 / len(groups)), _RESAMPLES)
        low, high = np.nanpercentile([mean(times) for times in draws], (2.5, 97.5), 0)
        return np.stack([mean(np.ones(len(groups), int)), low, high], -1)
