"""Carries one source's audio, title and errors from its capture thread to the daemon's loop."""

import threading
import time
from collections.abc import Callable

import numpy as np

from streamgenre.audio.decode import Block
from streamgenre.audio.ring_buffer import RingBuffer
from streamgenre.errors import AudioError


class Feed:
    """A source's buffer and status, which its capture thread writes and the daemon's loop reads.

    `wake` tells the loop of news. It must not block, because a sound card's callback calls it.
    """

    def __init__(self, channels: tuple[int, ...], wake: Callable[[], None]) -> None:
        self.channels = [channel - 1 for channel in channels]
        self.stopped = threading.Event()
        self.ring: RingBuffer | None = None
        self.problem = ""
        self.title = ""
        self.ended = False
        self.live = True  # False for a file, whose end is no fault
        self.overflow_samples = 0
        self.reopenings = 0
        self._wake = wake
        self._room = threading.Event()

    def prepare(self, sample_rate: int, channels: int, seconds: int) -> None:
        """Make a ring for this format, unless the present one matches."""
        if self.channels and max(self.channels) >= channels:
            raise AudioError(f"it has {channels} channels, so no channel {max(self.channels) + 1}")
        if self.ring is None or not self._matches(self.ring, sample_rate, channels):
            self.ring = RingBuffer(sample_rate, len(self.channels) or channels, seconds)

    def _matches(self, ring: RingBuffer, sample_rate: int, channels: int) -> bool:
        return ring.fits(sample_rate, len(self.channels) or channels)

    def write(self, samples: np.ndarray) -> None:
        """Copy (channels, frames) into the ring, without waiting."""
        assert self.ring is not None
        if self.ring.write(samples[self.channels] if self.channels else samples, time.monotonic()):
            self.problem = ""
            self._wake()

    def put(self, second: Block, *, ring_seconds: int, timeout: float | None) -> None:
        """Write a decoded second, after waiting up to `timeout` (None: for ever) for room."""
        rate, channels = second.sample_rate, len(second.samples)
        while ring := self.ring:
            self._room.clear()
            # A new format needs a new ring, so the old one must empty first.
            blocked = ring.full if self._matches(ring, rate, channels) else ring.waiting
            if not blocked or self.stopped.is_set() or not self._room.wait(timeout):
                break
        self.prepare(rate, channels, ring_seconds)
        self.write(second.samples)

    def take(self) -> tuple[Block, float, int] | None:
        taken = ring.read() if (ring := self.ring) else None
        self._room.set()
        return taken

    @property
    def waiting(self) -> int:
        return ring.waiting if (ring := self.ring) else 0

    def fail(self, problem: str) -> None:
        self.problem = problem
        self._wake()

    def end(self) -> None:
        self.ended = True
        self._wake()

    def stop(self) -> None:
        self.stopped.set()
        self._room.set()
