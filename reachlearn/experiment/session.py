"""The only way to an oracle. A batch is recorded before it is asked, and each answer as it returns.

A batch that the ledger already holds is never proposed or asked again, so resuming is running the same loop.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from reachlearn.answers import UNKNOWN, Answers, Request
from reachlearn.arrays import Array
from reachlearn.errors import RunError
from reachlearn.executor import Executor, Failure, UnpicklableJobError, open_executor
from reachlearn.experiment.interrupts import Interrupts
from reachlearn.experiment.jobs import Apply, OracleJob
from reachlearn.experiment.outage import FAILURE_LIMIT, FailureMonitor
from reachlearn.experiment.plan import Plan
from reachlearn.oracles.manual import Manual
from reachlearn.results.journal import Journal
from reachlearn.results.ledger import GIVEN, REFERENCE, SAMPLES, WEAK, Batch, Ledger

Progress = Callable[[str, int, int], None]  # stage, done, total
_LONGEST_REASON = 4000


class Waiting(Exception):
    """A manual oracle's answers are needed."""


def _get_oracle_key(batch: Batch) -> str:
    """Return the key in `Plan.oracles` of the oracle that labels `batch`."""
    return WEAK if batch.table == WEAK else SAMPLES


class Session(ExitStack):
    def __init__(
        self, plan: Plan, ledger: Ledger, journal: Journal | None = None, progress: Progress | None = None
    ) -> None:
        super().__init__()
        self.plan, self.ledger, self.journal = plan, ledger, journal
        self.progress: Progress = progress or (lambda *_: None)
        self.interrupts = Interrupts()
        self.seconds: dict[str, float] = ledger.about["seconds"]
        self._started = time.perf_counter() - self.seconds["total"]
        self._executors: dict[str, Executor] = {}
        self._monitors: dict[str, FailureMonitor] = {}

    @property
    def elapsed(self) -> float:
        self.seconds["total"] = time.perf_counter() - self._started
        return self.seconds["total"]

    @contextmanager
    def timing(self, part: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[part] += time.perf_counter() - start

    def batch(self, table: str, role: str, number: int, propose: Callable[[], Any]) -> Batch | None:
        """The answered batch of this name. `propose` gives its points, or its points and what they are to check."""
        if (table, role, number) not in self.ledger.batches:
            proposal = propose()
            points, frozen = proposal if isinstance(proposal, tuple) else (proposal, {})
            if not len(points):
                return None
            self.add(Batch(table, role, number, self.ledger.size(table), self.plan.budget, points, frozen))
        return self.complete(self.ledger.batches[table, role, number])

    def add(self, batch: Batch) -> Batch:
        with self.interrupts.held():
            self.ledger.batches[batch.key] = batch
            if self.journal:
                self.journal.note_batch(batch)
        return batch

    def store(self, batch: Batch, rows: Array, answers: Answers) -> None:
        for row in np.flatnonzero(answers.labels == UNKNOWN):  # these hold whatever the user's code said
            answers.reasons[row] = (
                answers.reasons[row][:_LONGEST_REASON].replace("\0", " ").encode(errors="replace").decode()
            )
        with self.interrupts.held():
            batch.put(rows, answers)
            if self.journal:
                self.journal.note_answers(batch, rows, answers, self.seconds | {"total": self.elapsed})
        self.interrupts.check()

    def complete(self, batch: Batch) -> Batch:
        if batch.answered.all():
            return batch
        table = _get_oracle_key(batch)
        if isinstance(self.plan.oracles[table], Manual):
            raise Waiting
        if table not in self._monitors:
            batches = [b for b in self.ledger.batches.values() if _get_oracle_key(b) == table and b.role != GIVEN]
            self._monitors[table] = FailureMonitor(batches)
        rows = np.flatnonzero(~batch.answered)
        stage = {SAMPLES: "calls", WEAK: "weak calls", REFERENCE: "reference"}[batch.table]
        total = self.plan.budget if batch.table == SAMPLES else self.ledger.size(batch.table)
        done = self.ledger.calls(batch.table)
        self.progress(stage, done, total)
        finished_tasks: dict[int, Array] = {}  # the rows of those that ended out of order, by their first row
        position = 0
        with self.timing("evaluation" if batch.table == REFERENCE else "oracle"):
            for part, answers in self.ask(table, self._create_request(batch, rows), batch.start):
                task_rows = finished_tasks[part.indexes[0] - batch.start] = part.indexes - batch.start
                self.store(batch, task_rows, answers)
                while position < len(rows) and rows[position] in finished_tasks:
                    task_rows = finished_tasks.pop(int(rows[position]))
                    position += len(task_rows)
                    self._detect_outage(batch, task_rows, rows[position:], total)
                done += len(part)
                self.progress(stage, done, total)
        return batch

    def _create_request(self, batch: Batch, rows: Array) -> Request:
        detail = batch.table == SAMPLES or self.plan.config.forward is not None
        return Request(batch.points[rows], batch.start + rows, self._seed, batch.table, detail)

    @cached_property
    def _seed(self) -> int:
        return self.plan.seed

    def _detect_outage(self, batch: Batch, rows: Array, later_rows: Array, planned_count: int) -> None:
        """Take in the next results in order of index, and raise RunError if the oracle does not work."""
        table = _get_oracle_key(batch)
        monitor, reason = self._monitors[table], batch.answers.reasons[rows[-1]]
        monitor.record_results(batch, rows)
        if monitor.last_success is None:
            if monitor.failure_count >= min(FAILURE_LIMIT, planned_count):
                raise RunError(f"the first {monitor.failure_count} calls all failed. The last said:\n{reason}")
        elif self.plan.oracles[table].isolated and monitor.suspects_outage:
            # The failures may be those of one region, so a sample that has succeeded is evaluated again.
            request = self._create_request(monitor.last_success.batch, np.array([monitor.last_success.row]))
            if all(answers.labels[0] != UNKNOWN for _, answers in self.ask(table, request)):
                monitor.dismiss_suspicion()
                return
            batch.answered[later_rows] &= batch.answers.labels[later_rows] != UNKNOWN
            raise RunError(
                f"the oracle has stopped working: {monitor.reopen_streak() + 1} calls in a row failed, the last at a "
                f"point that had succeeded. 'reachlearn resume' repeats them. One said:\n{reason}"
            )

    def get_executor(self, table: str) -> Executor:
        """Return the executor of an oracle, which is started on first use."""
        if table not in self._executors:
            oracle, workers, job = self.plan.oracles[table], self.plan.config.workers, OracleJob(self.plan, table)
            can_run_in_process = workers == 1 and not oracle.timeout
            try:
                executor = open_executor(job, 0 if can_run_in_process and not oracle.isolated else workers)
            except UnpicklableJobError:
                if not can_run_in_process:
                    raise
                executor = open_executor(job, 0)
            self._executors[table] = self.enter_context(executor)
        return self._executors[table]

    def ask(self, table: str, request: Request, origin: int = 0) -> Iterator[tuple[Request, Answers]]:
        """Parts of the request with their answers, as they return. A part that fails is halved to find the point."""
        oracle, executor = self.plan.oracles[table], self.get_executor(table)
        groups = (request.indexes - origin) // oracle.chunk(request.detail)
        queue = deque(np.split(np.arange(len(request)), np.flatnonzero(np.diff(groups)) + 1))

        def tasks() -> Iterator[tuple[Request, float | None]]:
            while queue:
                yield request.take(queue.popleft()), oracle.timeout

        while queue:
            for part, outcome in executor.as_completed(tasks(), self.interrupts.delayed):
                self.interrupts.check()
                if not isinstance(outcome, Failure):
                    yield part, outcome
                elif len(part) == 1:
                    yield part, Answers.unknown(1, outcome.reason)
                else:
                    queue.extendleft(np.array_split(np.flatnonzero(np.isin(request.indexes, part.indexes)), 2)[::-1])

    def spread(self, task: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """Map a function of ours over the workers, keeping the order."""
        if "spread" not in self._executors:
            workers = self.plan.config.workers
            self._executors["spread"] = self.enter_context(open_executor(Apply(), 0 if workers == 1 else workers))
        results = {}
        jobs = (((task, item, index), None) for index, item in enumerate(items))
        for (*_, index), outcome in self._executors["spread"].as_completed(jobs, self.interrupts.delayed):
            if isinstance(outcome, Failure):
                raise RunError(f"a worker failed while selecting points: {outcome.reason}")
            results[index] = outcome
        return [results[index] for index in sorted(results)]
