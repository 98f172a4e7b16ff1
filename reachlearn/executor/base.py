"""The executor interface, and the guard that turns any fault of a task into a value."""

import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, nullcontext, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from reachlearn.errors import InputError, ReachlearnError, describe
from reachlearn.executor.pickling import ProjectPickler, find_project_modules

Tasks = Iterable[tuple[Any, float | None]]
Shield = Callable[[], AbstractContextManager[Any]]
_PACKAGE = str(Path(__file__).parents[1]) + os.sep
_WAIT_SECONDS = 0.1


class UnpicklableJobError(InputError):
    """A job refers to an object that only this process can use."""


class Job:
    """A callable that every worker holds a copy of."""

    def __call__(self, item: Any) -> Any:
        raise NotImplementedError

    def warm_up(self) -> None:
        """Slow imports and set-up, done before each item so that they do not count against a time-out."""

    def release_resources(self) -> None:
        """Undo what the job has changed in a process that outlives it."""

    def create_portable_copy(self) -> Job:
        """Return the job for a machine that does not share this one's disk."""
        return self

    def serialize(self) -> bytes:
        """Pickle the job with the user's modules that it refers to; or, if that fails, with references to them."""
        with suppress(Exception):
            return ProjectPickler(find_project_modules().values()).serialize_value(self)
        try:
            return ProjectPickler([]).serialize_value(self)
        except Exception as error:
            raise UnpicklableJobError(
                f"a callable of the config cannot be sent to a worker process ({describe(error)}); "
                "name it as file.py:function, or set 'workers: 0'"
            ) from None


@dataclass
class Failure:
    """A task that raised, crashed or ran out of time. `reason` is one line, then the user's traceback if any."""

    reason: str


def explain(error: BaseException) -> str:
    """The exception in one line, then its traceback without our own frames."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_PACKAGE)]
    frames = [frame for frame in frames if not frame.filename.startswith("<frozen")]
    if isinstance(error, ReachlearnError):
        return str(error)
    trace = ["\nTraceback (most recent call last):\n", *traceback.format_list(frames), describe(error)]
    return describe(error) + ("".join(trace) if frames else "")


def ending(status: int) -> str:
    """How a process ended, given its status or the negated signal."""
    return (status < 0 and signal.strsignal(-status)) or f"exit status {status}"


def guarded(job: Callable[[Any], Any], item: Any) -> Any:
    """Return faults as plain text, since an exception that cannot be unpickled could not be sent back."""
    try:
        return job(item)
    except KeyboardInterrupt:
        raise
    except InputError as error:
        return error
    except BaseException as error:
        return Failure(explain(error))


class Executor:
    slots = 1
    last_task_seconds: float | None = None  # without the start of its worker, where that is known

    def prestart_workers(self) -> None:
        """Start workers ahead of the first task, so that they import reachlearn while the caller does other work."""

    def submit(self, item: Any, timeout: float | None) -> Future[Any]:
        raise NotImplementedError

    def outcome(self, future: Future[Any]) -> Any:
        """The value of a finished task, which is a `Failure` if it did not work."""
        return future.result()

    def close(self) -> None:
        """Stop every task and leave no process behind."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def as_completed(self, tasks: Tasks, shield: Shield = nullcontext) -> Iterator[tuple[Any, Any]]:
        """Run (item, timeout) pairs, taking each only when there is room, and yield (item, outcome) as they end.

        `shield` holds Ctrl-C back for a moment, since one that lands among a pool's locks can leave them locked.
        """
        waiting = iter(tasks)
        running: dict[Future[Any], Any] = {}
        while True:
            with shield():
                while len(running) < self.slots and (task := next(waiting, None)):
                    running[self.submit(*task)] = task[0]
                if not running:
                    return
                done = wait(running, _WAIT_SECONDS, FIRST_COMPLETED).done
                ended = [(running.pop(future), self.outcome(future)) for future in done]
            yield from ((item, _unless_refused(outcome)) for item, outcome in ended)


class InProcess(Executor):
    def __init__(self, job: Job) -> None:
        self.job = job

    def close(self) -> None:
        self.job.release_resources()

    def as_completed(self, tasks: Tasks, shield: Shield = nullcontext) -> Iterator[tuple[Any, Any]]:
        for item, _ in tasks:
            with redirect_stdout(sys.stderr):  # standard output is for results alone
                outcome = guarded(self.job, item)
            yield item, _unless_refused(outcome)


def _unless_refused(outcome: Any) -> Any:
    if isinstance(outcome, InputError | KeyboardInterrupt):
        raise outcome
    return outcome
