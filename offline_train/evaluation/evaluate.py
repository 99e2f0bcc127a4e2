"""All measures of one model on one set of clips."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from offline_train.data.clips import Clip
from offline_train.data.folds import groups_of
from offline_train.evaluation import programme, statistics
from offline_train.evaluation.clips import ClipResult, score_clip
from offline_train.evaluation.metrics import window_accuracy
from offline_train.evaluation.programme import Observations
from offline_train.evaluation.statistics import Figure, bootstrap
from offline_train.progress import in_threads
from streamgenre.model.file import STATES
from streamgenre.model.runtime import Model

Statistic = Callable[[np.ndarray], float]


class Evaluation(NamedTuple):
    """`confusion` has a row per true genre, and `reliability` the sums of `calibration_bins`."""

    figures: dict[str, dict[str, Figure]]
    confusion: np.ndarray
    reliability: np.ndarray


def evaluate(model: Model, clips: list[Clip], conditions: list[str]) -> Evaluation:
    tracks = [clip.track for clip in clips]
    artist_of = dict(zip(tracks, groups_of(clips), strict=True))
    results = in_threads(lambda track: score_clip(track, model, conditions), tracks, "evaluating")
    scored = [result for result in results if result.probabilities]
    bins = [statistics.calibration_bins(x.probabilities["clean"].max(1), x.hits()) for x in scored]
    collections = sorted({track.collection for track in tracks} - {""})

    def figure(rows: Observations, statistic: Statistic = statistics.mean) -> Figure | None:
        return bootstrap([x for _, x in rows], statistic, [artist_of[track] for track, _ in rows])

    def figures(rows: dict[str, Observations]) -> dict[str, Figure | None]:
        return {name: figure(own, programme.STATISTICS[name]) for name, own in rows.items()}

    def accuracy(some: list[ClipResult], condition: str = "clean") -> Figure | None:
        return figure(
            [(x.track, window_accuracy(x.probabilities[condition], x.targets)) for x in some]
        )

    def recall(some: list[ClipResult], states: Callable[[ClipResult], list[str]]) -> Figure | None:
        return figure(
            [(x.track, states(x).count(x.track.state) / len(states(x))) for x in some if states(x)]
        )

    sections = {
        "Genre accuracy": {name: accuracy(scored, name) for name in conditions},
        "Accuracy by genre": {
            genre: accuracy([x for x in scored if genre in x.track.genres])
            for genre in model.genres
        },
        "Accuracy by collection": {
            name: accuracy([x for x in scored if x.track.collection == name])
            for name in collections
        },
        "State on 3 s": {
            state: recall(
                [x for x in results if x.track.state == state], lambda x: x.excerpt_states
            )
            for state in STATES
        },
        "State of windows": {
            f"{state} in {name}": recall(
                [x for x in results if (x.track.state, x.track.collection) == (state, name)],
                lambda x: x.window_states,
            )
            for state in STATES
            for name in collections
        },
        "Confidence": {
            "calibration error": figure(
                [(x.track, own) for x, own in zip(scored, bins, strict=True)],
                statistics.calibration_error,
            )
        },
        "Whole songs": figures(
            programme.observe_songs([(x.track, x.song) for x in scored if x.song], model)
        ),
        "Programmes": figures(programme.observe(programme.play_programmes(clips, model), model)),
    }
    found = {
        title: {name: value for name, value in section.items() if value}
        for title, section in sections.items()
    }
    return Evaluation(found, _confusion(scored, len(model.genres)), np.sum(bins, 0))


def _confusion(results: list[ClipResult], size: int) -> np.ndarray:
    """With several labels, a hit goes to the one that was named and a miss is shared out."""
    counts = np.zeros((size, size))
    for result in results:
        named, targets = result.probabilities["clean"].argmax(1), result.targets
        for genre in named:
            truth = np.eye(size)[genre] if targets[genre] else targets / targets.sum()
            counts[:, genre] += truth / len(named)
    return counts
