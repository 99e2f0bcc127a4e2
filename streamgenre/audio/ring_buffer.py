"""The bounded buffer between whatever delivers audio and the analysis."""

import threading
from collections.abc import Iterable, Iterator

import numpy as np

from streamgenre.audio.decode import Block


class RingBuffer:
    """Takes blocks of any size and gives whole seconds. When it is full, the oldest second goes.

    One thread may write while another reads. Writing allocates no buffer and waits for nothing
    longer than a copy, so it suits a sound card's callback.
    """

    def __init__(self, sample_rate: int, channels: int, seconds: int) -> None:
        self.sample_rate = sample_rate
        self.channels = channels
        self._slots = np.empty((seconds, channels, sample_rate), np.float32)
        self._times = [0.0] * seconds
        self._lock = threading.Lock()
        self._frames_written = 0
        self._seconds_gone = 0
        self._seconds_dropped = 0

    def write(self, samples: np.ndarray, now: float = 0.0) -> bool:
        """Add (channels, frames) whose last frame came at `now`. True if a second is complete."""
        rate, slots = self.sample_rate, len(self._slots)
        with self._lock:
            start, frames = 0, samples.shape[1]
            while start < frames:
                second, offset = divmod(self._frames_written, rate)
                if second - self._seconds_gone == slots:
                    self._seconds_gone += 1
                    self._seconds_dropped += 1
                count = min(rate - offset, frames - start)
                part = samples[:, start : start + count]
                self._slots[second % slots, :, offset : offset + count] = part
                start += count
                self._frames_written += count
                self._times[second % slots] = now - (frames - start) / rate
            return self.waiting > 0

    def read(self) -> tuple[Block, float, int] | None:
        """The oldest second, when its last frame came, and how many were dropped before it."""
        with self._lock:
            if not self.waiting:
                return None
            slot = self._seconds_gone % len(self._slots)
            self._seconds_gone += 1
            dropped, self._seconds_dropped = self._seconds_dropped, 0
            return Block(self._slots[slot].copy(), self.sample_rate), self._times[slot], dropped

    @property
    def waiting(self) -> int:
        return self._frames_written // self.sample_rate - self._seconds_gone

    @property
    def full(self) -> bool:
        """Whether one more second could push an unread one out."""
        return -(-self._frames_written // self.sample_rate) - self._seconds_gone >= len(self._slots)

    def fits(self, sample_rate: int, channels: int) -> bool:
        return (sample_rate, channels) == (self.sample_rate, self.channels)


class SecondCutter:
    """Cuts blocks of any size into whole seconds. A change of format starts a new second."""

    def __init__(self) -> None:
        self._ring: RingBuffer | None = None

    def cut(self, blocks: Iterable[Block]) -> Iterator[Block]:
        for block in blocks:
            samples, rate = block
            if self._ring is not None and not self._ring.fits(rate, len(samples)):
                self._ring = None
            if self._ring is None:
                if samples.shape[1] == rate:  # the decoder's usual case needs no copy
                    yield block
                    continue
                self._ring = RingBuffer(rate, len(samples), 2)
            for start in range(0, samples.shape[1], rate):
                self._ring.write(samples[:, start : start + rate])
                if second := self._ring.read():
                    yield second[0]
