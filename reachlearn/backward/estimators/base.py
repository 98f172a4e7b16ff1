"""The Estimator protocol for backward sets."""

from typing import Any, Literal

import numpy as np

from reachlearn.arrays import Array, Rng
from reachlearn.backward.model import Model, Motion, Samples
from reachlearn.backward.refits import select_model
from reachlearn.config import Options
from reachlearn.config.fields import Positive
from reachlearn.sets import Domain
from reachlearn.sets.base import Scorer


class EstimatorOptions(Options):
    inner: Literal["level", "cost"] = "level"
    cost: Positive = 10.0


class Estimator:
    """Fitted again after each batch, always on both classes. It may keep what helps the next fit."""

    Options: type[EstimatorOptions] = EstimatorOptions

    def __init__(self, options: Any, domain: Domain, motion: Motion | None = None) -> None:
        self.options, self.domain, self.motion = options, domain, motion

    def fit(self, samples: Samples, rng: Rng) -> Model:
        raise NotImplementedError

    def polish(self, model: Model, samples: Samples, rng: Rng) -> Model:
        """The last model, with the care that was not worth taking between batches, unless that makes it worse."""
        return select_model(model, self.fit_final(model, samples, rng), samples)

    def fit_final(self, model: Model, samples: Samples, rng: Rng) -> Model:
        """Return a more thorough fit than `model`. `samples` may have grown since the last call of `fit`."""
        return model

    def cautious(self, model: Model, samples: Samples, rng: Rng) -> tuple[Scorer, float]:
        """A scorer and threshold for when a false "inside" costs `options.cost` times a false "outside"."""
        return model.scorer, self.cautious_gap(model) - model.shift

    def cautious_gap(self, model: Model) -> float:
        """How far the score moves between even odds and odds of `options.cost` to one."""
        from scipy.special import ndtri

        return model.spread * float(ndtri(self.options.cost / (1 + self.options.cost)))

    def costs(self, samples: Samples) -> Array:
        return np.where(samples.inside, 1.0, self.options.cost)


def calibrate(scores: Array, signs: Array, shifted: bool = False) -> tuple[float, float, float]:
    """Platt scaling with a probit link, on scores that were not fitted to these labels: (spread, shift, loss)."""
    from scipy.optimize import minimize
    from scipy.special import log_ndtr

    positives, negatives = (signs > 0).sum(), (signs < 0).sum()
    unit = float(np.median(np.abs(scores))) or 1.0
    free = shifted and min(positives, negatives) >= 10
    doubt = 0.5 / (np.where(signs > 0, positives, negatives) + 2)

    def loss(parameters: Array) -> float:
        probits = np.clip(signs * (scores / unit + free * parameters[1]) / np.exp(parameters[0]), -6, 6)
        return float(-np.sum((1 - doubt) * log_ndtr(probits) + doubt * log_ndtr(-probits)) + 0.1 * parameters[1] ** 2)

    start = min(([log, 0.0] for log in np.arange(-7.0, 3.5, 0.5)), key=lambda point: loss(np.array(point)))
    found = minimize(loss, start, method="L-BFGS-B", bounds=[(-8, 3), (-1, 1)], options={"maxiter": 15})
    return unit * float(np.exp(found.x[0])), unit * float(free * found.x[1]), float(found.fun / len(signs))


def folds(signs: Array, count: int, rng: Rng) -> list[Array]:
    """Masks of rows to hold out. Each leaves both classes to train on, even with a single positive."""
    fold = np.full(len(signs), -1)
    for sign in (-1, 1):
        rows = rng.permutation(np.flatnonzero(signs == sign))
        if len(rows) > 1:
            fold[rows] = np.arange(len(rows)) % count
    return [fold == index for index in range(count) if (fold == index).any()]
