"""Runs a function over many items, in this process or on the workers of a Dask scheduler."""

import contextlib
import functools
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from streamgenre.errors import ClusterError, require_extra

log = logging.getLogger(__name__)

_TASKS_AHEAD = 256  # a scheduler slows down when it holds a whole library's tasks
_CONNECT_SECONDS = 10


class Executor(Protocol):
    def __call__[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item], /
    ) -> Iterator[tuple[Item, Result]]:
        """Yield each item with its result, in the order in which they finish."""


def run_locally[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[tuple[Item, Result]]:
    return ((item, function(item)) for item in items)


@contextlib.contextmanager
def open_executor(scheduler: str | None, *, if_fatal: object = None) -> Iterator[Executor]:
    """Connect to a scheduler, or run locally if there is none.

    A task whose worker dies is run again on another, so it must be safe to repeat. One that kills
    several has the result `if_fatal`, or by default ends the run.
    """
    if not scheduler:
        yield run_locally
        return
    require_extra("cluster", "distributed")
    from distributed import Client
    from distributed.comm import parse_address
    from distributed.comm.registry import get_backend

    try:
        get_backend(parse_address(scheduler)[0])  # a client would hang on a bad scheme
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(f"no Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        if not client.nthreads():
            log.warning("%s has no workers yet; waiting for one", scheduler)
        yield functools.partial(_on_cluster, client, if_fatal)


def _on_cluster[Item, Result](
    client: Any, if_fatal: Any, function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[tuple[Item, Result]]:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker, as_completed

    waiting = enumerate(items)
    running: dict[object, Item] = {}
    finishing = as_completed(loop=client.loop, with_results=True, raise_errors=False)

    def submit(count: int) -> None:
        for number, item in itertools.islice(waiting, count):
            future = client.submit(function, item, pure=False, priority=-number)
            running[future] = item
            finishing.add(future)

    submit(_TASKS_AHEAD + 2 * sum(client.nthreads().values()))
    for future, result in finishing:
        item = running.pop(future)
        try:
            yield item, result if future.status == "finished" else future.result()
        except KilledWorker:
            if if_fatal is None:
                raise ClusterError(f"several workers died on {item}") from None
            yield item, if_fatal
        except CancelledError:
            raise ClusterError("the scheduler has gone; run again to resume") from None
        submit(1)
