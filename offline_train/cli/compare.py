import argparse
import sys

from offline_train.experiments.pages import COLUMNS, row_of, warnings_for, write_comparison
from offline_train.experiments.report import Report, find_reports
from streamgenre.tables import write_table


def main(options: argparse.Namespace) -> int:
    reports = find_reports(options.runs)
    show(reports)
    if options.out:
        write_comparison(reports, options.out)
    return 0


def show(reports: list[Report]) -> None:
    write_table(sys.stdout, COLUMNS, map(row_of, reports))
    for warning in warnings_for(reports):
        print(warning)
