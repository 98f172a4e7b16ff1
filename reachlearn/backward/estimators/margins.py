"""Regression on the oracle's margin, whose zero level is the boundary."""

from typing import Any

import numpy as np

from reachlearn.arrays import Array, Rng
from reachlearn.backward.estimators.base import Estimator
from reachlearn.backward.estimators.covariance import Covariance
from reachlearn.backward.estimators.gp import MAX_INDUCING_POINTS, create_model
from reachlearn.backward.estimators.process import Climber, Posterior
from reachlearn.backward.estimators.sparse import SparsePosterior
from reachlearn.backward.model import Model, Samples
from reachlearn.backward.subsets import shuffle_stratified

_HYPERPARAMETER_ROWS = 750
_MAX_EXACT_SAMPLES = 1000  # up to it, the exact posterior of the hyperparameter rows is the model


class MarginRegression(Estimator):
    """A margin is trusted in proportion to how near zero it is, so that kinks far from the boundary do no harm.

    Past `_MAX_EXACT_SAMPLES` samples, the hyperparameters are fitted to a random subset, and a sparse posterior to all.
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._covariance = Covariance.initial(self.domain.features(self.domain.centre[None]).shape[1], 0.0)
        self._climber = Climber(self._covariance)
        self._unit, self._noise, self._floor = 0.0, 0.1, 0.01

    @staticmethod
    def applies(samples: Samples) -> bool:
        sides = (samples.margins[samples.margins > 0], samples.margins[samples.margins < 0])
        return np.isfinite(samples.margins).mean() > 0.3 and all(len(np.unique(side)) > 1 for side in sides)

    def fit(self, samples: Samples, rng: Rng) -> Model:
        known = np.isfinite(samples.margins)
        steps = 3 if self._unit else 25
        self._unit = self._unit or float(np.quantile(samples.margins[samples.margins > 0], 0.9))
        values = np.where(known, np.arcsinh(samples.margins / self._unit), samples.signs).clip(-30, 30)
        x = self.domain.features(samples.points)
        rows = np.arange(len(x))[-_HYPERPARAMETER_ROWS:]
        if len(x) > _MAX_EXACT_SAMPLES:
            rows = shuffle_stratified(samples.inside, _HYPERPARAMETER_ROWS // 4, rng)[: len(rows)]
        elif len(rows) < len(x):  # the first points keep the far field in place
            rows[:200] = np.arange(200)
        exact = self._fit_hyperparameters(x[rows], values[rows], known[rows], steps, rng)
        if len(x) <= _MAX_EXACT_SAMPLES:
            return create_model("margin", self.domain, exact, exact.left_out_mean, exact.left_out_variance)
        variances = _compute_noise_variances(values, known, self._noise, self._floor)
        random_rows: Array = rng.permutation(len(x))[:MAX_INDUCING_POINTS]
        random_points: Array = x[random_rows]
        candidates = np.vstack([x[rows], random_points])
        prior = SparsePosterior.create_prior(self._covariance, candidates, MAX_INDUCING_POINTS, 0.01 * self._floor**2)
        posterior = prior.add_sites(x, 1 / variances, values / variances)
        cavities = posterior.compute_cavities(
            posterior.project_points(x[rows]), 1 / variances[rows], values[rows] / variances[rows]
        )
        return create_model("margin", self.domain, posterior, *cavities)

    def _fit_hyperparameters(self, x: Array, values: Array, known: Array, steps: int, rng: Rng) -> Posterior:
        """Update the noise and take `steps` steps on the kernel. Return the exact posterior of these rows."""
        gram = self._covariance(x, x)

        def posterior(noise: float, floor: float) -> tuple[float, float, float, Posterior]:
            variances = _compute_noise_variances(values, known, noise, floor)
            found = Posterior.of(self._covariance, x, 1 / variances, values / variances, gram)
            total = found.left_out_variance + variances
            return float(np.sum(np.log(total) + (values - found.left_out_mean) ** 2 / total)), noise, floor, found

        change = rng.choice([0.5, 2.0])
        noise, floor = self._noise, self._floor
        trials = [
            (noise, floor),
            (np.clip(noise * change, 0.003, 0.5), floor),
            (noise, max(floor / 3, 1e-5)),
            (noise, floor * 3),
        ]
        _, self._noise, self._floor, best = min((posterior(*trial) for trial in trials), key=lambda item: item[0])
        for _ in range(steps):
            self._covariance = self._climber.step(best)
            gram = self._covariance(x, x)
            best = posterior(self._noise, self._floor)[3]
        return best


def _compute_noise_variances(values: Array, known: Array, noise: float, floor: float) -> Array:
    """`noise` is relative to each value and `floor` is absolute. A label without a margin has variance 1."""
    return floor**2 + np.where(known, noise * values, 1.0) ** 2
