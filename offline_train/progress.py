"""Progress bars, which are shown only on a terminal."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Value = TypeVar("Value")
Result = TypeVar("Result")


def progress[Value](
    values: Iterable[Value], title: str, total: int | None = None
) -> Iterator[Value]:
    console = Console(stderr=True)
    if console.is_terminal:
        values = track(values, title, total, console=console, transient=True)
    yield from values


def in_threads[Value, Result](
    function: Callable[[Value], Result], values: Sequence[Value], title: str
) -> list[Result]:
    """Map `function` over `values` on all cores, with a progress bar."""
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        return list(progress(pool.map(function, values), title, len(values)))
    finally:
        pool.shutdown(cancel_futures=True)
