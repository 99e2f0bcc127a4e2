"""A folder of audio files, and SQLite with full-text search. docs/server.md gives the format."""

import contextlib
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import msgspec

from streamgenre.errors import StorageError
from streamgenre.library.records import FORMAT_VERSION, Query, Record, Span
from streamgenre.saving import written_whole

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
_ABANDONED_SECONDS = 3600


class LocalStorage:
    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        with self._faults():
            folder.mkdir(0o700, parents=True, exist_ok=True)
            (folder / "audio").mkdir(exist_ok=True)
            self._db = sqlite3.connect(
                folder / "library.sqlite", timeout=30, check_same_thread=False
            )
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise StorageError(f"{folder}: library format {version} needs a newer streamgenre")
            self._db.executescript(
                f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; {_SCHEMA}"
            )
            for partial in (folder / "audio").glob(".*.partial"):
                if time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                    partial.unlink()

    def close(self) -> None:
        self._db.close()

    def put_audio(self, track_id: str, audio: IO[bytes], media_type: str) -> None:
        with self._faults():
            if not (path := self._folder / "audio" / track_id).exists():
                with written_whole(path, durable=True) as file:
                    shutil.copyfileobj(audio, file, 1 << 20)

    def put(self, record: Record, timeline: Sequence[Span]) -> None:
        texts = (msgspec.json.encode(value).decode() for value in (record, timeline))
        row = (record.id, record.position, record.genre.casefold(), record.confidence, *texts)
        with self._transaction() as db:
            self._forget(record.id)
            number = db.execute("INSERT INTO tracks VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid
            db.execute(_ADD_WORDS, (number, " ".join(record.words)))

    def get(self, track_id: str) -> tuple[Record, list[Span]] | None:
        with self._transaction() as db:
            row = db.execute(
                "SELECT record, timeline FROM tracks WHERE id = ?", (track_id,)
            ).fetchone()
        return (_record(row[0]), msgspec.json.decode(row[1], type=list[Span])) if row else None

    def audio(self, record: Record) -> Path:
        return self._folder / "audio" / record.id

    def delete(self, track_id: str) -> bool:
        with self._transaction():
            found = self._forget(track_id)
        with self._faults():
            (self._folder / "audio" / track_id).unlink(missing_ok=True)
        return found

    def search(self, query: Query) -> list[Record]:
        conditions = {
            "confidence >= ?": query.min_confidence,
            "confidence <= ?": query.max_confidence,
            "genre = ?": query.genre.casefold(),
            "position < ?": query.after,
            "number IN (SELECT rowid FROM search(?))": " ".join(f'"{x}"*' for x in query.words),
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
            return int(db.execute("SELECT count(*) FROM tracks").fetchone()[0])

    def _forget(self, track_id: str) -> bool:
        self._db.execute(
            "DELETE FROM search WHERE rowid = (SELECT number FROM tracks WHERE id = ?)", (track_id,)
        )
        return self._db.execute("DELETE FROM tracks WHERE id = ?", (track_id,)).rowcount > 0

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._faults(), self._lock, self._db:
            yield self._db

    @contextlib.contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise StorageError(f"{self._folder}: {getattr(error, 'strerror', error)}") from None


def _record(text: str) -> Record:
    return msgspec.json.decode(text, type=Record)
