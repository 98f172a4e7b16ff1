"""The few matrix operations that a score's formula needs, so that one formula serves NumPy and CasADi.

A value is a matrix with one row per point; in CasADi it has one row.
"""

from typing import Any

import numpy as np

from reachlearn.arrays import Array, squared_distances


class Numeric:
    exp, log, sqrt, tanh, sin, cos, floor = np.exp, np.log, np.sqrt, np.tanh, np.sin, np.cos, np.floor
    minimum, maximum, join = np.minimum, np.maximum, staticmethod(np.hstack)
    distances = staticmethod(squared_distances)

    @staticmethod
    def sum(x: Array) -> Array:
        return x @ np.ones((x.shape[1], 1))

    @staticmethod
    def max(x: Array) -> Array:
        return x.max(1, keepdims=True)

    @staticmethod
    def columns(x: Array, which: Array) -> Array:
        return np.take(x, which, 1)


class Symbolic:
    def __init__(self) -> None:
        import casadi

        self.exp, self.log, self.tanh, self.floor = casadi.exp, casadi.log, casadi.tanh, casadi.floor
        self.sin, self.cos, self.minimum, self.maximum = casadi.sin, casadi.cos, casadi.fmin, casadi.fmax
        self.sum, self.max = casadi.sum2, casadi.mmax
        self._casadi = casadi

    def sqrt(self, x: Any) -> Any:
        return self._casadi.sqrt(x + 1e-30)  # keeps derivatives finite at zero

    def join(self, parts: list[Any]) -> Any:
        return self._casadi.horzcat(*parts)

    def distances(self, x: Any, centres: Array) -> Any:
        return self._casadi.sum2((self._casadi.repmat(x, len(centres), 1) - centres) ** 2).T

    def columns(self, x: Any, which: Array) -> Any:
        return x[:, which.tolist()]
