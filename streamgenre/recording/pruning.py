"""Deletes recordings when they are too old, and the oldest ones before the disk fills."""

import heapq
import logging
import shutil
import threading
import time
from pathlib import Path

from streamgenre.recording import store
from streamgenre.util.atomic import RECORDINGS_MARKER

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 10
_DAY = 86_400
_RESERVE_SHARE, _MAX_RESERVE_BYTES = 0.05, 2 << 30
_IN_USE_SECONDS = 30
_REPEAT_LOG_SECONDS = 3600


def has_room(folder: Path) -> bool:
    """Whether to go on recording. The last quarter of the reserve is left to the ledger."""
    free, reserve = _free_and_reserve(folder)
    return free >= reserve / 4


def delete_expired(root: Path, now: float) -> None:
    """Delete each file whose whole hour is older than its source's `record_days`."""
    for folder in root.iterdir():
        if days := store.days_to_keep(folder):
            for file in store.files_in(folder):
                if store.hour_end(file.start) > now - days * _DAY:
                    break
                store.delete(file)


def make_room(root: Path, now: float) -> int:
    """Delete the oldest files of all sources until the reserve is free. Returns how many."""
    free, reserve = _free_and_reserve(root)
    if free >= reserve:
        return 0
    deleted, folders = 0, filter(store.days_to_keep, root.iterdir())  # not lost+found, for one
    for file in heapq.merge(*map(store.files_in, folders)):
        status = file.path.stat()
        if abs(now - status.st_mtime) > _IN_USE_SECONDS:
            store.delete(file)
            deleted += 1
            # Some file systems report freed space late, and all files would go meanwhile.
            free += status.st_size
            if free >= reserve:
                break
    return deleted


class Pruner:
    """A thread that prunes the recordings, if there are any."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._stopping = threading.Event()
        self._logged_at = -float("inf")
        threading.Thread(target=self._run, name="pruner", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _run(self) -> None:
        while True:
            try:
                if (self._root / RECORDINGS_MARKER).exists():
                    delete_expired(self._root, time.time())
                    if make_room(self._root, time.time()):
                        self._warn("the disk is nearly full, so the oldest recordings are deleted")
            except FileNotFoundError:
                pass  # another daemon was quicker
            except OSError as error:
                self._warn(f"cannot delete old recordings: {error}")
            if self._stopping.wait(_INTERVAL_SECONDS):
                return

    def _warn(self, message: str) -> None:
        if time.monotonic() - self._logged_at > _REPEAT_LOG_SECONDS:
            self._logged_at = time.monotonic()
            log.warning("%s: %s", self._root, message)


def _free_and_reserve(folder: Path) -> tuple[int, float]:
    usage = shutil.disk_usage(folder)
    return usage.free, min(_RESERVE_SHARE * usage.total, _MAX_RESERVE_BYTES)
