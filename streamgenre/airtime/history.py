"""What the ledger says about each source: its airtime, outages, alarms and titles."""

import bisect
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamgenre.airtime.ledger import (
    COUNT_TYPE,
    DAY,
    MAX_AHEAD_SECONDS,
    QUARTER,
    QUARTERS_PER_DAY,
    REPLAY_PREFIX,
    Alarm,
    Ledger,
    Registration,
    SourceKind,
)
from streamgenre.airtime.spans import Span, merged, within, without
from streamgenre.analysis.estimate import MUSIC, NO_GENRE, UNKNOWN
from streamgenre.analysis.segments import Segment
from streamgenre.config.values import suggestion
from streamgenre.errors import LedgerError

GAP = "gap"  # time in which a source should have been monitored, and was not

_UNWRITTEN_SECONDS = 15  # a running daemon's newest rows may be this old
_STALE_ALARM_SECONDS = 30
_LEFT_BEHIND_SECONDS = 600
_LONGEST_OUTAGE_SECONDS = 366 * DAY  # more time than this between rows is a wrong clock
_TITLE_BREAK_SECONDS = 60


class Play(NamedTuple):
    """One title on air. `label` is its main genre or, if it was mostly not music, its state."""

    start: int
    end: int
    title: str
    label: str


@dataclass(frozen=True)
class History:
    """One source's view of an open ledger, as of `now`."""

    ledger: Ledger
    key: str
    name: str
    node: str
    kind: SourceKind
    alarms_since: int
    first: int
    last: int
    retirements: list[Span]
    now: int

    @property
    def retired(self) -> bool:
        return any(start <= self.now < end for start, end in self.retirements)

    def expected(self, start: int, end: int) -> list[Span]:
        """The parts of a span in which the source should have been monitored."""
        if self.kind == "trial":
            return []
        latest = self.ledger.last_end(self.key, self.now + MAX_AHEAD_SECONDS) or self.first
        until = latest if self.now - latest <= _UNWRITTEN_SECONDS else self.now
        holes = [(latest, until)]
        is_long = end - start > _LONGEST_OUTAGE_SECONDS
        for day, following in pairwise(self.ledger.days(self.key) if is_long else ()):
            if (following - day) * DAY > _LONGEST_OUTAGE_SECONDS:
                after = self.ledger.first_start(self.key, following * DAY)
                holes.append((self.ledger.last_end(self.key, following * DAY) or 0, after or 0))
        asked = within(merged(holes), [(start, end)])
        unreal = [(a, b) for a, b in asked if b - a > _LONGEST_OUTAGE_SECONDS]
        whole = within([(self.first, until)], [(start, end)])
        return list(without(whole, merged(self.retirements + unreal)))

    def extent(self, start: int, end: int) -> list[Span]:
        """The parts of a span about which there may be something to say."""
        days = merged((day * DAY, (day + 1) * DAY) for day in self.ledger.days(self.key))
        recorded = within(days, [(max(start, self.first), min(end, self.last))])
        # An alarm may be raised before a source's first segment, or after its last.
        alarms = self.ledger.alarms(self.key, start, end)
        raised = ((x.start, x.start + 1) for x in alarms if x.start >= start)
        return merged([*recorded, *raised, *self.expected(start, end)])

    def segments(self, spans: Sequence[Span]) -> Iterator[Segment]:
        """The segments in these spans, cut to them, with a segment for each gap."""
        expected = self.expected(spans[0][0], spans[-1][1]) if spans else []
        for start, end in spans:
            reached = start
            for segment in self.ledger.segments(self.key, start, end):
                if segment.start > reached:
                    yield from _gaps((reached, segment.start), expected)
                reached = segment.end
                yield segment
            yield from _gaps((reached, end), expected)

    def alarms(self, spans: Sequence[Span]) -> list[Alarm]:
        """The alarms that reach into these spans, whole."""
        stored = self.ledger.alarms(self.key, spans[0][0], spans[-1][1]) if spans else []
        ends = [end for _, end in spans]
        found = []
        for alarm in stored:
            span_start, _ = spans[bisect.bisect_right(ends, alarm.start)]
            if span_start < max(alarm.end, alarm.start + 1):
                killed = alarm.ending == "active" and self.now - alarm.end > _STALE_ALARM_SECONDS
                found.append(alarm._replace(ending="stopped") if killed else alarm)
        return found

    def seconds(self, spans: Sequence[Span]) -> dict[tuple[str, str], np.ndarray]:
        """The seconds of each state and genre in each span, gaps included. Spans are in order."""
        edges = np.array(spans, np.int64)
        start, end = spans[0][0], spans[-1][1]
        found = {x: np.diff(own).ravel() for x, own in self._running_totals(edges).items()}
        gaps = np.zeros(len(spans), np.int64)
        if expected := self.expected(start, end):
            lengths = np.ravel([(0, b - a) for a, b in expected]).cumsum()
            elapsed = np.diff(np.interp(edges, np.ravel(expected), lengths)).ravel().round()
            gaps = np.maximum(0, elapsed.astype(np.int64) - sum(found.values()))
        return found | {(GAP, NO_GENRE): gaps}

    def _running_totals(self, times: np.ndarray) -> dict[tuple[str, str], np.ndarray]:
        """For each state and genre, its seconds before each time, from the first time's day on."""
        rows = self.ledger.totals(self.key, int(times.min()), int(times.max()) + 1)
        days = np.unique(np.array([row[0] for row in rows], np.int64))
        by_label: dict[tuple[str, str], list[tuple[int, bytes]]] = {}
        for day, state, genre, counts in rows:
            by_label.setdefault((state, genre), []).append((day, counts))
        has_rows = np.isin(times // DAY, days)
        quarter = days.searchsorted(times // DAY) * QUARTERS_PER_DAY
        quarter += has_rows * (times % DAY // QUARTER)
        totals = {}
        for label, own in by_label.items():
            own_days, blobs = zip(*own, strict=True)
            table = np.zeros((len(days), QUARTERS_PER_DAY), np.int64)
            stored = np.frombuffer(b"".join(blobs), COUNT_TYPE).reshape(-1, QUARTERS_PER_DAY)
            table[days.searchsorted(own_days)] = stored
            totals[label] = np.append(0, table.cumsum())[quarter]
        # `totals` has whole quarter hours only, so the rest of one comes from the segments.
        for place in zip(*np.nonzero(has_rows & (times % QUARTER > 0)), strict=True):
            moment = int(times[place])
            for x in self.ledger.segments(self.key, moment - moment % QUARTER, moment):
                totals[x.state, x.genre][place] += x.end - x.start
        return totals


def histories(ledger: Ledger) -> list[History]:
    """Every source, by name. A replay keeps its prefix only if a live source has its name."""
    now, keys, registered = int(time.time()), ledger.keys(), ledger.registered()
    newest = max((ledger.last_end(x, now) or 0 for x in keys if x not in registered), default=0)
    found = []
    for key in keys:
        plain = key.removeprefix(REPLAY_PREFIX)
        name = key if plain in keys or plain in registered else plain
        of_format_1 = Registration("", "trial" if key == "demo" else "live", now)
        node, kind, since = registered.get(key, of_format_1)
        first, last = ledger.first_start(key), ledger.last_end(key)
        if first is None or last is None:  # it has only alarms
            first = last = since
        retirements = [(a, now + DAY if b is None else b) for a, b in ledger.retirements(key)]
        # Format 1 notes no retirements, but a source was retired if the others went on without it.
        if key not in registered and newest - last > _LEFT_BEHIND_SECONDS:
            retirements.append((last, now + DAY))
        found.append(History(ledger, key, name, node, kind, since, first, last, retirements, now))
    return sorted(found, key=lambda history: history.name)


def select(known: Sequence[History], names: Sequence[str] | None) -> list[History]:
    """The named sources, or by default all but the replays that could mislead."""
    if not known:
        raise LedgerError("the ledger is empty: nothing has been recorded yet")
    if not names:
        if not any(x.kind == "live" for x in known):
            return list(known)
        # What release 0.1.0 logged has no node, and is always shown.
        shown = (x for x in known if x.kind != "trial" or not x.node)
        return [x for x in shown if not x.name.startswith(REPLAY_PREFIX)]
    by_name = {x.key: x for x in known} | {x.name: x for x in known}
    for name in names:
        if name not in by_name:
            listed = [x.name for x in known]
            hint = suggestion(name, listed) or f"; it has {', '.join(listed)}"
            raise LedgerError(f"the ledger has no source {name!r}{hint}")
    return list({by_name[name].key: by_name[name] for name in names}.values())


def plays(segments: Iterable[Segment]) -> Iterator[Play]:
    """Join segments into one row for each title, also across a short loss of the source."""
    run: list[Segment] = []
    for segment in (x for x in segments if x.title):
        if run and (
            segment.title != run[-1].title or segment.start - run[-1].end > _TITLE_BREAK_SECONDS
        ):
            yield _play(run)
            run = []
        run.append(segment)
    if run:
        yield _play(run)


def _gaps(hole: Span, expected: Sequence[Span]) -> Iterator[Segment]:
    return (Segment(*span, GAP, NO_GENRE) for span in within([hole], expected))


def _play(run: Sequence[Segment]) -> Play:
    states: Counter[str] = Counter()
    genres: Counter[str] = Counter()
    for segment in run:
        states[segment.state] += segment.end - segment.start
        if segment.state == MUSIC and segment.genre != UNKNOWN:
            genres[segment.genre] += segment.end - segment.start
    state = max(states, key=states.__getitem__)
    label = max(genres, key=genres.__getitem__, default=UNKNOWN) if state == MUSIC else state
    return Play(run[0].start, run[-1].end, run[0].title, label)
