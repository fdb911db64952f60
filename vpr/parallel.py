"""Spreading a stream of work over the cores."""

import os
import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextvars import ContextVar
from itertools import count
from typing import Any, TypeVar

Item = TypeVar("Item")
Made = TypeVar("Made")

BYTES_AHEAD = 1 << 30  # For all work beyond the item that is due next.
_BATCH_BYTES = 1 << 26
_SLACK = 4  # Items read beyond those being worked on, so that one slow item leaves no core idle.


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def batches(
    items: Iterable[Item], size: int, weigh: Callable[[Item], int] = lambda item: 0
) -> Iterator[list[Item]]:
    """A batch of items that weigh many bytes ends early."""
    batch, weight = [], 0
    for item in items:
        batch.append(item)
        weight += weigh(item)
        if len(batch) == size or weight >= _BATCH_BYTES:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch


class _Budget:
    """Bounds the bytes that items hold, from `reserve` until they are consumed. Items are numbered in order.

    The item that is due next never waits, so there is no deadlock, however large it is.
    """

    def __init__(self) -> None:
        self._changed, self._held = threading.Condition(), Counter[int]()
        self._due, self._closed = 0, False

    def run(self, number: int, work: Callable[..., Made], *arguments: Any) -> Made:
        token = _working_on.set((self, number))
        try:
            return work(*arguments)
        finally:
            _working_on.reset(token)

    def take(self, number: int, size: int) -> None:
        with self._changed:
            while number > self._due and self._held.total() + size > BYTES_AHEAD:
                if self._closed:
                    raise CancelledError
                self._changed.wait()
            self._held[number] += size

    def consumed(self) -> None:
        with self._changed:
            del self._held[self._due]
            self._due += 1
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()


_working_on: ContextVar[tuple[_Budget, int] | None] = ContextVar("working_on", default=None)


def reserve(size: int) -> None:
    """Call it before allocating many bytes. Work that runs ahead waits here until there is room for them."""
    if item := _working_on.get():
        item[0].take(item[1], size)


def ahead(work: Callable[[Item], Made], items: Iterable[Item]) -> Generator[Made, None, None]:
    """`map`, with one thread reading `items` and one on each core working. An error is raised in its turn.

    Close the generator to stop early: it returns once no thread is using `items` or `work`.
    """
    workers = ThreadPoolExecutor(cores())
    try:
        yield from ahead_on(workers, cores(), work, items)
    finally:
        workers.shutdown(cancel_futures=True)


def ahead_on(
    workers: Executor, threads: int, work: Callable[[Item], Made], items: Iterable[Item]
) -> Generator[Made, None, None]:
    """`ahead` on the caller's workers. Closing it does not wait for the work that they have been given."""
    remaining, reader = iter(items), ThreadPoolExecutor(1)
    budget, numbers = _Budget(), count()

    def start_next(number: int) -> Future[Made] | None:
        return next((workers.submit(budget.run, number, work, item) for item in remaining), None)

    def read_next() -> Future[Future[Made] | None]:
        number = next(numbers)
        return reader.submit(budget.run, number, start_next, number)

    try:
        pending = deque(read_next() for _ in range(threads + _SLACK))
        while started := pending.popleft().result():
            pending.append(read_next())
            yield started.result()
            del started  # It holds the result.
            budget.consumed()
    finally:
        budget.close()
        reader.shutdown(cancel_futures=True)
