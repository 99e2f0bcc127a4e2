"""Classifies files on the workers of a Dask scheduler, which must see them at the same paths."""

import contextlib
import dataclasses
import functools
import hashlib
import logging
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import msgspec

from streamgenre.analysis.estimate import Estimate
from streamgenre.api import FileResult
from streamgenre.audio.tags import Tags
from streamgenre.batch.executor import open_executor
from streamgenre.batch.task import NO_TAGS, Classified, Failure, FileWindow, Result, Task
from streamgenre.errors import ModelError, StorageError
from streamgenre.model.file import DEFAULT_MODEL
from streamgenre.model.runtime import Model

log = logging.getLogger(__name__)


class _Outcome(msgspec.Struct):
    """One file's results, without its name."""

    whole: FileResult | None = None
    estimates: list[Estimate] = []
    error: str = ""
    tags: Tags = NO_TAGS

    def results(self, file: str) -> Iterator[Result]:
        yield from (FileWindow(file, estimate) for estimate in self.estimates)
        if self.whole:
            yield Classified(file, dataclasses.replace(self.whole, file=file), self.tags)
        if self.error:
            yield Failure(file, self.error)


def classify_on_cluster(
    task: Task, files: list[str], model: Model, scheduler: str, journals: Path
) -> Iterator[Result]:
    """Yield results in the files' order. A journal keeps them until the end, for a resumed run."""
    paths = list(map(os.path.abspath, files))
    keys = {path: _key(path) for path in paths}
    name = hashlib.sha256(repr((task, model.version)).encode()).hexdigest()[:16]
    model_path = None if model.path == DEFAULT_MODEL else model.path.absolute()
    work = functools.partial(_work, task, model_path, model.version)
    fatal = msgspec.msgpack.encode(_Outcome(error="several workers died on it")), True
    with (
        open_executor(scheduler, if_fatal=fatal) as execute,
        _journal(journals / f"{name}.sqlite") as journal,
    ):
        done = {key for (key,) in journal.execute("SELECT key FROM outcomes WHERE NOT failed")}
        waiting = dict.fromkeys(path for path, key in keys.items() if key not in done)
        if len(waiting) < len(keys):
            log.info("%d of %d files are done already", len(keys) - len(waiting), len(keys))
        finishing = execute(work, list(waiting))
        for file, path in zip(files, paths, strict=True):
            while path in waiting:
                finished, (outcome, failed) = next(finishing)
                journal.execute(
                    "REPLACE INTO outcomes VALUES (?, ?, ?)", (keys[finished], outcome, failed)
                )
                del waiting[finished]
            row = journal.execute(
                "SELECT outcome FROM outcomes WHERE key = ?", (keys[path],)
            ).fetchone()
            outcome = row[0] if row else next(execute(work, [path]))[1][0]  # another run cleared it
            yield from msgspec.msgpack.decode(outcome, type=_Outcome).results(file)
        journal.execute("BEGIN")
        journal.executemany("DELETE FROM outcomes WHERE key = ?", zip(keys.values()))
        journal.execute("COMMIT")


def _key(path: str) -> bytes:
    """Identify a file. One that has changed since an interrupted run is classified again."""
    with contextlib.suppress(OSError):
        status = os.stat(path)
        path += f"\0{status.st_size}\0{status.st_mtime_ns}"
    return hashlib.sha256(os.fsencode(path)).digest()


@contextlib.contextmanager
def _journal(path: Path) -> Iterator[sqlite3.Connection]:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as journal:
            journal.executescript(
                "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS outcomes (key BLOB PRIMARY KEY, outcome BLOB, failed)"
            )
            yield journal
    except sqlite3.Error as error:
        raise StorageError(f"{path}: {error}") from None


def _work(task: Task, model_path: Path | None, version: str, path: str) -> tuple[bytes, bool]:
    outcome = _Outcome()
    for result in task.run(path, _loaded(model_path, version)):
        if isinstance(result, Failure):
            outcome.error = result.error
        elif isinstance(result, Classified):
            outcome.whole, outcome.tags = dataclasses.replace(result.result, file=""), result.tags
        else:
            outcome.estimates.append(result.estimate)
    return msgspec.msgpack.encode(outcome), bool(outcome.error)


@functools.lru_cache(2)
def _loaded(path: Path | None, version: str) -> Model:
    model = Model(path)
    if model.version != version:
        raise ModelError(f"a worker has the model {model.version}, and this machine {version}")
    return model
