"""A daemon's access to its state directory: the ledger, the recordings and its sources' names."""

import contextlib
import errno
import fcntl
import hashlib
import os
import time
from collections.abc import Sequence
from pathlib import Path

from streamgenre.airtime.ledger import SourceKind, ledger_key
from streamgenre.airtime.source_log import SourceLog
from streamgenre.airtime.writer import LedgerWriter
from streamgenre.config.settings import SourceSettings
from streamgenre.config.values import kind_of
from streamgenre.errors import ConfigError
from streamgenre.recording.pruning import Pruner
from streamgenre.recording.recorder import Recorder
from streamgenre.recording.store import recordings_folder

_LOCK_FILE = "sources.lock"
_CLAIM_SECONDS = 2.0  # a daemon that has been told to stop is gone within this time
_CLOSE_SECONDS = 0.5
_BACKLOG_SECONDS = 5.0  # a fast replay's recorder may have a minute of audio still to encode


class Logbook:
    """Owns the ledger's writer and each source's SourceLog. Only `claim` and `stop` may block."""

    def __init__(self, folder: Path, node: str, *, fast: bool = False) -> None:
        self._folder, self._fast = folder, fast
        self._writer = LedgerWriter(folder, node)
        self._pruner = Pruner(recordings_folder(folder))
        self._sources: dict[str, SourceSettings] = {}
        self._kinds: dict[str, SourceKind] = {}
        self._logs: dict[str, SourceLog] = {}
        self._recorders: list[Recorder] = []
        self._claimed: set[str] = set()
        self._named_pipes: set[str] = set()
        self._lock_descriptor: int | None = None

    @property
    def ok(self) -> bool:
        """Whether the last write to the ledger succeeded."""
        return self._writer.ok

    def claim(self, sources: Sequence[SourceSettings]) -> None:
        """Reserve the names of the live sources. Raises ConfigError if another daemon has one."""
        # Only here may the disk be asked, because `configure` must not block.
        files = (x.input for x in sources if kind_of(x.input) == "file")
        self._named_pipes |= {path for path in files if Path(path).is_fifo()}
        deadline = time.monotonic() + _CLAIM_SECONDS
        for name in (x.name for x in sources if self._kind(x) == "live"):
            while not self._lock(name, fcntl.LOCK_EX | fcntl.LOCK_NB):
                if time.monotonic() > deadline:
                    self._release_unused_names()
                    raise ConfigError(
                        f"another daemon is logging a source named {name!r} in {self._folder}; "
                        "give this one another name, as in NAME=SOURCE, or another --state-dir"
                    )
                time.sleep(0.1)
            self._claimed.add(name)

    def configure(self, sources: Sequence[SourceSettings], retention_days: int) -> None:
        """Apply new settings, and retire the sources that they no longer name."""
        self._writer.retention_days = retention_days
        self._sources = {source.name: source for source in sources}
        before, self._kinds = self._kinds, {x.name: self._kind(x) for x in sources}
        for name in list(self._logs):
            if self._kinds.get(name) != before.get(name):
                self._logs.pop(name).end()
            else:
                self._logs[name].record(self._sources[name].record_days or 0)
        self._release_unused_names()
        # A daemon that only replays must not retire the live sources of one that is down.
        kinds = set(self._kinds.values())
        if "live" in kinds:
            kinds.add("file")
        keys = {ledger_key(name, kind) for name, kind in self._kinds.items()}
        self._writer.retire_others(keys, kinds)

    def source(self, name: str) -> SourceLog:
        """Start a new log for a configured source, and close the one that it had."""
        if name in self._logs:
            self._logs[name].close()
        settings, kind = self._sources[name], self._kinds[name]
        input_kind = kind_of(settings.input)
        self._logs[name] = source_log = SourceLog(
            name,
            kind,
            self._writer,
            self._start_recorder,
            is_card=input_kind == "card",
            is_pipe=kind == "live" and input_kind in ("stdin", "file"),
        )
        source_log.record(settings.record_days or 0)
        return source_log

    def stop(self) -> bool:
        """Finish all writing. Returns False, after logging why, if some airtime is not stored."""
        for source_log in self._logs.values():
            source_log.close()
        self._pruner.stop()
        written = self._writer.stop()
        has_backlog = any(source_log.kind == "trial" for source_log in self._logs.values())
        deadline = time.monotonic() + (_BACKLOG_SECONDS if has_backlog else _CLOSE_SECONDS)
        for recorder in self._recorders:
            recorder.join(max(0, deadline - time.monotonic()))
        return written

    def _kind(self, source: SourceSettings) -> SourceKind:
        input_kind = kind_of(source.input)
        if source.input == "demo" or (self._fast and input_kind != "card"):
            return "trial"
        return "file" if input_kind == "file" and source.input not in self._named_pipes else "live"

    def _start_recorder(self, key: str, kind: SourceKind, days: int) -> Recorder:
        # A replay at full speed would outrun the encoder, and loses nothing by waiting for it.
        is_demo = any(
            x.input == "demo" and ledger_key(x.name, kind) == key for x in self._sources.values()
        )
        recorder = Recorder(
            recordings_folder(self._folder),
            key,
            days,
            is_replay=kind != "live",
            waits_for_disk=kind == "trial" and (self._fast or not is_demo),
        )
        self._recorders = [*(x for x in self._recorders if x.is_alive()), recorder]
        return recorder

    def _release_unused_names(self) -> None:
        for name in [x for x in self._claimed if self._kinds.get(x) != "live"]:
            self._lock(name, fcntl.LOCK_UN)
            self._claimed.remove(name)

    def _lock(self, name: str, operation: int) -> bool:
        """Lock the byte of the lock file that stands for a name. False if another process has it.

        A broken disk must not stop the daemon, and the ledger refuses repeated seconds anyway.
        """
        with contextlib.suppress(OSError):
            if self._lock_descriptor is None:
                self._folder.mkdir(parents=True, exist_ok=True)
                self._lock_descriptor = os.open(
                    self._folder / _LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o666
                )
            position = int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
            try:
                fcntl.lockf(self._lock_descriptor, operation, 1, position)
            except OSError as error:
                return error.errno not in (errno.EACCES, errno.EAGAIN)
        return True
