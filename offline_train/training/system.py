"""The interface between the trainer and all that it can train."""

import dataclasses
import typing
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import msgspec
import numpy as np

from offline_train.data.cache import Cache
from offline_train.data.clips import Clip
from offline_train.data.excerpts import WIDE
from offline_train.data.folds import Example
from offline_train.data.track import Track, genres_of
from offline_train.evaluation.reports import setting_text
from offline_train.training.features import Extractor, excerpts_of, run_model
from streamgenre.errors import ConfigError
from streamgenre.model.file import ModelFile
from streamgenre.model.graphs import load_graphs
from streamgenre.model.providers import CPU

_NOT_SETTINGS = ("name", "build", "sample_rate", "window_seconds", "step_seconds")


class Job(NamedTuple):
    """What a system is given to fit. `train` holds each clip and its copy for each of `effects`."""

    train: list[Example]
    valid: list[Example]
    effects: tuple[str, ...]
    seed: int
    threads: int
    checkpoint: Path  # files whose names start like this are deleted once the fold is done

    @property
    def train_clips(self) -> list[Clip]:
        return list(dict.fromkeys(x.clip for x in self.train))

    @property
    def valid_clips(self) -> list[Clip]:
        return list(dict.fromkeys(x.clip for x in self.valid))

    @property
    def genres(self) -> list[str]:
        return genres_of(x.clip.track for x in self.train)

    @property
    def cache(self) -> Cache:
        return self.train[0].clip.cache


class Epoch(NamedTuple):
    seconds: float
    loss: float
    valid_loss: float | None = None
    valid_accuracy: float | None = None


@dataclass(frozen=True)
class Trained:
    """A fitted system. `predict` gives the probabilities of `genres` for each window."""

    genres: Sequence[str]
    predict: Callable[[Example], np.ndarray]
    export: Callable[[], ModelFile]
    parameters: int
    epochs: Sequence[Epoch] = ()
    notes: Sequence[str] = ()

    @classmethod
    def from_model(
        cls,
        model: ModelFile,
        *,
        parameters: int,
        epochs: Sequence[Epoch] = (),
        notes: Sequence[str] = (),
    ) -> Self:
        """Predict with the model file itself, as the daemon does."""
        graphs = load_graphs(model, CPU, 1)

        def predict(example: Example) -> np.ndarray:
            excerpts = excerpts_of(example, model.metadata.sample_rate, WIDE)
            return np.concatenate([run_model(graphs, seconds)[0] for seconds in excerpts])

        return cls(model.metadata.genres, predict, lambda: model, parameters, epochs, notes)


@dataclass(frozen=True)
class System(ABC):
    """Something that can be trained. A subclass's fields are the settings that `--set` changes."""

    name: str

    default_augment: ClassVar[str] = "S1"
    cross_validates: ClassVar[bool] = False  # its `fit` does, and puts the scores in the model

    @abstractmethod
    def fit(self, job: Job) -> Trained: ...

    @property
    def needs_validation(self) -> bool:
        return False

    @property
    def tunable(self) -> Mapping[str, tuple[float, float]]:
        """The settings that `tune` searches, with their ranges."""
        return {}

    @property
    def extractor(self) -> Extractor | None:
        """If there is one, every example's features are in the cache before `fit` is called."""
        return None

    @property
    def known_genres(self) -> tuple[str, ...]:
        """The genres that the model will have even without tracks to learn them from."""
        return ()

    @property
    def pretrained_on(self) -> str | None:
        """The packed hashes of a pretrained encoder's training clips, or "" if it states none."""
        return None

    @property
    def settings(self) -> dict[str, Any]:
        return settings_of(self)

    def learns_from(self, track: Track) -> bool:
        return track.has_one_genre

    def check(self) -> None:  # noqa: B027 (most systems have nothing to check)
        """Raise an error before any work is done if the settings cannot be used."""

    def with_settings(self, values: Mapping[str, object]) -> Self:
        """Values may be text. Those that this system lacks are passed over."""
        return replace_settings(self, values)

    def for_augment(self, augment: str) -> Self:
        """The system as it is used with that value of `--augment`."""
        return self


def settings_of(part: object) -> dict[str, Any]:
    """The fields of a dataclass that users may set. None marks one that does not apply."""
    values = {x.name: getattr(part, x.name) for x in dataclasses.fields(part)}  # type: ignore[arg-type]
    return {name: x for name, x in values.items() if name not in _NOT_SETTINGS and x is not None}


def replace_settings[Part](part: Part, values: Mapping[str, object]) -> Part:
    kinds, changes = typing.get_type_hints(type(part), include_extras=True), {}
    for name in values.keys() & settings_of(part).keys():
        value = values[name]
        if typing.get_origin(kinds[name]) is tuple and isinstance(value, str):
            value = value.replace(",", " ").split()
        try:
            changes[name] = msgspec.convert(value, kinds[name], strict=False)
        except msgspec.ValidationError as error:
            raise ConfigError(f"{name}={values[name]}: {error}") from None
    return dataclasses.replace(part, **changes)  # type: ignore[type-var]


def set_options(settings: Mapping[str, object]) -> list[str]:
    """The command-line words that give these settings."""
    pairs = (f"{name}={setting_text(value)}" for name, value in settings.items())
    return [word for pair in pairs for word in ("--set", pair)]
