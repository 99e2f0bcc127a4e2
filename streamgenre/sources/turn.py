"""Lets one stream decode at a time.

PyAV lets go of Python's global lock several times for each frame. When many threads then fight
for it, the analysis starves. Threads that wait here sleep instead.
"""

import threading


class Turn:
    """One thread's share in the lock. It must be given up before anything that may block."""

    _lock = threading.Lock()

    def __init__(self) -> None:
        self._held = False

    def take(self) -> None:
        self._lock.acquire()
        self._held = True

    def give_up(self) -> None:
        if self._held:
            self._held = False
            self._lock.release()
