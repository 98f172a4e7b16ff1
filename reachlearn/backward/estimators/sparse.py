"""A Gaussian process posterior on inducing points, whose cost is linear in the number of sites.

This is the FITC approximation (Snelson and Ghahramani, 2006). The latent function is a linear model on the inducing
points' whitened kernel features, plus independent noise with the prior variance that those features leave out.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import blas, cho_solve, lapack

from reachlearn.arrays import Array, in_blocks
from reachlearn.backward.estimators.covariance import Covariance

BLOCK_ROWS = 1000  # rows whose features are held at once
_MIN_RELATIVE_VARIANCE = 1e-13  # of the prior variance; anything smaller is rounding error


@dataclass(frozen=True)
class Projection:
    """Points in the basis of a `SparsePosterior`."""

    features: Array  # (inducing point, point)
    residual_variance: Array  # (point,)


@dataclass(frozen=True)
class SparsePosterior:
    """A Gaussian over the features' coefficients, in natural parameters. Sites are as in `Posterior`."""

    covariance: Covariance
    x: Array  # the inducing points
    gram_factor: Array  # the lower Cholesky factor of their kernel matrix
    precision: Array  # only its lower triangle is kept
    precision_factor: Array  # its lower Cholesky factor
    natural_mean: Array

    @classmethod
    def create_prior(
        cls, covariance: Covariance, candidates: Array, max_count: int, tolerance: float
    ) -> SparsePosterior:
        """Return the prior on up to `max_count` of `candidates`, chosen by a pivoted Cholesky factorisation.

        It stops once no candidate has a residual variance above `tolerance`, so near-duplicates are never chosen.
        """
        gram = covariance(candidates, candidates)
        tolerance = max(tolerance, _MIN_RELATIVE_VARIANCE * gram.diagonal().max())
        factor, pivots, rank, _ = lapack.dpstrf(gram.T, tol=tolerance, lower=True, overwrite_a=True)
        count = min(rank, max_count)
        factor, identity = np.tril(factor[:count, :count]).copy(order="F"), np.eye(count, order="F")
        return cls(covariance, candidates[pivots[:count] - 1], factor, identity, identity, np.zeros(count))

    @property
    def weights(self) -> Array:
        """The posterior mean is sum_i weights_i k(., x_i)."""
        return blas.dtrsv(self.gram_factor, self._coefficients, lower=True, trans=1)

    @property
    def _coefficients(self) -> Array:
        return cho_solve((self.precision_factor, True), self.natural_mean, check_finite=False)

    def project_points(self, x: Array) -> Projection:
        features = blas.dtrsm(1.0, self.gram_factor, self.covariance(x, self.x).T, lower=True, overwrite_b=True)
        prior = self.covariance.diagonal(x)
        residual = prior - np.einsum("ij,ij->j", features, features)
        return Projection(features, np.maximum(residual, _MIN_RELATIVE_VARIANCE * prior))

    def compute_cavities(
        self, projection: Projection, precisions: Array | float = 0.0, natural_means: Array | float = 0.0
    ) -> tuple[Array, Array]:
        """Return the latent mean and variance at each point without its own site. By default it has none."""
        whitened = blas.dtrsm(1.0, self.precision_factor, projection.features, lower=True)
        mean, variance = self._coefficients @ projection.features, np.einsum("ij,ij->j", whitened, whitened)
        attenuation = 1 / (1 + precisions * projection.residual_variance)
        remainder = np.maximum(1 - attenuation * precisions * variance, 1e-12)
        cavity_mean = (mean - attenuation * natural_means * variance) / remainder
        return cavity_mean, variance / remainder + projection.residual_variance

    def deviation(self, x: Array) -> Array:
        return in_blocks(lambda block: np.sqrt(self.compute_cavities(self.project_points(block))[1]), x, BLOCK_ROWS)

    def add_sites(self, x: Array, precisions: Array, natural_means: Array) -> SparsePosterior:
        """Return the posterior with one more site at each row of `x`."""
        precision, natural_mean = self.precision.copy(order="F"), self.natural_mean.copy()
        for start in range(0, len(x), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            projection = self.project_points(x[block])
            _accumulate_sites(precision, natural_mean, projection, precisions[block], natural_means[block])
        return self._replace_parameters(precision, natural_mean)

    def replace_sites(
        self, projection: Projection, old_sites: tuple[Array, Array], new_sites: tuple[Array, Array]
    ) -> SparsePosterior:
        """Return the posterior with `new_sites` for `old_sites`. Each is (precisions, natural means)."""
        precision, natural_mean = self.precision.copy(order="F"), self.natural_mean.copy()
        _accumulate_sites(precision, natural_mean, projection, *new_sites)
        _accumulate_sites(precision, natural_mean, projection, *old_sites, sign=-1.0)
        return self._replace_parameters(precision, natural_mean)

    def _replace_parameters(self, precision: Array, natural_mean: Array) -> SparsePosterior:
        for jitter in (0.0, 1e-13, 1e-10, 1e-7, 1e-4):
            matrix = precision.copy(order="F")
            np.fill_diagonal(matrix, (1 + jitter) * precision.diagonal())
            factor, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
            if not failed:
                break
        return replace(self, precision=precision, precision_factor=factor, natural_mean=natural_mean)


def _accumulate_sites(
    precision: Array,
    natural_mean: Array,
    projection: Projection,
    site_precisions: Array,
    site_natural_means: Array,
    sign: float = 1.0,
) -> None:
    """Add `sign` times the sites to `precision` (Fortran order, lower triangle) and `natural_mean`, in place."""
    attenuation = 1 / (1 + site_precisions * projection.residual_variance)
    natural_mean += sign * (projection.features @ (attenuation * site_natural_means))
    if len(rows := np.flatnonzero(site_precisions)):
        scaled = projection.features.T[rows] * np.sqrt(attenuation * site_precisions)[rows, None]
        blas.dsyrk(sign, scaled.T, beta=1.0, c=precision, lower=True, overwrite_c=True)
