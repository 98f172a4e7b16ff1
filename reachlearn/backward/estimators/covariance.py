"""The Gaussian process's prior: Matérn 5/2 on a learned metric, plus constant, linear and quadratic terms.

With a mirror S the kernel is k(x, x') + w k(x, Sx'), so that an answer also speaks for its mirror image, as far as
the evidence supports that.
"""

from dataclasses import dataclass

import numpy as np

from reachlearn.arrays import Array, in_blocks, squared_distances
from reachlearn.sets.algebra import Numeric
from reachlearn.sets.classifiers import KernelExpansion, matern

# The parameters: log amplitudes (Matérn, constant, linear, quadratic), the mirror's strength, the log of the
# overall inverse length, its log per axis, and the metric's off-diagonal part.
AMPLITUDES, STRENGTH, LENGTH, AXES = slice(0, 4), 4, 5, 6


@dataclass
class Covariance:
    parameters: Array
    mirror: Array | None = None  # 1 or -1 per feature

    @classmethod
    def initial(cls, size: int, amplitude: float) -> Covariance:
        start = np.zeros(AXES + size + size * size)
        start[AMPLITUDES], start[LENGTH] = amplitude, np.log(3 / np.sqrt(size))
        return cls(start)

    @property
    def size(self) -> int:
        return int(np.sqrt(len(self.parameters) - AXES))

    @property
    def prior_variances(self) -> Array:
        return np.r_[[9.0] * 4, 100.0, np.ones(1 + self.size), np.full(self.size**2, 0.25)]

    @property
    def weight(self) -> float:
        return 0.0 if self.mirror is None else float(np.tanh(self.parameters[STRENGTH] / 2))

    @property
    def _free(self) -> Array:
        """A mirror must leave the metric as it is, so it couples only features that it treats alike."""
        alike = True if self.mirror is None else self.mirror[:, None] == self.mirror
        return alike & ~np.eye(self.size, dtype=bool)

    @property
    def _scales(self) -> Array:
        return np.exp(self.parameters[LENGTH] + self.parameters[AXES : AXES + self.size])

    @property
    def metric(self) -> Array:
        coupling = self.parameters[AXES + self.size :].reshape(self.size, -1) * self._free
        return (np.eye(self.size) + coupling) * self._scales

    def _images(self, x: Array) -> list[tuple[float, Array]]:
        return [(1.0, x)] if self.mirror is None else [(1.0, x), (self.weight, x * self.mirror)]

    def _trend(self, x: Array) -> tuple[Array, Array]:
        """Features whose products are the three polynomial terms, and the term that each belongs to."""
        rows, columns = np.triu_indices(self.size)
        squares = x[:, rows] * x[:, columns] * np.where(rows == columns, 1, np.sqrt(2))
        term = np.repeat([1, 2, 3], [1, self.size, len(rows)])
        return np.hstack([np.ones((len(x), 1)), x, squares]) * np.exp(self.parameters[term] / 2), term

    def __call__(self, left: Array, right: Array) -> Array:
        metric, amplitude = self.metric, np.exp(self.parameters[0])
        images = [(weight * amplitude, image @ metric) for weight, image in self._images(right)]
        trend = sum(weight * self._trend(image)[0] for weight, image in self._images(right))

        def rows(block: Array) -> Array:
            total = self._trend(block)[0] @ np.transpose(trend)
            for weight, image in images:
                values = matern(np.sqrt(squared_distances(block @ metric, image)), Numeric)[0]
                values *= weight
                total += values
            return total

        return in_blocks(rows, left, max(64, 40_000 // len(right)))

    def diagonal(self, x: Array) -> Array:
        total = np.zeros(len(x))
        for weight, image in self._images(x):
            near = matern(np.linalg.norm((x - image) @ self.metric, axis=1), Numeric)[0]
            total += weight * (np.exp(self.parameters[0]) * near + (self._trend(x)[0] * self._trend(image)[0]).sum(1))
        return total

    def gradient(self, x: Array, sensitivity: Array) -> Array:
        """Of sum(sensitivity * K), with respect to the parameters."""
        metric, size, amplitude = self.metric, self.size, np.exp(self.parameters[0])
        gradient, moments = np.zeros_like(self.parameters), np.zeros((size, size))
        z, (trend, term) = x @ metric, self._trend(x)
        pulled = sensitivity @ trend
        rows = max(64, 40_000 // len(x))
        for index, (weight, image) in enumerate(self._images(x)):
            parts = np.bincount(term, (pulled * self._trend(image)[0]).sum(0))
            lifted, centres = np.column_stack([image, np.ones(len(x))]), image @ metric
            for start in range(0, len(x), rows):
                block = slice(start, start + rows)
                distance = np.sqrt(squared_distances(z[block], centres))
                values, slopes = matern(distance, Numeric)
                parts[0] += amplitude * np.vdot(sensitivity[block], values)
                distance += 1
                slopes *= distance
                slopes *= sensitivity[block]
                sums = slopes @ lifted
                moments += weight * x[block].T @ (x[block] * sums[:, -1:] - sums[:, :-1])
            gradient[AMPLITUDES] += weight * parts
            gradient[STRENGTH] += index * parts.sum() * (1 - weight**2) / 2
        by_metric = -amplitude / 3 * (moments + moments.T) @ metric
        gradient[AXES : AXES + size] = (by_metric * metric).sum(0)
        gradient[LENGTH] = (by_metric * metric).sum()
        gradient[AXES + size :] = (by_metric * self._scales * self._free).ravel()
        return gradient

    def expansion(self, x: Array, weights: Array) -> KernelExpansion:
        """The function sum_i weights_i k(., x_i)."""
        amplitudes = np.exp(self.parameters[AMPLITUDES])
        centres = np.vstack([image for _, image in self._images(x)])
        weights = np.concatenate([weight * weights for weight, _ in self._images(x)])
        return KernelExpansion(
            *("matern", 0, self.metric, centres @ self.metric, amplitudes[0] * weights),
            float(amplitudes[1] * weights.sum()),
            amplitudes[2] * weights @ centres,
            amplitudes[3] * (centres.T * weights) @ centres,
        )
