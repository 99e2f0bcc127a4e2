"""The airtime ledger in SQLite. docs/airtime.md describes its format."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from streamgenre.analysis.segments import Segment
from streamgenre.errors import LedgerError

FILE_NAME = "ledger.sqlite"
SCHEMA_VERSION = 1
DAY = 86_400
QUARTER = 900  # every time zone is a whole number of quarter hours from UTC
QUARTERS_PER_DAY = DAY // QUARTER
COUNT_TYPE = np.dtype("<u4")

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS segments (
    source TEXT NOT NULL, start INTEGER NOT NULL, end INTEGER NOT NULL,
    state TEXT NOT NULL, genre TEXT NOT NULL, title TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS segments_by_end ON segments (source, end);
CREATE TABLE IF NOT EXISTS totals (
    source TEXT NOT NULL, day INTEGER NOT NULL, state TEXT NOT NULL, genre TEXT NOT NULL,
    quarters BLOB NOT NULL, PRIMARY KEY (source, day, state, genre)
);
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""
_LENGTHEN = """
UPDATE segments SET end = ?3 WHERE rowid = (
    SELECT rowid FROM segments
    WHERE source = ?1 AND end = ?2 AND state = ?4 AND genre = ?5 AND title = ?6
    AND start / 86400 = ?2 / 86400
)"""


class Ledger:
    """`totals` repeats `segments` by quarter hour, so that a year's report reads few rows."""

    def __init__(self, folder: Path, *, write: bool = False) -> None:
        self.path = folder / FILE_NAME
        if write:
            folder.mkdir(parents=True, exist_ok=True)
        address = f"{self.path.absolute().as_uri()}?mode={'rwc' if write else 'ro'}"
        self._db = sqlite3.connect(address, timeout=2, uri=True)
        try:
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > SCHEMA_VERSION:
                raise LedgerError(f"{self.path}: ledger format {version} needs a newer streamgenre")
            if write:
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.execute("PRAGMA synchronous = NORMAL")
                self._db.execute("PRAGMA cache_size = -256")
                if version == 0:
                    self._db.executescript(_SCHEMA)
        except BaseException:
            self._db.close()
            raise

    def close(self) -> None:
        self._db.close()

    def add(self, segments: Mapping[str, Sequence[Segment]]) -> None:
        """All or nothing. A segment that continues a stored one of the same day lengthens it."""
        counts: defaultdict[tuple[str, int, str, str], np.ndarray]
        counts = defaultdict(lambda: np.zeros(QUARTERS_PER_DAY, COUNT_TYPE))
        with self._db:
            for source, own in segments.items():
                for part in (part for segment in own for part in _split(segment, DAY)):
                    if not self._db.execute(_LENGTHEN, (source, *part)).rowcount:
                        self._db.execute(
                            "INSERT INTO segments VALUES (?,?,?,?,?,?)", (source, *part)
                        )
                    quarters = counts[source, part.start // DAY, part.state, part.genre]
                    for piece in _split(part, QUARTER):
                        quarters[piece.start % DAY // QUARTER] += piece.end - piece.start
            for key, quarters in counts.items():
                where = "WHERE source = ? AND day = ? AND state = ? AND genre = ?"
                for (old,) in self._db.execute(f"SELECT quarters FROM totals {where}", key):
                    quarters += np.frombuffer(old, COUNT_TYPE)
                self._db.execute(
                    "REPLACE INTO totals VALUES (?,?,?,?,?)", (*key, quarters.tobytes())
                )

    def forget_before(self, timestamp: float) -> None:
        """Drop the whole UTC days before `timestamp`."""
        day = int(timestamp) // DAY
        with self._db:
            for source in self.sources():
                self._db.execute(
                    "DELETE FROM segments WHERE source = ? AND end <= ?", (source, day * DAY)
                )
                self._db.execute("DELETE FROM totals WHERE source = ? AND day < ?", (source, day))

    def sources(self) -> list[str]:
        return [
            name for (name,) in self._db.execute("SELECT DISTINCT source FROM totals ORDER BY 1")
        ]

    def extent(self, source: str) -> tuple[int, int]:
        """When the source's record begins and ends."""
        query = """SELECT (SELECT start FROM segments WHERE source = ?1 ORDER BY end LIMIT 1),
                          (SELECT max(end) FROM segments WHERE source = ?1)"""
        first, last = self._db.execute(query, (source,)).fetchone()
        return first, last

    def totals(self, source: str, start: int, end: int) -> list[tuple[int, str, str, bytes]]:
        query = """SELECT day, state, genre, quarters FROM totals
                   WHERE source = ? AND day BETWEEN ? AND ?"""
        return self._db.execute(query, (source, start // DAY, (end - 1) // DAY)).fetchall()

    def segments(self, source: str, start: int, end: int) -> Iterator[Segment]:
        """Those that reach into the span, cut to it."""
        query = """SELECT max(start, ?2), min(end, ?3), state, genre, title FROM segments
                   WHERE source = ?1 AND end > ?2 AND end <= ?3 + 86400 AND start < ?3
                   ORDER BY end"""
        return map(Segment._make, self._db.execute(query, (source, start, end)))


def _split(segment: Segment, step: int) -> Iterator[Segment]:
    for edge in range(segment.start // step * step, segment.end, step):
        yield Segment(max(edge, segment.start), min(edge + step, segment.end), *segment[2:])
