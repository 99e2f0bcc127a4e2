"""Cross-validation: a system under a protocol, fold by fold, with resumption."""

import dataclasses
import logging
import sys
import time
from collections import Counter
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from offline_train.augment import effects
from offline_train.data.cache import Cache, fingerprint, source_digest
from offline_train.data.clips import Clip, load_clips
from offline_train.data.folds import (
    Example,
    Fold,
    given_split,
    groups_of,
    leaky_folds,
    make_folds,
    with_copies,
    with_validation,
)
from offline_train.data.labels import drop_unusable_labels, merge_spellings
from offline_train.data.track import Track, genres_of
from offline_train.errors import DataError
from offline_train.evaluation import metrics
from offline_train.training.features import cache_features
from offline_train.training.provenance import with_encoder_record
from offline_train.training.system import Epoch, Job, System
from streamgenre import __version__
from streamgenre.batch.executor import Executor, run_locally
from streamgenre.model.file import ModelFile, read_model, write_model
from streamgenre.util.atomic import atomic_write

log = logging.getLogger(__name__)

LEAKY = "LEAKY"


@dataclass(frozen=True)
class Experiment:
    """What to train and how to test it. `conditions` degrade further copies of the test tracks."""

    system: System
    augment: str = "S1"
    protocol: str = "5-fold"
    leaky: bool = False
    seed: int = 0
    conditions: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        augment = [] if self.augment == "S1" else [self.augment]
        return "-".join([self.system.name, *augment, *[LEAKY] * self.leaky])

    @property
    def effects(self) -> tuple[str, ...]:
        return effects.effects_of(self.augment)

    @property
    def description(self) -> dict[str, Any]:
        extractor: Any = self.system.extractor
        return {
            "system": self.system.name,
            "settings": self.system.settings,
            "inputs": asdict(extractor) if is_dataclass(extractor) else {},  # type: ignore[arg-type]
            "augment": self.augment,
            "protocol": self.protocol,
            "leaky": self.leaky,
            "seed": self.seed,
        }

    def folds(self, clips: list[Clip]) -> list[Fold]:
        clips = [clip for clip in clips if self.system.learns_from(clip.track)]
        if self.leaky:
            return leaky_folds(clips, self.protocol, self.effects, self.seed)
        folds = make_folds(clips, self.protocol, self.seed)
        if self.system.needs_validation:
            folds = [with_validation(fold, self.seed) for fold in folds]
        return list(map(self.augmented, folds))

    def augmented(self, fold: Fold) -> Fold:
        return fold._replace(train=with_copies(fold.train, self.effects))


class FoldResult(msgspec.Struct):
    """A finished fold. It has a row of `probabilities` of `genres` for each test track."""

    genres: list[str]
    probabilities: list[list[float]]
    window_accuracies: list[float]
    degraded_predictions: dict[str, list[str]]
    parameters: int
    seconds: float
    epochs: list[Epoch]
    notes: list[str]

    @property
    def predictions(self) -> list[str]:
        return [self.genres[np.argmax(row)] for row in self.probabilities]


class FoldTask(NamedTuple):
    """One fold's work. It needs only files, so any worker can do it, and do it again."""

    experiment: Experiment
    fold: Fold
    threads: int
    stem: Path
    export: bool = True

    def __str__(self) -> str:
        return str(self.stem)

    @property
    def result_file(self) -> Path:
        return self.stem.with_suffix(".json")

    @property
    def model_file(self) -> Path:
        return self.stem.with_suffix(".sgmodel")

    @property
    def examples(self) -> list[Example]:
        train, valid, test = self.fold
        return [
            *train,
            *valid,
            *test,
            *(Example(x.clip, name) for x in test for name in self.experiment.conditions),
        ]

    def result(self) -> FoldResult:
        return msgspec.json.decode(self.result_file.read_bytes(), type=FoldResult)


class Run:
    """An experiment on some data. Its folder is named by both, so runs never share folds."""

    def __init__(
        self,
        experiment: Experiment,
        folds: list[Fold],
        out: Path,
        *,
        max_folds: int | None = None,
        export: bool = True,
    ) -> None:
        self.experiment, self.folds, self.all_folds = experiment, folds[:max_folds], len(folds)
        split = [
            [
                [(x.clip.digest, x.variant, "|".join(x.clip.track.labels)) for x in side]
                for side in f
            ]
            for f in folds
        ]
        self.test_parts = fingerprint([sides[-1] for sides in split[:max_folds]])[:6]
        code = source_digest(effects) if experiment.effects else ""
        files = sorted({x.clip.key for side in folds[0] for x in side})
        suffix = fingerprint(
            __version__, experiment.description, experiment.conditions, code, split, files
        )[:6]
        self.folder = out / f"{experiment.name}-{suffix}"
        # A worker has another default number of threads, so it is told ours.
        threads = sys.modules["torch"].get_num_threads() if "torch" in sys.modules else 1
        self.tasks = [
            FoldTask(experiment, fold, threads, self.folder.absolute() / f"fold-{number}", export)
            for number, fold in enumerate(self.folds, 1)
        ]
        self.tested = [example for fold in self.folds for example in fold.test]
        self.fold_numbers = np.arange(len(self.folds)).repeat([len(x.test) for x in self.folds])

    def artists(self) -> np.ndarray:
        """A number for the artist of each tested example."""
        return groups_of([x.clip for x in self.tested])

    def is_correct(self, condition: str = "") -> np.ndarray:
        """For each tested example of the finished run, whether its prediction is correct."""
        predictions = []
        for result in (task.result() for task in self.tasks):
            predictions += (
                result.degraded_predictions[condition] if condition else result.predictions
            )
        return np.equal(predictions, [x.label for x in self.tested])

    def accuracy(self, condition: str = "") -> list[float]:
        """The track accuracy, with its interval."""
        return metrics.cross_validated(
            self.is_correct(condition), self.fold_numbers, self.artists()
        )


def usable_clips(tracks: list[Track], systems: list[System], cache: Cache) -> list[Clip]:
    """Check the tracks that some system learns from, and drop the labels that have too few."""
    known = [genre for system in systems for genre in system.known_genres]
    tracks = merge_spellings(tracks, known)
    wanted = [x for x in tracks if any(system.learns_from(x) for system in systems)]
    if unused := len(tracks) - len(wanted):
        log.info("%d tracks are not used: they are speech or noise, or lack one genre", unused)
    if not wanted:
        raise DataError("no track has a genre; speech and noise are told by the frozen encoder")
    loaded = load_clips(drop_unusable_labels(wanted, known), cache)
    # A correction takes the place of the library's own copy of that track, and of its label.
    corrected = {x.digest for x in loaded if x.track.is_correction}
    clips = {x.track.file: x for x in loaded if x.track.is_correction or x.digest not in corrected}
    kept = drop_unusable_labels([clip.track for clip in clips.values()], known)
    return [dataclasses.replace(clips[track.file], track=track) for track in kept]


def run_folds(runs: list[Run], executor: Executor) -> None:
    """Train and test each fold that has no result yet."""
    waiting: dict[Path, FoldTask] = {}
    for run in runs:
        run.folder.mkdir(parents=True, exist_ok=True)
        left = [task for task in run.tasks if not task.result_file.exists()]
        if done := len(run.tasks) - len(left):
            log.info("%s: %d of %d folds are done already", run.folder.name, done, len(run.tasks))
        if extractor := run.experiment.system.extractor:
            cache_features((x for task in left for x in task.examples), extractor, executor)
        waiting |= {task.stem: task for task in left}
    for task, _ in executor(run_fold, waiting.values()):
        if task.export and task.fold.test:
            log.info("%s: %s is done", task.stem.parent.name, task.stem.name)


def run_fold(task: FoldTask) -> None:
    experiment, (train, valid, test) = task.experiment, task.fold
    checkpoint = task.stem.with_name(f"{task.stem.name}-checkpoint")
    job = Job(train, valid, experiment.effects, experiment.seed, task.threads, checkpoint)
    if len({*job.genres, *experiment.system.known_genres}) < 2:
        raise DataError("a fold has fewer than two labels to train on: they need more artists")
    started = time.perf_counter()
    trained = experiment.system.fit(job)
    seconds = sum(epoch.seconds for epoch in trained.epochs) or time.perf_counter() - started
    if task.export:
        write_model(_with_training_data(trained.export(), experiment, job), task.model_file)

    def prediction(example: Example) -> str:
        return trained.genres[int(metrics.track_probabilities(trained.predict(example)).argmax())]

    windows = list(map(trained.predict, test))
    targets = metrics.targets_of([x.clip.track for x in test], trained.genres)
    unlearnt = sorted(set(genres_of(x.clip.track for x in test)) - set(trained.genres))
    result = FoldResult(
        list(trained.genres),
        [metrics.track_probabilities(rows).tolist() for rows in windows],
        list(map(metrics.window_accuracy, windows, targets, strict=True)),
        {name: [prediction(Example(x.clip, name)) for x in test] for name in experiment.conditions},
        trained.parameters,
        seconds,
        list(trained.epochs),
        [*trained.notes, *(f"no artist of {x!r} was left to train on" for x in unlearnt)],
    )
    with atomic_write(task.result_file) as file:
        file.write(msgspec.json.encode(result))
    for path in checkpoint.parent.glob(f"{checkpoint.name}*"):
        path.unlink()


def train_final(experiment: Experiment, clips: list[Clip], work: Path) -> ModelFile:
    """Train a model to go on air, with an accuracy from artists that it was not trained on.

    The data's own validation split is never learnt from. If there is none and the system needs
    none, artists are held out only to measure it, and it is then fitted again on all of them.
    """
    system, given = experiment.system, given_split(clips)
    if not given.train:
        raise DataError("every track is marked as valid or test, so none is left to train on")
    if system.cross_validates:
        folds = [Fold(given.train, [], [])]
    else:
        train, valid, _ = with_validation(given, experiment.seed)
        folds = [Fold(train, valid, [x for x in valid if x.clip.track.has_one_genre])]
        if not (given.valid or system.needs_validation):
            folds.append(given)
    run = Run(experiment, list(map(experiment.augmented, folds)), work)
    run_folds([run], run_locally)

    model = read_model(run.tasks[-1].model_file)
    scores = dict(model.metadata.scores)
    if run.tested:
        accuracy, *interval = run.accuracy()
        measured_by = f"{len(run.tested)} held-out tracks"
        scores |= {"accuracy": accuracy, "interval": interval, "measured_by": measured_by}
    return model._replace(metadata=replace(model.metadata, scores=scores))


def _with_training_data(model: ModelFile, experiment: Experiment, job: Job) -> ModelFile:
    """The model, with what it was trained on in its metadata."""
    if model.encoder and experiment.system.pretrained_on is None:
        model = with_encoder_record(model, job.train_clips)
    tracks = Counter(label for clip in job.train_clips for label in clip.track.labels)
    data = model.metadata.training_data | {"tracks": tracks} | experiment.description
    return model._replace(
        metadata=replace(model.metadata, name=experiment.name, training_data=data)
    )
