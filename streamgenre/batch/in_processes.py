"""Files on several cores of this machine."""

import multiprocessing
import signal
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor, process

from streamgenre.batch.job import Job, Result
from streamgenre.errors import AudioError
from streamgenre.model.runtime import Model

_FILES_PER_TASK = 2
_TASKS_AHEAD_PER_PROCESS = 16

_model: Model


def in_processes(job: Job, files: list[str], model: Model, count: int) -> Iterator[Result]:
    """In the files' order. Forked workers share the loaded model, which has no threads to lose."""
    size = _FILES_PER_TASK if len(files) > 8 * count else 1
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start, (model,))
    running: deque[Future[list[Result]]] = deque()
    try:
        for start in range(0, len(files), size):
            running.append(pool.submit(_work, job, files[start : start + size]))
            if len(running) > _TASKS_AHEAD_PER_PROCESS * count:
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()
    except process.BrokenProcessPool:
        raise AudioError("a worker process was killed; --jobs 1 shows at which file") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(model: Model) -> None:
    global _model
    _model = model
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it without a traceback


def _work(job: Job, files: list[str]) -> list[Result]:
    return [result for file in files for result in job.run(file, _model)]
