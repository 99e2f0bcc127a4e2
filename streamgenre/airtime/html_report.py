"""A report as one HTML page that is fit to print. It loads nothing and runs no script."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from itertools import islice
from typing import NamedTuple, TextIO

import numpy as np
from markupsafe import Markup

from streamgenre.airtime import periods
from streamgenre.airtime.history import History, plays
from streamgenre.airtime.ledger import DAY
from streamgenre.airtime.report import Content, Report
from streamgenre.airtime.shares import STATES, Shares, shares_of
from streamgenre.airtime.spans import Span
from streamgenre.analysis.segments import Segment
from streamgenre.html import charts
from streamgenre.html.render import environment

MAX_DRAWN_SEGMENTS = 3_000

_MAX_TABLE_COLUMNS = 20  # figures that fit across A4 paper
_CHART_PERIODS: dict[periods.Period, int] = {"hour": 8 * DAY, "day": 190 * DAY, "week": 1100 * DAY}
_PERIOD_STYLES = {
    "hour": "%Y-%m-%d %H:%M",
    "day": "%Y-%m-%d %a",
    "week": "%Y-%m-%d",
    "month": "%Y-%m",
    "total": "Total",
}


class _Table(NamedTuple):
    names: Sequence[str]
    rows: Iterator[tuple[str, int, Markup]]  # a period, its seconds and its cells
    total: Markup


@dataclass
class _Section:
    """One source's part of the page. Its long lists are made only as the template reads them."""

    report: Report
    source: History
    shares: Shares

    @functools.cached_property
    def few_segments(self) -> list[Segment]:
        """All the segments, or none if they are too many to draw."""
        found = list(islice(self.source.segments(self.report.counted), MAX_DRAWN_SEGMENTS + 1))
        return found if len(found) <= MAX_DRAWN_SEGMENTS else []

    def charts(self) -> Iterator[Markup]:
        report = self.report
        start, end = report.extent[0][0], report.extent[-1][1]
        fitting = [period for period, most in _CHART_PERIODS.items() if end - start <= most]
        period: periods.Period = fitting[0] if fitting else "month"
        spans = list(periods.covering(report.extent, period, report.zone))
        axis = _clock_axis(spans[0][0], spans[-1][1], report.zone)
        is_short = end - start < 2 * periods.HOUR
        if self.few_segments:
            own_axis = _clock_axis(start, end, report.zone) if is_short else axis
            yield charts.timeline(self.few_segments, own_axis)
        if report.period == "hour" or not is_short:
            yield charts.stacked(shares_of(self.source, spans, report.counted).columns(), axis)
        yield charts.legend(self.shares.label_totals())

    def tables(self, labels: Sequence[str]) -> Iterator[_Table]:
        """The shares in each period. A model with many genres needs several tables."""
        genres = list(self.shares.genres)
        names, percents = [*STATES, *genres], self.shares.percents(genres)
        total, seconds = self.shares.summed().percents(genres)[0], self.shares.total.tolist()
        for columns in np.array_split(range(len(names)), -(-len(names) // _MAX_TABLE_COLUMNS)):
            rows = zip(labels, seconds, percents[:, columns].tolist(), strict=True)
            own = [names[index] for index in columns]
            filled = ((label, length, _cells(own, row)) for label, length, row in rows if length)
            yield _Table(own, filled, _cells(own, total[columns].tolist()))


def write_html(out: TextIO, report: Report, content: Content) -> None:
    zone, now = report.zone, report.sources[0].now
    limits = [x for span in report.extent for x in span] or [now]
    # Where the clocks change, a local time alone may stand for two moments.
    samples = (x for a, b in report.extent for x in (*range(a, b, 7 * DAY), b))
    suffix = " %Z" if len({periods.local(x, zone).utcoffset() for x in samples}) > 1 else ""
    style = _PERIOD_STYLES[report.period] + (suffix if report.period == "hour" else "")
    spans = report.shares[0][1].periods if report.shares else []
    page = environment("streamgenre.airtime").get_template("report.html")
    chunks = page.stream(
        report=report,
        content=content,
        sections=[_Section(report, source, shares) for source, shares in report.shares],
        states=STATES,
        period_labels=[f"{periods.local(start, zone):{style}}" for start, _ in spans],
        zone=str(zone or f"{periods.local(limits[0], zone):%Z}"),
        offset=f"{periods.local(limits[0], zone):%z}" if not suffix else "",
        now=now,
        when=lambda moment: f"{periods.local(moment, zone):%Y-%m-%d %H:%M:%S{suffix}}",
        plays=plays,
        label_of=charts.label_of,
    )
    chunks.enable_buffering(1000)
    out.writelines(chunks)


def _clock_axis(start: int, end: int, zone: tzinfo | None) -> charts.Axis:
    """An axis with ticks on round local times, days or months."""
    style = "%Y-%m-%d %H:%M:%S" if end - start > DAY + periods.HOUR else "%H:%M:%S"
    ticks = {x: f"{periods.local(x, zone):{text}}" for x, text in _ticks((start, end), zone)}
    return charts.Axis(start, end, ticks, lambda x: f"{periods.local(x, zone):{style}}")


def _cells(names: Sequence[str], percents: Sequence[float]) -> Markup:
    return Markup("".join(map(_cell, names, percents, strict=True)))


@functools.cache  # a year by the hour has a million cells, but only some thousand different ones
def _cell(name: str, percent: float) -> str:
    template = environment("streamgenre.airtime").get_template("cell.html")
    return template.render(name=name, percent=percent)


def _ticks(span: Span, zone: tzinfo | None) -> Iterator[tuple[int, str]]:
    start, end = span
    step = charts.tick_step(max(1, end - start - (periods.HOUR if end - start > DAY else 0)))
    if step < DAY:
        fine = min(step, 900)
        for moment in range(start + -start % fine, end, fine):
            clock = periods.local(moment, zone)
            seconds = clock.hour * periods.HOUR + clock.minute * 60 + clock.second
            if not seconds % step:
                is_new_day = not seconds and end - start > DAY + periods.HOUR
                yield moment, "%b %d" if is_new_day else "%H:%M:%S" if step < 60 else "%H:%M"
    else:
        period: periods.Period = "day" if step < 12 * DAY else "month"
        starts = [x for x, _ in periods.covering([span], period, zone) if x >= start]
        for moment in starts[:: max(1, -(-len(starts) // charts.MAX_TICKS))]:
            yield moment, "%b %d" if period == "day" else "%b %Y"
