import os
import threading

import numpy as np
import pytest

from streamgenre.analysis.analyzer import Analyzer
from streamgenre.audio.decode import Block
from streamgenre.daemon.batches import BatchAnalyser
from streamgenre.model.providers import CPU
from tests.support import audio


class Source:
    """Stands in for a monitor, with its own audio and a number of seconds that wait each time."""

    def __init__(self, model, number):
        samples = audio.demo_part(("speech", "classical", "electronic")[number % 3], 6, 16_000)
        rows = np.roll(samples, 999 * number).reshape(-1, 1, 16_000)
        self.seconds = [Block(row, 16_000) for row in rows]
        self.analyzer, self.windows, self._waiting = Analyzer(model), [], 1 + number % 4 // 2

    def take_seconds(self):
        return self.seconds[self.analyzer.end_seconds :][: self._waiting]

    def publish(self, windows):
        assert threading.current_thread() is threading.main_thread()
        self.windows += windows


@pytest.mark.parametrize(("count", "uses_workers"), [(4, False), (40, True)])
def test_each_source_gets_the_windows_that_it_would_get_alone(
    count, uses_workers, model, monkeypatch
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    sources, threads = [Source(model, number) for number in range(count)], set()
    analyser = BatchAnalyser(lambda _: threads.add(threading.current_thread()), lambda: False)
    for _ in range(3):
        analyser.run(sources, CPU)
    assert (threading.main_thread() not in threads) == uses_workers
    for number, source in enumerate(sources):
        alone = Analyzer(model).windows(source.seconds[: 3 if number % 4 < 2 else 6])
        for got, wanted in zip(source.windows, alone, strict=True):
            assert got.end_seconds == wanted.end_seconds
            assert got.genres == pytest.approx(wanted.genres, abs=1e-4)
