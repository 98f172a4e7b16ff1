"""Scorers of forward sets. They read whitened coordinates, and grow away from the samples."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from reachlearn.arrays import Array, in_blocks, squared_distances
from reachlearn.sets.algebra import Numeric
from reachlearn.sets.base import Scorer
from reachlearn.sets.gaussians import Gaussians


class Shape(Scorer):
    def exact_volume(self, level: float, size: int) -> float | None:
        """The volume of {score <= level} in `size` dimensions, where there is a closed form."""
        return None

    def cover(self, level: float, size: int) -> Gaussians:
        """Gaussians that spread over {score <= level}, to sample its volume from."""
        return Gaussians.round(np.zeros((1, size)), 1.0)

    def own_level(self, samples: Array) -> float:
        """The least level that keeps the samples it was fitted to."""
        return float(self(samples).max())


@dataclass(eq=False)
class Ellipsoid(Shape, kind="ellipsoid"):
    factor: Array

    def formula(self, x: Any, ops: Any) -> Any:
        return ops.sum((x @ self.factor) ** 2)

    def exact_volume(self, level: float, size: int) -> float:
        if level <= 0:
            return float(size == 0)
        log_ball = size / 2 * math.log(math.pi * level) - math.lgamma(size / 2 + 1)
        return float(np.exp(log_ball - np.linalg.slogdet(self.factor)[1]))

    def cover(self, level: float, size: int) -> Gaussians:
        return Gaussians(np.ones(1), np.zeros((1, size)), np.linalg.inv(self.factor @ self.factor.T)[None])


@dataclass(eq=False)
class Polytope(Shape, kind="polytope"):
    """The factor by which a polytope must be scaled about `centre` to hold the point."""

    centre: Array
    normals: Array
    unit_volume: float

    @property
    def width(self) -> int:
        return len(self.normals)

    def formula(self, x: Any, ops: Any) -> Any:
        return ops.max((x - self.centre[None]) @ self.normals.T)

    def exact_volume(self, level: float, size: int) -> float:
        return float(self.unit_volume * np.float64(max(level, 0)) ** size)


@dataclass(eq=False)
class Mixture(Shape, kind="mixture"):
    """Minus the log density of a Gaussian mixture."""

    weights: Array
    means: Array
    covariances: Array

    @cached_property
    def _gaussians(self) -> Gaussians:
        return Gaussians(self.weights, self.means, self.covariances)

    @property
    def width(self) -> int:
        return max(self._gaussians.coefficients.shape)

    def formula(self, x: Any, ops: Any) -> Any:
        return -self._gaussians.log_density(x, ops)

    def cover(self, level: float, size: int) -> Gaussians:
        return self._gaussians


@dataclass(eq=False)
class Christoffel(Shape, kind="christoffel"):
    """The log of the inverse Christoffel function. Each row of `monomials` lists the columns of [1, x] to multiply."""

    monomials: Array
    factor: Array

    @property
    def width(self) -> int:
        return len(self.monomials)

    def formula(self, x: Any, ops: Any) -> Any:
        return ops.log(ops.sum((monomial_values(x, self.monomials, ops) @ self.factor) ** 2))


def monomial_values(x: Any, monomials: Array, ops: Any = Numeric) -> Any:
    lifted = ops.join([0 * ops.sum(x) + 1, x])
    values = ops.columns(lifted, monomials[:, 0])
    for slot in monomials.T[1:]:
        values = values * ops.columns(lifted, slot)
    return values


@dataclass(eq=False)
class Neighbors(Shape, kind="neighbors"):
    """The distance to the nearest sample, so that the set is a union of balls."""

    centres: Array

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.centres)

    def formula(self, x: Any, ops: Any) -> Any:
        return ops.sqrt(-ops.max(-ops.distances(x, self.centres)))

    def __call__(self, x: Array) -> Array:
        if x.shape[1] > 6:  # where a tree is no longer quicker than a matrix product
            return in_blocks(self._nearest, x, 128)
        return self._tree.query(np.clip(np.nan_to_num(x), -1e100, 1e100))[0]

    def _nearest(self, x: Array) -> Array:
        return np.linalg.norm(x - self.centres[squared_distances(x, self.centres).argmin(1)], axis=1)

    def cover(self, level: float, size: int) -> Gaussians:
        return _around(self.centres, max(level, 1e-9) / math.sqrt(size))

    def own_level(self, samples: Array) -> float:
        return float(self._tree.query(samples, 2)[0][:, 1].max()) if len(self.centres) > 1 else 0.0


def _around(centres: Array, spread: float) -> Gaussians:
    some = centres[:: len(centres) // 256 + 1]
    gaps = np.sqrt(squared_distances(centres[:: len(centres) // 1000 + 1], some).min(1))
    return Gaussians.round(some, math.hypot(spread, float(np.mean(gaps)) / math.sqrt(centres.shape[1])))


@dataclass(eq=False)
class SeparatingKernel(Shape, kind="separating_kernel"):
    """Minus the log of F(x) = k(x)' (G + ridge I)^-1 k(x): equation (8) of Thorpe, Ortiz and Oishi (2021).

    With `low_rank`, an upper-triangular factor, F(x) = |k(x)' low_rank|^2 on fewer centres.
    """

    centres: Array  # divided by sigma
    sigma: float
    gaussian: bool  # exp(-r^2 / 2), in place of the Abel kernel exp(-r)
    ridge: float
    low_rank: Array

    def formula(self, x: Any, ops: Any) -> Any:
        exponents = kernel_exponents(x / self.sigma, self.centres, self.gaussian, ops)
        nearest = -ops.max(-exponents)
        return 2 * nearest - ops.log(ops.sum((ops.exp(nearest - exponents) @ _factor(self, np.float64)) ** 2))

    def __call__(self, x: Array) -> Array:
        factor = self._working_factor()
        return in_blocks(lambda block: self._scores(block, factor), x, 1024)

    def _working_factor(self) -> Array:
        # With a ridge near one the factor is well conditioned, and single precision gives six digits in half the time.
        return _factor(self, np.float32 if self.ridge >= 0.1 and not self.low_rank.size else np.float64)

    def _scores(self, x: Array, factor: Array) -> Array:
        from scipy.linalg import get_blas_funcs

        features = np.empty((len(x), len(factor)), factor.dtype)
        nearest, rows = np.empty(len(x)), max(8, 65_536 // len(factor))
        for start in range(0, len(x), rows):
            part = slice(start, start + rows)
            block = features[part]
            block[:] = squared_distances(x[part] / self.sigma, self.centres)
            np.multiply(block, 0.5, out=block) if self.gaussian else np.sqrt(block, out=block)
            nearest[part] = least = block.min(1)
            np.subtract(least[:, None], block, out=block)
            np.exp(np.maximum(block, -30, out=block), out=block)  # the floor keeps slow subnormal numbers out
        product = get_blas_funcs("trmm", (factor,))(1.0, factor.T, features.T, lower=True, overwrite_b=True).T
        return 2 * nearest - np.log(np.einsum("ij,ij->i", product, product), dtype=float)

    def cover(self, level: float, size: int) -> Gaussians:
        reach = math.sqrt(max(level, 0.1)) if self.gaussian else max(level, 0.1) / 2
        return _around(self.centres * self.sigma, self.sigma * reach / math.sqrt(size))

    def own_level(self, samples: Array) -> float:
        if not self.low_rank.size:  # at its own centres F has a closed form, which shows the few that may be least
            factor = self._working_factor()
            own = 1 - self.ridge + self.ridge**2 * np.einsum("ij,ij->i", factor, factor)
            samples = samples[own <= own.min() + 1e-3 * (1 + self.ridge)]
        level = float(self(samples).max())
        return level + 1e-5 * (1 + abs(level))  # past the rounding of single precision


def kernel_exponents(x: Any, centres: Array, gaussian: bool, ops: Any = Numeric) -> Any:
    squares = ops.distances(x, centres)
    return squares / 2 if gaussian else ops.sqrt(squares)


def gram(x: Array, centres: Array, gaussian: bool, kind: Any = np.float64) -> Array:
    from scipy.spatial.distance import cdist

    def rows(block: Array) -> Array:
        exponents = cdist(block, centres, "sqeuclidean").astype(kind, copy=False)
        return np.exp(-np.minimum(exponents / 2 if gaussian else np.sqrt(exponents), 36 if kind is np.float64 else 20))

    return in_blocks(rows, x, 64)


def inverse_factor(matrix: Array) -> Array:
    """The upper-triangular U with U U' = matrix^-1. It overwrites `matrix`."""
    from scipy.linalg import cholesky, get_lapack_funcs

    lower = cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return get_lapack_funcs("trtri", (lower,))(lower, lower=True, overwrite_c=True)[0].T


@lru_cache(maxsize=2)  # a tube's factors would not fit in memory together, and each is quick to make again
def _factor(shape: SeparatingKernel, kind: Any) -> Array:
    if shape.low_rank.size:
        return shape.low_rank
    matrix = gram(shape.centres, shape.centres, shape.gaussian, kind)
    matrix.flat[:: len(matrix) + 1] += shape.ridge
    factor = inverse_factor(matrix)
    factor[np.abs(factor) < 1e-20] = 0
    return factor
