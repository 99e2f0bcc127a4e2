"""A system trained on all the data, to go on air."""

from pathlib import Path

import numpy as np
from msgspec.structs import replace

from offline_train.experiments.augment import variants_of
from offline_train.experiments.experiment import Experiment, Run, complete, load_data
from offline_train.experiments.protocols import Fold, Item, validated, with_copies
from offline_train.experiments.report import answers_of
from streamgenre.cluster import in_turn
from streamgenre.model.file import ModelFile, read_model


def train_system(experiment: Experiment, data: Path, work: Path, name: str) -> ModelFile:
    """It is scored on held-out artists. A learner that needs none then learns from those too."""
    clips = load_data(data, work, with_test=False)
    everything = list(map(Item, clips))
    given = [
        [x for x in everything if (x.clip.track.split == "valid") == held] for held in (False, True)
    ]
    train, valid, _ = validated(Fold(given[0], given[1], []), experiment.seed)
    folds = [Fold(train, valid, valid)]
    if not experiment.system.learner.needs_validation:
        folds.append(Fold(everything, [], []))
    variants = variants_of(experiment.augment)
    run = Run(experiment, [with_copies(fold, variants) for fold in folds], work, work)
    complete([run], in_turn)

    model, scores = read_model(run.tasks[-1].model_file), {}
    if valid:
        labels, probabilities, _ = answers_of(run)[0]
        accuracy = round(float(np.mean(probabilities.argmax(1) == labels)), 4)
        scores = {"accuracy": accuracy, "measured_by": f"{len(valid)} held-out tracks"}
    return model._replace(card=replace(model.card, name=name, scores=scores))
