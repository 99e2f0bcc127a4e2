"""Training and testing one fold. It needs only files, so any worker can do it, and do it again."""

import time
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import torch

from offline_train.errors import DataError
from offline_train.experiments.cache import Cache
from offline_train.experiments.protocols import Fold, Item
from offline_train.systems.inputs import Features
from offline_train.systems.learner import Epoch, Examples, Job, Trained
from offline_train.systems.system import System
from streamgenre.model.file import Card, ModelFile, write_model
from streamgenre.saving import written_whole

Labelled = list[tuple[Path, str]]


class Task(NamedTuple):
    """Its files are `stem` with suffixes. Without a `card`, no model file is written."""

    system: System
    genres: list[str]
    sides: tuple[Labelled, Labelled, Labelled]
    seed: int
    threads: int
    stem: Path
    card: dict[str, object] | None

    def __str__(self) -> str:
        return str(self.stem)

    @property
    def result_file(self) -> Path:
        return self.stem.with_suffix(".json")

    @property
    def model_file(self) -> Path:
        return self.stem.with_suffix(".sgmodel")

    def result(self) -> "Result":
        return msgspec.json.decode(self.result_file.read_bytes(), type=Result)


class Result(msgspec.Struct):
    """A track's probabilities are the mean over its windows."""

    probabilities: list[list[float]]
    parameters: int
    seconds: float
    epochs: list[Epoch]
    notes: list[str]


def sides_of(fold: Fold, cache: Cache) -> tuple[Labelled, Labelled, Labelled]:
    def labelled(items: list[Item]) -> Labelled:
        return [(cache.path(item), item.label) for item in items]

    return labelled(fold.train), labelled(fold.valid), labelled(fold.test)


def run_fold(task: Task) -> None:
    torch.set_num_threads(task.threads)  # sums depend on it, and a worker has another default
    train, valid, test = task.sides
    learnt = sorted({label for _, label in train})
    if len(learnt) < 2:
        raise DataError(f"a fold can train on only {learnt[0]!r}: the labels need more artists")
    checkpoint = task.stem.with_suffix(".checkpoint")
    examples = (_examples(side, learnt) for side in (train, valid))
    job = Job(
        task.system.inputs, next(examples), next(examples), len(learnt), task.seed, checkpoint
    )
    started = time.perf_counter()
    trained = task.system.learner.fit(job)
    seconds = sum(epoch.seconds for epoch in trained.epochs) or time.perf_counter() - started

    probabilities = np.zeros((len(test), len(task.genres)))
    columns = [task.genres.index(genre) for genre in learnt]
    for row, (file, _) in zip(probabilities, test, strict=True):
        row[columns] = trained.predict(np.load(file).astype(np.float32)).mean(0)
    if task.card is not None:
        write_model(_model_file(task, trained, learnt), task.model_file)
    unlearnt = sorted(set(task.genres) - set(learnt))
    notes = [
        *trained.notes,
        *(f"no artist of {genre!r} was left to train on" for genre in unlearnt),
    ]
    result = Result(
        probabilities.tolist(), trained.parameters, seconds, list(trained.epochs), notes
    )
    with written_whole(task.result_file) as out:
        out.write(msgspec.json.encode(result))
    checkpoint.unlink(missing_ok=True)


def _examples(side: Labelled, genres: list[str]) -> Examples:
    known = [(file, genres.index(label)) for file, label in side if label in genres]
    return Examples([file for file, _ in known], [label for _, label in known])


def _model_file(task: Task, trained: Trained, genres: list[str]) -> ModelFile:
    inputs = task.system.inputs
    fields: dict[str, object] = {
        "genres": genres,
        "states": (),
        "sample_rate": inputs.sample_rate,
        "window_seconds": inputs.window_seconds,
    }
    if isinstance(inputs, Features):
        fields |= {"features": inputs.features, "denoise": inputs.denoise}
    return ModelFile(msgspec.convert(fields | (task.card or {}), Card), b"", trained.export())
