"""`systems`: list all that can be trained."""

import argparse
import sys

from offline_train.cli.options import OWN_SYSTEMS, system_named
from offline_train.papers import papers
from offline_train.training.system import set_options
from streamgenre.util.tables import write_table


def main(options: argparse.Namespace) -> int:
    own = {name: system_named(name) for name in OWN_SYSTEMS}
    groups = {"": own} | {name: paper.systems for name, paper in papers().items()}
    rows = [
        (paper, name, " ".join(set_options(system.settings)[1::2]))
        for paper, systems in groups.items()
        for name, system in systems.items()
    ]
    write_table(sys.stdout, ("paper", "system", "settings"), rows)
    return 0
