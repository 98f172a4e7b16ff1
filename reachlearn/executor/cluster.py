"""A Dask cluster. Each of its threads drives one local worker, so crashes and time-outs act as they do locally."""

import gc
import logging
import threading
import weakref
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

import cloudpickle

from reachlearn.errors import RunError, describe, import_extra
from reachlearn.executor.base import Executor, Failure
from reachlearn.executor.local import Processes

_CONNECT_SECONDS = 10


class Cluster(Executor):
    def __init__(self, payload: bytes, address: str) -> None:
        distributed = import_extra("distributed", "dask")
        self._address = address
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise RunError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # it logs each task that we abandon
        with self._talking():
            # A task's result, unlike scattered data, is computed again when the worker that held it dies.
            self._crew = self._client.submit(_Crew, payload, pure=False)
            self._executor = self._client.get_executor(pure=False)
            self._count_slots()
        self._submitted = 0

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise RunError(f"the Dask cluster at {self._address} failed: {describe(error)}") from None

    def _count_slots(self) -> None:
        self.slots = 2 * max(1, sum(self._client.nthreads().values()))

    def submit(self, item: Any, timeout: float | None) -> Future[Any]:
        self._submitted += 1
        with self._talking():
            if self._submitted % self.slots == 0:
                self._count_slots()  # a queue may grant workers long after the run starts
            return self._executor.submit(_work, self._crew, cloudpickle.dumps(item), timeout)

    def outcome(self, future: Future[Any]) -> Any:
        with self._talking():
            if type(future.exception()).__name__ == "KilledWorker":
                return Failure("the task took down its Dask worker")
            return future.result()

    def close(self) -> None:
        self._client.close()


class _Crew:
    """A job's processes on one Dask worker. They end when Dask drops this, as it does however the client goes."""

    def __init__(self, payload: bytes) -> None:
        self.payload = payload
        self.workers: dict[int, Processes] = {}
        weakref.finalize(self, _dismiss, self.workers)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Crew, (self.payload,)


def _dismiss(workers: dict[int, Processes]) -> None:
    while workers:
        workers.popitem()[1].close()
    _collect_pools()


def _collect_pools() -> None:
    """Dask's profiler calls sys._current_frames, and a collection within that call holds a lock that threads need.

    If it then closes an old pool's pipes while a new pool starts its threads, the whole worker deadlocks.
    """
    gc.collect()


def _work(crew: _Crew, item: bytes, timeout: float | None) -> Any:
    from distributed import get_worker

    host, thread = get_worker(), threading.get_ident()
    if thread not in crew.workers:
        _collect_pools()
        crew.workers[thread] = Processes(crew.payload, 1)
    worker, task = crew.workers[thread], host.state.tasks.get(host.get_current_task())
    future: Any = worker.submit(cloudpickle.loads(item), timeout)
    while not future.done():
        if task is None or task.state == "cancelled":  # Dask itself lets a task that nobody wants run on
            crew.workers.pop(thread).close()
            return Failure("the run was stopped")
        with suppress(TimeoutError):
            future.exception(0.2)
    return worker.outcome(future)
