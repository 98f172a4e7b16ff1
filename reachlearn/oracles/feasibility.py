"""Feasibility of `matrix @ u + offset >= 0` within bounds on u, with infeasibility shown by a checked certificate."""

from dataclasses import dataclass

import numpy as np

from reachlearn.arrays import Array

_MAX_COEFFICIENT = 1e4  # rows are scaled down to this, since an unstable system makes them grow exponentially
_RELATIVE_ERROR = 1e-12  # allowance for rounding in a sum, relative to the sum of its terms' absolute values
_RELATIVE_RESIDUAL = 1e-9  # likewise, below which the coefficient of an unbounded variable counts as zero


@dataclass
class Inequalities:
    matrix: Array
    offset: Array
    lower_bounds: Array
    upper_bounds: Array

    def compute_margin(self, inputs: Array) -> Array:
        """Return the least row value for one input vector, or for each row of `inputs`. NaN counts as -inf."""
        with np.errstate(all="ignore"):
            return np.fmax((inputs @ self.matrix.T + self.offset).min(-1, initial=np.inf), -np.inf)

    def has_infeasible_row(self, tolerance: float) -> bool:
        """Return True if one row is below -`tolerance` everywhere within the bounds."""
        return bool((self._maximise_rows(self.matrix, self.offset) < -tolerance).any())

    def maximise_margin(self) -> tuple[Array, bool] | None:
        """Solve the linear program for the largest margin up to 1, or return None if HiGHS fails.

        Return the solution, and whether its multipliers prove that the inequalities are infeasible.
        """
        from scipy.optimize import linprog

        weights = 1 / np.maximum(np.abs(self.matrix).max(1, initial=0) / _MAX_COEFFICIENT, 1)
        result = linprog(
            np.r_[np.zeros(len(self.lower_bounds)), -1],
            np.c_[-weights[:, None] * self.matrix, np.ones(len(weights))],
            weights * self.offset,
            bounds=np.c_[np.r_[self.lower_bounds, -np.inf], np.r_[self.upper_bounds, 1]],
            options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9, "presolve": False},
        )
        if not result.success:
            return None
        inputs = np.clip(result.x[:-1], self.lower_bounds, self.upper_bounds)
        return inputs, self._is_farkas_certificate(weights * np.maximum(-result.ineqlin.marginals, 0))

    def _is_farkas_certificate(self, multipliers: Array) -> bool:
        """Return True if the sum of the rows, weighted by `multipliers`, is negative everywhere within the bounds."""
        row, magnitudes = multipliers @ self.matrix, multipliers @ np.abs(self.matrix)
        is_unbounded = np.isinf(np.where(row > 0, self.upper_bounds, self.lower_bounds))
        row[is_unbounded & (np.abs(row) <= _RELATIVE_RESIDUAL * magnitudes)] = 0
        rounding = _RELATIVE_ERROR * (magnitudes.sum() + multipliers @ np.abs(self.offset))
        return bool(self._maximise_rows(row, multipliers @ self.offset + rounding) < 0)

    def _maximise_rows(self, rows: Array, offsets: Array) -> Array:
        """Return an upper bound on each row's value within the bounds, or NaN if its data are not finite."""
        with np.errstate(all="ignore"):
            products = rows * np.where(rows > 0, self.upper_bounds, np.where(rows < 0, self.lower_bounds, 0))
            return offsets + products.sum(-1) + _RELATIVE_ERROR * (np.abs(offsets) + np.abs(products).sum(-1))
