"""Runs the analysis over files, on several cores where that pays."""

import argparse
import functools
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from streamgenre.api import classify_file, classify_windows
from streamgenre.audio.files import audio_files
from streamgenre.cli.options import settings_from
from streamgenre.cli.results import Failure, Result, write_results
from streamgenre.cli.shell import output, output_format
from streamgenre.errors import AudioError, ConfigError
from streamgenre.model.runtime import Model
from streamgenre.tables import printable

_FILES_PER_TASK = 2
_TASKS_AHEAD_PER_JOB = 16

_worker_job: Callable[[str], Iterable[Result]]


def main(options: argparse.Namespace) -> int:
    form = output_format(options)
    if form == "html" and options.windows:
        raise ConfigError("--windows has no HTML form; use --timeline")
    options.timeline |= form == "html"
    settings = settings_from(options)
    # Starting a GPU takes longer than most files do, so here `auto` means the CPU.
    on_gpu = settings.provider == "cuda"
    model = Model(settings.model, provider="cuda" if on_gpu else "cpu")
    files = [file for path in options.paths for file in _files(path)]
    if options.output and os.path.realpath(options.output) in map(os.path.realpath, files):
        raise ConfigError(f"--output would overwrite {options.output}, which is one of the inputs")

    job = functools.partial(
        _classify, model=model, windows=options.windows, timeline=options.timeline
    )
    jobs = 1 if on_gpu else min(options.jobs or len(os.sched_getaffinity(0)), len(files))
    results = _in_parallel(job, files, jobs) if jobs > 1 else (x for f in files for x in job(f))
    failed = False

    def noting_failures() -> Iterator[Result]:
        nonlocal failed
        for result in results:
            if isinstance(result, Failure):
                failed = True
                if form != "json":
                    print(printable(f"streamgenre: {result.file}: {result.error}"), file=sys.stderr)
            yield result

    with output(options) as out:
        write_results(out, noting_failures(), form, options, model.genres)
    return int(failed)


def _files(path: str) -> list[str]:
    return [*map(str, audio_files(Path(path)))] or [path] if os.path.isdir(path) else [path]


def _classify(file: str, *, model: Model, windows: bool, timeline: bool) -> Iterator[Result]:
    try:
        if os.path.isdir(file):
            raise AudioError("the folder holds no audio files, or cannot be read")
        if windows:
            yield from ((file, estimate) for estimate in classify_windows(file, model=model))
        else:
            yield classify_file(file, model=model, timeline=timeline)
    except AudioError as error:
        yield Failure(file, str(error))


def _in_parallel(
    job: Callable[[str], Iterable[Result]], files: list[str], jobs: int
) -> Iterator[Result]:
    """In the files' order. Forked workers share the loaded model, which has no threads to lose."""
    import multiprocessing
    from concurrent.futures import Future, ProcessPoolExecutor, process

    size = _FILES_PER_TASK if len(files) > 8 * jobs else 1
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _start_worker, (job,))
    running: deque[Future[list[Result]]] = deque()
    try:
        for start in range(0, len(files), size):
            running.append(pool.submit(_work, files[start : start + size]))
            if len(running) > _TASKS_AHEAD_PER_JOB * jobs:
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()
    except process.BrokenProcessPool:
        raise AudioError("a worker process was killed; --jobs 1 shows at which file") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(job: Callable[[str], Iterable[Result]]) -> None:
    global _worker_job
    _worker_job = job
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it without a traceback


def _work(files: list[str]) -> list[Result]:
    return [result for file in files for result in _worker_job(file)]
