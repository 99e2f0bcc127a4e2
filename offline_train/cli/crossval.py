import argparse
import logging
from collections.abc import Sequence
from typing import Any

from offline_train.cli.choices import experiments_of, trial_of
from offline_train.cli.compare import show
from offline_train.experiments.experiment import Experiment, Run, complete, load_data
from offline_train.experiments.pages import write_comparison, write_page
from offline_train.experiments.protocols import OFFICIAL
from offline_train.experiments.report import LEAK_WARNING, find_reports, write_report
from streamgenre.cluster import workers

log = logging.getLogger(__name__)


def main(options: argparse.Namespace) -> int:
    experiments = experiments_of(list(map(trial_of, options.system)), options)
    return run_and_report(experiments, [None] * len(experiments), options)


def run_and_report(
    experiments: Sequence[Experiment],
    papers: Sequence[dict[str, Any] | None],
    options: argparse.Namespace,
) -> int:
    if options.leaky_split:
        log.warning(LEAK_WARNING)
    cache = options.work or options.out / "cache"
    with workers(options.scheduler) as spread:
        clips = load_data(options.data, cache, with_test=experiments[0].protocol == OFFICIAL)
        runs = [
            Run(x, x.folds(clips), options.out, cache, max_folds=options.max_folds)
            for x in experiments
        ]
        if options.scheduler:  # all folds at once, to fill the workers
            complete(runs, spread)
        for run, paper in zip(runs, papers, strict=True):
            if not options.scheduler:
                complete([run], spread)
            write_page(write_report(run, options.data, paper))
    show(find_reports([run.folder for run in runs]))
    page = write_comparison(find_reports([options.out]), options.out / "comparison.html")
    print(f"Each run's folder in {options.out} has a report.html; {page} compares them all.")
    return 0
