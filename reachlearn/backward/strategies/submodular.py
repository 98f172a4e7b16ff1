"""The batch selection of Chakrabarty et al. (2020): informative points that are not redundant."""

from typing import Literal

import numpy as np

from reachlearn.arrays import Array, Rng, squared_distances
from reachlearn.backward.model import Model, Samples
from reachlearn.backward.strategies import greedy
from reachlearn.backward.strategies.base import SelectionOptions, Strategy, entropy
from reachlearn.config.fields import Count, Fraction

_CLIENTS_PER_PICK = 5


class SubmodularOptions(SelectionOptions):
    optimizer: Literal["greedy", "stochastic", "distributed"] = "greedy"
    diversity: Literal["space", "kl"] = "space"
    epsilon: Fraction = 0.01
    nodes: Count = 32


class Submodular(Strategy):
    Options = SubmodularOptions

    def rank(self, pool: Array, samples: Samples, model: Model, count: int, rng: Rng) -> Array:
        options, chances = self.options, model.probability(pool)
        if options.diversity == "kl":
            objective = divergence_objective(chances, model.probability(samples.points))
        else:
            objective = coverage_objective(entropy(chances), self.domain.features(pool), count, rng)
        if options.optimizer == "stochastic":
            return greedy.stochastic(objective, count, options.epsilon, rng)
        if options.optimizer == "distributed":
            return greedy.distributed(objective, count, options.nodes, rng, self.setting.spread)
        return greedy.greedy(objective, count)


def divergence_objective(chances: Array, labelled: Array) -> greedy.Objective:
    """Equations (7) and (8) as printed: the similarity is the KL divergence from a labelled point's chances."""
    p, q = np.clip(labelled, 1e-9, 1 - 1e-9), np.clip(chances, 1e-9, 1 - 1e-9)
    candidates = -np.column_stack([np.log2(q), np.log2(1 - q), np.ones(len(q))])
    clients = np.column_stack([p, 1 - p, entropy(p)])
    return greedy.Objective(entropy(chances), candidates, clients, np.full(len(p), 1 / len(p)), exponential=False)


def coverage_objective(entropies: Array, x: Array, count: int, rng: Rng) -> greedy.Objective:
    """The clients are uncertain points, weighted by entropy, and the similarity is Gaussian in the state space."""
    size = min(len(x), _CLIENTS_PER_PICK * count)
    rows = np.argpartition(rng.exponential(size=len(x)) / (entropies + 1e-12), size - 1)[:size]
    # A pick should speak for its share of the clients, and no more.
    some = squared_distances(x[rows[:500]], x[rows])
    width = np.sqrt(np.median(np.sort(some)[:, min(_CLIENTS_PER_PICK, size - 1)])) or 1.0
    z = (x - x[rows].mean(0)) / width
    squares, ones = np.square(z).sum(1), np.ones(len(z))
    candidates = np.column_stack([z, squares, ones]).astype(np.float32)
    clients = np.column_stack([2 * z[rows], -ones[rows], -squares[rows]]).astype(np.float32)
    weights = (entropies[rows] * count / size).astype(np.float32)
    return greedy.Objective(entropies, candidates, clients, weights, exponential=True)
