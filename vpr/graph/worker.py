"""A thread that repeats one job when it is asked to, and exists only while it is."""

import threading
import time
from collections.abc import Callable

_LEAST_REST = 0.1  # Seconds between jobs.
_IDLE_REST = 8.0  # Times as long as the last job took, unless the next is urgent.
_LINGER = 10.0


class Worker:
    def __init__(self, job: Callable[[], None]) -> None:
        self._job, self._lock = job, threading.Lock()
        self._thread: threading.Thread | None = None
        self._wanted, self._urgent, self.stopped = threading.Event(), threading.Event(), False

    def ask(self, urgently: bool) -> None:
        with self._lock:
            self._wanted.set()
            if urgently:
                self._urgent.set()
            if not (self.stopped or (self._thread and self._thread.is_alive())):
                self._thread = threading.Thread(target=self._work, name="vpr-graph", daemon=True)
                self._thread.start()

    def _work(self) -> None:
        while not self.stopped:
            self._wanted.wait(_LINGER)
            with self._lock:
                if self.stopped or not self._wanted.is_set():
                    self._thread = None
                    return
                self._wanted.clear()
                self._urgent.clear()
            started = time.monotonic()
            self._job()
            rest = _IDLE_REST * (time.monotonic() - started)
            if not self.stopped:
                time.sleep(_LEAST_REST)
                self._urgent.wait(rest)

    def stop(self) -> None:
        with self._lock:
            self.stopped, thread = True, self._thread
            self._wanted.set()
            self._urgent.set()
        if thread:
            thread.join()
