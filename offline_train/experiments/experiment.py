"""A system under a protocol: its data, its folder, and the folds that are still to do."""

import logging
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from offline_train.data.layouts import find_tracks
from offline_train.data.split import require_enough, without_test
from offline_train.data.store import Clip, load_clips
from offline_train.data.track import genres_of
from offline_train.experiments.augment import variants_of
from offline_train.experiments.cache import Cache
from offline_train.experiments.fold import Task, run_fold, sides_of
from offline_train.experiments.protocols import Fold, honest_folds, leaky_folds
from offline_train.systems.system import System
from offline_train.workspace import fingerprint
from streamgenre.cluster import Spread

log = logging.getLogger(__name__)

LEAKY = "LEAKY"

_CHECK_RATE = 16_000


@dataclass(frozen=True)
class Experiment:
    system: System
    augment: str
    protocol: str
    leaky: bool = False
    seed: int = 0

    @property
    def name(self) -> str:
        augment = [] if self.augment == "S1" else [self.augment]
        return "-".join([self.system.name, *augment, *[LEAKY] * self.leaky])

    @property
    def description(self) -> dict[str, Any]:
        return {
            "system": self.system.name,
            "settings": self.system.settings,
            "inputs": asdict(self.system.inputs),
            "augment": self.augment,
            "protocol": self.protocol,
            "leaky": self.leaky,
            "seed": self.seed,
        }

    def folds(self, clips: list[Clip]) -> list[Fold]:
        arguments = (clips, self.protocol, variants_of(self.augment), self.seed)
        if self.leaky:
            return leaky_folds(*arguments)
        return honest_folds(*arguments, validate=self.system.learner.needs_validation)


class Run:
    """An experiment on some data. Its folder is named by both, so runs never share folds."""

    def __init__(
        self,
        experiment: Experiment,
        folds: list[Fold],
        out: Path,
        cache: Path,
        *,
        max_folds: int | None = None,
        export: bool = True,
    ) -> None:
        self.experiment, self.folds, self.all_folds = experiment, folds[:max_folds], len(folds)
        split = [[[(x.clip.digest, x.variant, x.label) for x in side] for side in f] for f in folds]
        self.test_parts = fingerprint([sides[-1] for sides in split[:max_folds]])[:6]
        mark = fingerprint(experiment.description, split)[:6]
        self.folder = out / f"{experiment.name}-{mark}"
        self.genres = genres_of(item.clip.track for side in folds[0] for item in side)
        self.cache = Cache(cache, experiment.system.inputs)
        self.tasks = [self._task(n, fold, export) for n, fold in enumerate(self.folds, 1)]

    def _task(self, number: int, fold: Fold, export: bool) -> Task:
        tracks = Counter(
            item.clip.track.labels[0] for item in fold.train if item.variant == "original"
        )
        data = {"tracks": tracks, **self.experiment.description}
        return Task(
            self.experiment.system,
            self.genres,
            sides_of(fold, self.cache),
            self.experiment.seed,
            torch.get_num_threads(),
            self.folder.absolute() / f"fold-{number}",
            {"name": self.experiment.name, "training_data": data} if export else None,
        )


def complete(runs: list[Run], spread: Spread) -> None:
    """Do each fold that has no result yet."""
    waiting: dict[Path, Task] = {}
    for run in runs:
        run.folder.mkdir(parents=True, exist_ok=True)
        left = [x for x in zip(run.tasks, run.folds, strict=True) if not x[0].result_file.exists()]
        if done := len(run.tasks) - len(left):
            log.info("%s: %d of %d folds are done already", run.folder.name, done, len(run.tasks))
        run.cache.fill((item for _, fold in left for side in fold for item in side), spread)
        waiting |= {task.stem: task for task, _ in left}
    for task, _ in spread(run_fold, waiting.values()):
        log.info("%s: %s is done", task.stem.parent.name, task.stem.name)


def load_data(data: Path, cache: Path, *, with_test: bool) -> list[Clip]:
    """The tracks that have one genre and decode."""
    tracks = find_tracks(data)
    single = [track for track in tracks if len(track.labels) == len(track.genres) == 1]
    if len(single) < len(tracks):
        log.info(
            "%d tracks are left out: they have no genre, or several", len(tracks) - len(single)
        )
    wanted = single if with_test else without_test(single)
    if len(wanted) < len(single):
        held = len(single) - len(wanted)
        log.info("%d tracks of the test split are left out; only 'official' uses them", held)
    require_enough(wanted)
    clips = load_clips(wanted, cache / "checked", _CHECK_RATE, keep_audio=False)
    require_enough([clip.track for clip in clips])
    return clips
