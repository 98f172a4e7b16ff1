"""The box that a backward set is searched in, and the unit-free coordinates that learners see."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from reachlearn.arrays import Array, Rng
from reachlearn.sets.algebra import Numeric
from reachlearn.sets.base import Stored


@dataclass(eq=False)
class Domain(Stored, kind="domain"):
    names: list[str]
    low: Array
    high: Array
    angles: Array  # one bool per name

    @property
    def size(self) -> int:
        return len(self.names)

    @property
    def centre(self) -> Array:
        return (self.low + self.high) / 2

    @property
    def half(self) -> Array:
        return (self.high - self.low) / 2

    @property
    def periodic(self) -> Array:
        """Angles whose range is a whole turn, so that its two ends meet."""
        return self.angles & (self.half > 3.13)

    def turned(self, points: Any, ops: Any = Numeric) -> Any:
        """The same points, with each angle on the turn that the domain is on."""
        if not self.angles.any():
            return points
        return points - ops.floor((points - self.centre[None]) / (2 * np.pi) + 0.5) * (2 * np.pi * self.angles[None])

    def covers(self, points: Array) -> Array:
        points = self.turned(points)
        return ((points >= self.low) & (points <= self.high)).all(1)

    def features(self, points: Any, ops: Any = Numeric) -> Any:
        """Each range scaled to [-1, 1], and each whole turn as a sine and a cosine."""
        offsets = points - self.centre[None]
        if not self.periodic.any():
            return offsets / self.half[None]
        turns = ops.columns(offsets, np.flatnonzero(self.periodic))
        straight = ops.columns(offsets / self.half[None], np.flatnonzero(~self.periodic))
        return ops.join([straight, 0.7 * ops.sin(turns), 0.7 * ops.cos(turns)])

    def from_unit(self, unit: Array) -> Array:
        """Points from coordinates in [0, 1]."""
        return np.clip(self.low + unit * (self.high - self.low), self.low, self.high)

    def uniform(self, rng: Rng, count: int) -> Array:
        return self.from_unit(rng.random((count, self.size)))

    def sobol(self, rng: Rng, count: int, skip: int = 0) -> Array:
        from scipy.stats import qmc

        return self.from_unit(qmc.Sobol(self.size, rng=rng).random_base2((count + skip).bit_length())[skip:][:count])

    def within(self, low: Array, high: Array) -> Domain:
        return Domain(self.names, np.maximum(low, self.low), np.minimum(high, self.high), self.angles)
