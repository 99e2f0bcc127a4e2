"""What the web page shows of the ledger and the recordings, as values that are ready for JSON.

Each function opens the ledger in `folder`, the state directory, and may raise LedgerError.
"""

import dataclasses
import time
from collections.abc import Iterable
from datetime import tzinfo
from itertools import pairwise
from pathlib import Path
from typing import Any

from streamgenre.airtime import periods
from streamgenre.airtime.history import History, histories, plays, select
from streamgenre.airtime.ledger import FILE_NAME, REPLAY_PREFIX, Ledger
from streamgenre.airtime.shares import shares_of
from streamgenre.airtime.spans import merged
from streamgenre.analysis.segments import Segment
from streamgenre.html.charts import label_of
from streamgenre.html.palette import colours
from streamgenre.recording.clip import RecordedSpan, recorded_parts
from streamgenre.recording.store import recordings_folder


def sources(folder: Path) -> list[dict[str, Any]]:
    """Every source in the ledger, with the limits of its record."""
    if not (folder / FILE_NAME).exists():
        return []
    with Ledger(folder) as ledger:
        return [
            {
                "name": x.name,
                "node": x.node,
                "first": x.first,
                "last": x.last,
                "retired": x.retired,
                "replay": x.kind != "live",
            }
            for x in _sources(ledger)
        ]


def last_hour(folder: Path) -> dict[str, Any]:
    """The last hour's segments of the sources that have any, and every source's alarms and node."""
    end = int(time.time())
    hour = [(end - periods.HOUR, end)]
    segments, alarms, nodes = {}, {}, {}
    if (folder / FILE_NAME).exists():
        with Ledger(folder) as ledger:
            for source in _sources(ledger):
                if own := _objects(source.segments(hour)):
                    segments[source.name] = own
                alarms[source.name] = [alarm._asdict() for alarm in source.alarms(hour)]
                nodes[source.name] = source.node
    return {"start": hour[0][0], "end": end, "sources": segments, "alarms": alarms, "nodes": nodes}


def span(folder: Path, name: str, start: int, end: int, zone: tzinfo | None) -> dict[str, Any]:
    """All that is known about one source in a span, such as a day."""
    whole = [(start, end)]
    with Ledger(folder) as ledger:
        (source,) = select(_sources(ledger), [name])
        segments, alarms = list(source.segments(whole)), source.alarms(whole)
        hours = shares_of(source, list(pairwise(periods.edges(start, end, "hour", zone))), whole)
    parts = recorded_parts(recordings_folder(folder), source.key, start, end)
    played = list(plays(segments))
    return {
        "source": source.name,
        "start": start,
        "end": end,
        "replay": source.kind != "live",
        "segments": _objects(segments),
        "alarms": [alarm._asdict() for alarm in alarms],
        "hours": [column._asdict() for column in hours.columns()],
        "totals": hours.label_totals(),
        "plays": [play._asdict() for play in played],
        "recorded": merged((part.start, part.end) for part in parts),
        "colours": colours({*map(label_of, segments), *(play.label for play in played)}),
    }


def clip(folder: Path, name: str, start: int, end: int) -> RecordedSpan:
    """A source's recorded audio. Raises AudioError if the span has none."""
    with Ledger(folder) as ledger:
        (source,) = select(_sources(ledger), [name])
    return RecordedSpan(recordings_folder(folder), source.key, start, end)


def _sources(ledger: Ledger) -> list[History]:
    """The page's sources. A newer demo takes the place of one that release 0.1.0 logged."""
    found = {x.key: x for x in histories(ledger)}
    old, new = found.get("demo"), found.get(REPLAY_PREFIX + "demo")
    if old and new and not old.node:
        found[old.key] = dataclasses.replace(found.pop(new.key), name=old.name)
    return list(found.values())


def _objects(segments: Iterable[Segment]) -> list[dict[str, Any]]:
    return [segment._asdict() | {"label": label_of(segment)} for segment in segments]
