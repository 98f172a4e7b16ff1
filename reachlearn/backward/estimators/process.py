"""A Gaussian process with one Gaussian site per answer, and its hyperparameters' climb up the evidence."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from reachlearn.arrays import Array, in_blocks
from reachlearn.backward.estimators.covariance import AMPLITUDES, STRENGTH, Covariance


@dataclass
class Posterior:
    """The latent function, given sites of precision `precisions` whose means are `pulls / precisions`."""

    covariance: Covariance
    x: Array
    root: Array  # of the precisions
    lower: Array  # the inverse Cholesky factor of I + root K root
    weights: Array
    left_out_mean: Array  # at each point, from all the other sites
    left_out_variance: Array

    @classmethod
    def of(
        cls, covariance: Covariance, x: Array, precisions: Array, pulls: Array, gram: Array | None = None
    ) -> Posterior:
        gram = covariance(x, x) if gram is None else gram
        root = np.sqrt(precisions)
        for jitter in (1e-13, 1e-10, 1e-7, 1e-4):
            matrix = gram * root
            matrix *= root[:, None]
            matrix.flat[:: len(x) + 1] = 1 + (1 + jitter) * matrix.diagonal()
            factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
            if not failed:
                break
        lower = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        weights = root * (lower.T @ (lower @ (pulls / root)))
        kept = np.einsum("ij,ij->j", lower, lower)
        variance = np.maximum(1 / kept - 1, 1e-14) / precisions
        return cls(covariance, x, root, lower, weights, gram @ weights - variance * weights, variance)

    def deviation(self, x: Array) -> Array:
        def rows(block: Array) -> Array:
            explained = blas.dtrmm(
                1.0, self.lower, (self.covariance(block, self.x) * self.root).T, lower=True, overwrite_b=True
            )
            prior = self.covariance.diagonal(block)
            return np.sqrt(np.maximum(prior - np.einsum("ij,ij->j", explained, explained), 1e-14 * prior))

        return in_blocks(rows, x, 512)

    def evidence_gradient(self) -> Array:
        scaled = lapack.dlauum(self.lower * self.root, lower=True, overwrite_c=True)[0]
        sensitivity = np.outer(self.weights, self.weights)
        sensitivity -= scaled
        sensitivity -= scaled.T
        sensitivity.flat[:: len(scaled) + 1] += scaled.diagonal()
        return self.covariance.gradient(self.x, sensitivity) / 2


class Climber:
    """Adam on the log evidence and a weak normal prior. Its momentum carries over from one batch to the next."""

    def __init__(self, start: Covariance) -> None:
        self.prior_mean = start.parameters.copy()
        self.first, self.second = np.zeros((2, len(start.parameters)))
        self.steps = 0
        self.rates = np.full(len(start.parameters), 0.05)
        self.rates[AMPLITUDES], self.rates[STRENGTH] = 0.25, 0.6

    def step(self, posterior: Posterior, damping: float = 1.0) -> Covariance:
        covariance = posterior.covariance
        gradient = (
            posterior.evidence_gradient() - (covariance.parameters - self.prior_mean) / covariance.prior_variances
        )
        self.steps += 1
        self.first = 0.7 * self.first + 0.3 * gradient
        self.second = 0.95 * self.second + 0.05 * gradient**2
        direction = self.first / (1 - 0.7**self.steps) / (np.sqrt(self.second / (1 - 0.95**self.steps)) + 1e-6)
        parameters = covariance.parameters + damping * self.rates * np.clip(direction, -1.5, 1.5)
        parameters[AMPLITUDES] = np.minimum(parameters[AMPLITUDES], 19)  # where double precision runs out
        parameters[STRENGTH] = np.clip(parameters[STRENGTH], 0, 24)
        return Covariance(parameters, covariance.mirror)
