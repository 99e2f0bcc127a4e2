"""Train a whole network, with teachers or without, and make a model file of it."""

import dataclasses
import logging
import math
from collections import Counter
from pathlib import Path

import torch
from msgspec.structs import replace

from offline_train.data.split import in_split
from offline_train.data.store import Clip
from offline_train.data.track import genres_of
from offline_train.errors import DataError
from offline_train.network import linear
from offline_train.systems.streaming.export import export_graphs, with_genre_layer
from offline_train.systems.streaming.frontend import SAMPLE_RATE
from offline_train.systems.streaming.head import WINDOW_SECONDS
from offline_train.systems.streaming.loop import Recipe, fit
from offline_train.systems.streaming.network import Network
from offline_train.systems.streaming.pieces import POLISH, ROUGH, Mix, PieceMaker
from offline_train.systems.streaming.quantise import quantised
from offline_train.systems.streaming.shards import MEL_STEP, PIECES_PER_SHARD, make_shards
from offline_train.systems.streaming.teachers import musicnn
from offline_train.systems.streaming.teachers.targets import Targets, teach
from offline_train.training.embeddings import examples_of
from offline_train.workspace import fingerprint
from streamgenre.model.file import DEFAULT_MODEL, Card, ModelFile
from streamgenre.model.graphs import load_graphs
from streamgenre.model.providers import CPU
from streamgenre.model.runtime import STATES

log = logging.getLogger(__name__)

# Training hears more noise and less talk than a station sends. These were chosen on `valid`.
_STATE_ODDS = {"music": 1.0, "speech": 4.0, "noise": 0.2}
_POLISH_STEPS, _POLISH_RATE = 0.1, 0.2  # as shares of the main phase's


def train_network(
    clips: list[Clip], recipe: Recipe, work: Path, *, teachers: Path | None, name: str
) -> ModelFile:
    """Fits on `train` and calibrates on `valid`. Run again with the same `work`, it resumes."""
    train = in_split(clips, "train")
    genres = genres_of(clip.track for clip in train)
    valid = [clip for clip in in_split(clips, "valid") if set(clip.track.genres) & set(genres)]
    if not valid:
        raise DataError("no labelled track is left for validation: each label needs two artists")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    log.info("training on %d tracks, on %s; %d more validate", len(train), device, len(valid))
    torch.set_flush_denormal(True)
    torch.manual_seed(recipe.seed)
    network = Network(len(genres))
    targets = _learn_from(teachers, network, train, genres, work).to(device) if teachers else None
    network.to(device)

    data = fingerprint([(x.digest, x.track.labels) for x in train], recipe.seed, bool(teachers))
    right = linear.right_genres([clip.track for clip in train], genres).to(device)
    run = data
    for mix, own, uses in _phases(recipe):
        shards = make_shards(
            PieceMaker(train, mix, device),
            network.encoder,
            work / f"shards-{fingerprint(data, mix)}",
            count=math.ceil(own.steps * own.batch / PIECES_PER_SHARD / uses),
            seed=own.seed,
            frozen_banks=bool(teachers),
        )
        run = fingerprint(run, own)
        fit(network, shards, right, targets, own, work / f"checkpoint-{run}.pt")

    network.cpu().head.state.bias.data += torch.tensor([_STATE_ODDS[x] for x in STATES]).log()
    knows_states = {clip.track.state for clip in train} == set(STATES)
    card = Card(
        name=name,
        genres=tuple(genres),
        states=STATES if knows_states else (),
        sample_rate=SAMPLE_RATE,
        window_seconds=WINDOW_SECONDS,
        training_data={
            "tracks": dict(Counter(clip.track.collection or "all" for clip in train)),
            "teachers": ["musicnn (MSD)", "YAMNet"] if teachers else [],
            "steps": [own.steps for _, own, _ in _phases(recipe)],
            "seed": recipe.seed,
        },
        notices=DEFAULT_MODEL.with_name("NOTICE").read_text("utf-8") if teachers else "",
    )
    encoder, head = export_graphs(network)
    cpu_encoder = quantised(encoder, network.encoder.banks, shards[0]["mel"] * MEL_STEP)
    return _calibrated(ModelFile(card, encoder, head, cpu_encoder), network, valid)


def _phases(recipe: Recipe) -> list[tuple[Mix, Recipe, int]]:
    """What to hear, how to learn from it, and how often each piece is used."""
    polish = dataclasses.replace(
        recipe,
        steps=math.ceil(_POLISH_STEPS * recipe.steps),
        seed=recipe.seed + 1,
        learning_rate=_POLISH_RATE * recipe.learning_rate,
        inherited_rate=_POLISH_RATE * recipe.inherited_rate,
    )
    return [(ROUGH, recipe, 10), (POLISH, polish, 5)]


def _learn_from(
    teachers: Path, network: Network, clips: list[Clip], genres: list[str], work: Path
) -> Targets:
    """The banks are frozen so that they can be cached, and the genre layer so as not to overfit."""
    encoder, layer = network.encoder, network.head.genre
    musicnn.inherit(teachers, encoder.banks, encoder.trunk.middle)
    targets = teach(clips, genres, teachers, work / "teachers")
    layer.load_state_dict(targets.genre_layer._asdict())
    encoder.banks.requires_grad_(False)
    layer.requires_grad_(False)
    return targets


def _calibrated(model: ModelFile, network: Network, valid: list[Clip]) -> ModelFile:
    examples = examples_of(valid, load_graphs(model, CPU, 1), list(model.card.genres))
    layer = linear.Layer(network.head.genre.weight.detach(), network.head.genre.bias.detach())
    logits = layer(examples.embeddings)
    temperature = linear.best_temperature(logits, examples)
    scores = {
        "accuracy": round(linear.accuracy(logits, examples), 4),
        "measured_by": f"{len(valid)} validation tracks",
    }
    card = replace(model.card, temperature=temperature, scores=scores)
    return model._replace(card=card, head=with_genre_layer(model.head, *layer.cooled(temperature)))
