"""`compare`: show finished runs in one table."""

import argparse
import sys

from offline_train.evaluation import reports
from streamgenre.util.tables import write_table


def main(options: argparse.Namespace) -> int:
    found = reports.find_reports(options.runs)
    if options.out:
        reports.write_comparison(found, options.out)
    show(found)
    return 0


def show(found: list[reports.Report]) -> None:
    rankings = reports.rankings(found)
    write_table(sys.stdout, reports.COLUMNS, (row for x in rankings for row in x.rows))
    if degraded := [row for x in rankings for row in x.degraded_rows]:
        print()
        write_table(sys.stdout, reports.DEGRADED_COLUMNS, degraded)
    for warning in reports.warnings_for(found):
        print(warning)
