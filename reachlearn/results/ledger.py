"""Every point that was proposed and every answer that came back, in batches."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reachlearn.answers import UNKNOWN, Answers
from reachlearn.arrays import Array

Key = tuple[str, str, int]
SAMPLES, WEAK, REFERENCE = "samples", "weak", "reference"
GIVEN, CHECK = "given", "check"


@dataclass
class Batch:
    table: str  # whose answers: the strong oracle's, the weak one's, or the evaluation's
    role: str  # why they were asked
    round: int
    start: int  # the index of its first point in the table
    budget: int  # the run's, when it was proposed
    points: Array
    frozen: dict[str, Array] = field(default_factory=dict)  # what a check is a check of
    answers: Answers = field(init=False)
    answered: Array = field(init=False)
    retried: Array = field(init=False)  # its first answer was unknown
    tasks: Array = field(init=False)  # the index of the first sample that was evaluated in the same call

    def __post_init__(self) -> None:
        self.answers = Answers.unknown(len(self.points))
        self.answered, self.retried = np.zeros((2, len(self.points)), bool)
        self.tasks = self.start + np.arange(len(self.points))

    def __len__(self) -> int:
        return len(self.points)

    @property
    def key(self) -> Key:
        return self.table, self.role, self.round

    @property
    def header(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("table", "role", "round", "start", "budget")}

    def put(self, rows: Array, answers: Answers) -> None:
        """Store the results of one task."""
        self.answers.put(rows, answers)
        self.answered[rows] = True
        self.tasks[rows] = self.start + rows[:1]


@dataclass
class Ledger:
    """`about` holds the run's identity, resolved config, file hashes and time spent, as plain data."""

    about: dict[str, Any]
    batches: dict[Key, Batch] = field(default_factory=dict)

    def of(self, table: str, *roles: str) -> Iterator[Batch]:
        return (batch for batch in self.batches.values() if batch.table == table and (not roles or batch.role in roles))

    def size(self, table: str) -> int:
        return sum(map(len, self.of(table)))

    def calls(self, table: str = SAMPLES) -> int:
        """The answers that were paid for."""
        return sum(int(batch.answered.sum()) for batch in self.of(table) if batch.role != GIVEN)

    def column(self, table: str, name: str, *roles: str) -> Array:
        """One of `points`, `labels`, `margins` or `reasons`, for the answered points."""
        parts = [getattr(b if name == "points" else b.answers, name)[b.answered] for b in self.of(table, *roles)]
        return np.concatenate(parts) if parts else np.empty(0)

    def reopen_unknowns(self) -> None:
        """Make the unknown answers pending again. `about` remembers which, as a stop may come before the new ones."""
        marks: dict[str, list[int]] = {}
        for batch in self.batches.values():
            again = batch.answered & (batch.answers.labels == UNKNOWN) & (batch.role != GIVEN)
            batch.answered &= ~again
            batch.retried |= again
            marks.setdefault(batch.table, []).extend((batch.start + np.flatnonzero(batch.retried)).tolist())
        self.about["retried"] = marks

    def recall_retries(self) -> None:
        for table, indexes in self.about.get("retried", {}).items():
            for batch in self.of(table):
                batch.retried |= np.isin(batch.start + np.arange(len(batch)), indexes)

    def pending(self) -> list[Batch]:
        return [batch for batch in self.batches.values() if not batch.answered.all()]
