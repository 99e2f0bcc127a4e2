"""The airtime ledger in SQLite: segments, alarms and sources. docs/airtime.md gives the format."""

import contextlib
import shutil
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np

from streamgenre.airtime.spans import FOREVER, without
from streamgenre.analysis.segments import Segment
from streamgenre.errors import LedgerError

FILE_NAME = "ledger.sqlite"
SCHEMA_VERSION = 2
DAY = 86_400
QUARTER = 900  # every time zone is a whole number of quarter hours from UTC
QUARTERS_PER_DAY = DAY // QUARTER
COUNT_TYPE = np.dtype("<u4")
MAX_AHEAD_SECONDS = 60  # a live source's rows never reach further into the future
# No source's name has a slash, so a replay can never be stored under a live source's key.
REPLAY_PREFIX = "replay/"

SourceKind = Literal["live", "file", "trial"]  # a trial is the demo, or a run with --fast

_FORMAT_1_TABLES = (
    """segments (source TEXT NOT NULL, start INTEGER NOT NULL, end INTEGER NOT NULL,
        state TEXT NOT NULL, genre TEXT NOT NULL, title TEXT NOT NULL)""",
    """totals (source TEXT NOT NULL, day INTEGER NOT NULL, state TEXT NOT NULL, genre TEXT NOT NULL,
        quarters BLOB NOT NULL, PRIMARY KEY (source, day, state, genre))""",
)
_FORMAT_2_TABLES = (
    """alarms (source TEXT NOT NULL, kind TEXT NOT NULL, start INTEGER NOT NULL,
        end INTEGER NOT NULL, message TEXT NOT NULL, ending TEXT NOT NULL,
        PRIMARY KEY (source, start, kind))""",
    """sources (source TEXT PRIMARY KEY, node TEXT NOT NULL, kind TEXT NOT NULL,
        since INTEGER NOT NULL)""",
    "retirements (source TEXT NOT NULL, start INTEGER NOT NULL, end INTEGER)",
)
_LENGTHEN = """
UPDATE segments SET end = ?3 WHERE rowid = (
    SELECT rowid FROM segments
    WHERE source = ?1 AND end = ?2 AND state = ?4 AND genre = ?5 AND title = ?6
    AND start / 86400 = ?2 / 86400
)"""
_REGISTER = """
INSERT INTO sources VALUES (?1, ?2, ?3, ?4)
ON CONFLICT (source) DO UPDATE SET node = ?2, kind = ?3, since = min(since, ?4)"""
# Hops from key to key in the index, where DISTINCT would read all of it.
_KEYS = """
WITH RECURSIVE keys (key) AS (
    SELECT min(source) FROM {table}
    UNION ALL SELECT (SELECT min(source) FROM {table} WHERE source > key) FROM keys
    WHERE key IS NOT NULL
) SELECT key FROM keys WHERE key IS NOT NULL"""


class Alarm(NamedTuple):
    """One alarm, from when it was raised until it ended or, while active, was last seen.

    One that `stopped` was never cleared, because its daemon or source was stopped first.
    """

    kind: str
    start: int
    end: int
    message: str
    ending: Literal["active", "cleared", "stopped"]


class Registration(NamedTuple):
    """Which daemon last logged a source, and since when its alarms are logged."""

    node: str
    kind: SourceKind
    since: int


class Ledger:
    """A connection to the ledger. In a `with` block, SQLite's errors become LedgerError.

    A reader sees one snapshot and changes nothing, not even an old format. The table `totals`
    repeats `segments` by quarter hour, so that a year's report reads few rows.
    """

    def __init__(self, folder: Path, *, write: bool = False) -> None:
        self.path = folder / FILE_NAME
        self._opened = contextlib.ExitStack()
        try:
            if write:
                self._open_to_write()
            else:
                self._open_to_read()
        except BaseException as error:
            self.close()
            if isinstance(error, sqlite3.Error) and not write:
                raise self._unreadable(error) from None
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self.close()
        if isinstance(error, sqlite3.Error):
            raise self._unreadable(error) from None

    def close(self) -> None:
        self._opened.close()

    # Reading

    def keys(self) -> list[str]:
        """The sources that have segments or alarms, as they are stored."""
        queries = (_KEYS.format(table=table) for table in ("segments", "alarms"))
        return sorted({key for query in queries for (key,) in self._db.execute(query)})

    def registered(self) -> dict[str, Registration]:
        """The sources that a daemon has started on. Format 1 did not store this."""
        rows = self._db.execute("SELECT source, node, kind, since FROM sources")
        return {key: Registration(*rest) for key, *rest in rows}

    def retirements(self, key: str) -> list[tuple[int, int | None]]:
        """When the source was in no daemon's settings. The last one may have no end yet."""
        query = "SELECT start, end FROM retirements WHERE source = ? ORDER BY start"
        return self._db.execute(query, (key,)).fetchall()

    def first_start(self, key: str, after: int = -FOREVER) -> int | None:
        query = "SELECT start FROM segments WHERE source = ? AND end > ? ORDER BY end LIMIT 1"
        return next((start for (start,) in self._db.execute(query, (key, after))), None)

    def last_end(self, key: str, until: int = FOREVER) -> int | None:
        query = "SELECT max(end) FROM segments WHERE source = ? AND end <= ?"
        end: int | None = self._db.execute(query, (key, until)).fetchone()[0]
        return end

    def days(self, key: str) -> list[int]:
        """The UTC days, counted from 1970, on which the source has segments."""
        query = "SELECT DISTINCT day FROM totals WHERE source = ? ORDER BY day"
        return [day for (day,) in self._db.execute(query, (key,))]

    def totals(self, key: str, start: int, end: int) -> list[tuple[int, str, str, bytes]]:
        query = """SELECT day, state, genre, quarters FROM totals
                   WHERE source = ? AND day BETWEEN ? AND ?"""
        return self._db.execute(query, (key, start // DAY, (end - 1) // DAY)).fetchall()

    def segments(self, key: str, start: int, end: int) -> Iterator[Segment]:
        """The segments that reach into the span, cut to it."""
        query = """SELECT max(start, ?2), min(end, ?3), state, genre, title FROM segments
                   WHERE source = ?1 AND end > ?2 AND end <= ?4 AND start < ?3 ORDER BY end"""
        midnight = -(-end // DAY) * DAY  # no segment passes it
        return map(Segment._make, self._db.execute(query, (key, start, end, midnight)))

    def alarms(self, key: str, start: int, end: int) -> list[Alarm]:
        """The alarms that reach into the span, whole."""
        query = """SELECT kind, start, end, message, ending FROM alarms
                   WHERE source = ?1 AND start < ?3 AND (end > ?2 OR start >= ?2) ORDER BY start"""
        return list(map(Alarm._make, self._db.execute(query, (key, start, end))))

    def check(self) -> None:
        """Read the whole file, and raise LedgerError if it is damaged."""
        (verdict,) = self._db.execute("PRAGMA main.integrity_check(1)").fetchone()
        if verdict != "ok":
            raise self._unreadable(f"it is damaged ({verdict.splitlines()[-1]})")

    # Writing

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Make the writes in the block all or nothing, and keep other writers out."""
        if self._db.in_transaction:
            yield
            return
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def add(self, segments: Mapping[str, Sequence[Segment]]) -> int:
        """Store segments, but no second that has a row already. Returns how many had one."""
        offered = sum(x.end - x.start for own in segments.values() for x in own)
        with self.transaction():
            return offered - sum(self._add_new_seconds(*item) for item in segments.items())

    def put_alarms(self, alarms: Iterable[tuple[str, Alarm]]) -> None:
        """Store alarms, or update those that have the same source, kind and start."""
        rows = ((key, *alarm) for key, alarm in alarms)
        self._db.executemany("REPLACE INTO alarms VALUES (?,?,?,?,?,?)", rows)

    def register(self, key: str, node: str, kind: SourceKind, now: int) -> None:
        """Note that a daemon starts on a source. A replay replaces any that reaches past `now`."""
        self._db.execute(_REGISTER, (key, node, kind, now))
        query = "UPDATE alarms SET ending = 'stopped' WHERE source = ? AND ending = 'active'"
        self._db.execute(query, (key,))
        if kind != "live":
            day = now // DAY
            kept = list(self.segments(key, day * DAY, now))
            self._db.execute("DELETE FROM segments WHERE source = ? AND end > ?", (key, day * DAY))
            self._db.execute("DELETE FROM totals WHERE source = ? AND day >= ?", (key, day))
            self._db.execute("DELETE FROM alarms WHERE source = ? AND start > ?", (key, now))
            self._add_new_seconds(key, [x for x in kept if x.end > x.start])

    def retire(self, keys: Collection[str], now: int) -> None:
        """Note that these sources are no longer expected, from their last segments on."""
        query = """INSERT INTO retirements SELECT ?1, ?2, NULL WHERE NOT EXISTS
                   (SELECT 1 FROM retirements WHERE source = ?1 AND end IS NULL)"""
        for key in keys:
            self._db.execute(query, (key, self.last_end(key, now + MAX_AHEAD_SECONDS) or now))

    def forget_before(self, timestamp: float) -> None:
        """Drop the whole UTC days before `timestamp`."""
        day = int(timestamp) // DAY
        with self.transaction():
            for key in self.keys():
                self._db.execute("DELETE FROM totals WHERE source = ? AND day < ?", (key, day))
                for table in ("segments", "alarms"):
                    query = f"DELETE FROM {table} WHERE source = ? AND end <= ?"
                    self._db.execute(query, (key, day * DAY))

    def _add_new_seconds(self, key: str, segments: Sequence[Segment]) -> int:
        counts: defaultdict[tuple[int, str, str], np.ndarray]
        counts = defaultdict(lambda: np.zeros(QUARTERS_PER_DAY, COUNT_TYPE))
        reached, added = self.last_end(key) or -FOREVER, 0
        if segments:
            revive = "UPDATE retirements SET end = max(start, ?) WHERE source = ? AND end IS NULL"
            self._db.execute(revive, (segments[0].start, key))
        for segment in (part for whole in segments for part in _split(whole, DAY)):
            for new in [segment] if segment.start >= reached else self._unrecorded(key, segment):
                if not self._db.execute(_LENGTHEN, (key, *new)).rowcount:
                    self._db.execute("INSERT INTO segments VALUES (?,?,?,?,?,?)", (key, *new))
                quarters = counts[new.start // DAY, new.state, new.genre]
                for part in _split(new, QUARTER):
                    quarters[part.start % DAY // QUARTER] += part.end - part.start
                added += new.end - new.start
            reached = max(reached, segment.end)
        query = "SELECT quarters FROM totals WHERE (source, day, state, genre) = (?,?,?,?)"
        for row, quarters in counts.items():
            for (old,) in self._db.execute(query, (key, *row)):
                quarters += np.frombuffer(old, COUNT_TYPE)
            values = (key, *row, quarters.tobytes())
            self._db.execute("REPLACE INTO totals VALUES (?,?,?,?,?)", values)
        return added

    def _unrecorded(self, key: str, segment: Segment) -> list[Segment]:
        taken = sorted(x[:2] for x in self.segments(key, segment.start, segment.end))
        return [Segment(*span, *segment[2:]) for span in without([segment[:2]], taken)]

    # Opening

    def _open_to_write(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._connect(self.path, "mode=rwc", timeout_seconds=0.4)  # the writer tries again
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = NORMAL")
        self._db.execute("PRAGMA cache_size = -256")
        if self.version < SCHEMA_VERSION:  # format 2 only adds tables, so no row is touched
            with self.transaction():
                for table in _FORMAT_1_TABLES + _FORMAT_2_TABLES:
                    self._db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
                self._db.execute(
                    "CREATE INDEX IF NOT EXISTS segments_by_end ON segments (source, end)"
                )
                self._db.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")

    def _open_to_read(self) -> None:
        if not self.path.exists():
            raise LedgerError(
                f"{self.path.parent}: no ledger is there; name its folder with --state-dir "
                "(the service's is /var/lib/streamgenre)"
            )
        try:
            self._connect(self.path, "mode=ro")
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
                raise
            self._connect_in_read_only_folder()
        for table in (_FORMAT_1_TABLES + _FORMAT_2_TABLES, _FORMAT_2_TABLES, ())[self.version]:
            self._db.execute(f"CREATE TEMP TABLE {table}")  # empty stand-ins for what it lacks

    def _connect_in_read_only_folder(self) -> None:
        """Open a read-only copy. SQLite must write an index file to read a write-ahead log."""
        log = Path(f"{self.path}-wal")
        if log.exists() and log.stat().st_size:
            folder = Path(self._opened.enter_context(tempfile.TemporaryDirectory()))
            for file in (self.path, log):
                shutil.copyfile(file, folder / file.name)
            self._connect(folder / FILE_NAME, "mode=ro")
        else:
            self._connect(self.path, "immutable=1")

    def _connect(self, path: Path, mode: str, timeout_seconds: float = 5) -> None:
        address = f"{path.absolute().as_uri()}?{mode}"
        self._db = sqlite3.connect(address, timeout=timeout_seconds, isolation_level=None, uri=True)
        self._opened.callback(self._db.close)
        if mode != "mode=rwc":
            self._db.execute("BEGIN")
        self.version: int = self._db.execute("PRAGMA user_version").fetchone()[0]
        if not 0 <= self.version <= SCHEMA_VERSION:
            raise LedgerError(
                f"{self.path}: ledger format {self.version} needs a newer streamgenre"
            )

    def _unreadable(self, cause: object) -> LedgerError:
        return LedgerError(f"{self.path}: cannot read the ledger: {cause}")


def ledger_key(name: str, kind: SourceKind) -> str:
    """The name under which a source's rows and recordings are stored."""
    return name if kind == "live" else REPLAY_PREFIX + name


def check_ledger(folder: Path) -> str:
    """Describe the folder's ledger in a few words, or raise LedgerError if it is damaged."""
    if not (folder / FILE_NAME).exists():
        return "no ledger yet"
    with Ledger(folder) as ledger:
        ledger.check()
        count = len(ledger.keys())
        return f"format {ledger.version}, {count} source{'' if count == 1 else 's'}"


def _split(segment: Segment, step: int) -> Iterator[Segment]:
    for edge in range(segment.start // step * step, segment.end, step):
        yield Segment(max(edge, segment.start), min(edge + step, segment.end), *segment[2:])
