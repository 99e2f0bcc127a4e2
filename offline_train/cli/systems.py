import argparse
import sys

from offline_train.experiments.report import set_options
from offline_train.papers import papers
from streamgenre.tables import write_table


def main(options: argparse.Namespace) -> int:
    rows = [
        (paper_name, name, " ".join(set_options(system.settings)[1::2]))
        for paper_name, paper in papers().items()
        for name, system in paper.systems.items()
    ]
    write_table(sys.stdout, ("paper", "system", "settings"), rows)
    return 0
