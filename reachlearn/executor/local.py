"""Worker processes on this machine. A crash or a hang costs one task.

Each worker is a new interpreter. `fork` is unsafe in a process that has threads, and the `spawn` of multiprocessing
would run the user's main script again.
"""

import math
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from reachlearn.executor.base import Executor, Failure, Job, ending

_POLL_SECONDS = 0.1
_STANDARD_ERROR = 2


def _get_script_path(name: str) -> str:
    return str(Path(__file__).with_name(name))


class _Worker:
    """One process, in a process group of its own that also holds whatever the job starts."""

    def __init__(self, pickled_job: bytes, job_module: str, scratch_directory: str) -> None:
        self._connection, child_connection = Pipe()
        with child_connection:
            descriptor = child_connection.fileno()
            self.process = subprocess.Popen(
                [sys.executable, "-P", _get_script_path("worker.py"), str(descriptor)],
                stdin=subprocess.DEVNULL,
                stdout=_STANDARD_ERROR,
                pass_fds=[descriptor],
                start_new_session=True,  # Ctrl-C is for the owner to handle
            )

        self._pickled_job: bytes | None = pickled_job
        self._connection.send(([os.path.abspath(entry) for entry in sys.path], sys.argv, scratch_directory, job_module))

    def wait_until_ready(self) -> None:
        if self._pickled_job:
            self._connection.send_bytes(self._pickled_job)
            self._pickled_job = None
        self._receive_reply(None)

    def run_item(self, item: object, timeout: float | None) -> object:
        self._connection.send(item)
        return self._receive_reply(timeout)

    def _receive_reply(self, timeout: float | None) -> object:
        """Raise TimeoutError after `timeout` seconds, and EOFError if the process has exited."""
        deadline = time.monotonic() + (timeout or math.inf)
        while not self._connection.poll(min(_POLL_SECONDS, max(deadline - time.monotonic(), 0))):
            if self.process.poll() is not None:  # a child that it forked may hold the connection open
                raise EOFError
            if time.monotonic() >= deadline:
                raise TimeoutError
        return self._connection.recv()

    def kill_group(self) -> None:
        with suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> int:
        """Kill the process group, and return the worker's exit status."""
        self.kill_group()
        self._connection.close()
        return self.process.wait()


class Processes(Executor):
    """Up to `count` workers, each started when a task needs it and driven by a thread."""

    def __init__(self, pickled_job: bytes, count: int, job_module: str = Job.__module__) -> None:
        self.slots = count
        self._pickled_job, self._job_module = pickled_job, job_module
        self._threads = ThreadPoolExecutor(count)
        self._lock = threading.Lock()
        self._is_closed = False
        self._workers: set[_Worker] = set()
        self._idle_workers: SimpleQueue[_Worker] = SimpleQueue()
        self._scratch_directory = tempfile.mkdtemp(prefix="reachlearn-")  # a killed task cannot delete its files
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", _get_script_path("reaper.py"), self._scratch_directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def prestart_workers(self) -> None:
        for _ in range(min(self.slots, os.process_cpu_count() or 1)):
            self._idle_workers.put(self._start_worker())

    def submit(self, item: Any, timeout: float | None) -> Future[Any]:
        return self._threads.submit(self._run_task, item, timeout)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for worker in self._workers:
                worker.kill_group()
        self._threads.shutdown(cancel_futures=True)
        for worker in list(self._workers):
            self._stop_worker(worker)
        with self._reaper:
            pass  # closes its input, and waits for it to remove the scratch directory

    def _run_task(self, item: object, timeout: float | None) -> object:
        worker = self._take_idle_worker() or self._start_worker()
        try:
            worker.wait_until_ready()
            start = time.perf_counter()
            outcome = worker.run_item(item, timeout)
            self.last_task_seconds = time.perf_counter() - start
        except (EOFError, ConnectionError, TimeoutError) as error:
            status = self._stop_worker(worker)
            if isinstance(error, TimeoutError):
                return Failure(f"timed out after {timeout:g} s")
            return Failure(f"the process crashed ({ending(status)})")
        self._idle_workers.put(worker)
        return outcome

    def _take_idle_worker(self) -> _Worker | None:
        with suppress(Empty):
            while (worker := self._idle_workers.get_nowait()).process.poll() is not None:
                self._stop_worker(worker)
            return worker
        return None

    def _start_worker(self) -> _Worker:
        with self._lock:
            if self._is_closed:
                raise RuntimeError("the executor is closed")
            self._workers.add(worker := _Worker(self._pickled_job, self._job_module, self._scratch_directory))
            self._notify_reaper(worker)
        return worker

    def _stop_worker(self, worker: _Worker) -> int:
        with suppress(subprocess.TimeoutExpired):  # one that is exiting keeps its own exit status
            worker.process.wait(_POLL_SECONDS)
        with self._lock:
            self._workers.remove(worker)
            status = worker.close()
            self._notify_reaper(worker)
        return status

    def _notify_reaper(self, worker: _Worker) -> None:
        assert self._reaper.stdin
        with suppress(BrokenPipeError):
            self._reaper.stdin.write(b"%d\n" % worker.process.pid)
