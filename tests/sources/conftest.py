import threading

import numpy as np
import pytest

from streamgenre.config.settings import SourceSettings
from streamgenre.sources.feed import Feed
from streamgenre.sources.stream import Stream
from tests.support.waiting import until


class Listener(Feed):
    """A feed that keeps every second and every problem."""

    def __init__(self):
        super().__init__((), lambda: None)
        self.seconds, self.problems = [], []

    def put(self, second, **_):
        self.seconds.append(second)

    def fail(self, problem):
        self.problems.append(problem)

    def first_problem(self):
        return until(lambda: self.problems)[0]

    def wait_for(self, seconds):
        until(lambda: len(self.seconds) >= seconds or self.problems)
        assert len(self.seconds) >= seconds, self.problems

    def pitches(self):
        """The loudest frequency of each second, to the nearest 100 Hz."""
        spectra = (np.abs(np.fft.rfft(second.samples[0])) for second in self.seconds)
        return [round(int(spectrum.argmax()), -2) for spectrum in spectra]


@pytest.fixture
def listen(cleanup):
    """Captures a stream in this process, without the daemon."""

    def start(address, *, fast=True, **settings):
        listener = Listener()
        cleanup.callback(listener.stop)
        stream = Stream(SourceSettings(str(address), **settings), listener, fast=fast)
        threading.Thread(target=stream.run, daemon=True).start()
        return listener

    return start
