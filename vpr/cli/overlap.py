"""Reading and encoding ahead of the detector, on other threads."""

import os
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Queue
from typing import TypeVar

Item = TypeVar("Item")
Made = TypeVar("Made")

_MOST_WORKERS = 4  # More would wait for the one thread that reads and the one that detects.


def ahead(
    items: Iterable[Item], work: Callable[[Item], Made]
) -> Generator[tuple[Item, "Future[Made]"], None, None]:
    """Yield each item in order with its `work` under way. A reading error is raised in its turn.

    Close the generator to stop early: it returns once no thread is using `items` or `work`.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, _MOST_WORKERS)
    queue: Queue[tuple[Item, Future[Made]] | None] = Queue(2 * workers + 2)
    stop = threading.Event()

    def read() -> None:
        try:
            for item in items:
                if stop.is_set():
                    break
                queue.put((item, pool.submit(work, item)))
        finally:
            queue.put(None)

    with ThreadPoolExecutor(workers) as pool, ThreadPoolExecutor(1) as reader:
        reading, drained = reader.submit(read), False
        try:
            yield from iter(queue.get, None)
            drained = True
            reading.result()
        finally:
            stop.set()
            while not drained and (entry := queue.get()):
                entry[1].cancel()
