"""Spreading a stream of work over the cores."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Made = TypeVar("Made")

_SLACK = 4  # Items read beyond those being worked on, so that one slow item leaves no core idle.


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def ahead(work: Callable[[Item], Made], items: Iterable[Item]) -> Generator[Made, None, None]:
    """`map`, with one thread reading `items` and one on each core working. An error is raised in its turn.

    Close the generator to stop early: it returns once no thread is using `items` or `work`.
    """
    remaining, workers, reader = iter(items), ThreadPoolExecutor(cores()), ThreadPoolExecutor(1)

    def start_next() -> Future[Made] | None:
        return next((workers.submit(work, item) for item in remaining), None)

    try:
        pending = deque(reader.submit(start_next) for _ in range(cores() + _SLACK))
        while started := pending.popleft().result():
            pending.append(reader.submit(start_next))
            yield started.result()
    finally:
        reader.shutdown(cancel_futures=True)
        workers.shutdown(cancel_futures=True)
