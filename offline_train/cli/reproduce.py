"""`reproduce`: run a paper's experiment, and show its figure beside ours."""

import argparse

from offline_train.cli.crossval import run_and_report
from offline_train.cli.options import experiments_of, match_name
from offline_train.papers import papers


def main(options: argparse.Namespace) -> int:
    paper = papers()[match_name("paper", options.paper, papers())]
    trials = paper.main + (paper.others if options.all else ())
    if options.system:
        names = [match_name("system of this paper", x, paper.systems) for x in options.system]
        every = paper.main + paper.others
        trials = tuple(next(x for x in every if x.system.name == name) for name in names)
    experiments = experiments_of([(x.system, x.augment) for x in trials], options, paper.protocol)
    facts = {"title": paper.title, "data": paper.data, "caveat": paper.caveat}
    status = run_and_report(
        experiments, [facts | {"reported": x.reported} for x in trials], options
    )
    print(f"The paper's figures are for {paper.data}, under {paper.protocol}. {paper.caveat}")
    return status
