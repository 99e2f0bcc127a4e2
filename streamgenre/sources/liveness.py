"""Decides which of a stream's audio counts as live: not what is replayed or comes too slowly."""

import itertools
from array import array
from collections import deque

import numpy as np

from streamgenre.audio.decode import Block
from streamgenre.util.arrays import Floats

_REMEMBERED_SECONDS = 3600
_MAX_OVERLAP_SECONDS = 60
_BURST_WAIT_SECONDS = 1.5  # a connection's burst is over once we have waited this long in all
_REAL_TIME_WAIT_SECONDS = 0.5
_SILENCE = 0
_FINGERPRINT_SAMPLES = 16
_WEIGHTS = np.uint64(0x9E3779B97F4A7C15) ** np.arange(1, _FINGERPRINT_SAMPLES + 1, dtype=np.uint64)

_RATE_WINDOW_SECONDS = 36
_MIN_RATE = 0.6
_RECOVERY_SECONDS = 15


class ReplayFilter:
    """Drops audio that an earlier connection has already delivered.

    A server starts each connection with a burst of its last seconds. After a short break that
    overlaps what was heard, and if the encoder has hung it is all that ever comes. Audio that
    repeats in real time is what the station plays, such as silence or a jingle. It passes, unless
    the server is frozen: it has sent the same sound, and no more, on two connections in a row.
    """

    def __init__(self) -> None:
        self._is_frozen = self._has_new_audio = False
        self._waited_seconds = 0.0
        # Each of these holds one fingerprint for each second.
        self._connection, self._last_connection = array("Q"), array("Q")
        self._recent: deque[int] = deque(maxlen=_MAX_OVERLAP_SECONDS)
        self._before_break: list[int] = []

    def accept(self, second: Block, waited_seconds: float) -> bool:
        """Whether a second is new. `waited_seconds` is how long it took to arrive."""
        samples = next((x for x in second.samples if x.any()), second.samples[0])
        fingerprint, index = _fingerprint(samples), len(self._connection)
        if index < _REMEMBERED_SECONDS:
            self._connection.append(fingerprint)
        # Only earlier waits count: the decoder holds a burst's last frames until the link ends.
        in_burst = self._waited_seconds < _BURST_WAIT_SECONDS
        if index:  # the first second also waits for the decoder to open
            self._waited_seconds += waited_seconds
        if fingerprint == _SILENCE and waited_seconds > _REAL_TIME_WAIT_SECONDS:
            in_burst = False
        is_as_last_time = fingerprint in self._last_connection[index : index + 1]
        self._is_frozen &= is_as_last_time
        if self._is_frozen or (in_burst and is_as_last_time):
            return False
        may_overlap = in_burst and index < len(self._before_break)
        if may_overlap and _contains_any(samples, self._before_break):
            return False
        self._recent.append(fingerprint)
        self._has_new_audio = True
        return True

    def end_connection(self) -> bool:
        """Prepare for the next connection. True if this one was only a replay."""
        if not (sent := self._connection):
            return False
        self._is_frozen = any(sent) and sent == self._last_connection[: len(sent)]
        if not self._is_frozen:
            self._last_connection = sent
        was_replay = self._is_frozen or not self._has_new_audio
        self._connection, self._before_break = array("Q"), list(self._recent)
        self._waited_seconds, self._has_new_audio = 0.0, False
        return was_replay


class RateCheck:
    """Notices a stream that keeps arriving much slower than real time."""

    def __init__(self) -> None:
        self._arrivals: deque[float] = deque()
        self._is_slow = False

    def accept(self, now: float) -> bool:
        """Whether a second of audio that arrives at `now` is part of a stream that keeps up."""
        arrivals, start = self._arrivals, now - _RATE_WINDOW_SECONDS
        if arrivals and arrivals[-1] < start:  # an outage is over, and says nothing of what follows
            self._forget()
        arrivals.append(now)
        while len(arrivals) > 1 and arrivals[1] <= start:
            arrivals.popleft()
        if self._is_slow:
            if sum(x > now - _RECOVERY_SECONDS for x in arrivals) >= _RECOVERY_SECONDS - 1:
                self._forget()
        elif arrivals[0] <= start:
            # One break is not slowness, so the longest wait does not count.
            waits = sorted(later - earlier for earlier, later in itertools.pairwise(arrivals))[:-1]
            self._is_slow = len(waits) < _MIN_RATE * sum(waits)
        return not self._is_slow

    def _forget(self) -> None:
        self._arrivals.clear()
        self._is_slow = False


def _hashes(samples: Floats) -> np.ndarray:
    """A hash of each run of 16 samples."""
    bits = samples.view(np.uint32).astype(np.uint64)
    return np.correlate(bits, _WEIGHTS)


def _fingerprint(samples: Floats) -> int:
    """The hash of a second's last samples, or if they are silent, of its loudest."""
    run = samples[-_FINGERPRINT_SAMPLES:]
    if not run.any():
        run = samples[int(np.abs(samples).argmax()) :][:_FINGERPRINT_SAMPLES]
    return int(_hashes(run)[0]) if run.any() else _SILENCE


def _contains_any(samples: Floats, fingerprints: list[int]) -> bool:
    """Whether a fingerprint occurs anywhere: a new connection's seconds start at other samples."""
    if not samples.any():
        return _SILENCE in fingerprints
    known = np.array([x for x in fingerprints if x != _SILENCE], np.uint64)
    return bool(np.isin(_hashes(samples), known).any())
