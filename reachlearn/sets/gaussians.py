"""Gaussian mixtures: their density, and volumes by sampling from them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from reachlearn.arrays import Array, Rng, in_blocks, squared_distances
from reachlearn.sets.algebra import Numeric

_SCALES = np.array([0.7, 1.0, 1.4, 2.0, 3.0, 5.0, 10.0, 30.0])
_MOST_LEVELS = 40  # each keeps a quarter of the one before
_MOVES = 6


def quadratic_features(x: Any, ops: Any = Numeric) -> Any:
    """[1, x, x_i x_j for i <= j], in which every Gaussian's log density is linear."""
    rows, columns = np.triu_indices(x.shape[1])
    return ops.join([0 * ops.sum(x) + 1, x, ops.columns(x, rows) * ops.columns(x, columns)])


@dataclass(eq=False)
class Gaussians:
    weights: Array
    means: Array
    covariances: Array

    @classmethod
    def round(cls, means: Array, deviation: float) -> Gaussians:
        count, size = means.shape
        return cls(np.full(count, 1 / count), means, np.broadcast_to(deviation**2 * np.eye(size), (count, size, size)))

    def drawn_to(self, points: Array) -> Gaussians:
        """This mixture, with most of its weight moved to small Gaussians among `points`."""
        count = min(len(points) // 4, 128)
        gaps = squared_distances(points[count:], points[:count]).min(1)
        near = Gaussians.round(points[:count], max(float(np.sqrt(np.median(gaps))), 1e-6))
        weights = np.concatenate([0.8 * near.weights, 0.2 * self.weights])
        return Gaussians(weights, np.vstack([near.means, self.means]), np.vstack([near.covariances, self.covariances]))

    @cached_property
    def _log_peaks(self) -> Array:
        return np.log(self.weights) - np.linalg.slogdet(2 * np.pi * self.covariances)[1] / 2

    @cached_property
    def coefficients(self) -> Array:
        """Of each weighted component's log density, one column each."""
        precisions = np.linalg.inv(self.covariances)
        linear = np.einsum("kij,kj->ki", precisions, self.means)
        rows, columns = np.triu_indices(self.means.shape[1])
        second = precisions[:, rows, columns] * np.where(rows == columns, -0.5, -1.0)
        return np.vstack([self._log_peaks - (linear * self.means).sum(1) / 2, linear.T, second.T])

    def log_density(self, x: Any, ops: Any = Numeric) -> Any:
        terms = quadratic_features(x, ops) @ self.coefficients
        top = ops.max(terms)
        return top + ops.log(ops.sum(ops.exp(ops.maximum(terms - top, -50))))

    def draw(self, rng: Rng, scales: Array) -> Array:
        """One point per scale, from the mixture with its deviations multiplied by that scale."""
        which = rng.choice(len(self.weights), len(scales), p=self.weights / self.weights.sum())
        normal = rng.standard_normal((len(scales), self.means.shape[1])) * scales[:, None]
        factors = np.linalg.cholesky(self.covariances)
        if (factors == factors[0]).all():
            return self.means[which] + normal @ factors[0].T
        return self.means[which] + np.einsum("nij,nj->ni", factors[which], normal)

    def scaled_log_densities(self, x: Array, scales: Array) -> Array:
        """The log density at each point (rows) under each scale (columns)."""
        spread = quadratic_features(x) @ self.coefficients - self._log_peaks
        columns = []
        for scale in scales:
            terms = spread / scale**2 + self._log_peaks
            top = terms.max(1)
            total = np.exp(np.maximum(terms - top[:, None], -50).astype(np.float32)).sum(1)
            columns.append(top + np.log(total) - x.shape[1] * np.log(scale))
        return np.column_stack(columns)


def weighted_points(inside: Callable[[Array], Array], cover: Gaussians, rng: Rng, count: int) -> tuple[Array, Array]:
    """Points of a set, with weights whose sum is an unbiased estimate of its volume.

    A pilot finds which inflations of `cover` reach the set's volume, and the real draw favours those.
    """
    scales, shares = _SCALES, np.full(len(_SCALES), 1 / len(_SCALES))
    for size in (count // 4, count):
        points = cover.draw(rng, rng.choice(scales, size, p=shares))
        points = points[inside(points)]
        if not len(points):
            continue
        logs = in_blocks(lambda x, at=scales: cover.scaled_log_densities(x, at), points, 256) + np.log(shares)  # type: ignore[misc]
        top = logs.max(1, keepdims=True)
        parts = np.exp(logs - top)
        log_weights = -top[:, 0] - np.log(parts.sum(1) * size)
        usefulness = np.exp(log_weights - log_weights.max()) @ (parts / parts.sum(1, keepdims=True))
        kept = usefulness > 0.02 * usefulness.sum()
        kept[min(np.flatnonzero(kept)[-1] + 1, len(kept) - 1)] = True  # one wider than seems needed, for safety
        scales, shares = scales[kept], usefulness[kept] / usefulness.sum() + 0.1
        shares /= shares.sum()
    return points, np.exp(log_weights) if len(points) else np.empty(0)


def narrowed_points(excess: Callable[[Array], Array], size: int, rng: Rng, count: int) -> tuple[Array, Array]:
    """The same for a set {excess <= 0} that is too thin to hit, by subset simulation through ever lower levels.

    The weights are summed over the points that descend from one first draw, so that they are nearly independent.
    """

    def log_density(x: Array) -> Array:  # Student's t with two degrees of freedom, whose tails reach any far part
        constant = math.lgamma(size / 2 + 1) - size / 2 * math.log(2 * math.pi)
        return constant - (size / 2 + 1) * np.log1p(np.square(x).sum(1) / 2)

    points = rng.standard_normal((count, size)) / np.sqrt(rng.exponential(size=(count, 1)))
    scores, ancestors, share, stride = excess(points), np.arange(count), 1.0, 0.3
    for _ in range(_MOST_LEVELS):
        level = max(np.sort(scores)[count // 4], 0)
        kept = np.flatnonzero(scores <= level)
        share *= len(kept) / count
        if not level > 0:
            break
        rows = np.resize(rng.permutation(kept), count)
        points, scores, ancestors = points[rows], scores[rows], ancestors[rows]
        for _ in range(_MOVES):
            moved = points + stride * 10 ** rng.uniform(-1, 1, (count, 1)) * rng.standard_normal(points.shape)
            found = excess(moved)
            taken = (found <= level) & (rng.exponential(size=count) > log_density(points) - log_density(moved))
            points[taken], scores[taken] = moved[taken], found[taken]
            stride *= math.exp(3 * (taken.mean() - 0.35))
    else:
        return points[:0], np.empty(0)
    return points[kept], np.bincount(ancestors[kept], share / len(kept) * np.exp(-log_density(points[kept])))
