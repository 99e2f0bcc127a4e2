"""Analyses the sources that are ready, in batches, and on several cores when there are many."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed

from streamgenre.analysis.analyzer import SECONDS_PER_CALL, analyse
from streamgenre.analysis.window import Window
from streamgenre.audio.decode import Block
from streamgenre.daemon.monitor import Monitor
from streamgenre.model.providers import CUDA

_GPU_SECONDS_PER_CALL = 512
_MAX_SOURCES_WITHOUT_WORKERS = 4
_MAX_WORKERS = 3  # the loop, which publishes under Python's global lock, keeps up with no more

type Batch = dict[Monitor, list[Block]]
type Results = dict[Monitor, list[Window]]


class BatchAnalyser:
    """Runs the model in worker threads, while the daemon's loop publishes and gathers more audio.

    Resampling and ONNX Runtime release Python's global lock, so the workers use other cores. A few
    sources are analysed in the loop itself, and start no thread.
    """

    def __init__(self, on_duration: Callable[[float], None]) -> None:
        self._on_duration = on_duration
        self._pool = ThreadPoolExecutor(min(_MAX_WORKERS, os.process_cpu_count() or 1), "analysis")
        self._running: set[Future[Results]] = set()

    @property
    def busy(self) -> bool:
        return bool(self._running)

    def submit(self, ready: Sequence[Monitor], provider: str) -> None:
        """Start analysing the audio that these monitors have waiting."""
        limit = _GPU_SECONDS_PER_CALL if provider == CUDA else SECONDS_PER_CALL
        for batch in _batches(ready, limit):
            if self.busy or len(ready) > _MAX_SOURCES_WITHOUT_WORKERS:
                self._running.add(self._pool.submit(self._analyse, batch))
            else:
                _publish(self._analyse(batch))

    def publish_finished(self, timeout: float | None) -> None:
        """Publish batches as the workers finish them, until none is left or `timeout` is over."""
        with contextlib.suppress(TimeoutError):
            for future in as_completed(self._running, timeout):
                self._running.remove(future)
                _publish(future.result())

    def _analyse(self, batch: Batch) -> Results:
        started = time.perf_counter()
        windows = analyse([monitor.analyzer for monitor in batch], list(batch.values()))
        self._on_duration(time.perf_counter() - started)
        return dict(zip(batch, windows, strict=True))


def _publish(results: Results) -> None:
    for monitor, windows in results.items():
        monitor.publish(windows)


def _batches(ready: Sequence[Monitor], limit: int) -> Iterator[Batch]:
    """Group sources that have equally many seconds waiting, up to `limit` seconds in all."""
    by_length: defaultdict[int, Batch] = defaultdict(dict)
    for monitor in ready:
        if seconds := monitor.take_seconds():
            length = len(seconds)
            by_length[length][monitor] = seconds
            if (len(by_length[length]) + 1) * length > limit:
                yield by_length.pop(length)
    yield from by_length.values()
