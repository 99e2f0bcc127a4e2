"""Carries one source's audio, title and errors from its capture thread to the daemon's loop."""

import threading
import time
from collections import deque
from collections.abc import Callable

from streamgenre.audio.decode import Block
from streamgenre.errors import AudioError


class Feed:
    """A source's bounded queue of seconds and its status. One thread writes, and the loop reads.

    `wake` tells the loop of news. It must not block, because a sound card's callback calls it.
    """

    def __init__(self, channels: tuple[int, ...], wake: Callable[[], None]) -> None:
        self.channels = [channel - 1 for channel in channels]
        self.stopped = threading.Event()
        self.problem = ""
        self.title = ""
        self.ended = False
        self.live = True  # False for a file, whose end is no fault
        self.overflow_samples = 0
        self.reopenings = 0
        self._wake = wake
        self._seconds: deque[tuple[Block, float]] = deque()
        self._dropped_seconds = 0
        self._room = threading.Condition()

    def check_channels(self, count: int) -> None:
        """Raise unless audio with `count` channels has all those that the source wants."""
        if self.channels and max(self.channels) >= count:
            raise AudioError(f"it has {count} channels, so no channel {max(self.channels) + 1}")

    def put(self, second: Block, *, max_waiting: int, timeout: float | None) -> None:
        """Queue a second. If there is no room within `timeout` (None: ever), drop the oldest."""
        if self.channels:
            self.check_channels(len(second.samples))
            second = second._replace(samples=second.samples[self.channels])
        with self._room:
            self._room.wait_for(
                lambda: self.waiting < max_waiting or self.stopped.is_set(), timeout
            )
            if self.waiting >= max_waiting:
                self._seconds.popleft()
                self._dropped_seconds += 1
            self._seconds.append((second, time.monotonic()))
        self.problem = ""
        self._wake()

    def take(self) -> tuple[Block, float, int] | None:
        """The oldest second, when it was queued, and how many were dropped before it."""
        with self._room:
            if not self._seconds:
                return None
            self._room.notify()
            dropped, self._dropped_seconds = self._dropped_seconds, 0
            return *self._seconds.popleft(), dropped

    @property
    def waiting(self) -> int:
        return len(self._seconds)

    def fail(self, problem: str) -> None:
        self.problem = problem
        self._wake()

    def end(self) -> None:
        self.ended = True
        self._wake()

    def stop(self) -> None:
        self.stopped.set()
        with self._room:
            self._room.notify()
