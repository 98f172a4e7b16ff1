"""Level sets of a Gaussian mixture. Several fits are averaged, which steadies the tails that a guarantee rests on."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from pydantic import Field

from reachlearn.arrays import Array, Rng, squared_distances
from reachlearn.config import Options
from reachlearn.config.fields import Count
from reachlearn.forward.base import Estimator, Fit
from reachlearn.sets.forward import Frame
from reachlearn.sets.gaussians import Gaussians, quadratic_features
from reachlearn.sets.shapes import Mixture

_ROUNDS = 20
_WORK = 5e7  # samples times components, over all the fits that are averaged


class MixtureOptions(Options):
    components: Count | None = Field(None, le=2000)


class MixtureEstimator(Estimator):
    Options = MixtureOptions

    def candidates(self, samples: int, size: int) -> Iterator[list[Fit]]:
        most = min(samples / (2 * size + 2), 600 if self.steps == 1 else 20)
        counts = [count for count in (3, 8, 20, 50, 150, 500) if count <= most] or [1]
        repeats = 8 if self.steps == 1 else 2 if self.steps <= 500 else 1

        def fit(z: Array, frame: Frame, rng: Rng, count: int) -> Mixture:
            """The contest settles the samples to a component, so a refit on more samples has more components."""
            return mixture(z, self.options.components or max(1, round(count * len(z) / samples)), repeats, rng)

        yield [partial(fit, count=count) for count in (counts[:1] if self.options.components else counts)]


def mixture(z: Array, count: int, repeats: int, rng: Rng) -> Mixture:
    z = z[: max(4000, 150 * count)]
    features = quadratic_features(z)
    repeats = int(np.clip(_WORK / (len(z) * count), 1, repeats))
    fits = [_expectation_maximisation(z, features, min(count, len(z)), rng) for _ in range(repeats)]
    weights, means, covariances = map(np.concatenate, zip(*((f.weights, f.means, f.covariances) for f in fits)))
    return Mixture(weights / repeats, means, covariances)


def _expectation_maximisation(z: Array, features: Array, count: int, rng: Rng) -> Gaussians:
    """Each round is two matrix products on the quadratic features, which makes a tube of mixtures affordable."""
    seeds = z[_spread_out(z[: 20 * count + 500], count, rng)]
    sums = np.zeros((count, features.shape[1]))
    blocks = [slice(start, start + 200_000 // count) for start in range(0, len(z), 200_000 // count)]
    for block in blocks:
        np.add.at(sums, squared_distances(z[block], seeds).argmin(1), features[block])
    for _ in range(_ROUNDS):
        coefficients = _from_sums(sums, z.shape[1]).coefficients
        sums = np.zeros((coefficients.shape[1], features.shape[1]))
        for block in blocks:
            logs = coefficients.T @ features[block].T
            logs -= logs.max(0)
            shares = np.exp(np.maximum(logs, -40, dtype=np.float32))
            sums += shares @ (features[block] / shares.sum(0, dtype=float)[:, None])
    return _from_sums(sums, z.shape[1])


def _from_sums(sums: Array, size: int) -> Gaussians:
    sums = sums[sums[:, 0] > 0.5]
    counts = sums[:, 0]
    means = sums[:, 1 : size + 1] / counts[:, None]
    rows, columns = np.triu_indices(size)
    second = np.empty((len(sums), size, size))
    second[:, rows, columns] = second[:, columns, rows] = sums[:, size + 1 :]
    scatter = second - counts[:, None, None] * means[:, :, None] * means[:, None, :]
    # A component with few samples leans on the typical one, and is widened for what it has not seen.
    pooled = scatter.sum(0) / counts.sum()
    prior = 0.3 * pooled / np.maximum(1, counts / (4 * size + 8))[:, None, None] ** 2
    covariances = (scatter + prior) / np.maximum(counts - size, 1)[:, None, None] + 1e-10 * np.eye(size)
    return Gaussians(counts / counts.sum(), means, covariances)


def _spread_out(z: Array, count: int, rng: Rng) -> list[int]:
    """The seeding of k-means++."""
    chosen, gaps = [], np.full(len(z), 1e30)
    for draw in rng.random(count):
        totals = np.cumsum(gaps)
        chosen.append(min(int(np.searchsorted(totals, draw * totals[-1])), len(z) - 1))
        gaps = np.minimum(gaps, np.square(z - z[chosen[-1]]).sum(1))
    return chosen
