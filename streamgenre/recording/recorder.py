"""Records one source's audio, in a thread of its own so that no disk holds up the analysis."""

import contextlib
import errno
import queue
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

import av
import numpy as np

from streamgenre.audio.decode import Block
from streamgenre.recording import store
from streamgenre.recording.encoding import AudioEncoder, AudioFormat
from streamgenre.recording.pruning import has_room

MAX_WAITING_SECONDS = 60

# Ogg needs no index, so a file is playable up to its last page however the daemon ends.
_FORMAT = AudioFormat(
    "audio/ogg",
    "ogg",
    "libopus",
    48_000,
    {"compression_level": "2", "frame_duration": "60", "vbr": "constrained"},
    {"page_duration": "500000", "flush_packets": "1"},
)
_RETRY_SECONDS = 5
_IDLE_SECONDS = 12  # a stream that pauses for this long has been declared lost
_STUCK_SECONDS = 10
_STEADY_SECONDS = 5


class Recorder(threading.Thread):
    """Writes a file for each hour, and a new one wherever the time jumps or the format changes.

    A replay takes the place of any earlier one that reaches past its start.
    """

    def __init__(
        self,
        root: Path,
        key: str,
        days: int,
        *,
        is_replay: bool = False,
        waits_for_disk: bool = False,
    ) -> None:
        super().__init__(name=f"recorder {key}", daemon=True)
        self.days = days
        self._root, self._key = root, key
        self._replaces_later_files, self._waits_for_disk = is_replay, waits_for_disk
        self._queue: queue.SimpleQueue[tuple[int, Block] | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(MAX_WAITING_SECONDS)
        self._encoder: AudioEncoder | None = None
        self._path = root
        self._expected: tuple[int, ...] = ()
        self._failure, self._good_seconds = "", 0
        self._retry_at = 0.0
        self._busy_since: float | None = None
        self.start()

    @property
    def problem(self) -> str:
        """Why audio is not reaching the disk, or an empty string."""
        busy_since = self._busy_since
        if busy_since is not None and time.monotonic() - busy_since > _STUCK_SECONDS:
            return "the disk does not answer"
        return self._failure

    def add(self, start: int, second: Block) -> None:
        """Queue the second of audio that begins at `start`, or drop it if too many wait."""
        waits = self._waits_for_disk and not self.problem
        if self._room.acquire(timeout=1 if waits else 0):
            self._queue.put((start, second))
        else:
            self._fail("the disk is too slow, so audio is dropped")

    def stop(self) -> None:
        """Have the thread finish what is queued, and end. `join` waits for that."""
        self._queue.put(None)

    def run(self) -> None:
        while True:
            try:
                item = self._queue.get(timeout=_IDLE_SECONDS if self._encoder else None)
            except queue.Empty:
                self._close()  # the encoder holds back the last second until then
                continue
            if item is None:
                self._close()
                return
            self._busy_since = time.monotonic()
            if self._busy_since >= self._retry_at:
                self._record(*item)
            self._busy_since = None
            self._room.release()

    def _record(self, start: int, second: Block) -> None:
        try:
            self._write(start, second)
        except (OSError, av.FFmpegError) as error:
            self._fail(f"cannot write in {self._root}: {error.strerror}")
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            self._close()
        else:
            # One write that succeeds after a failure proves little, and the alarm would flap.
            self._good_seconds += 1
            if self._good_seconds >= _STEADY_SECONDS:
                self._failure = ""

    def _write(self, start: int, second: Block) -> None:
        samples = np.clip(np.nan_to_num(second.samples), -1, 1)
        if len(samples) > 2:
            samples = samples.mean(axis=0, keepdims=True)
        form = second.sample_rate, len(samples), self.days
        continues = (start, *form) == self._expected and start % store.FILE_SECONDS
        if not (self._encoder and continues and self._path.exists()):
            self._close()
            self._encoder = self._open(start, len(samples))
        self._require_room()
        self._encoder.write(Block(samples, second.sample_rate))
        self._expected = (start + 1, *form)

    def _open(self, start: int, channels: int) -> AudioEncoder:
        store.prepare(self._root, self._key, self.days)
        folder = store.source_folder(self._root, self._key)
        if self._replaces_later_files:
            for file in store.files_in(folder, start):
                if file.start >= start:
                    store.delete(file)
            self._replaces_later_files = False
        self._require_room()
        self._path = store.create_file(folder, start)
        tags = {"title": self._key, "date": datetime.fromtimestamp(start, UTC).isoformat()}
        return AudioEncoder(f"file:{self._path}", _FORMAT, channels, tags)

    def _require_room(self) -> None:
        if not has_room(self._root):
            raise OSError(errno.ENOSPC, "the disk is nearly full")

    def _close(self) -> None:
        encoder, self._encoder = self._encoder, None
        if encoder:
            with contextlib.suppress(OSError, av.FFmpegError):
                encoder.close()
            with contextlib.suppress(OSError):
                if not self._path.stat().st_size:
                    self._path.unlink()

    def _fail(self, reason: str) -> None:
        self._failure, self._good_seconds = reason, 0
