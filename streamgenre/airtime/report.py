"""A report on a span of the ledger, and its text formats: table, CSV and JSON."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo
from typing import Literal, TextIO

import msgspec
import numpy as np

from streamgenre.airtime import periods
from streamgenre.airtime.history import History, plays
from streamgenre.airtime.shares import STATES, Shares, shares_of
from streamgenre.airtime.spans import FOREVER, Span, merged, within
from streamgenre.util import tables

Content = Literal["shares", "segments", "alarms", "plays"]

_HEADERS = {
    "segments": ("source", "start", "end", "seconds", "state", "genre", "title"),
    "alarms": ("source", "kind", "start", "end", "duration_seconds", "ending", "message"),
    "plays": ("source", "start", "end", "seconds", "genre", "title"),
}


class Report:
    """Which sources, span, periods, days and hours a report covers.

    An open end of the span reaches as far as there is something to say.
    """

    def __init__(
        self,
        sources: Sequence[History],
        span: tuple[int | None, int | None],
        period: periods.Period | Literal["total"],
        zone: tzinfo | None,
        daypart: periods.Daypart | None = None,
    ) -> None:
        self.sources, self.asked, self.period = sources, span, period
        self.zone, self.daypart = zone, daypart
        start = -FOREVER if span[0] is None else span[0]
        end = FOREVER if span[1] is None else span[1]
        self.extent = merged(x for source in sources for x in source.extent(start, end))
        self._limits = (start, self.extent[-1][1] if self.extent else start)
        self.counted = daypart.spans(self.extent, zone) if daypart else self.extent

    def periods(self, period: periods.Period | Literal["total"]) -> list[Span]:
        if period == "total":
            return [(self.extent[0][0], self.extent[-1][1])] if self.extent else []
        return list(within(periods.covering(self.extent, period, self.zone), [self._limits]))

    @functools.cached_property
    def shares(self) -> list[tuple[History, Shares]]:
        """The sources that have something to say, each with its shares."""
        spans = self.periods(self.period)
        found = ((source, shares_of(source, spans, self.counted)) for source in self.sources)
        return [(x, shares) for x, shares in found if shares.total.any() or x.alarms(self.counted)]

    @property
    def genres(self) -> list[str]:
        return sorted({genre for _, shares in self.shares for genre in shares.genres})

    def describe_span(self) -> str:
        """The span that was asked for. Where it is open, the record's own limit stands in."""
        own = (self.extent[0][0], self.extent[-1][1]) if self.extent else (None, None)
        limits = [y if x is None else x for x, y in zip(self.asked, own, strict=True)]
        style = "%Y-%m-%d %H:%M" + (":%S" if any(x and x % 60 for x in limits) else "")
        start, end = limits
        if (
            start
            and end
            and all(periods.period_start(x, "day", self.zone) == x for x in (start, end))
        ):
            first, last = (periods.local(x, self.zone).date() for x in (start, end - 1))
            return f"on {first}" if first == last else f"from {first} to {last}"
        return " ".join(
            f"{word} {periods.local(moment, self.zone):{style}}"
            for word, moment in zip(("from", "to"), limits, strict=True)
            if moment is not None
        )

    def write(self, out: TextIO, content: Content, form: str) -> None:
        """Write the report as a "table", as "csv" or as "json"."""
        header: Sequence[str]
        if content == "shares":
            if form == "json":
                _write_json(out, self._share_objects())
                return
            header = ["source", "start", "seconds", *(f"{x} %" for x in (*STATES, *self.genres))]
            rows = self._share_rows(with_totals=form == "table")
        else:
            header, rows = _HEADERS[content], self._listing(content, form)
        if form == "json":
            _write_json(out, (dict(zip(header, row, strict=True)) for row in rows))
        else:
            (tables.write_csv if form == "csv" else tables.write_table)(out, header, rows)

    def _iso(self, timestamp: int) -> str:
        return periods.local(timestamp, self.zone).isoformat()

    def _listing(self, content: Content, form: str) -> Iterator[Sequence[object]]:
        iso = functools.lru_cache(2)(self._iso)  # most rows start where the last one ended
        for source in self.sources:
            name = source.name
            if content == "alarms":
                for kind, start, end, message, ending in source.alarms(self.counted):
                    until = iso(end) if ending != "active" else None if form == "json" else ""
                    yield name, kind, iso(start), until, end - start, ending, message
            elif content == "plays":
                for start, end, title, label in plays(source.segments(self.counted)):
                    yield name, iso(start), iso(end), end - start, label, title
            else:
                for start, end, *rest in source.segments(self.counted):
                    yield name, iso(start), iso(end), end - start, *rest

    def _share_rows(self, *, with_totals: bool) -> Iterator[Sequence[object]]:
        iso, genres = functools.cache(self._iso), self.genres
        for source, shares in self.shares:
            rows = zip(
                shares.periods, shares.total.tolist(), shares.percents(genres).tolist(), strict=True
            )
            yield from ([source.name, iso(span[0]), n, *row] for span, n, row in rows if n)
            if with_totals and np.count_nonzero(shares.total) > 1:
                percents = shares.summed().percents(genres)[0].tolist()
                yield [source.name, "total", int(shares.total.sum()), *percents]

    def _share_objects(self) -> Iterator[dict[str, object]]:
        iso = functools.cache(self._iso)
        for source, shares in self.shares:
            columns = [shares.total, *shares.states.values(), *shares.genres.values()]
            rows = zip(shares.periods, np.column_stack(columns).tolist(), strict=True)
            for (start, end), (total, *row) in rows:
                if total:
                    yield {
                        "source": source.name,
                        "start": iso(start),
                        "end": iso(end),
                        "seconds": total,
                        "states": dict(zip(STATES, row[: len(STATES)], strict=True)),
                        "genres": dict(zip(shares.genres, row[len(STATES) :], strict=True)),
                    }


def _write_json(out: TextIO, objects: Iterable[object]) -> None:
    out.write("[")
    for index, item in enumerate(objects):
        out.write((",\n" if index else "") + msgspec.json.encode(item).decode())
    out.write("]\n")
