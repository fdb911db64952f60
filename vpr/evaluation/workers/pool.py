"""Where the work runs: on local threads or, given a scheduler, on Dask's workers."""

import logging
import os
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar
from weakref import WeakSet

from threadpoolctl import threadpool_limits

from vpr.config.evaluation import EvaluationSettings
from vpr.errors import VprError, import_extra
from vpr.evaluation.workers.cache import Cache
from vpr.parallel import ahead_on, cores

Item = TypeVar("Item")
Value = TypeVar("Value")
PATIENCE = 20  # Seconds to wait for the scheduler, and then for its first worker.


class Pool:
    """`map` runs jobs on local threads, which do all the reading, writing and caching. A job hands its
    arithmetic to `compute`, so Dask's workers need no access to the files."""

    def __init__(self, settings: EvaluationSettings) -> None:
        self.threads = settings.threads or cores()
        self._client: Any = _connect(settings.scheduler) if settings.scheduler else None
        if self._client:
            # Two jobs for each remote thread: one travels while the other is computed.
            self.threads = settings.threads or max(cores(), 2 * sum(self._client.nthreads().values()))
        self._unfinished: WeakSet[Generator] = WeakSet()
        self._exit = ExitStack()
        self.cache = Cache(settings.cache_gigabytes * 1e9)
        self._exit.callback(self.cache.close)
        self._executor = self._exit.enter_context(ThreadPoolExecutor(self.threads))
        if self._client:
            self._exit.callback(self._client.close)  # First, to release the threads that wait for it.
            self._exit.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "Sending large graph")

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        for results in list(self._unfinished):
            results.close()
        self._executor.shutdown(wait=False, cancel_futures=True)
        self._exit.close()

    def map(self, job: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        """In order, and only a few items ahead of the consumer."""
        self._unfinished.add(results := ahead_on(self._executor, self.threads, job, items))
        with threadpool_limits(1, user_api="blas"):
            yield from results

    def share(self, value: Value) -> Value:
        """A stand-in for `value` in many calls of `compute`, which each worker then receives once."""
        if self._client is None:
            return value
        with self._explained():  # As a task: scattered data would be lost with the worker that holds it.
            return self._client.submit(_Constant(value), key=f"shared-{os.urandom(8).hex()}")

    def compute(self, function: Callable[..., Value], *arguments: Any) -> Value:
        if self._client is None:
            return function(*arguments)
        with self._explained():
            return self._client.submit(function, *arguments, pure=False).result()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker as error:
            raise VprError("Dask's workers keep dying; give them more memory, then run this again") from error
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, CancelledError):
                raise
            # It would log its reconnecting.
            logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
            raise VprError("the Dask scheduler went away; start it, then run this again to resume") from error


class _Constant:
    """Keeps Dask from looking inside a value for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return self.value


def _connect(address: str) -> Any:
    distributed = import_extra("distributed", "dask")
    try:
        distributed.comm.resolve_address(address)  # A client that fails on a misspelling hangs at exit.
        client = distributed.Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise VprError(f"no Dask scheduler answers at {address}; check it, as in tcp://HOST:8786") from error
    try:
        client.wait_for_workers(1, PATIENCE)
    except distributed.TimeoutError as error:
        client.close()
        raise VprError(
            f"the Dask scheduler has no workers; start some with `dask worker {address}`"
        ) from error
    return client
