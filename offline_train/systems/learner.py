"""What every learner is given, and what it gives back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from offline_train.systems.inputs import Inputs
from streamgenre.arrays import Floats


class Examples:
    """Windows in cached files, read a batch at a time so that a data set need not fit in memory."""

    def __init__(self, files: Sequence[Path], labels: Sequence[int]) -> None:
        counts = [len(np.load(file, mmap_mode="r")) for file in files]
        self._places = [
            (file, n) for file, count in zip(files, counts, strict=True) for n in range(count)
        ]
        self.labels = np.repeat(np.array(labels, np.int64), counts)

    def __len__(self) -> int:
        return len(self.labels)

    def read(self, indexes: np.ndarray) -> Floats:
        places = (self._places[index] for index in indexes)
        return np.array([np.load(file, mmap_mode="r")[n].astype(np.float32) for file, n in places])

    def batches(
        self, size: int, order: np.ndarray | None = None
    ) -> Iterator[tuple[Floats, np.ndarray]]:
        """Of nearly equal sizes, and of `size` or more, because batch normalisation needs that."""
        order = np.arange(len(self)) if order is None else order
        for indexes in np.array_split(order, max(1, len(order) // size)):
            yield self.read(indexes), self.labels[indexes]


class Job(NamedTuple):
    inputs: Inputs
    train: Examples
    valid: Examples
    classes: int
    seed: int
    checkpoint: Path


class Epoch(NamedTuple):
    seconds: float
    loss: float
    valid_loss: float | None
    valid_accuracy: float | None


@dataclass(frozen=True)
class Trained:
    """`predict` maps windows to probabilities. `export` gives the head of a model file."""

    predict: Callable[[Floats], np.ndarray]
    export: Callable[[], bytes]
    parameters: int
    epochs: Sequence[Epoch] = ()
    notes: tuple[str, ...] = ()


class Learner(Protocol):
    """A frozen dataclass, whose fields are the settings that `--set` and `tune` can change."""

    needs_validation: ClassVar[bool]

    @property
    def tunable(self) -> Mapping[str, tuple[float, float]]: ...

    def fit(self, job: Job) -> Trained: ...
