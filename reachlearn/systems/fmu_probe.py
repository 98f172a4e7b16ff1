"""Detection of an FMU that rounds its communication step to an undeclared internal step, or ignores its size."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from reachlearn.arrays import Array

_SUBSTEP_PERTURBATION, _PERIOD_PERTURBATION = 1e-2, 1e-6  # relative
_TOLERANCE = 1e-3  # relative to each state's displacement
_MAX_CANDIDATE_COUNT = 250
_REFINEMENT_FACTOR = 17  # a prime, so that the refined step is unlikely to be a multiple of the internal step


@dataclass(frozen=True)
class StepProbe:
    """`simulate(step_size, step_count)` returns the displacement of a new instance's states, or NaN if it fails."""

    simulate: Callable[[float, int], Array]
    period: float

    def detect_rounding(self, substep_count: int) -> bool | None:
        """Return True if the result is piecewise constant in the step size, or None if the FMU rests or fails.

        A solver that uses the step size, however inaccurate it is, responds to a small change of it.
        """
        if not self._is_insensitive(self.period / substep_count, _SUBSTEP_PERTURBATION):
            return False
        displacement = self.simulate(self.period, 1)
        if not (np.isfinite(displacement).all() and displacement.any()):
            return None
        return self._is_insensitive(self.period, _PERIOD_PERTURBATION)

    def find_consistent_count(self, substep_count: int) -> int:
        """Return the largest number of substeps, up to `substep_count`, that gives the result of one whole step."""
        expected = self.simulate(self.period, 1)
        candidates = (substep_count, *range(min(substep_count - 1, _MAX_CANDIDATE_COUNT), 1, -1))
        return next((count for count in candidates if self._matches(count, expected)), 1)

    def allows_refinement(self, substep_count: int) -> bool:
        """Return True if much smaller steps give the same result, as when the FMU carries the remainder over."""
        expected = self.simulate(self.period / substep_count, substep_count)
        return self._matches(_REFINEMENT_FACTOR * substep_count, expected)

    def _is_insensitive(self, step_size: float, perturbation: float) -> bool:
        """Try both directions, since `step_size` may be at a rounding threshold."""
        expected = self.simulate(step_size, 1)
        step_sizes = (step_size * (1 + perturbation), step_size * (1 - perturbation))
        return any(np.array_equal(self.simulate(size, 1), expected, equal_nan=True) for size in step_sizes)

    def _matches(self, substep_count: int, expected: Array) -> bool:
        displacement = self.simulate(self.period / substep_count, substep_count)
        return bool(np.allclose(displacement, expected, rtol=_TOLERANCE, atol=0))
