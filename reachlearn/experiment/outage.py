"""Tells an oracle that does not work at all from one that fails at some points."""

import math
from dataclasses import dataclass

import numpy as np

from reachlearn.answers import UNKNOWN
from reachlearn.arrays import Array
from reachlearn.results.ledger import Batch

FAILURE_LIMIT = 10
_MAX_CHANCE_STREAK_PROBABILITY = 1e-6


@dataclass(frozen=True)
class Sample:
    batch: Batch
    row: int


class FailureMonitor:
    """Counts one oracle's consecutive unknown labels in order of index, so that `workers` has no effect."""

    def __init__(self, batches: list[Batch]) -> None:
        self.last_success: Sample | None = None
        self.failure_count = self._success_count = 0
        self._streak: list[tuple[Batch, Array]] = []
        self._streak_length = 0
        self._limit_factor = 1
        for batch in batches:
            self.record_results(batch, np.flatnonzero(batch.answered))
        self._clear_streak()

    def record_results(self, batch: Batch, rows: Array) -> None:
        """Take in the next `rows` of `batch`."""
        successes = np.flatnonzero(batch.answers.labels[rows] != UNKNOWN)
        self._success_count += len(successes)
        self.failure_count += len(rows) - len(successes)
        if len(successes):
            self.last_success = Sample(batch, int(rows[successes[-1]]))
            self._clear_streak()
            rows = rows[successes[-1] + 1 :]
        rows = rows[~batch.retried[rows]]  # these have failed before, so they are no evidence of an outage
        self._streak.append((batch, rows))
        self._streak_length += len(rows)

    @property
    def suspects_outage(self) -> bool:
        """Whether the present streak of failures is too long for the failure rate that came before it."""
        earlier_failures = self.failure_count - self._streak_length
        failure_rate = (earlier_failures + 1) / (earlier_failures + self._success_count + 2)
        # The call that confirms the outage is the last of FAILURE_LIMIT.
        limit = max(FAILURE_LIMIT - 1, math.log(_MAX_CHANCE_STREAK_PROBABILITY) / math.log(failure_rate))
        return self._streak_length >= self._limit_factor * limit

    def dismiss_suspicion(self) -> None:
        """Record that the oracle still works. The limit doubles, so that few calls go to finding that out."""
        self._limit_factor *= 2

    def reopen_streak(self) -> int:
        """Make the streak's samples pending again, since they say nothing about their points. Return their count."""
        for batch, rows in self._streak:
            batch.answered[rows] = False
        return self._streak_length

    def _clear_streak(self) -> None:
        self._streak, self._streak_length = [], 0
