import threading

import numpy as np
import pytest

from streamgenre.analysis.analyzer import Analyzer, analyse
from streamgenre.audio.decode import Block
from streamgenre.config.load import load_settings
from streamgenre.daemon.batches import BatchAnalyser
from streamgenre.daemon.monitor import Monitor
from streamgenre.daemon.outputs import Outputs
from streamgenre.daemon.runtime_config import load_config
from streamgenre.model.providers import CPU
from streamgenre.outputs.console import Console
from tests.support import audio


class RecordingMonitor(Monitor):
    """Has its own six seconds of audio, and keeps the windows that it publishes."""

    def prepare(self, number):
        samples = audio.demo_part(("speech", "classical", "electronic")[number % 3], 6, 16_000)
        rows = np.roll(samples, 999 * number).reshape(-1, 1, 16_000)
        self.seconds, self.windows, self.fed = [Block(row, 16_000) for row in rows], [], 0
        return self

    def receive(self, count):
        for second in self.seconds[self.fed :][:count]:
            self.feed.put(second, max_waiting=8, timeout=None)
        self.fed += count

    def publish(self, windows):
        assert threading.current_thread() is threading.main_thread()
        self.windows += windows
        super().publish(windows)


@pytest.fixture
def make_monitors(tmp_path, broker, cleanup):
    def make(count, wake=lambda _: None):
        options = {"state_dir": str(tmp_path), "metrics": "127.0.0.1:0", "broker": broker.url}
        sources = [f"{number}={broker.url.replace('mqtt', 'http')}" for number in range(count)]
        config = load_config(load_settings(None, options | {"node": "test"}, sources))
        outputs = Outputs(config, Console(print_json=False), fast=True)
        outputs.configure(config)
        cleanup.callback(outputs.logbook.stop)
        numbered = enumerate(config.settings.sources)
        return [RecordingMonitor(x, config, outputs, wake).prepare(n) for n, x in numbered]

    return make


@pytest.mark.parametrize(("count", "uses_workers"), [(4, False), (40, True)])
def test_each_source_gets_the_windows_that_it_would_get_alone(
    count, uses_workers, make_monitors, model
):
    monitors, threads = make_monitors(count), set()
    analyser = BatchAnalyser(lambda _: threads.add(threading.current_thread()))
    for _ in range(3):
        for number, monitor in enumerate(monitors):
            monitor.receive(1 + number % 4 // 2)
        analyser.submit(monitors, CPU)
        analyser.publish_finished(None)
    assert (threading.main_thread() not in threads) == uses_workers
    for monitor in monitors:
        alone = Analyzer(model).windows(monitor.seconds[: monitor.fed])
        for got, wanted in zip(monitor.windows, alone, strict=True):
            assert got.end_seconds == wanted.end_seconds
            assert got.genres == pytest.approx(wanted.genres, abs=1e-4)


def test_audio_that_comes_while_a_worker_has_its_source_waits_its_turn(make_monitors, monkeypatch):
    may_finish, woken = threading.Event(), set()

    def held_up(*arguments):
        assert may_finish.wait(60)
        return analyse(*arguments)

    monkeypatch.setattr("streamgenre.daemon.batches.analyse", held_up)
    monitors, analyser = make_monitors(6, woken.add), BatchAnalyser(lambda _: None)
    for _ in range(2):
        for monitor in monitors:
            monitor.receive(1)
        analyser.submit(monitors, CPU)
        analyser.publish_finished(0.01)
    assert analyser.busy
    woken.clear()
    may_finish.set()
    analyser.publish_finished(None)
    assert [len(monitor.windows) for monitor in monitors] == [1] * 6
    assert woken == set(monitors)

    for monitor in monitors:
        monitor.feed.end()
    analyser.submit(monitors, CPU)
    assert not any(monitor.finished for monitor in monitors)
    analyser.publish_finished(None)
    assert all(x.finished and [w.end_seconds for w in x.windows] == [1, 2] for x in monitors)


def test_an_output_that_is_not_a_number_is_counted(make_monitors):
    (monitor,) = make_monitors(1)
    monitor.receive(3)
    first, _, last = analyse([monitor.analyzer], [monitor.take_seconds()])[0]
    monitor.publish([first, last])
    assert (monitor.status.audio_seconds, monitor.status.bad_values) == (2, 1)
