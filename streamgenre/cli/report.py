import argparse
import contextlib
import sqlite3

from streamgenre.airtime.ledger import FILE_NAME, Ledger
from streamgenre.airtime.periods import parse_moment
from streamgenre.airtime.report import Report
from streamgenre.cli.options import settings_from
from streamgenre.cli.shell import output, output_format
from streamgenre.config.values import parse_timezone, state_folder, suggestion
from streamgenre.errors import ConfigError, LedgerError


def main(options: argparse.Namespace) -> int:
    settings = settings_from(options)
    folder, zone = state_folder(settings.state_dir), parse_timezone(settings.timezone)
    start = parse_moment(options.start, zone, "--from") if options.start else None
    end = parse_moment(options.end, zone, "--to", end_of_day=True) if options.end else None
    if start and end and end <= start:
        raise ConfigError("--to must be later than --from")
    if not (folder / FILE_NAME).exists():
        raise LedgerError(
            f"{folder}: no ledger is there; name its folder with --state-dir "
            "(the service's is /var/lib/streamgenre)"
        )
    form = output_format(options)
    try:
        with contextlib.closing(Ledger(folder)) as ledger:
            report = Report(
                ledger, _sources(ledger, options.source), (start, end), options.by, zone
            )
            with output(options) as out:
                listing = options.segments and form != "html"
                (report.write_segments if listing else report.write)(out, form)
    except sqlite3.Error as error:
        raise LedgerError(f"{folder / FILE_NAME}: cannot read the ledger: {error}") from None
    return 0


def _sources(ledger: Ledger, wanted: list[str] | None) -> list[str]:
    if not (known := ledger.sources()):
        raise LedgerError(f"{ledger.path}: nothing has been recorded yet")
    for name in wanted or ():
        if name not in known:
            hint = suggestion(name, known) or f"; it has {', '.join(known)}"
            raise LedgerError(f"the ledger has no source {name!r}{hint}")
    return wanted or known
