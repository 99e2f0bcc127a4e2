"""Writes a finished run's report.json: its figures, its cost, and how to repeat it."""

import platform
import shlex
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from sklearn.metrics import roc_curve

from offline_train.data.folds import artist_key
from offline_train.data.track import genres_of
from offline_train.evaluation import metrics, statistics
from offline_train.evaluation.reports import (
    FORMAT_VERSION,
    LEAK_WARNING,
    REPORT,
    Report,
    read_report,
)
from offline_train.training.crossval import FoldResult, Run
from offline_train.training.provenance import pretraining_caution
from offline_train.training.system import set_options
from streamgenre import Listener, Model, __version__
from streamgenre.util.atomic import atomic_write
from streamgenre.util.tables import printable

_PACKAGES = ("torch", "timm", "librosa", "scikit-learn", "onnx", "numpy", "av")
_ROC_POINTS = np.linspace(0, 1, 101)
_TIMED_SECONDS = 5


def write_report(run: Run, data: Sequence[str], paper: dict[str, Any] | None) -> Report:
    """`data` are the words of the command line that name the data."""
    results = [task.result() for task in run.tasks]
    tested = genres_of(x.clip.track for x in run.tested)
    genres = sorted({*tested, *(genre for result in results for genre in result.genres)})
    labels = np.array([genres.index(x.label) for x in run.tested])
    probabilities = np.concatenate([_probabilities(result, genres) for result in results])
    folds, artists = run.fold_numbers, run.artists()

    def table(rows: np.ndarray) -> np.ndarray:
        return metrics.metric_table(labels[rows], probabilities[rows])

    def fold_record(number: int) -> dict[str, Any]:
        fold, result, rows = run.folds[number], results[number], np.flatnonzero(folds == number)
        return {
            "items": dict(zip(fold._fields, map(len, fold), strict=True)),
            **_by_name(table(rows), genres),
            "training_seconds": result.seconds,
            "epochs": [epoch._asdict() for epoch in result.epochs],
            "notes": result.notes,
            "test": [
                {
                    "file": printable(str(example.clip.track.file)),
                    "variant": example.variant,
                    "label": example.label,
                    "answer": answer,
                    "artist": int(artists[rows[n]]),
                    "degraded": {name: x[n] for name, x in result.degraded_predictions.items()},
                }
                for n, (example, answer) in enumerate(
                    zip(fold.test, result.predictions, strict=True)
                )
            ],
        }

    window_accuracies = [x for result in results for x in result.window_accuracies]
    epochs = [epoch.seconds for result in results for epoch in result.epochs]
    report = {
        "format_version": FORMAT_VERSION,
        "name": run.experiment.name,
        "warning": LEAK_WARNING if run.experiment.leaky else None,
        "cautions": _cautions(run),
        "paper": paper,
        **run.experiment.description,
        "data": printable(data[0]),
        "genres": genres,
        "test_parts": run.test_parts,
        "folds_in_protocol": run.all_folds,
        "mean": _by_name(
            statistics.interval(metrics.mean_over_folds(table, folds), artists), genres
        ),
        "window_accuracy": metrics.cross_validated(window_accuracies, folds, artists),
        "degraded": {name: run.accuracy(name) for name in run.experiment.conditions},
        "folds": list(map(fold_record, range(len(results)))),
        "confusion": metrics.confusion(labels, probabilities).tolist(),
        "roc": {
            genre: _roc(labels == n, probabilities[:, n])
            for n, genre in enumerate(genres)
            if 0 < np.mean(labels == n) < 1
        },
        "parameters": results[0].parameters,
        "seconds_per_epoch": float(np.mean(epochs)) if epochs else None,
        "serving": _serving_cost(run.tasks[0].model_file),
        "command": printable(_command(run, data)),
        "versions": {"streamgenre": __version__, "python": platform.python_version()}
        | {name: version(name) for name in _PACKAGES},
        "threads": run.tasks[0].threads,
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
    }
    with atomic_write(run.folder / REPORT) as file:
        file.write(msgspec.json.format(msgspec.json.encode(report)))
    return read_report(run.folder)


def _probabilities(result: FoldResult, genres: list[str]) -> np.ndarray:
    """With a column for every genre, including any that the fold could not learn."""
    probabilities = np.zeros((len(result.probabilities), len(genres)))
    probabilities[:, list(map(genres.index, result.genres))] = result.probabilities
    return probabilities


def _cautions(run: Run) -> list[str]:
    """The reasons why the figures may be higher than new music would give."""
    cautions = [pretraining_caution(run.experiment.system, [x.clip for x in run.tested])]
    shared = 0
    for fold in () if run.experiment.leaky else run.folds:
        trained = {artist_key(x.clip.track) for x in fold.train + fold.valid} - {""}
        shared += sum(artist_key(x.clip.track) in trained for x in fold.test)
    if shared:
        cautions.append(
            f"The data's own split shares artists: {shared} of {len(run.tested)} test tracks "
            "are by an artist who is also in training."
        )
    return list(filter(None, cautions))


def _by_name(values: np.ndarray, genres: list[str]) -> dict[str, Any]:
    overall, *rows = (dict(zip(metrics.METRICS, x, strict=True)) for x in values.round(4).tolist())
    return {"all": overall, "genres": dict(zip(genres, rows, strict=True))}


def _roc(wanted: np.ndarray, probabilities: np.ndarray) -> list[float]:
    """The true positive rate at each whole percent of false positives."""
    return np.interp(_ROC_POINTS, *roc_curve(wanted, probabilities)[:2]).round(4).tolist()


def _serving_cost(model_file: Path) -> dict[str, float]:
    cost, usual = _cpu_seconds(Model(model_file)), _cpu_seconds(Model())
    return {
        "ms_per_audio_second": round(1000 * cost, 2),
        "times_default_model": round(cost / usual, 1),
        "file_bytes": model_file.stat().st_size,
    }


def _cpu_seconds(model: Model) -> float:
    """Of one estimate on one thread, a second at a time, as in the daemon."""
    listener, times = Listener(48_000, model=model), []
    for second in np.random.default_rng(0).uniform(-0.1, 0.1, (_TIMED_SECONDS, 48_000)):
        started = time.thread_time()
        listener.push(second)
        times.append(time.thread_time() - started)
    return float(np.median(times))


def _command(run: Run, data: Sequence[str]) -> str:
    experiment = run.experiment
    words = ["streamgenre-train", "crossval", *data, "--system", experiment.system.name]
    words += ["--augment", experiment.augment, "--protocol", experiment.protocol]
    words += ["--seed", str(experiment.seed), *["--leaky-split"] * experiment.leaky]
    words += ["--degraded"] * bool(experiment.conditions)
    if len(run.folds) < run.all_folds:
        words += ["--max-folds", str(len(run.folds))]
    return shlex.join(words + set_options(experiment.system.settings))
