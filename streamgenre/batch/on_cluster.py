"""Files on the workers of a Dask scheduler, which must see them under the same paths."""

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
from streamgenre.batch.job import Failure, Job, Result
from streamgenre.cluster import workers
from streamgenre.errors import ModelError, StorageError
from streamgenre.model.file import DEFAULT_MODEL
from streamgenre.model.runtime import Model

log = logging.getLogger(__name__)


class _Outcome(msgspec.Struct):
    """One file's results, without its name."""

    whole: FileResult | None = None
    estimates: list[Estimate] = []
    error: str = ""

    def results(self, file: str) -> Iterator[Result]:
        yield from ((file, estimate) for estimate in self.estimates)
        if self.whole:
            yield dataclasses.replace(self.whole, file=file)
        if self.error:
            yield Failure(file, self.error)


def on_cluster(
    job: Job, files: list[str], model: Model, scheduler: str, journals: Path
) -> Iterator[Result]:
    """In the files' order. A journal keeps each outcome until the last one has been given out."""
    paths = list(map(os.path.abspath, files))
    keys = {path: _key(path) for path in paths}
    name = hashlib.sha256(repr((job, model.version)).encode()).hexdigest()[:16]
    model_path = None if model.path == DEFAULT_MODEL else model.path.absolute()
    work = functools.partial(_work, job, model_path, model.version)
    with workers(scheduler) as spread, _journal(journals / f"{name}.sqlite") as journal:
        done = {key for (key,) in journal.execute("SELECT key FROM outcomes WHERE NOT failed")}
        waiting = dict.fromkeys(path for path, key in keys.items() if key not in done)
        if len(waiting) < len(keys):
            log.info("%d of %d files are done already", len(keys) - len(waiting), len(keys))
        finishing = spread(work, list(waiting))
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
            outcome = row[0] if row else next(spread(work, [path]))[1][0]  # a twin run cleared it
            yield from msgspec.msgpack.decode(outcome, type=_Outcome).results(file)
        journal.execute("BEGIN")
        journal.executemany("DELETE FROM outcomes WHERE key = ?", zip(keys.values()))
        journal.execute("COMMIT")


def _key(path: str) -> bytes:
    """A file that has changed since an interrupted run is classified again."""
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


def _work(job: Job, model_path: Path | None, version: str, path: str) -> tuple[bytes, bool]:
    outcome = _Outcome()
    for result in job.run(path, _loaded(model_path, version)):
        if isinstance(result, Failure):
            outcome.error = result.error
        elif isinstance(result, FileResult):
            outcome.whole = dataclasses.replace(result, file="")
        else:
            outcome.estimates.append(result[1])
    return msgspec.msgpack.encode(outcome), bool(outcome.error)


@functools.lru_cache(2)
def _loaded(path: Path | None, version: str) -> Model:
    model = Model(path)
    if model.version != version:
        raise ModelError(f"a worker has the model {model.version}, and this machine {version}")
    return model
