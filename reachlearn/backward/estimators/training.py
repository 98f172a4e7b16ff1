"""A small tanh network in single precision, for learning a flow and for distilling it.

It is trained by SOAP (Vyas et al., 2024): Adam in the eigenbasis of each layer's gradient statistics. On these small,
noise-free problems that reaches several times less error than Adam in the same time.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from reachlearn.arrays import Array, Rng, in_blocks
from reachlearn.sets.classifiers import Perceptron

_STATISTICS_EVERY, _BASIS_EVERY = 4, 80


class _Layer:
    def __init__(self, inputs: int, outputs: int, gain: float, rng: Rng) -> None:
        self.block = rng.normal(0, gain / np.sqrt(inputs + 1), (inputs + 1, outputs)).astype(np.float32)
        self.weights, self.biases = self.block[:-1], self.block[-1]
        self.gradient, self._first, self._second = np.zeros((3, *self.block.shape), np.float32)
        self._left, self._right = (np.eye(size, dtype=np.float32) for size in self.block.shape)
        self._rows, self._columns = np.zeros_like(self._left), np.zeros_like(self._right)

    def update(self, size: float, step: int) -> None:
        gradient = self.gradient
        if step % _STATISTICS_EVERY == 0 or step < 20:
            self._rows += 0.05 * (gradient @ gradient.T - self._rows)
            self._columns += 0.05 * (gradient.T @ gradient - self._columns)
        if step % _BASIS_EVERY == 0 or step in (1, 10, 30):
            self._turn()
        turned = self._left.T @ gradient @ self._right
        self._first *= 0.9
        self._first += turned
        self._second *= 0.99
        self._second += np.square(turned, out=turned)
        turned = np.sqrt(self._second, out=turned)
        turned += 1e-7
        np.divide(self._first, turned, out=turned)
        turned *= size
        self.block -= self._left @ turned @ self._right.T

    def _turn(self) -> None:
        """Move to the present eigenbasis, and carry the moments over."""
        left, right = (np.linalg.eigh(statistics)[1] for statistics in (self._rows, self._columns))
        into, onto = left.T @ self._left, self._right.T @ right
        self._first, self._second = into @ self._first @ onto, np.square(into) @ self._second @ np.square(onto)
        self._left, self._right = left, right


class Trainee:
    def __init__(self, sizes: list[int], rng: Rng, gain: float = 1.0) -> None:
        self.sizes = sizes
        gains = [gain, *[1.0] * (len(sizes) - 3), 0.1]
        self._layers = [_Layer(*shape, gain, rng) for shape, gain in zip(pairwise(sizes), gains)]
        self._steps = 0

    def _activations(self, x: Array) -> list[Array]:
        values = [x]
        for layer in self._layers:
            value = values[-1] @ layer.weights
            value += layer.biases
            values.append(value if layer is self._layers[-1] else np.tanh(value, out=value))
        return values

    def __call__(self, x: Array) -> Array:
        return in_blocks(lambda block: self._activations(block)[-1], x.astype(np.float32, copy=False), 1024)

    def train(
        self, x: Array, slope: Callable[[Array, Array], Array], steps: int, rate: float, rng: Rng, batch: int = 256
    ) -> None:
        """`slope(outputs, rows)` is the derivative of the loss. The rate falls in a line to zero."""
        x, ones = x.astype(np.float32, copy=False), np.ones(batch, np.float32)
        for step, rows in enumerate(rng.integers(len(x), size=(steps, batch))):
            self._steps += 1
            size = rate * min((step + 1) / 10, 1 - step / steps) * (1 - 0.99**self._steps) ** 0.5
            values = self._activations(x.take(rows, 0))
            delta = slope(values.pop(), rows)
            for layer in reversed(self._layers):
                value = values.pop()
                np.matmul(value.T, delta, out=layer.gradient[:-1])
                np.matmul(ones, delta, out=layer.gradient[-1])
                if values:
                    delta = np.dot(delta, np.ascontiguousarray(layer.weights.T))
                    value *= value
                    delta *= np.subtract(1, value, out=value)
                layer.update(size, self._steps)

    def scorer(self, gain: float) -> Perceptron:
        """A copy whose output is multiplied by `gain`."""
        blocks = [layer.block.astype(float) for layer in self._layers]
        blocks[-1] *= gain
        return Perceptron(np.array(self.sizes), np.concatenate([block.ravel() for block in blocks]), "tanh")
