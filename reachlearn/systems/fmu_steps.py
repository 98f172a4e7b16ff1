"""The communication steps of an FMU: their size, and where they are too coarse to decide a condition."""

import math
from dataclasses import dataclass

import numpy as np

from reachlearn import limits
from reachlearn.arrays import Array
from reachlearn.config import Config
from reachlearn.errors import InputError
from reachlearn.expressions.conditions import CERTAIN

_MONITORED_STEP_COUNT = 1000  # over the horizon, when the FMU declares no step size
_MIN_MONITORED_SUBSTEPS = 4  # in each period, likewise
_SUFFICIENT_STEP_COUNT = 10_000  # over the horizon; beyond it, several declared steps are taken at once
_MAX_REFINED_INTERVALS = 200


@dataclass(frozen=True)
class StepSizes:
    """What the model description declares, in seconds."""

    fixed: float | None  # the states change only at multiples of it
    suggested: float | None  # by the default experiment
    is_variable: bool  # communication steps may differ in size

    @property
    def is_refinable(self) -> bool:
        """Whether a communication point may be added at any time."""
        return self.is_variable and not self.fixed

    def choose_horizon(self, config: Config) -> tuple[int, float]:
        """Return the number of periods and their length, which by default is a multiple of the declared step.

        Raise InputError if the config asks for states at times between two fixed steps.
        """
        assert config.system
        period, question, step_size = config.system.period, config.question, self.fixed or self.suggested
        if period:
            self._check_duration(period, "the period", ("system", "period"))
        elif question.steps and question.time:
            self._check_duration(question.time / question.steps, "time / steps", (config.kind, "steps"))
        elif question.steps and step_size:
            return question.steps, step_size
        elif question.time and step_size:
            self._check_duration(question.time, "the horizon", (config.kind, "time"))
            # FMI 2 cannot declare a fixed step, so such an FMU gives it as the step of its default experiment.
            if _is_multiple(question.time, step_size):
                count = _find_divisor(round(question.time / step_size), config.horizon[0])
                if count > limits.STEPS:
                    message = f"this is more of the FMU's steps than the limit of {limits.STEPS:,}"
                    raise InputError(message, (config.kind, "time"))
                return count, question.time / count
        return config.horizon

    def _check_duration(self, duration: float, description: str, path: tuple[str, str]) -> None:
        if self.fixed and not _is_multiple(duration, self.fixed):
            message = f"{description}, {duration:g} s, must be a multiple of the FMU's fixed step of {self.fixed:g} s"
            raise InputError(message, path)

    def count_substeps(self, period: float, period_count: int, is_monitored: bool) -> int:
        """Return the number of equal communication steps in each period."""
        step_size = self.fixed or self.suggested
        if not step_size:
            return max(_MIN_MONITORED_SUBSTEPS, math.ceil(_MONITORED_STEP_COUNT / period_count)) if is_monitored else 1
        if self.fixed and self.is_variable and not is_monitored:
            return 1
        count = round(period / step_size) if _is_multiple(period, step_size) else math.ceil(period / step_size)
        sufficient_count = max(_MIN_MONITORED_SUBSTEPS, math.ceil(_SUFFICIENT_STEP_COUNT / period_count))
        return _find_divisor(count, sufficient_count) if self.is_variable else count


def _find_divisor(count: int, minimum: int) -> int:
    """Return the smallest divisor of `count` that is at least `minimum`, or else `count`."""
    return next((divisor for divisor in range(minimum, min(count, limits.STEPS)) if count % divisor == 0), count)


def _is_multiple(duration: float, step_size: float) -> bool:
    return math.isclose(duration / step_size, round(duration / step_size), rel_tol=1e-7)


def find_unresolved_intervals(times: Array, margins: Array) -> Array:
    """Return the indexes of the intervals between `times` in which an event may have gone unseen.

    `margins` has the shape (watched, instant), and an event is a negative margin. An interval is unresolved if it is
    beside a local minimum that is smaller than the change next to it, or if it holds two events of unknown order.
    """
    has_event = ~(margins >= 0).all(0)
    last = int(has_event.argmax()) if has_event.any() else len(times) - 1
    margins = margins[:, : last + 1]
    if last == 0:
        return np.empty(0, int)
    with np.errstate(invalid="ignore"):
        changes = np.diff(margins)
    changes[~(np.abs(changes) < CERTAIN / 2)] = 0  # a condition on the clock switches on or off
    # Around instant i: the change into it, out of it, and out of the next. The ends count as minima.
    padded = np.hstack([-np.abs(changes[:, :1]), changes, np.abs(changes[:, -1:]), np.zeros((len(margins), 1))])
    before, after, following = padded[:, :-2], padded[:, 1:-1], padded[:, 2:]
    is_minimum = (before < 0) & ((after > 0) | ((after == 0) & (following > 0)))
    instants = np.flatnonzero((is_minimum & (margins > 0) & (margins < np.maximum(-before, after))).any(0))
    intervals = np.union1d(instants - 1, instants)
    if (margins[:, last] < 0).sum() > 1:
        intervals = np.union1d(intervals, [last - 1])
    return intervals[(intervals >= 0) & (intervals < last)][:_MAX_REFINED_INTERVALS]
