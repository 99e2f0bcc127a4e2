"""Classifies files on several cores of this machine."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import islice

from streamgenre.batch.task import Failure, Result, Task
from streamgenre.model.runtime import Model

_FILES_PER_BATCH = 2
_BATCHES_AHEAD_PER_PROCESS = 16

_model: Model


def classify_in_processes(
    task: Task, files: list[str], model: Model, count: int
) -> Iterator[Result]:
    """Yield results in the files' order. A file that kills its process fails alone."""
    remaining = deque(files)
    while remaining:
        try:
            yield from _run_pool(task, remaining, model, count)
        except BrokenProcessPool:
            # Any of the running files may be to blame, so the first one gets a try of its own.
            file = remaining.popleft()
            try:
                yield from _run_pool(task, deque([file]), model, 1)
            except BrokenProcessPool:
                yield Failure(file, "its process crashed, or was killed for lack of memory")


def _run_pool(task: Task, remaining: deque[str], model: Model, count: int) -> Iterator[Result]:
    """Take each file off `remaining` as its results are yielded."""
    size = _FILES_PER_BATCH if len(remaining) > 8 * count else 1
    # Forked workers share the loaded model, which has no threads to lose.
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start, (model,))
    waiting = iter(list(remaining))
    running: deque[Future[list[list[Result]]]] = deque()
    try:
        while remaining:
            while len(running) < _BATCHES_AHEAD_PER_PROCESS * count and (
                batch := list(islice(waiting, size))
            ):
                running.append(pool.submit(_classify, task, batch))
            for results in running.popleft().result():
                remaining.popleft()
                yield from results
    finally:
        if remaining:  # a worker may be hours from the end of its file
            for worker in multiprocessing.active_children():
                worker.kill()
        pool.shutdown(cancel_futures=True)


def _start(model: Model) -> None:
    global _model
    _model = model
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)  # they end it without a traceback
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _classify(task: Task, files: list[str]) -> list[list[Result]]:
    return [list(task.run(file, _model)) for file in files]
