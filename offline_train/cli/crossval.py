"""`crossval`: train and test systems under one protocol, and compare them."""

import argparse
import logging
from collections.abc import Sequence
from typing import Any

from offline_train.cli.compare import show
from offline_train.cli.options import clips_of, data_arguments, experiments_of, system_named
from offline_train.data.folds import OFFICIAL
from offline_train.evaluation.reports import (
    LEAK_WARNING,
    find_reports,
    write_comparison,
    write_page,
)
from offline_train.training.crossval import Experiment, Run, run_folds
from offline_train.training.report import write_report
from streamgenre.batch.executor import open_executor

log = logging.getLogger(__name__)


def main(options: argparse.Namespace) -> int:
    experiments = experiments_of([(system_named(x), None) for x in options.system], options)
    return run_and_report(experiments, [None] * len(experiments), options)


def run_and_report(
    experiments: Sequence[Experiment],
    papers: Sequence[dict[str, Any] | None],
    options: argparse.Namespace,
) -> int:
    if options.leaky_split:
        log.warning(LEAK_WARNING)
    with open_executor(options.scheduler) as executor:
        clips = clips_of(options, experiments, with_test=experiments[0].protocol == OFFICIAL)
        runs = [
            Run(x, x.folds(clips), options.out, max_folds=options.max_folds) for x in experiments
        ]
        if options.scheduler:  # all folds at once, to fill the workers
            run_folds(runs, executor)
        for run, paper in zip(runs, papers, strict=True):
            if not options.scheduler:
                run_folds([run], executor)
            write_page(write_report(run, data_arguments(options), paper))
    show(find_reports([run.folder for run in runs]))
    page = write_comparison(find_reports([options.out]), options.out / "comparison.html")
    print(f"Each run's folder in {options.out} has a report.html; {page} compares them all.")
    return 0
