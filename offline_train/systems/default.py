"""The system `default`: a new last layer on a frozen encoder. It needs no PyTorch."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta
from msgspec.structs import replace
from numpy.typing import ArrayLike
from scipy.special import softmax

from offline_train.data.excerpts import Sampling
from offline_train.data.folds import Example, groups_of, stratified_parts
from offline_train.data.labels import spelling_key
from offline_train.data.track import Track
from offline_train.errors import DataError
from offline_train.evaluation import metrics
from offline_train.training import linear
from offline_train.training.features import read_features, run_model
from offline_train.training.linear import Layer, Rows
from offline_train.training.system import Job, System, Trained
from streamgenre.errors import ModelError
from streamgenre.model.file import ModelFile, model_path
from streamgenre.model.runtime import Model
from streamgenre.util.arrays import Floats

FOLDS = 5

# The weak penalty is for corrections, which must take effect even where the model was sure, and
# for any data on which it cross-validates better.
_WEAK_PENALTY = 10  # as a multiple of `strength`
_CORRECTION_WEIGHT = 3  # in tracks
_STEP_SECONDS = 6


@dataclass(frozen=True)
class Embeddings:
    """A model's window embeddings, as features."""

    path: str = field(repr=False)
    model: str  # its name and digest
    sample_rate: int
    sampling: Sampling

    def windows_of(self, seconds: Floats) -> np.ndarray:
        return run_model(_base_model(self.path).graphs[0], seconds, _STEP_SECONDS)[2]


@dataclass(frozen=True)
class LastLayer(System):
    """Fits a logistic regression on the embeddings of the model `base`.

    With `keep_genres` the result has all of that model's genres, and starts from its layer.
    """

    name: str = "default"
    base: str = "default"
    keep_genres: bool = False
    strength: Annotated[float, Meta(gt=0)] = linear.STRENGTH
    # How many tracks a label has says nothing of how often they are played.
    balance: Annotated[float, Meta(ge=0, le=1)] = 1.0
    excerpts: Annotated[int, Meta(ge=1, le=50)] = 3

    cross_validates: ClassVar[bool] = True

    @property
    def model(self) -> Model:
        return _base_model(self.base)

    @property
    def tunable(self) -> Mapping[str, tuple[float, float]]:
        return {"strength": (1e-4, 1), "balance": (0.05, 1)}

    @property
    def extractor(self) -> Embeddings:
        metadata = self.model.metadata
        sampling = Sampling(self.excerpts, metadata.window_seconds)
        return Embeddings(self.base, self.model.version, metadata.sample_rate, sampling)

    @property
    def known_genres(self) -> tuple[str, ...]:
        return self.model.genres if self.keep_genres else ()

    @property
    def pretrained_on(self) -> str:
        return str(self.model.metadata.training_data.get("encoder_clips", ""))

    def learns_from(self, track: Track) -> bool:
        return bool(track.genres) or track.is_other

    def check(self) -> None:
        self._prior(list(self.model.genres))

    def fit(self, job: Job) -> Trained:
        genres, extractor = list(dict.fromkeys([*self.known_genres, *job.genres])), self.extractor
        is_correction = np.array([x.clip.track.is_correction for x in job.train])
        rows = Rows.of(
            [read_features(x, extractor) for x in job.train],
            metrics.targets_of([x.clip.track for x in job.train], genres),
            np.where(is_correction, _CORRECTION_WEIGHT, 1) / (1 + len(job.effects)),
        )
        prior, validation = self._prior(genres), _CrossValidation(job, rows)

        def fit(rows: Rows, strength: float) -> Layer:
            return linear.fit_layer(rows, strength=strength, balance=self.balance, prior=prior)

        @functools.cache
        def held_out(strength: float) -> np.ndarray:
            return validation.logits(lambda rows: fit(rows, strength))

        def temperature_of(strength: float) -> float:
            return 1.0 if prior else linear.fit_temperature(held_out(strength), validation.rows)

        def loss_of(strength: float) -> float:
            return linear.log_loss(held_out(strength) / temperature_of(strength), validation.rows)

        if prior:
            strength = self.strength * (_WEAK_PENALTY if is_correction.any() else 1)
        elif validation.is_possible:
            strength = min(self.strength, self.strength * _WEAK_PENALTY, key=loss_of)
        else:
            raise DataError("all tracks are by one artist, so none can be held out")
        temperature = temperature_of(strength)
        layer = fit(rows, strength).scaled(temperature)

        def predict(example: Example) -> np.ndarray:
            return softmax(layer(read_features(example, extractor)), 1)

        def export() -> ModelFile:
            base, scores = self.model.file, {}
            if validation.is_possible:
                scores = self._scores(validation, held_out(strength) / temperature, genres)
            if corrected := [Example(x) for x in job.train_clips if x.track.is_correction]:
                answers = np.array([metrics.track_probabilities(predict(x)) for x in corrected])
                targets = metrics.targets_of([x.clip.track for x in corrected], genres)
                learnt = int(metrics.is_correct(answers, targets).sum())
                scores["corrections"] = {"learnt": learnt, "tracks": int(targets.any(1).sum())}
            metadata = replace(
                base.metadata,
                genres=tuple(genres),
                temperature=temperature,
                training_data={"from": base.metadata.name, "encoder_clips": self.pretrained_on},
                scores=scores,
            )
            return base._replace(metadata=metadata, head=linear.with_layer(base.head, layer))

        return Trained(genres, predict, export, layer.weight.size + layer.bias.size)

    def _base_rows(self, genres: list[str]) -> np.ndarray:
        """Each genre's place in the base model, or -1."""
        places = {spelling_key(genre): n for n, genre in enumerate(self.model.genres)}
        return np.array([places.get(spelling_key(genre), -1) for genre in genres])

    def _base_layer(self, genres: list[str]) -> Layer:
        """The base model's layer for `genres`. One that it lacks gets the mean of all."""
        layer = linear.read_layer(self.model.file.head)
        if layer is None:
            raise ModelError(f"{self.model.path}: this kind of model cannot take new labels")
        places = self._base_rows(genres)
        return Layer(*(np.concatenate([x, x.mean(0, keepdims=True)])[places] for x in layer))

    def _prior(self, genres: list[str]) -> linear.Prior | None:
        layer = self._base_layer(genres)
        if not self.keep_genres:
            return None
        if (anchors := linear.read_anchors(self.model.file.head)) is None:
            raise ModelError(
                f"{self.model.path}: a model of release 0.1.0 cannot keep its genres; "
                "give the library that it was trained on as DATA, in place of --from"
            )
        return linear.Prior(layer, anchors)

    def _scores(
        self, validation: _CrossValidation, logits: np.ndarray, genres: list[str]
    ) -> dict[str, Any]:
        """The cross-validated accuracy, and the base model's on the tracks whose genre it has."""
        targets, correct = validation.targets, validation.is_correct(logits)
        accuracy, *interval = validation.mean(correct, targets.any(1))
        scores: dict[str, Any] = {
            "accuracy": accuracy,
            "interval": interval,
            "measured_by": f"{len(validation.parts)}-fold cross-validation, split by artist",
            "per_label": {
                genre: float(correct[own].mean())
                for genre, own in zip(genres, targets.T, strict=True)
                if own.any()
            },
        }
        known = self._base_rows(genres) >= 0
        shared = targets[:, known].any(1)
        if known.sum() > 1 and shared.any():
            base_logits = self._base_layer(genres)(validation.rows.embeddings)
            base_correct = validation.is_correct(np.where(known, base_logits, -np.inf))
            scores["base"] = {
                "name": self.model.metadata.name,
                "tracks": int(shared.sum()),
                "accuracy": validation.mean(base_correct, shared)[0],
                "gain": validation.mean(correct.astype(int) - base_correct, shared),
            }
        return scores


class _CrossValidation:
    """Predictions for each training clip from a layer that was fitted without its artist."""

    def __init__(self, job: Job, rows: Rows) -> None:
        first = {x.clip: n for n, x in reversed(list(enumerate(job.train)))}  # the original
        clips = job.train_clips
        self.artists = groups_of(clips)
        self.parts = stratified_parts(list(map(Example, clips)), self.artists, FOLDS, job.seed)
        self.folds = np.empty(len(clips), int)
        for number, part in enumerate(self.parts):
            self.folds[part] = number
        fold_of = dict(zip(clips, self.folds, strict=True))
        row_folds = np.array([fold_of[x.clip] for x in job.train])[rows.tracks]
        tested = np.isin(rows.tracks, list(first.values()))
        self._training = rows, row_folds
        self.rows, self._row_folds = rows.where(tested), row_folds[tested]
        self._starts = np.unique(self.rows.tracks, return_index=True)[1]
        self.targets = self.rows.targets[self._starts]
        self.is_possible = len(self.parts) > 1 and self.targets.any()

    def logits(self, fit: Callable[[Rows], Layer]) -> np.ndarray:
        rows, row_folds = self._training
        logits = np.empty(self.rows.targets.shape)
        for number in range(len(self.parts)):
            held = self._row_folds == number
            logits[held] = fit(rows.where(row_folds != number))(self.rows.embeddings[held])
        return logits

    def is_correct(self, logits: np.ndarray) -> np.ndarray:
        windows = np.split(softmax(logits, 1), self._starts[1:])
        return metrics.is_correct(
            np.array(list(map(metrics.track_probabilities, windows))), self.targets
        )

    def mean(self, values: np.ndarray, chosen: ArrayLike) -> list[float]:
        chosen = np.asarray(chosen)
        return metrics.cross_validated(values[chosen], self.folds[chosen], self.artists[chosen])


def _base_model(name: str) -> Model:
    path = model_path(name)
    return _loaded(path, path.stat().st_mtime_ns if path.exists() else 0)


@functools.lru_cache(2)
def _loaded(path: Path, modified: int) -> Model:
    return Model(path)
