"""A folder of audio files, and SQLite with full-text search. docs/server.md gives the format."""

import contextlib
import logging
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import msgspec

from streamgenre.analysis.estimate import MUSIC, NO_GENRE
from streamgenre.errors import StorageError
from streamgenre.server.library.records import Record, SearchQuery, TrackSegment
from streamgenre.util.atomic import atomic_write

log = logging.getLogger(__name__)

FORMAT_VERSION = 2  # version 1 has the same tables, but fewer spellings in its search index

_INDEX = "CREATE VIRTUAL TABLE IF NOT EXISTS search USING fts5(words, tokenize = ascii)"
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS tracks (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, position TEXT NOT NULL,
    genre TEXT NOT NULL, confidence REAL NOT NULL, record TEXT NOT NULL, timeline TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS by_position ON tracks (position, genre, confidence);
{_INDEX};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_ADD_WORDS = "INSERT INTO search (rowid, words) VALUES (?, ?)"
_STATE = f"iif(genre = '{NO_GENRE}', json_extract(record, '$.state'), '{MUSIC}')"
_ABANDONED_SECONDS = 3600
_RESERVE_BYTES = 1 << 20


class LocalStorage:
    """The library in a folder. It opens, and deletes tracks, even when the disk is full."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._reserve = folder / "reserve"
        with self._storage_errors():
            folder.mkdir(0o700, parents=True, exist_ok=True)
            (folder / "audio").mkdir(exist_ok=True)
            try:
                version = self._connect("NORMAL")
            except sqlite3.OperationalError:
                # Sharing the database takes a new file of 32 KiB, which a full disk refuses.
                version = self._connect("EXCLUSIVE")
            if version > FORMAT_VERSION:
                self.close()
                raise StorageError(f"{folder}: library format {version} needs a newer streamgenre")
            self._db.execute("PRAGMA synchronous = FULL")
            for partial in (folder / "audio").glob(".*.partial"):
                if time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                    partial.unlink()
            if version == 0:
                self._db.executescript(f"PRAGMA journal_mode = WAL; {_SCHEMA}")
        if 0 < version < FORMAT_VERSION:
            try:
                self.reindex()
            except StorageError as error:
                log.warning("%s; the search index will be upgraded at the next start", error)
        self._keep_reserve()

    def close(self) -> None:
        self._db.close()

    def put_audio(self, track_id: str, audio: IO[bytes], media_type: str) -> None:
        with self._storage_errors():
            if not (path := self._folder / "audio" / track_id).exists():
                with atomic_write(path, durable=True) as file:
                    shutil.copyfileobj(audio, file, 1 << 20)

    def put(self, record: Record, timeline: Sequence[TrackSegment]) -> None:
        texts = (msgspec.json.encode(value).decode() for value in (record, timeline))
        row = (record.id, record.position, record.genre.casefold(), record.confidence, *texts)
        with self._transaction() as db:
            self._forget(record.id)
            number = db.execute("INSERT INTO tracks VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid
            db.execute(_ADD_WORDS, (number, " ".join(record.words)))
        self._keep_reserve()

    def get(self, track_id: str) -> tuple[Record, list[TrackSegment]] | None:
        with self._transaction() as db:
            row = db.execute(
                "SELECT record, timeline FROM tracks WHERE id = ?", (track_id,)
            ).fetchone()
        return (
            (_record(row[0]), msgspec.json.decode(row[1], type=list[TrackSegment])) if row else None
        )

    def audio(self, record: Record) -> Path:
        return self._folder / "audio" / record.id

    def open_audio(self, record: Record) -> IO[bytes]:
        with self._storage_errors():
            return self.audio(record).open("rb")

    def delete(self, track_id: str) -> bool:
        audio = self._folder / "audio" / track_id
        with self._storage_errors():
            try:
                with self._lock, self._db:
                    found = self._forget(track_id)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                    raise
                # Even a deletion has to be written, so make room for it first.
                self._reserve.unlink(missing_ok=True)
                audio.unlink(missing_ok=True)
                with self._lock, self._db:
                    found = self._forget(track_id)
                    self._db.commit()
                    self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # frees the room again
            audio.unlink(missing_ok=True)
        self._keep_reserve()
        return found

    def search(self, query: SearchQuery) -> list[Record]:
        conditions = {
            "confidence >= ?": query.min_confidence,
            "confidence <= ?": query.max_confidence,
            "genre != ?": NO_GENRE if query.filters_confidence else "",
            f"? IN (genre, {_STATE})": query.genre.casefold(),
            "position < ?": query.after,
            "number IN (SELECT rowid FROM search(?))": " AND ".join(map(_matching, query.terms)),
        }
        given = {condition: value for condition, value in conditions.items() if value != ""}
        sql = (
            f"SELECT record FROM tracks WHERE {' AND '.join(given)} ORDER BY position DESC LIMIT ?"
        )
        with self._transaction() as db:
            rows = db.execute(sql, (*given.values(), query.limit)).fetchall()
        return [_record(text) for (text,) in rows]

    def reindex(self) -> int:
        with self._transaction() as db:
            db.execute("BEGIN IMMEDIATE")
            db.execute("DROP TABLE search")
            db.execute(_INDEX)
            rows = db.execute("SELECT number, record FROM tracks")
            db.executemany(_ADD_WORDS, ((n, " ".join(_record(text).words)) for n, text in rows))
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            return int(db.execute("SELECT count(*) FROM tracks").fetchone()[0])

    def _connect(self, locking_mode: str) -> int:
        """Open the database, and return its format version."""
        path = self._folder / "library.sqlite"
        self._db = sqlite3.connect(path, timeout=30, check_same_thread=False)
        try:
            self._db.execute(f"PRAGMA locking_mode = {locking_mode}")
            return int(self._db.execute("PRAGMA user_version").fetchone()[0])
        except sqlite3.Error:
            self._db.close()
            raise

    def _keep_reserve(self) -> None:
        """Hold some disk space, if there is any, for `delete` to free when the disk is full."""
        with contextlib.suppress(OSError), self._reserve.open("ab", buffering=0) as file:
            # Zeros would take no space on a file system that compresses.
            file.write(os.urandom(max(0, _RESERVE_BYTES - file.tell())))

    def _forget(self, track_id: str) -> bool:
        self._db.execute(
            "DELETE FROM search WHERE rowid = (SELECT number FROM tracks WHERE id = ?)", (track_id,)
        )
        return self._db.execute("DELETE FROM tracks WHERE id = ?", (track_id,)).rowcount > 0

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._storage_errors(), self._lock, self._db:
            yield self._db

    @contextlib.contextmanager
    def _storage_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise StorageError(f"{self._folder}: {getattr(error, 'strerror', error)}") from None


def _matching(term: list[str]) -> str:
    """A term in the query language of FTS5. Its words hold only letters and digits."""
    each = " AND ".join(f'"{word}"*' for word in term)
    return f'("{"".join(term)}"* OR ({each}))' if len(term) > 1 else each


def _record(text: str) -> Record:
    return msgspec.json.decode(text, type=Record)
