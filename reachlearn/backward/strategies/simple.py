"""Strategies that look at each point alone."""

import numpy as np

from reachlearn.arrays import Array, Rng
from reachlearn.backward.model import Model, Samples
from reachlearn.backward.strategies.base import Knowledge, Strategy, unasked


class Uncertainty(Strategy):
    """The points whose calibrated chance of being inside is nearest one half."""

    def rank(self, pool: Array, samples: Samples, model: Model, count: int, rng: Rng) -> Array:
        return np.argsort(np.abs(model.probit(pool)), kind="stable")[:count]


class Margin(Strategy):
    """The points whose score is nearest zero."""

    def rank(self, pool: Array, samples: Samples, model: Model, count: int, rng: Rng) -> Array:
        return np.argsort(np.abs(model.score(pool)), kind="stable")[:count]


class Random(Strategy):
    """Passive learning."""

    takes_probes = False

    def batch_size(self, samples: int) -> int:
        return self.options.batch or max(50, samples // 3)

    def choose(self, known: Knowledge, model: Model, count: int, rng: Rng) -> Array:
        return self.search(known.samples, count, rng)

    def search(self, samples: Samples, count: int, rng: Rng) -> Array:
        rows = self.setting.rows
        return self.domain.uniform(rng, count) if rows is None else rng.permutation(unasked(rows, samples))[:count]
