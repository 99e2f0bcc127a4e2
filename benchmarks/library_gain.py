"""What learning from 20, 50 and 200 tracks of a collection gains on its other artists.

Only `valid` is tested, because the encoder was not trained on it. Training tracks come from its
other folds, and then from the collection's `train` split if those are too few.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import softmax

from offline_train.data.cache import Cache
from offline_train.data.clips import load_clips
from offline_train.data.folds import Example, make_folds
from offline_train.data.layouts import find_tracks
from offline_train.data.track import CORRECTIONS
from offline_train.evaluation import metrics
from offline_train.evaluation.reports import percent, points
from offline_train.systems.default import LastLayer
from offline_train.training.crossval import Experiment, Run, run_folds
from offline_train.training.features import read_features
from offline_train.training.linear import read_layer
from streamgenre.batch.executor import run_locally
from streamgenre.util.tables import write_table

SIZES = (20, 50, 200)
COLLECTIONS = {
    "gtzan": ("gtzan",),
    "everynoise": ("everynoise",),
    "all": ("gtzan", "everynoise", "emotify", "mer4q", "muze"),
}
# Each has the setting `keep_genres`, and the collection that its tracks are put in.
WAYS = {
    "as corrections": (True, CORRECTIONS),
    "--keep-genres": (True, "library"),
    "only its labels": (False, "library"),
}


def moved(examples: list[Example], collection: str) -> list[Example]:
    clips = (x.clip for x in examples)
    return [Example(replace(x, track=replace(x.track, collection=collection))) for x in clips]


def default_is_correct(examples: list[Example]) -> np.ndarray:
    system = LastLayer()
    layer = read_layer(system.model.file.head)
    windows = (softmax(layer(read_features(x, system.extractor)), 1) for x in examples)
    targets = metrics.targets_of([x.clip.track for x in examples], system.model.genres)
    return metrics.is_correct(np.array(list(map(metrics.track_probabilities, windows))), targets)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    corpus, cache = find_tracks(options.corpus), Cache(options.out / "cache")
    rows = []
    for name, collections in COLLECTIONS.items():
        rng = np.random.default_rng(0)
        own = [x for x in corpus if x.genres and x.collection in collections]
        folds = make_folds(load_clips([x for x in own if x.split == "valid"], cache), "5-fold", 0)
        seen = [x for x in own if x.split == "train"]
        rng.shuffle(seen)
        lacking = max(0, max(SIZES) - min(len(fold.train) for fold in folds))
        more = list(map(Example, load_clips(seen[:lacking], cache)))
        for fold in folds:
            rng.shuffle(fold.train)
        for size in SIZES:
            gains = []
            for keep_genres, collection in WAYS.values():
                system = LastLayer(keep_genres=keep_genres)
                experiment = Experiment(system, system.default_augment)
                small = [
                    experiment.augmented(
                        x._replace(train=moved((x.train + more)[:size], collection))
                    )
                    for x in folds
                ]
                run = Run(experiment, small, options.out / collection, export=False)
                run_folds([run], run_locally)
                before = default_is_correct(run.tested).astype(int)
                by_artist = run.fold_numbers, run.artists()
                gains.append(points(metrics.cross_validated(run.is_correct() - before, *by_artist)))
            accuracy = percent(metrics.cross_validated(before, *by_artist)[0])
            rows.append((name, len(run.tested), accuracy, size, *gains))
    header = ("collection", "tested", "default, %", "learnt", *WAYS)
    write_table(sys.stdout, header, rows)


if __name__ == "__main__":
    main()
