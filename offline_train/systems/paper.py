"""A paper's system: a feature extractor, and a learner that reads its windows."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from offline_train.data.folds import Example
from offline_train.systems.inputs import Features, Inputs
from offline_train.training.features import feature_file, read_features
from offline_train.training.system import (
    Epoch,
    Job,
    System,
    Trained,
    replace_settings,
    settings_of,
)
from streamgenre.model.file import Metadata, ModelFile
from streamgenre.util.arrays import Floats


class Dataset:
    """Windows in cached files, read a batch at a time so that they need not fit in memory."""

    def __init__(self, files: Sequence[Path], labels: Sequence[int]) -> None:
        counts = [len(np.load(file, mmap_mode="r")) for file in files]
        self._places = [
            (file, n) for file, count in zip(files, counts, strict=True) for n in range(count)
        ]
        self.labels = np.repeat(np.array(labels, np.int64), counts)
        self.counts = counts  # of windows in each file

    def __len__(self) -> int:
        return len(self.labels)

    def read(self, indexes: np.ndarray) -> Floats:
        places = (self._places[index] for index in indexes)
        return np.array([np.load(file, mmap_mode="r")[n].astype(np.float32) for file, n in places])

    def batches(self, size: int, order: np.ndarray | None = None) -> Iterator[Floats]:
        return map(self.read, split_batches(np.arange(len(self)) if order is None else order, size))


def split_batches(indexes: np.ndarray, size: int) -> list[np.ndarray]:
    """Batches of nearly equal sizes, and of `size` or more, as batch normalisation needs."""
    return np.array_split(indexes, max(1, len(indexes) // size))


class LearnerData(NamedTuple):
    """What a learner learns from."""

    inputs: Inputs
    train: Dataset
    valid: Dataset
    classes: int


class FittedLearner(NamedTuple):
    """`predict` maps windows to probabilities, and `export` gives the head of a model file."""

    predict: Callable[[Floats], np.ndarray]
    export: Callable[[], bytes]
    parameters: int
    epochs: Sequence[Epoch] = ()
    notes: Sequence[str] = ()


class Learner(Protocol):
    """A frozen dataclass, whose fields are the settings that `--set` and `tune` can change."""

    needs_validation: ClassVar[bool]

    @property
    def tunable(self) -> Mapping[str, tuple[float, float]]: ...

    def fit(self, data: LearnerData, job: Job) -> FittedLearner: ...


@dataclass(frozen=True)
class PaperSystem(System):
    """`inputs_for` names the augmentation sets that come with other inputs."""

    inputs: Inputs
    learner: Learner
    inputs_for: Mapping[str, Inputs] = field(default_factory=dict)

    @property
    def needs_validation(self) -> bool:
        return self.learner.needs_validation

    @property
    def tunable(self) -> Mapping[str, tuple[float, float]]:
        return self.learner.tunable

    @property
    def extractor(self) -> Inputs:
        return self.inputs

    @property
    def settings(self) -> dict[str, Any]:
        of_inputs = settings_of(self.inputs) if isinstance(self.inputs, Features) else {}
        return settings_of(self.learner) | of_inputs

    def with_settings(self, values: Mapping[str, object]) -> Self:
        own = {name: value for name, value in values.items() if name in self.settings}
        inputs, learner = replace_settings(self.inputs, own), replace_settings(self.learner, own)
        return dataclasses.replace(self, inputs=inputs, learner=learner)

    def for_augment(self, augment: str) -> Self:
        return dataclasses.replace(self, inputs=self.inputs_for.get(augment, self.inputs))

    def fit(self, job: Job) -> Trained:
        genres, inputs = job.genres, self.inputs

        def dataset(examples: list[Example]) -> Dataset:
            known = [x for x in examples if x.label in genres]
            files = [feature_file(x, inputs) for x in known]
            return Dataset(files, [genres.index(x.label) for x in known])

        data = LearnerData(inputs, dataset(job.train), dataset(job.valid), len(genres))
        fitted = self.learner.fit(data, job)
        metadata = Metadata(
            name=self.name,
            genres=tuple(genres),
            states=(),
            sample_rate=inputs.sample_rate,
            window_seconds=inputs.window_seconds,
            features=inputs.features if isinstance(inputs, Features) else (),
            denoise=isinstance(inputs, Features) and inputs.denoise,
        )
        return Trained(
            genres,
            lambda example: fitted.predict(read_features(example, inputs)),
            lambda: ModelFile(metadata, b"", fitted.export()),
            fitted.parameters,
            fitted.epochs,
            fitted.notes,
        )
