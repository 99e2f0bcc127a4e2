"""Writes the ledger from a thread of its own, so that a slow or full disk stops nothing else."""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Collection
from pathlib import Path

import msgspec

from streamgenre.airtime.ledger import (
    DAY,
    FILE_NAME,
    MAX_AHEAD_SECONDS,
    Alarm,
    Ledger,
    Registration,
    SourceKind,
)
from streamgenre.analysis.segments import Segment, extend
from streamgenre.errors import LedgerError
from streamgenre.util.atomic import atomic_write

log = logging.getLogger(__name__)

FLUSH_SECONDS = 4.0
MAX_PENDING_PER_SOURCE = 5_000  # some days of radio

_PRUNE_SECONDS = 3600
_STOP_SECONDS = 1.1
_UNSAVED = "ledger-unsaved-*.json"


class _Changes(msgspec.Struct):
    """What is still to be written about one source. Writing it twice does no harm."""

    started: tuple[str, SourceKind, int] | None = None
    segments: list[Segment] = []
    alarms: dict[str, Alarm] = {}
    retired_at: int | None = None

    def then(self, later: _Changes) -> _Changes:
        return _Changes(
            self.started or later.started,
            (self.segments + later.segments)[-MAX_PENDING_PER_SOURCE:],
            dict(list((self.alarms | later.alarms).items())[-MAX_PENDING_PER_SOURCE:]),
            later.retired_at if later.started else later.retired_at or self.retired_at,
        )


class _Unsaved(msgspec.Struct):
    format_version: int
    changes: dict[str, _Changes]


class LedgerWriter:
    """Collects changes without blocking, and holds them in memory while the ledger fails."""

    def __init__(self, folder: Path, node: str) -> None:
        self.retention_days = 0
        self.ok = True
        self._folder, self._node = folder, node
        self._ledger: Ledger | None = None
        self._pending: dict[str, _Changes] = {}
        self._writing: dict[str, _Changes] = {}
        self._expected: tuple[Collection[str], Collection[SourceKind]] | None = None
        self._pruned_at = self._warned_at = -float("inf")
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="ledger", daemon=True)
        self._thread.start()

    def register(self, key: str, kind: SourceKind, now: int) -> None:
        with self._lock:
            changes = self._changes(key)
            changes.started, changes.retired_at = changes.started or (self._node, kind, now), None

    def add(self, key: str, segment: Segment) -> None:
        with self._lock:
            segments = self._changes(key).segments
            extend(segments, segment)
            del segments[:-MAX_PENDING_PER_SOURCE]

    def put_alarm(self, key: str, alarm: Alarm) -> None:
        with self._lock:
            self._changes(key).alarms[f"{alarm.kind} {alarm.start}"] = alarm

    def retire(self, key: str) -> None:
        with self._lock:
            self._changes(key).retired_at = round(time.time())

    def retire_others(self, keys: Collection[str], kinds: Collection[SourceKind]) -> None:
        """Retire this node's sources of these kinds, except for `keys`."""
        with self._lock:
            self._expected = keys, kinds

    def stop(self) -> bool:
        """Write what is left. Returns False, after logging why, if the ledger did not take it."""
        self._stopping.set()
        self._thread.join(_STOP_SECONDS)
        with self._lock:
            left = _joined(self._writing, self._pending)
        if not any(x.segments or x.alarms for x in left.values()):
            return True
        # In a thread, because the disk may hang.
        saver = threading.Thread(target=self._save_for_next_start, args=(left,), daemon=True)
        seconds = sum(x.end - x.start for changes in left.values() for x in changes.segments)
        log.error("%d s of airtime could not be written to %s", seconds, self._folder / FILE_NAME)
        saver.start()
        saver.join(0.2)
        return False

    def _changes(self, key: str) -> _Changes:
        return self._pending.get(key) or self._pending.setdefault(key, _Changes())

    def _run(self) -> None:
        self._flush()
        while not self._stopping.wait(FLUSH_SECONDS):
            self._flush()
        deadline = time.monotonic() + _STOP_SECONDS / 2
        self._flush()
        if not self.ok and time.monotonic() < deadline:  # a lock is often held only briefly
            self._flush()
        self._close()

    def _flush(self) -> None:
        with self._lock:
            self._writing, self._pending = self._pending, {}
            expected, self._expected = self._expected, None
        try:
            ledger = self._opened()
            with ledger.transaction():
                self._write(ledger, self._writing)
                if expected:
                    ledger.retire(self._absent(ledger, *expected), round(time.time()))
            self._writing = {}
            if self.retention_days and time.monotonic() - self._pruned_at > _PRUNE_SECONDS:
                ledger.forget_before(time.time() - self.retention_days * DAY)
                self._pruned_at = time.monotonic()
        except (OSError, sqlite3.Error, LedgerError) as error:
            if self.ok:
                path = self._folder / FILE_NAME
                log.error("cannot write %s: %s; airtime is held in memory meanwhile", path, error)
            self.ok = False
            with self._lock:
                self._writing, self._pending = {}, _joined(self._writing, self._pending)
                self._expected = self._expected or expected
            self._close()
        else:
            if not self.ok:
                log.info("the ledger is being written again")
            self.ok = True

    def _write(self, ledger: Ledger, batch: dict[str, _Changes]) -> None:
        for key, changes in batch.items():
            if changes.started:
                ledger.register(key, *changes.started)
            repeated = ledger.add({key: changes.segments})
            if repeated:
                self._warn_of_overlap(ledger, key, changes.segments[-1])
            ledger.put_alarms((key, alarm) for alarm in changes.alarms.values())
            if changes.retired_at is not None:
                ledger.retire([key], changes.retired_at)

    def _warn_of_overlap(self, ledger: Ledger, key: str, newest: Segment) -> None:
        """Warn if the ledger has rows far ahead. A few seconds are only a stream's burst."""
        far_ahead = (ledger.last_end(key) or 0) > newest.end + MAX_AHEAD_SECONDS
        if far_ahead and time.monotonic() - self._warned_at > _PRUNE_SECONDS:
            self._warned_at = time.monotonic()
            log.warning(
                "%s: the ledger keeps the rows it has for now; was the clock set back?", key
            )

    def _absent(
        self, ledger: Ledger, keys: Collection[str], kinds: Collection[SourceKind]
    ) -> list[str]:
        # A source of format 1 has no node. If another daemon has it, its next row revives it.
        known = dict.fromkeys(ledger.keys(), Registration(self._node, "live", 0))
        known |= ledger.registered()
        own = (key for key, x in known.items() if x.node == self._node and x.kind in kinds)
        return [key for key in own if key not in keys]

    def _opened(self) -> Ledger:
        if self._ledger and not self._ledger.path.exists():  # else we write to a deleted file
            self._close()
        if not self._ledger:
            self._ledger = Ledger(self._folder, write=True)
            for path in sorted(self._folder.glob(_UNSAVED)):
                self._take_over(self._ledger, path)
        return self._ledger

    def _take_over(self, ledger: Ledger, path: Path) -> None:
        try:
            unsaved = msgspec.json.decode(path.read_bytes(), type=_Unsaved)
        except (OSError, msgspec.DecodeError) as error:
            log.warning("cannot read %s: %s", path, error)
            return
        with ledger.transaction():
            self._write(ledger, unsaved.changes)
        path.unlink(missing_ok=True)
        log.info("the airtime in %s is now in the ledger", path.name)

    def _save_for_next_start(self, changes: dict[str, _Changes]) -> None:
        path = self._folder / _UNSAVED.replace("*", f"{int(time.time())}-{os.getpid()}")
        try:
            with atomic_write(path, durable=True) as file:
                file.write(msgspec.json.encode(_Unsaved(1, changes)))
            log.error("it is kept in %s, and goes into the ledger at the next start", path)
        except OSError as error:
            log.error("it is lost, because %s cannot be written: %s", path, error.strerror)

    def _close(self) -> None:
        if self._ledger:
            self._ledger.close()
            self._ledger = None


def _joined(earlier: dict[str, _Changes], later: dict[str, _Changes]) -> dict[str, _Changes]:
    none = _Changes()
    return {key: earlier.get(key, none).then(later.get(key, none)) for key in earlier | later}
