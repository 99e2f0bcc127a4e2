"""A finished run as one JSON object: its figures, its cost, and how to repeat it."""

import platform
import shlex
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from sklearn.metrics import roc_curve

from offline_train.data.split import groups_of
from offline_train.errors import DataError
from offline_train.experiments import scores
from offline_train.experiments.experiment import Run
from streamgenre import Listener, Model, __version__
from streamgenre.saving import written_whole

FORMAT_VERSION = 1
REPORT = "report.json"
LEAK_WARNING = (
    "LEAKY SPLIT: tracks were split after augmentation and not by artist, so the test holds "
    "copies of training tracks. These figures say nothing about new music."
)

Report = dict[str, Any]

_PACKAGES = ("torch", "torchaudio", "timm", "librosa", "scikit-learn", "skl2onnx", "numpy", "av")
_ROC_POINTS = np.linspace(0, 1, 101)
_TIMED_SECONDS = 5


def answers_of(run: Run) -> list[scores.Answers]:
    clips = {item.clip.digest: item.clip for fold in run.folds for item in fold.test}
    group = dict(zip(clips, groups_of(list(clips.values())), strict=True))
    return [
        scores.Answers(
            np.array([run.genres.index(item.label) for item in fold.test]),
            np.array(task.result().probabilities),
            np.array([group[item.clip.digest] for item in fold.test]),
        )
        for task, fold in zip(run.tasks, run.folds, strict=True)
    ]


def write_report(run: Run, data: Path, paper: dict[str, Any] | None) -> Report:
    answers, results = answers_of(run), [task.result() for task in run.tasks]
    labels = np.concatenate([x.labels for x in answers])
    probabilities = np.concatenate([x.probabilities for x in answers])
    epochs = [epoch.seconds for result in results for epoch in result.epochs]
    report = {
        "format_version": FORMAT_VERSION,
        "name": run.experiment.name,
        "warning": LEAK_WARNING if run.experiment.leaky else None,
        "paper": paper,
        **run.experiment.description,
        "data": str(data),
        "genres": run.genres,
        "test_parts": run.test_parts,
        "folds_in_protocol": run.all_folds,
        "mean": _by_name(scores.mean_with_interval(answers), run.genres),
        "folds": [
            {
                "items": dict(zip(fold._fields, map(len, fold), strict=True)),
                **_by_name(scores.table(*answer[:2]), run.genres),
                "training_seconds": result.seconds,
                "epochs": [epoch._asdict() for epoch in result.epochs],
                "notes": result.notes,
                "test": [
                    {
                        "file": str(x.clip.track.file),
                        "variant": x.variant,
                        "label": x.label,
                        "answer": run.genres[n],
                    }
                    for x, n in zip(fold.test, answer.probabilities.argmax(1), strict=True)
                ],
            }
            for fold, answer, result in zip(run.folds, answers, results, strict=True)
        ],
        "confusion": scores.confusion(labels, probabilities).tolist(),
        "roc": {
            genre: _roc(labels == n, probabilities[:, n])
            for n, genre in enumerate(run.genres)
            if 0 < np.mean(labels == n) < 1
        },
        "parameters": results[0].parameters,
        "seconds_per_epoch": float(np.mean(epochs)) if epochs else None,
        "serving": _serving_cost(run.tasks[0].model_file),
        "command": _command(run, data),
        "versions": {"streamgenre": __version__, "python": platform.python_version()}
        | {name: version(name) for name in _PACKAGES},
        "threads": run.tasks[0].threads,
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
    }
    with written_whole(run.folder / REPORT) as file:
        file.write(msgspec.json.format(msgspec.json.encode(report)))
    return read_report(run.folder)


def read_report(folder: Path) -> Report:
    try:
        report: Report = msgspec.json.decode((folder / REPORT).read_bytes(), type=dict)
    except msgspec.DecodeError as error:
        raise DataError(f"{folder / REPORT}: {error}") from None
    if report.get("format_version") != FORMAT_VERSION:
        raise DataError(f"{folder / REPORT}: not a report that this version can read")
    return report | {"folder": folder}


def find_reports(folders: list[Path]) -> list[Report]:
    """Of runs, and of the runs in folders. The best comes first, and leaky ones last."""
    found: dict[Path, Report] = {}
    for folder in folders:
        files = [*folder.glob(REPORT), *sorted(folder.glob(f"*/{REPORT}"))]
        if not files:
            raise DataError(f"{folder}: it holds no finished run")
        found |= {file.resolve(): read_report(file.parent) for file in files}
    return sorted(found.values(), key=lambda x: (x["leaky"], -x["mean"]["all"]["accuracy"][0]))


def _by_name(values: np.ndarray, genres: list[str]) -> dict[str, Any]:
    overall, *rows = (dict(zip(scores.MEASURES, x, strict=True)) for x in values.round(4).tolist())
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


def _command(run: Run, data: Path) -> str:
    experiment = run.experiment
    words = ["streamgenre-train", "crossval", str(data), "--system", experiment.system.name]
    words += ["--augment", experiment.augment, "--protocol", experiment.protocol]
    words += ["--seed", str(experiment.seed), *["--leaky-split"] * experiment.leaky]
    if len(run.folds) < run.all_folds:
        words += ["--max-folds", str(len(run.folds))]
    return shlex.join(words + set_options(experiment.system.settings))


def set_options(settings: dict[str, Any]) -> list[str]:
    texts = (",".join(x) if isinstance(x, tuple) else str(x).lower() for x in settings.values())
    return [
        x for name, text in zip(settings, texts, strict=True) for x in ("--set", f"{name}={text}")
    ]
