"""Each track's inputs, augmented or not, computed once for all folds, runs and systems."""

import functools
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from offline_train.data.store import decode_seconds
from offline_train.errors import DataError
from offline_train.experiments.augment import augmented
from offline_train.experiments.protocols import Item
from offline_train.systems.inputs import Inputs
from offline_train.workspace import fingerprint
from streamgenre.cluster import Spread, in_turn
from streamgenre.errors import AudioError
from streamgenre.saving import written_whole


class _Wanted(NamedTuple):
    file: Path
    seed: int
    targets: dict[str, Path]


class Cache:
    def __init__(self, folder: Path, inputs: Inputs) -> None:
        self._inputs = inputs
        self._folder = folder.absolute() / f"inputs-{fingerprint(inputs)}"

    def path(self, item: Item) -> Path:
        return self._folder / f"{item.clip.digest[:24]}-{item.variant}.npy"

    def fill(self, items: Iterable[Item], spread: Spread) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        missing: dict[str, _Wanted] = {}
        for clip, variant in {self.path(item): item for item in items}.values():
            if not (path := self.path(Item(clip, variant))).exists():
                wanted = _Wanted(clip.track.file.absolute(), int(clip.digest[:8], 16), {})
                missing.setdefault(clip.digest, wanted).targets[variant] = path
        compute = functools.partial(_compute, self._inputs)
        tasks = list(missing.values())
        if spread is not in_turn:
            for _ in tqdm(spread(compute, tasks), "preparing", len(tasks), disable=None):
                pass
        elif tasks:
            compute(
                tasks.pop()
            )  # librosa loads and compiles on first use, which is not thread-safe
            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
                list(tqdm(pool.map(compute, tasks), "preparing", len(tasks), disable=None))


def _compute(inputs: Inputs, wanted: _Wanted) -> None:
    try:
        seconds = decode_seconds(wanted.file, inputs.sample_rate)
    except AudioError as error:
        raise DataError(f"{wanted.file}: {error}") from None
    for variant, path in wanted.targets.items():
        windows = inputs.windows_of(augmented(seconds, variant, wanted.seed))
        with written_whole(path) as file:
            np.save(file, windows)
