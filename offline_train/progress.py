"""Loops that show their progress."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from streamgenre.cli.progress import Progress


def progress[Value](values: Iterable[Value], title: str, total: int) -> Iterator[Value]:
    with contextlib.closing(Progress(total, title)) as bar:
        for value in values:
            yield value
            bar.advance()


def in_threads[Value, Result](
    function: Callable[[Value], Result], values: Sequence[Value], title: str
) -> list[Result]:
    """Map `function` over `values` on all cores, with a progress bar."""
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        return list(progress(pool.map(function, values), title, len(values)))
    finally:
        pool.shutdown(cancel_futures=True)
