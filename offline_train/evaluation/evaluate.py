"""All measures of one model on one set of clips."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from offline_train.data.store import Clip
from offline_train.evaluation import programme, statistics
from offline_train.evaluation.clips import ClipResult, judge_clip
from offline_train.evaluation.statistics import Figure, bootstrap
from streamgenre.model.runtime import STATES, Model


class Evaluation(NamedTuple):
    """`confusion` has a row per true genre, and `reliability` the sums of `calibration_bins`."""

    figures: dict[str, dict[str, Figure]]
    confusion: np.ndarray
    reliability: np.ndarray


def evaluate(model: Model, clips: list[Clip], conditions: list[str]) -> Evaluation:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        playing = pool.submit(lambda: list(programme.play_programmes(clips, model)))
        judged = pool.map(lambda clip: judge_clip(clip.track, model, conditions), clips)
        results = list(tqdm(judged, "evaluating", len(clips), disable=None))
    scored = [result for result in results if result.probabilities]
    bins = [statistics.calibration_bins(x.probabilities["clean"].max(1), x.hits()) for x in scored]
    collections = sorted({result.track.collection for result in scored} - {""})
    sections = {
        "Genre accuracy": {name: _accuracy(scored, name) for name in conditions},
        "Accuracy by genre": {
            genre: _accuracy(x for x in scored if genre in x.track.genres) for genre in model.genres
        },
        "Accuracy by collection": {
            name: _accuracy(x for x in scored if x.track.collection == name) for name in collections
        },
        "State on 3 s": {state: _recall(results, state) for state in STATES},
        "Confidence": {"calibration error": bootstrap(bins, statistics.calibration_error)},
        "Programmes": programme.measure(programme.observe(playing.result(), model)),
    }
    figures = {
        title: {name: figure for name, figure in section.items() if figure}
        for title, section in sections.items()
    }
    return Evaluation(figures, _confusion(scored, len(model.genres)), np.sum(bins, 0))


def _accuracy(results: Iterable[ClipResult], condition: str = "clean") -> Figure | None:
    return bootstrap([result.hits(condition).mean() for result in results], statistics.mean)


def _recall(results: list[ClipResult], state: str) -> Figure | None:
    own = [result.states for result in results if result.track.state == state and result.states]
    return bootstrap([states.count(state) / len(states) for states in own], statistics.mean)


def _confusion(results: list[ClipResult], size: int) -> np.ndarray:
    """With several labels, a hit goes to the one that was named and a miss is shared out."""
    counts = np.zeros((size, size))
    for result in results:
        named = result.probabilities["clean"].argmax(1)
        for genre in named:
            truth = (
                np.eye(size)[genre] if result.right[genre] else result.right / result.right.sum()
            )
            counts[:, genre] += truth / len(named)
    return counts
