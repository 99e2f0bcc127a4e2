"""Analyses the sources that are ready, in batches, and on several cores when there are many."""

import os
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from streamgenre.analysis.analyzer import SECONDS_PER_CALL, analyse
from streamgenre.analysis.window import Window
from streamgenre.audio.decode import Block
from streamgenre.daemon.monitor import Monitor
from streamgenre.model.providers import CUDA

_GPU_SECONDS_PER_CALL = 512
_MAX_WORKERS = 3  # the loop, which publishes under Python's global lock, keeps up with no more

Batch = dict[Monitor, list[Block]]
Results = dict[Monitor, list[Window]]


class BatchAnalyser:
    """Workers resample and run the model, which needs little of Python's global lock.

    Publishing stays in the calling thread. A few sources are analysed there too, and start no
    worker.
    """

    def __init__(self, on_duration: Callable[[float], None], stopping: Callable[[], bool]) -> None:
        self._on_duration, self._stopping = on_duration, stopping
        self._workers = min(_MAX_WORKERS, len(os.sched_getaffinity(0)))
        self._pool = ThreadPoolExecutor(self._workers, "analysis")

    def run(self, ready: Sequence[Monitor], provider: str) -> None:
        """Analyse and publish what waits. No monitor may be listed twice."""
        limit = _GPU_SECONDS_PER_CALL if provider == CUDA else SECONDS_PER_CALL
        batches = _batches((x for x in ready if not self._stopping()), limit)
        in_parallel = len(ready) > limit and self._workers > 1
        for results in self._in_workers(batches) if in_parallel else map(self._analyse, batches):
            for monitor, windows in results.items():
                monitor.publish(windows)

    def _in_workers(self, batches: Iterable[Batch]) -> Iterator[Results]:
        """Like the executor's `map`, but it takes audio only just ahead of the workers."""
        running: deque[Future[Results]] = deque()
        for batch in batches:
            running.append(self._pool.submit(self._analyse, batch))
            if len(running) > self._workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def _analyse(self, batch: Batch) -> Results:
        started = time.perf_counter()
        windows = analyse([monitor.analyzer for monitor in batch], list(batch.values()))
        self._on_duration(time.perf_counter() - started)
        return dict(zip(batch, windows, strict=True))


def _batches(ready: Iterable[Monitor], limit: int) -> Iterator[Batch]:
    """Group sources that have equally many seconds waiting, up to `limit` seconds in all."""
    by_length: defaultdict[int, Batch] = defaultdict(dict)
    for monitor in ready:
        if seconds := monitor.take_seconds():
            length = len(seconds)
            by_length[length][monitor] = seconds
            if (len(by_length[length]) + 1) * length > limit:
                yield by_length.pop(length)
    yield from by_length.values()
