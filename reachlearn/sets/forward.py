"""A forward set at one step: a shape in whitened coordinates, which may span fewer dimensions than the states."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from reachlearn.arrays import Array, Rng
from reachlearn.sets.algebra import Numeric
from reachlearn.sets.base import LearnedSet, Stored, Volume, wrapped
from reachlearn.sets.gaussians import narrowed_points, weighted_points
from reachlearn.sets.shapes import Shape

FLAT_ALLOWANCE = 10.0  # how far below a typical sample's score a point exactly on a flat set is
_FEWEST_HITS = 60


@dataclass(eq=False)
class Frame(Stored, kind="frame"):
    """Whitened coordinates are (x - centre) @ whitening, and x = centre + coordinates @ basis."""

    centre: Array
    whitening: Array
    basis: Array
    across: Array  # the directions in which the samples do not vary, each divided by its tolerance
    angles: Array

    @property
    def size(self) -> int:
        return len(self.basis)

    def offsets(self, x: Any, ops: Any = Numeric) -> Any:
        return wrapped(x - self.centre[None], self.angles, ops)

    def whiten(self, x: Array) -> Array:
        return self.offsets(x) @ self.whitening

    @property
    def log_cell(self) -> float:
        """The log volume, in the states' units, of a unit cube of whitened coordinates."""
        if self.size == len(self.centre):
            return float(np.linalg.slogdet(self.basis)[1])
        return float(np.log(np.abs(np.diag(np.linalg.qr(self.basis.T, "r")))).sum()) if self.size else 0.0


@dataclass(eq=False, repr=False)
class ForwardSet(LearnedSet, kind="forward"):
    names: list[str]
    frame: Frame
    shape: Shape
    offset: float = 0.0  # these two put the shape's score on a scale that all steps share
    scale: float = 1.0
    threshold: float = 0.0

    def formula(self, x: Any, ops: Any, apply: Any) -> Any:
        offsets = self.frame.offsets(x, ops)
        outlying = 0 * ops.sum(offsets)
        if self.frame.size:
            outlying = (apply(self.shape, offsets @ self.frame.whitening) - self.offset) / self.scale
        if self.frame.across.size:
            away = offsets @ self.frame.across
            outlying = ops.maximum(outlying, ops.max(ops.maximum(away, -away)) - FLAT_ALLOWANCE)
        return self.threshold - outlying

    @property
    def level(self) -> float:
        return self.offset + self.scale * self.threshold

    def volume(self) -> Volume:
        return self._volume

    @cached_property
    def _volume(self) -> Volume:
        return self.measure(np.random.default_rng(0), 40_000)

    def measure(self, rng: Rng, count: int) -> Volume:
        """The volume: in closed form, or else by importance sampling with `count` points."""
        frame = self.frame
        with np.errstate(all="ignore"):
            own = None if frame.angles.any() and frame.size else self.shape.exact_volume(self.level, frame.size)
            error = 0.0
            if own is None:
                weights = self._whitened_points(rng, count)[1]
                own = float(weights.sum())
                error = own * math.sqrt(max(float(((weights / own) ** 2).sum()) - 1 / count, 0))
            cell = np.exp(frame.log_cell)
            return Volume(own * cell, error * cell, frame.size, frame.size < len(self.names))

    def points(self, rng: Rng, count: int) -> Array:
        """Points that spread over the whole set, for drawing it. They are not uniform."""
        if not self.frame.size:
            return self.frame.centre[None]
        with np.errstate(all="ignore"):
            return self.frame.centre + self._whitened_points(rng, count)[0] @ self.frame.basis

    def _whitened_points(self, rng: Rng, count: int) -> tuple[Array, Array]:
        turns = self.frame.basis[:, self.frame.angles]

        def excess(z: Array) -> Array:
            return np.where((np.abs(z @ turns) <= np.pi).all(1), self.shape(z) - self.level, np.inf)

        def inside(z: Array) -> Array:
            return excess(z) <= 0

        cover = self.shape.cover(self.level, self.frame.size)
        points, weights = weighted_points(inside, cover, rng, count)
        if len(points) < min(_FEWEST_HITS, count / 20):
            return narrowed_points(excess, self.frame.size, rng, max(count // 4, 100))
        if _FEWEST_HITS <= len(points) < count / 20:  # the cover was too wide, but has shown where the set is
            return weighted_points(inside, cover.drawn_to(points), rng, count)
        return points, weights
