"""A small neural network, trained by L-BFGS as in the paper."""

import warnings
from typing import Any, Literal

import numpy as np
from pydantic import Field

from reachlearn.arrays import Rng
from reachlearn.backward.estimators.base import Estimator, EstimatorOptions
from reachlearn.backward.model import Model, Samples
from reachlearn.config.fields import Count
from reachlearn.sets.classifiers import Perceptron

_LOGITS_PER_PROBIT = 1.7


class MlpOptions(EstimatorOptions):
    layers: list[Count] = Field(default_factory=lambda: [32, 32], min_length=1)
    activation: Literal["tanh", "relu"] = "tanh"


class Mlp(Estimator):
    Options = MlpOptions
    _network: Any = None

    def fit(self, samples: Samples, rng: Rng) -> Model:
        self._network = self._network or self._new(rng)
        return Model("mlp", self.domain, self._train(self._network, samples, None, 300), _LOGITS_PER_PROBIT)

    def fit_final(self, model: Model, samples: Samples, rng: Rng) -> Model:
        return Model("mlp", self.domain, self._train(self._network, samples, None, 1500), _LOGITS_PER_PROBIT)

    def cautious(self, model: Model, samples: Samples, rng: Rng) -> tuple[Perceptron, float]:
        return self._train(self._new(rng), samples, self.costs(samples), 2000), 0.0

    def _new(self, rng: Rng) -> Any:
        from sklearn.neural_network import MLPClassifier

        options, seed = self.options, int(rng.integers(2**31))
        return MLPClassifier(
            options.layers, options.activation, solver="lbfgs", alpha=3e-3, tol=1e-7, warm_start=True, random_state=seed
        )

    def _train(self, network: Any, samples: Samples, weights: Any, iterations: int) -> Perceptron:
        network.set_params(max_iter=iterations)
        with warnings.catch_warnings(action="ignore"):  # stopping at the limit is the plan
            network.fit(3 * self.domain.features(samples.points), samples.signs, weights)
        matrices = [3 * network.coefs_[0], *network.coefs_[1:]]
        flat = np.concatenate([np.vstack(layer).ravel() for layer in zip(matrices, network.intercepts_)])
        return Perceptron(np.array([len(matrices[0]), *self.options.layers, 1]), flat, self.options.activation)
