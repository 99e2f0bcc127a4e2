"""House labels: a new last layer on a model that has already learnt to listen."""

from collections import Counter

import torch
from msgspec.structs import replace
from torch import Tensor

from offline_train.data.split import grouped_folds
from offline_train.data.store import Clip
from offline_train.data.track import genres_of
from offline_train.network import linear
from offline_train.network.linear import Examples
from offline_train.systems.streaming.export import has_genre_layer, with_genre_layer
from offline_train.training.embeddings import examples_of
from streamgenre.errors import ModelError
from streamgenre.model.file import ModelFile
from streamgenre.model.runtime import Model

FOLDS = 5

_STRENGTHS = (0.015, 0.15)
_BALANCE = 1.0  # how many tracks a folder holds says nothing of how often they are played


def relabel(base: Model, clips: list[Clip], *, name: str, seed: int) -> ModelFile:
    """Each clip has a genre or is `other`. Speech, noise and silence are told as before."""
    if not has_genre_layer(base.file.head):
        raise ModelError(f"{base.path}: this kind of model cannot take new labels")
    genres = genres_of(clip.track for clip in clips)
    examples = examples_of(clips, base.graphs[0], genres)
    folds = [torch.from_numpy(fold) for fold in grouped_folds(clips, FOLDS, seed)]
    labelled = examples.right.any(1)
    judged = examples.where(labelled)

    trials = []
    for strength in _STRENGTHS:
        logits = _held_out_logits(examples, folds, strength)[labelled]
        temperature = linear.best_temperature(logits, judged)
        trials.append((linear.loss(logits / temperature, judged), strength, temperature, logits))
    _, strength, temperature, logits = min(trials, key=lambda trial: trial[0])
    layer = linear.fit_layer(examples, strength=strength, balance=_BALANCE).cooled(temperature)

    per_label = {
        genre: round(linear.accuracy(logits[own], judged.where(own)), 4)
        for genre, own in zip(genres, judged.right.T, strict=True)
    }
    card = replace(
        base.card,
        name=name,
        genres=tuple(genres),
        temperature=temperature,
        training_data={
            "from": base.card.name,
            "tracks": dict(Counter(label for clip in clips for label in clip.track.labels)),
        },
        scores={
            "accuracy": round(linear.accuracy(logits, judged), 4),
            "measured_by": f"{len(folds)}-fold cross-validation, split by artist",
            "per_label": per_label,
        },
    )
    return base.file._replace(card=card, head=with_genre_layer(base.file.head, *layer))


def _held_out_logits(examples: Examples, folds: list[Tensor], strength: float) -> Tensor:
    logits = torch.empty(examples.right.shape)
    for fold in folds:
        held = torch.isin(examples.clips, fold)
        layer = linear.fit_layer(examples.where(~held), strength=strength, balance=_BALANCE)
        logits[held] = layer(examples.embeddings[held])
    return logits
