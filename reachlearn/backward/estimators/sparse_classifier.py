"""Expectation propagation over any number of labels, on a bounded number of inducing points."""

import numpy as np
from scipy.spatial import KDTree

from reachlearn.arrays import Array, Rng
from reachlearn.backward.estimators.covariance import AMPLITUDES, LENGTH, Covariance
from reachlearn.backward.estimators.probit import (
    DAMPING,
    FLIP_RATES,
    IMPLIED_PROBIT,
    NEIGHBOUR_DISTANCE,
    estimate_flip_rate,
    match_moments,
)
from reachlearn.backward.estimators.process import Posterior
from reachlearn.backward.estimators.sparse import BLOCK_ROWS, SparsePosterior

_REBUILD_GROWTH = 1.4  # in the sample count, between two choices of the inducing points
_RESIDUAL_TOLERANCE = 0.003  # of the probit noise's variance
_NOISE_FACTORS = (1.0, 0.7, 1.4)  # the changes of `noise_scale` that one sweep can make
_MIN_RELATIVE_NOISE = 1e-5  # of the prior standard deviation, where double precision runs out
_MAX_LOG_AMPLITUDE_RATIO = 4.0  # of the largest polynomial term to the Matérn term
_NEGLIGIBLE_PROBIT = 5.5  # a label whose signed cavity probit is larger gets no site
_NEIGHBOUR_COUNT = 8  # enough that noise rarely confirms a label among 100,000


class SparseClassifier:
    """Continues from an exact posterior, with its kernel. Every label keeps its site, so none is forgotten.

    The flip rate and `noise_scale`, the standard deviation of the probit noise, are still estimated.
    """

    def __init__(self, exact: Posterior, rows: Array, flip_rate: float, max_inducing_count: int) -> None:
        """`rows` are the indexes among all samples of the sites of `exact`."""
        self.flip_rate, self.noise_scale, self._max_inducing_count = flip_rate, 1.0, max_inducing_count
        self._precisions, self._natural_means, self._cavity_mean, self._cavity_variance = np.zeros((4, rows.max() + 1))
        self._precisions[rows] = exact.root**2
        self._natural_means[rows] = exact.weights + exact.root**2 * (exact.covariance(exact.x, exact.x) @ exact.weights)
        self._sample_count = self._rebuilt_at = 0
        covariance = _ensure_flexible_kernel(exact.covariance)
        prior = SparsePosterior.create_prior(covariance, exact.x, max_inducing_count, _RESIDUAL_TOLERANCE)
        self.posterior = prior.add_sites(exact.x, self._precisions[rows], self._natural_means[rows])

    def update(self, x: Array, signs: Array, rng: Rng, rebuild: bool = False) -> None:
        """Add the rows of `x` that are new. With `rebuild`, or after enough growth, revise all earlier rows too."""
        padding = (0, len(x) - len(self._precisions))
        self._precisions, self._natural_means, self._cavity_mean, self._cavity_variance = (
            np.pad(column, padding)
            for column in (self._precisions, self._natural_means, self._cavity_mean, self._cavity_variance)
        )
        self._sweep_rows(x, signs, np.arange(self._sample_count, len(x)), rng, iterations=3)
        self._sample_count = len(x)
        if rebuild or len(x) >= _REBUILD_GROWTH * self._rebuilt_at:
            self._rebuilt_at = len(x)
            self._rebuild_posterior(x, signs, rng)
            self._sweep_rows(x, signs, np.arange(len(x)), rng, iterations=1)
            self._estimate_noise(signs)

    def get_cavities(self) -> tuple[Array, Array]:
        """Return every sample's cavity mean and variance, as of the last sweep that visited it."""
        return self._cavity_mean, self._cavity_variance

    def _sweep_rows(self, x: Array, signs: Array, rows: Array, rng: Rng, iterations: int) -> None:
        """Update the sites of `rows` in random blocks, in turn: all at once, similar sites overshoot together."""
        flip_rates, (is_confirmed, is_contradicted) = np.full(len(x), self.flip_rate), np.zeros((2, len(x)), bool)
        if self.flip_rate > FLIP_RATES[0]:
            is_confirmed[rows], is_contradicted[rows] = _compare_with_neighbours(x, signs, rows)
            flip_rates[is_confirmed] = 0
        rows, scale = rng.permutation(rows), self.noise_scale
        for start in range(0, len(rows), BLOCK_ROWS):
            block = rows[start : start + BLOCK_ROWS]
            projection = self.posterior.project_points(x[block])
            for _ in range(iterations):
                old = self._precisions[block], self._natural_means[block]
                mean, variance = self.posterior.compute_cavities(projection, *old)
                precisions, natural_means, _ = match_moments(
                    mean / scale, variance / scale**2, signs[block], flip_rates[block]
                )
                has_site = signs[block] * mean < _NEGLIGIBLE_PROBIT * np.sqrt(scale**2 + variance)
                # Far from the boundary the variance is large, and one wrong label would create a component.
                has_site &= ~(is_contradicted[block] & (signs[block] * mean < 0))
                new = (
                    has_site * _apply_damping(old[0], precisions / scale**2),
                    has_site * _apply_damping(old[1], natural_means / scale),
                )
                self.posterior = self.posterior.replace_sites(projection, old, new)
                self._precisions[block], self._natural_means[block] = new
                self._cavity_mean[block], self._cavity_variance[block] = mean, variance

    def _rebuild_posterior(self, x: Array, signs: Array, rng: Rng) -> None:
        """Choose the inducing points among the present ones and the samples that the other labels do not imply."""
        probits = self._compute_signed_probits(signs, self.noise_scale)
        is_noise = (self.flip_rate > FLIP_RATES[0]) & (probits < -IMPLIED_PROBIT)
        rows = np.flatnonzero((probits < IMPLIED_PROBIT) & ~is_noise)
        # Sampling in proportion to the variance favours the regions that the present inducing points cover worst.
        keys = rng.exponential(size=len(rows)) / self._cavity_variance[rows]
        order: Array = np.argsort(keys)[: self._max_inducing_count]
        chosen_rows: Array = rows[order]
        chosen_points: Array = x[chosen_rows]
        candidates = np.vstack([self.posterior.x, chosen_points])
        tolerance = _RESIDUAL_TOLERANCE * self.noise_scale**2
        prior = SparsePosterior.create_prior(self.posterior.covariance, candidates, self._max_inducing_count, tolerance)
        rows = np.flatnonzero((self._precisions != 0) | (self._natural_means != 0))
        self.posterior = prior.add_sites(x[rows], self._precisions[rows], self._natural_means[rows])

    def _estimate_noise(self, signs: Array) -> None:
        """Set `noise_scale` and `flip_rate` to the values under which the cavities predict the labels best."""
        min_scale = _MIN_RELATIVE_NOISE * self.posterior.gram_factor[0, 0]
        scales = [max(factor * self.noise_scale, min(min_scale, self.noise_scale)) for factor in _NOISE_FACTORS]
        estimates = {scale: estimate_flip_rate(self._compute_signed_probits(signs, scale)) for scale in scales}
        self.noise_scale = max(estimates, key=lambda scale: estimates[scale][1])
        self.flip_rate = estimates[self.noise_scale][0]

    def _compute_signed_probits(self, signs: Array, noise_scale: float) -> Array:
        return signs * self._cavity_mean / np.sqrt(noise_scale**2 + self._cavity_variance)


def _apply_damping(old: Array, new: Array) -> Array:
    return old + DAMPING * (new - old)


def _ensure_flexible_kernel(covariance: Covariance) -> Covariance:
    """Return `covariance`, with its Matérn term restored if the polynomial terms have made it negligible.

    The kernel is fixed from here on. A polynomial could fit a component that is found later only by distorting
    the others.
    """
    parameters = covariance.parameters.copy()
    min_amplitude = parameters[AMPLITUDES].max() - _MAX_LOG_AMPLITUDE_RATIO
    if parameters[0] < min_amplitude:
        parameters[0], parameters[LENGTH:] = min_amplitude, Covariance.initial(covariance.size, 0.0).parameters[LENGTH:]
    return Covariance(parameters, covariance.mirror)


def _compare_with_neighbours(x: Array, signs: Array, rows: Array) -> tuple[Array, Array]:
    """Return two masks over `rows`: the labels that their nearest neighbours confirm, and those they contradict.

    Two close neighbours that agree may be a small component, so they leave a label in neither.
    """
    distances, neighbours = KDTree(x).query(x[rows], range(2, _NEIGHBOUR_COUNT + 2), eps=0.5)
    agrees = signs[neighbours] == signs[rows, None]
    supports = agrees & (distances < NEIGHBOUR_DISTANCE)
    return supports.all(1), (agrees.mean(1) <= 0.25) & ~supports[:, :2].all(1)
