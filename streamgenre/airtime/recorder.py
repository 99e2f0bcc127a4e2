"""Writes the ledger from a thread of its own, so that a slow or full disk stops nothing else."""

import logging
import sqlite3
import threading
import time
from pathlib import Path

from streamgenre.airtime.ledger import DAY, FILE_NAME, Ledger
from streamgenre.analysis.segments import Segment, extend
from streamgenre.errors import LedgerError

log = logging.getLogger(__name__)

FLUSH_SECONDS = 5.0
MAX_PENDING_PER_SOURCE = 5_000  # some days of radio

_PRUNE_SECONDS = 3600


class Recorder:
    def __init__(self, folder: Path, retention_days: int) -> None:
        self.retention_days = retention_days
        self.ok = True
        self._folder = folder
        self._ledger: Ledger | None = None
        self._pending: dict[str, list[Segment]] = {}
        self._pruned_at = -float("inf")
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="ledger", daemon=True)
        self._thread.start()

    def add(self, source: str, segment: Segment) -> None:
        with self._lock:
            own = self._pending.setdefault(source, [])
            extend(own, segment)
            del own[:-MAX_PENDING_PER_SOURCE]

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(0.7)

    def _run(self) -> None:
        self._flush()
        while not self._stopping.wait(FLUSH_SECONDS):
            self._flush()
        self._flush()
        self._close()

    def _flush(self) -> None:
        with self._lock:
            batch, self._pending = self._pending, {}
        try:
            if self._ledger and not self._ledger.path.exists():  # else we write to a deleted file
                self._close()
            self._ledger = self._ledger or Ledger(self._folder, write=True)
            self._ledger.add(batch)
            batch = {}
            if self.retention_days and time.monotonic() - self._pruned_at > _PRUNE_SECONDS:
                self._ledger.forget_before(time.time() - self.retention_days * DAY)
                self._pruned_at = time.monotonic()
        except (OSError, sqlite3.Error, LedgerError) as error:
            if self.ok:
                path = self._folder / FILE_NAME
                log.error("cannot write %s: %s; airtime is held in memory meanwhile", path, error)
            self.ok = False
            self._close()
            with self._lock:
                for source, own in batch.items():
                    self._pending[source] = own + self._pending.get(source, [])
        else:
            if not self.ok:
                log.info("the ledger is being written again")
            self.ok = True

    def _close(self) -> None:
        if self._ledger:
            self._ledger.close()
            self._ledger = None
