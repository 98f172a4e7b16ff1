"""Scorers of backward sets. They read a domain's features, and are positive inside."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from reachlearn.arrays import Array, in_blocks
from reachlearn.errors import InputError
from reachlearn.sets.base import Scorer


@dataclass(eq=False)
class Constant(Scorer, kind="constant"):
    value: float

    def formula(self, x: Any, ops: Any) -> Any:
        return 0 * ops.sum(x) + self.value


@dataclass(eq=False)
class KernelExpansion(Scorer, kind="kernel_expansion"):
    """sum_i weights_i k(x @ metric, centres_i) + bias + x @ linear + x @ quadratic @ x."""

    kernel: str  # matern (5/2), gaussian or polynomial
    degree: int
    metric: Array
    centres: Array
    weights: Array
    bias: float
    linear: Array
    quadratic: Array

    @property
    def width(self) -> int:
        return len(self.centres)

    def formula(self, x: Any, ops: Any) -> Any:
        z, weights = x @ self.metric, self.weights[:, None]
        if self.kernel == "polynomial":
            base = similarity = z @ self.centres.T + 1
            for _ in range(self.degree - 1):
                similarity = similarity * base
        elif self.kernel == "gaussian":
            similarity = ops.exp(-ops.distances(z, self.centres))
        else:
            similarity = matern(ops.sqrt(ops.distances(z, self.centres)), ops)[0]
        return similarity @ weights + self.bias + x @ self.linear[:, None] + ops.sum((x @ self.quadratic) * x)


def matern(distance: Any, ops: Any) -> tuple[Any, Any]:
    """The Matérn 5/2 kernel (1 + r + r^2/3) exp(-r), and exp(-r)."""
    decay = ops.exp(-distance)
    value = distance * (1 / 3)
    value += 1
    value *= distance
    value += 1
    value *= decay
    return value, decay


@dataclass(eq=False)
class Perceptron(Scorer, kind="perceptron"):
    """Dense layers. `parameters` holds each layer's weights (inputs by outputs, row-major) and then its biases."""

    sizes: Array
    parameters: Array
    activation: str  # tanh or relu

    @property
    def width(self) -> int:
        return int(self.sizes.max())

    def formula(self, x: Any, ops: Any) -> Any:
        for index, (weights, biases) in enumerate(layers(self.sizes, self.parameters)):
            if index:
                x = ops.tanh(x) if self.activation == "tanh" else ops.maximum(x, 0)
            x = x @ weights + biases
        return x


def layers(sizes: Any, parameters: Array) -> list[tuple[Array, Array]]:
    """Views of each layer's weights and biases."""
    found, start = [], 0
    for rows, columns in pairwise(sizes):
        block = parameters[start : start + (rows + 1) * columns].reshape(rows + 1, columns)
        found.append((block[:-1], block[-1:]))
        start += block.size
    return found


@dataclass(eq=False)
class Forest(Scorer, kind="forest"):
    """The mean of the trees' leaves. A node goes to `children[node, x[feature] > split]`; a leaf to itself."""

    roots: Array
    feature: Array
    split: Array
    children: Array
    value: Array

    def formula(self, x: Any, ops: Any) -> Any:
        raise InputError("a forest has no smooth form; export it with --to c, or learn the set with 'estimator: gp'")

    @cached_property
    def _is_leaf(self) -> Array:
        return self.children[:, 0] == np.arange(len(self.value))

    def __call__(self, x: Array) -> Array:
        return in_blocks(self._descend, x, 512)

    def _descend(self, x: Array) -> Array:
        nodes = np.tile(self.roots, len(x))
        starts, flat, children = (
            np.repeat(np.arange(len(x)) * x.shape[1], len(self.roots)),
            x.ravel(),
            self.children.ravel(),
        )
        moving = np.flatnonzero(~self._is_leaf[nodes])
        while len(moving):
            at, offsets = nodes[moving], starts[moving]
            for _ in range(3):
                at = children[2 * at + (flat[offsets + self.feature[at]] > self.split[at])]
            nodes[moving] = at
            moving = moving[~self._is_leaf[at]]
        return self.value[nodes].reshape(len(x), len(self.roots)).mean(1)
