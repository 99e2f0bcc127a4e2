"""`tune`: search a system's settings with FGLGO."""

import argparse
import logging
import shlex
import sys
from dataclasses import replace

import msgspec

from offline_train.cli.options import clips_of, experiments_of, system_named
from offline_train.data.clips import Clip
from offline_train.data.folds import OFFICIAL
from offline_train.errors import DataError
from offline_train.training.crossval import Experiment, Run
from offline_train.training.system import set_options
from offline_train.training.tuning import tune
from streamgenre.batch.executor import open_executor
from streamgenre.errors import ConfigError
from streamgenre.util.tables import write_table

_SHOWN = 10


def main(options: argparse.Namespace) -> int:
    if options.geese < 3:
        raise ConfigError("--geese: a flock needs 3 or more")
    (experiment,) = experiments_of([(system_named(options.system), None)], options)
    if not experiment.system.tunable:
        raise ConfigError(f"{experiment.system.name} has no settings to tune")
    out = options.out / f"tune-{experiment.name}"
    with open_executor(options.scheduler) as executor:
        clips = clips_of(options, [experiment], with_test=False)
        folds = experiment.folds(
            _valid_as_test(clips) if experiment.protocol == OFFICIAL else clips
        )
        for name in ("crossval", "loop"):  # hundreds of folds would bury the rest
            logging.getLogger(f"offline_train.training.{name}").setLevel(logging.WARNING)

        def run_of(candidate: Experiment) -> Run:
            return Run(candidate, folds, out, max_folds=options.max_folds, export=False)

        tried = tune(
            experiment, run_of, executor, geese=options.geese, iterations=options.iterations
        )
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


def _valid_as_test(clips: list[Clip]) -> list[Clip]:
    if all(clip.track.split != "valid" for clip in clips):
        raise DataError("tuning under 'official' needs data that names a valid split")
    return [
        replace(x, track=replace(x.track, split="test")) if x.track.split == "valid" else x
        for x in clips
    ]
