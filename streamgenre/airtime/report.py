"""A report on a span of the ledger, in each of its formats."""

import time
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from itertools import islice, pairwise
from typing import TextIO

import msgspec
import numpy as np

from streamgenre import tables
from streamgenre.airtime import periods
from streamgenre.airtime.ledger import DAY, QUARTER, Ledger
from streamgenre.airtime.page import Page
from streamgenre.airtime.shares import GAP, Shares, shares_of
from streamgenre.analysis.estimate import MUSIC, NO_GENRE
from streamgenre.analysis.segments import Segment

MAX_DRAWN_SEGMENTS = 3_000

_MAX_DRAWN_COLUMNS = 120


class Report:
    def __init__(
        self,
        ledger: Ledger,
        sources: Sequence[str],
        span: tuple[int | None, int | None],
        period: periods.Period,
        zone: tzinfo | None,
    ) -> None:
        """An open end of `span` reaches as far as the record does."""
        self._ledger, self._period, self._zone = ledger, period, zone
        self._now = int(time.time())
        extents = [ledger.extent(source) for source in sources]
        first = periods.period_start(min(start for start, _ in extents), period, zone)
        last = max(end for _, end in extents)
        start = max(first, span[0] or first)
        end = min(max(last, self._now), span[1]) if span[1] else last
        self._edges = periods.edges(start, -(-end // QUARTER) * QUARTER, period, zone)
        has_periods = len(self._edges) > 1
        self._shares = [
            shares_of(ledger, x, self._edges, self._now) for x in sources if has_periods
        ]
        self._genres = sorted({genre for shares in self._shares for genre in shares.genres})
        self._moments = [self._moment(edge) for edge in self._edges]

    def write(self, out: TextIO, form: str) -> None:
        if form == "json":
            encoded = (
                msgspec.json.encode(x).decode() for s in self._shares for x in self._objects(s)
            )
            out.write("[" + ",\n".join(encoded) + "]\n")
        elif form == "html":
            self._write_page(out)
        else:
            rows = (row for shares in self._shares for row in self._rows(shares))
            (tables.write_csv if form == "csv" else tables.write_table)(out, self._header(), rows)

    def write_segments(self, out: TextIO, form: str) -> None:
        header = ("source", "start", "end", "seconds", "state", "genre", "title")
        rows = (
            (shares.source, self._moment(x.start), self._moment(x.end), x.end - x.start, *x[2:])
            for shares in self._shares
            for x in self._with_gaps(shares.source)
        )
        if form == "json":
            out.write("[")
            for index, row in enumerate(rows):
                fields = msgspec.json.encode(dict(zip(header, row, strict=True))).decode()
                out.write(",\n" + fields if index else fields)
            out.write("]\n")
        else:
            (tables.write_csv if form == "csv" else tables.write_table)(out, header, rows)

    def _moment(self, timestamp: int) -> str:
        return periods.local(timestamp, self._zone).isoformat()

    def _with_gaps(self, source: str) -> Iterator[Segment]:
        reached = None
        for segment in self._ledger.segments(source, self._edges[0], self._edges[-1]):
            if reached is not None and segment.start > reached:
                yield Segment(reached, segment.start, GAP, NO_GENRE)
            reached = segment.end
            yield segment

    def _header(self) -> list[str]:
        states = self._shares[0].states if self._shares else ()
        return ["source", "start", "seconds", *(f"{name} %" for name in (*states, *self._genres))]

    def _rows(self, shares: Shares) -> Iterator[list[object]]:
        total = shares.total
        columns = [
            *shares.states.values(),
            *(shares.genres.get(x, 0 * total) for x in self._genres),
        ]
        percents = (
            (100 * np.column_stack(columns) / np.maximum(total, 1)[:, None]).round(1).tolist()
        )
        for start, seconds, row in zip(self._moments, total.tolist(), percents, strict=False):
            if seconds:
                yield [shares.source, start, seconds, *row]

    def _objects(self, shares: Shares) -> Iterator[dict[str, object]]:
        values = np.column_stack([shares.total, *shares.states.values(), *shares.genres.values()])
        for (start, end), (total, *row) in zip(
            pairwise(self._moments), values.tolist(), strict=True
        ):
            if total:
                yield {
                    "source": shares.source,
                    "start": start,
                    "end": end,
                    "seconds": total,
                    "states": dict(zip(shares.states, row, strict=False)),
                    "genres": dict(zip(shares.genres, row[len(shares.states) :], strict=True)),
                }

    def _write_page(self, out: TextIO) -> None:
        start, end = self._edges[0], self._edges[-1]
        style = "%Y-%m-%d %H:%M:%S" if end - start > DAY else "%a %H:%M:%S"
        first, last = (periods.local(moment, self._zone) for moment in (start, end))
        title = f"Airtime from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M %Z}"
        page = Page(out, title, lambda moment: periods.local(moment, self._zone).strftime(style))
        for shares in self._shares:
            page.heading(shares.source)
            labelled = shares.genres | {x: v for x, v in shares.states.items() if x != MUSIC}
            segments = list(islice(self._with_gaps(shares.source), MAX_DRAWN_SEGMENTS + 1))
            if detailed := len(segments) <= MAX_DRAWN_SEGMENTS:
                page.timeline(segments, start, end)
            else:
                firsts = range(0, len(self._edges) - 1, -(-len(self._edges) // _MAX_DRAWN_COLUMNS))
                merged = {x: np.add.reduceat(v, firsts).tolist() for x, v in labelled.items()}
                page.stacked([*(self._edges[index] for index in firsts), end], merged)
            page.legend({label: int(values.sum()) for label, values in labelled.items()})
            rows = (row[1:] for row in self._rows(shares))
            page.table(f"Shares per {self._period}", self._header()[1:], rows)
            if detailed:
                page.segment_table(segments)
