"""BatchRank and BatchRand (Chakraborty et al., 2015): maximise m'Dm over 0/1 vectors m with B ones.

D's diagonal is a weight times each point's entropy. Off it stands the symmetric KL divergence of two points'
chances, (p_i - p_j)(logit p_i - logit p_j), which has rank four, so D is never formed.
"""

import numpy as np

from reachlearn.arrays import Array, Rng
from reachlearn.backward.model import Model, Samples
from reachlearn.backward.strategies.base import SelectionOptions, Strategy, entropy
from reachlearn.config.fields import Positive


class QuadraticOptions(SelectionOptions):
    weight: Positive = 30.0  # of the entropy, per point of the batch


class Utility:
    def __init__(self, chances: Array, weight: float) -> None:
        p = np.clip(chances, 1e-3, 1 - 1e-3)
        logit, ones = np.log(p / (1 - p)), np.ones(len(p))
        self.diagonal = weight * entropy(chances)
        self.left = np.column_stack([p * logit, ones, -p, -logit])
        self.right = np.column_stack([ones, p * logit, logit, p])

    def times(self, columns: Array) -> Array:
        return self.diagonal[:, None] * columns + self.left @ (self.right.T @ columns)

    def __call__(self, rows: Array) -> float:
        return float(self.diagonal[rows].sum() + self.left[rows].sum(0) @ self.right[rows].sum(0))

    def truncated_power(self, rows: Array, count: int) -> Array:
        """Keep the B largest entries of Dm, for as long as that raises the objective."""
        for _ in range(50):
            chosen = np.zeros((len(self.diagonal), 1))
            chosen[rows] = 1
            better = np.argsort(-self.times(chosen)[:, 0], kind="stable")[:count]
            if len(rows) == count and self(better) <= self(rows):
                break
            rows = better
        return rows


class BatchRank(Strategy):
    Options = QuadraticOptions

    def rank(self, pool: Array, samples: Samples, model: Model, count: int, rng: Rng) -> Array:
        # The weight is scaled to the sums that it competes with: over the pool at first, then over the batch.
        chances = model.probability(pool)
        sums = Utility(chances, self.options.weight * len(pool)).times(np.ones((len(pool), 1)))[:, 0]
        return Utility(chances, self.options.weight * count).truncated_power(
            np.argsort(-sums, kind="stable")[:count], count
        )


class BatchRand(Strategy):
    """The SDP relaxation runs in low-rank form, on the 10 B points of most entropy."""

    Options = QuadraticOptions

    def rank(self, pool: Array, samples: Samples, model: Model, count: int, rng: Rng) -> Array:
        chances = model.probability(pool)
        shortlist = np.argsort(-entropy(chances), kind="stable")[: 10 * count]
        utility = Utility(chances[shortlist], self.options.weight * count)
        vectors, pole = _relax(utility, count, rng)
        planes = rng.standard_normal((len(pole), 30))
        sides = (vectors @ planes) * np.sign(pole @ planes)
        rounded = [np.argsort(-side)[:count] for side in sides.T]
        return shortlist[max((utility.truncated_power(rows, count) for rows in rounded), key=utility)]


def _relax(utility: Utility, count: int, rng: Rng) -> tuple[Array, Array]:
    """Unit vectors v_i, with m_i = (pole + v_i) / 2, by projected ascent; a multiplier holds the batch's size."""
    size, pole = len(utility.diagonal), np.eye(12)[0]
    vectors = rng.standard_normal((size, len(pole)))
    for _ in range(200):
        slope = utility.times((pole + vectors / np.linalg.norm(vectors, axis=1, keepdims=True)) / 2)
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True) + slope / (np.abs(slope).max() + 1e-12)
        low, high = -50.0, 50.0
        others = np.square(vectors[:, 1:]).sum(1)
        for _ in range(20):
            along = vectors[:, 0] - (middle := (low + high) / 2)
            too_many = np.sum(1 + along / np.sqrt(along**2 + others + 1e-30)) / 2 > count
            low, high = (middle, high) if too_many else (low, middle)
        vectors[:, 0] -= (low + high) / 2
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), pole
