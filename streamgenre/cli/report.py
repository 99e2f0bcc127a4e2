"""`streamgenre report`: shares, segments, alarms or the play log from the ledger."""

import argparse
import logging

from streamgenre.airtime.history import histories, select
from streamgenre.airtime.ledger import Ledger
from streamgenre.airtime.periods import Daypart, parse_span
from streamgenre.airtime.report import Content, Report
from streamgenre.cli.helpers import output, output_format, settings_from
from streamgenre.config.values import parse_timezone, state_folder

log = logging.getLogger(__name__)

_LISTS: tuple[Content, ...] = ("segments", "alarms", "plays")


def main(options: argparse.Namespace) -> int:
    settings = settings_from(options)
    folder, zone = state_folder(settings.state_dir), parse_timezone(settings.timezone)
    span = parse_span(options.start, options.end, zone)
    daypart = Daypart.parse(options.days, options.hours) if options.days or options.hours else None
    listed = [name for name in _LISTS if getattr(options, name)]
    content: Content = listed[0] if listed else "shares"
    inputs = [options.config] if options.config else []
    with Ledger(folder) as ledger, output(options, inputs) as out:
        report = Report(select(histories(ledger), options.source), span, options.by, zone, daypart)
        if (form := output_format(options)) == "html":
            from streamgenre.airtime.html_report import write_html

            write_html(out, report, content)
        else:
            report.write(out, content, form)
        if not (report.shares if content == "shares" else report.counted):
            log.warning("nothing was recorded %s", report.describe_span())
    return 0
