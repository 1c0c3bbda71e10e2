"""A lazy `map` over worker processes."""

import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

AHEAD = 3  # items in flight for each process
IDLE_SECONDS = 60  # after which a worker exits, so that none outlives a killed command for long


def map_on_all_cores(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Results come in order, and only a few items are held at a time. The caller's main module is never imported."""
    from joblib.externals import loky

    if (cores := loky.cpu_count()) == 1:  # it counts only the cores that the job has
        yield from map(function, items)
        return
    pool = loky.ProcessPoolExecutor(
        cores, timeout=IDLE_SECONDS, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)
    )
    pending: deque[Any] = deque()
    with pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > AHEAD * cores:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
