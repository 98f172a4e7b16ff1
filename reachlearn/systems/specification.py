"""The target and the constraints, and the verdict on each run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from reachlearn.answers import INSIDE, OUTSIDE, UNKNOWN, Answers
from reachlearn.arrays import Array
from reachlearn.expressions import Condition, Program
from reachlearn.expressions.syntax import fold, number

Values = Mapping[str, Any]
_NAN_TARGET = "NaN in the target"


class Specification:
    def __init__(
        self, constraints: list[Condition], target: list[Condition], stop_at_target: bool, stop_at_violation: bool
    ) -> None:
        self.constraints, self.target = constraints, target
        self.stop_at_target, self.stop_at_violation = stop_at_target and bool(target), stop_at_violation
        self.constraint_margins = Program([condition.margin for condition in constraints])
        self.target_margin = Program([fold("all", [part.margin for part in target] or [number(np.inf)])])
        self.nodes = [condition.margin for condition in (*constraints, *target)]
        self.names = self.constraint_margins.names | self.target_margin.names
        self.path_names = self.names if self.stop_at_target else self.constraint_margins.names
        self.watches_path = bool(constraints) or self.stop_at_target

    def path_margins(self, values: Values, shape: tuple[int, ...], absent: Sequence[str] = ()) -> Array:
        """One row per thing to watch for along a run; it has happened where the row is negative.

        Terms that name one of `absent` do not count.
        """
        program = self.constraint_margins
        if not program.names.isdisjoint(absent):
            program = Program([fold("all", [number(np.inf), *part.without(absent)]) for part in self.constraints])
        margins = program.stacked(values, shape)
        if self.stop_at_target:
            return np.concatenate([margins, -self.target_margin.stacked(values, shape) - 1e-300])
        return margins


class Monitor:
    """Follows a batch of runs, and says which are over and how each ended."""

    def __init__(self, specification: Specification, count: int, slack: float | None = None) -> None:
        """With a `slack`, every margin grows by it, and a run goes on past a violation to find its worst."""
        self.specification = specification
        self._slack = slack or 0.0
        self._stops = specification.stop_at_violation and slack is None
        self.running = np.ones(count, bool)
        self.diverged = np.zeros(count, bool)
        self._worst = np.full(count, np.inf)
        self.grace = 0.0  # seconds that a run goes on for after a violation
        self._deadlines = np.full(count, np.inf)
        self._closest = np.full(count, -np.inf)
        self._undefined_target = np.zeros(count, bool)  # NaN at an instant where it might have ended the run
        self._violations: dict[int, str] = {}
        self._faults: dict[int, str] = {}

    def observe(self, rows: Array, values: Values, margins: Array) -> None:
        """Take in `path_margins` with the shape (watched, instant, run), instants in order of time."""
        spec = self.specification
        times = np.broadcast_to(values["t"], margins.shape[1:])
        if spec.stop_at_target:
            closeness = self._slack - margins[-1] - 1e-300
            hit = closeness >= 0
            self._closest[rows] = np.fmax(self._closest[rows], np.fmax.reduce(closeness))
            self.running[rows[hit.any(0)]] = False
            margins = np.where(np.cumsum(hit, 0) > hit, np.inf, margins[:-1])
            if (undefined := np.isnan(closeness)).any():
                violated = np.logical_or.accumulate((margins + self._slack < 0).any(0)) | (self._worst[rows] < 0)
                self._undefined_target[rows] |= (undefined & ~violated).any(0)
        if not len(margins):
            return
        if self._slack:
            margins = margins + self._slack
        worst = margins.min((0, 1))
        for column in np.flatnonzero(~(worst >= 0) & (self._worst[rows] >= 0)):
            instant, index = np.argwhere(~(margins[:, :, column].T >= 0))[0]
            row, where = rows[column], f"'{spec.constraints[index].text}' at t = {times[instant, column]:.4g}"
            if np.isnan(margins[index, instant, column]):
                self.fail(row, f"NaN in {where}")
            else:
                self._violations[row] = f"breaks {where}"
                worst[column] = np.nanmin(margins[:, :, column])
                self._deadlines[row] = times[instant, column] + self.grace if self._stops else np.inf
        self._worst[rows] = np.fmin(self._worst[rows], worst)
        self.running[rows] &= times[-1] < self._deadlines[rows]

    def has_violation(self, row: int) -> bool:
        return row in self._violations

    def fail(self, row: int, reason: str) -> None:
        self._faults.setdefault(row, reason)
        self.running[row] = False

    def diverge(self, row: int, time: float) -> None:
        self._violations.setdefault(row, f"diverges at t = {time:.4g}")
        self._worst[row] = min(self._worst[row], -np.finfo(np.float32).max)
        self.diverged[row], self.running[row] = True, False

    def verdicts(self, last: Values) -> Answers:
        """Close the runs, given the values at the last instant of each."""
        spec, count = self.specification, len(self.running)
        final = self._closest if spec.stop_at_target else spec.target_margin.stacked(last, (count,))[0] + self._slack
        answers = Answers.unknown(count, "reaches the target" if spec.target else "keeps the constraints")
        answers.margins = np.fmin(self._worst, final)
        answers.labels[:] = np.where(answers.margins >= 0, INSIDE, OUTSIDE)
        answers.margins[np.isinf(answers.margins)] = np.nan
        answers.reasons[final < 0] = "misses the target"
        faults = dict.fromkeys(np.flatnonzero(np.isnan(final)), _NAN_TARGET) | self._faults
        for row, reason in faults.items():
            answers.labels[row], answers.margins[row], answers.reasons[row] = UNKNOWN, np.nan, reason
        for row, reason in self._violations.items():
            # A backward run has failed for certain, whatever went wrong later. A forward one is still incomplete.
            if row not in self._faults or spec.stop_at_violation:
                answers.labels[row], answers.reasons[row] = OUTSIDE, reason
        # The run may have reached the target where it was NaN. Only a later hit with no violation settles that.
        for row in np.flatnonzero(self._undefined_target & (answers.labels == OUTSIDE)):
            answers.labels[row], answers.margins[row], answers.reasons[row] = UNKNOWN, np.nan, _NAN_TARGET
        return answers
