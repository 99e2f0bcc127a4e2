import argparse
import logging
import shlex
import sys
from dataclasses import replace

import msgspec

from offline_train.cli.choices import experiments_of, trial_of
from offline_train.data.store import Clip
from offline_train.errors import DataError
from offline_train.experiments import experiment as experiments
from offline_train.experiments.protocols import OFFICIAL
from offline_train.experiments.report import set_options
from offline_train.experiments.tuning import tune
from streamgenre.cluster import workers
from streamgenre.errors import ConfigError
from streamgenre.tables import write_table

_SHOWN = 10


def main(options: argparse.Namespace) -> int:
    if options.geese < 3:
        raise ConfigError("--geese: a flock needs 3 or more")
    (experiment,) = experiments_of([trial_of(options.system)], options)
    cache, out = options.work or options.out / "cache", options.out / f"tune-{experiment.name}"
    with workers(options.scheduler) as spread:
        clips = experiments.load_data(options.data, cache, with_test=False)
        folds = experiment.folds(
            _judged_on_valid(clips) if experiment.protocol == OFFICIAL else clips
        )
        for name in (experiments.__name__, "offline_train.systems.neural"):
            logging.getLogger(name).setLevel(
                logging.WARNING
            )  # hundreds of folds would bury the rest

        def run_of(candidate: experiments.Experiment) -> experiments.Run:
            return experiments.Run(
                candidate, folds, out, cache, max_folds=options.max_folds, export=False
            )

        tried = tune(experiment, run_of, spread, geese=options.geese, iterations=options.iterations)
    ranked = sorted(tried, key=lambda candidate: -candidate.accuracy)
    record = {**experiment.description, "candidates": [x._asdict() for x in ranked]}
    (out / "tuning.json").write_bytes(msgspec.json.format(msgspec.json.encode(record)))
    rows = [(f"{x.accuracy:.1%}", shlex.join(set_options(x.settings))) for x in ranked[:_SHOWN]]
    write_table(sys.stdout, ("accuracy", "settings"), rows)
    print(f"The settings it began with gave {tried[0].accuracy:.1%}. All are in {out}/tuning.json.")
    print(
        "The best of many tries looks better than it is: measure it on tracks that were not used."
    )
    return 0


def _judged_on_valid(clips: list[Clip]) -> list[Clip]:
    if all(clip.track.split != "valid" for clip in clips):
        raise DataError("tuning under 'official' needs data that names a valid split")
    return [
        replace(x, track=replace(x.track, split="test")) if x.track.split == "valid" else x
        for x in clips
    ]
