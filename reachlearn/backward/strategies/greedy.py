"""Maximising a sum of entropies and a facility-location term, by Algorithms 1 to 3 of Chakrabarty et al. (2020)."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from reachlearn.arrays import Array, Rng, in_blocks


@dataclass
class Objective:
    """J(S) = sum of values[S] + sum over clients of weight * (greatest similarity to a member of S).

    A similarity is the product of a candidate's and a client's row, or its exponential. It is worked out when
    needed, so no matrix of the pool's size is ever held. J is normalised, monotone and submodular.
    """

    values: Array
    candidates: Array
    clients: Array
    weights: Array
    exponential: bool

    def similarities(self, rows: Any) -> Array:
        products = self.candidates[rows] @ self.clients.T
        return np.exp(np.maximum(products, -30, out=products), out=products) if self.exponential else products

    def gains(self, rows: Array, covered: Array) -> Array:
        def block(some: Array) -> Array:
            extra = self.similarities(some)
            extra -= covered
            return np.maximum(extra, 0, out=extra) @ self.weights

        return self.values[rows] + in_blocks(block, rows, max(16, 100_000 // len(self.weights)))

    def __call__(self, rows: Any) -> float:
        return float(self.values[rows].sum() + self.similarities(rows).max(0, initial=0) @ self.weights)

    def restricted(self, rows: Array) -> Objective:
        return replace(self, values=self.values[rows], candidates=self.candidates[rows])


def greedy(objective: Objective, count: int) -> Array:
    """Lazily: an old gain bounds the present one, so only candidates whose bound could still win are looked at."""
    covered = np.zeros_like(objective.weights)
    bounds = objective.gains(np.arange(len(objective.values)), covered)
    chosen = []
    for _ in range(min(count, len(bounds))):
        best, size = int(bounds.argmax()), 64
        bounds[best] = objective.gains(np.array([best]), covered)[0]
        stale = np.flatnonzero(bounds > bounds[best])
        while len(stale):
            top = np.argpartition(bounds[stale], -size)[-size:] if size < len(stale) else np.arange(len(stale))
            rows, stale = stale[top], np.delete(stale, top)
            bounds[rows] = objective.gains(rows, covered)
            best = max(best, rows[bounds[rows].argmax()], key=bounds.__getitem__)
            stale, size = stale[bounds[stale] > bounds[best]], 4 * size
        chosen.append(best)
        covered = np.maximum(covered, objective.similarities(best))
        bounds[best] = -np.inf
    return np.array(chosen, int)


def stochastic(objective: Objective, count: int, epsilon: float, rng: Rng) -> Array:
    """Each pick is the best of |S|/B ln(1/epsilon) candidates drawn at random."""
    left = np.arange(len(objective.values))
    size = math.ceil(len(left) / count * math.log(1 / epsilon))
    covered, chosen = np.zeros_like(objective.weights), []
    for _ in range(min(count, len(left))):
        places = rng.choice(len(left), min(size, len(left)), replace=False)
        place = places[objective.gains(left[places], covered).argmax()]
        chosen.append(left[place])
        covered = np.maximum(covered, objective.similarities(chosen[-1]))
        left[place], left = left[-1], left[:-1]
    return np.array(chosen, int)


def distributed(
    objective: Objective, count: int, nodes: int, rng: Rng, spread: Callable[[Any, Iterable[Any]], list[Any]]
) -> Array:
    """RandGreeDi: greedy on each part of a random partition, then on the union of their picks."""
    owners = rng.integers(nodes, size=len(objective.values))
    parts = [np.flatnonzero(owners == node) for node in np.unique(owners)]
    picks = spread(partial(greedy, count=count), map(objective.restricted, parts))
    solutions = [part[rows] for part, rows in zip(parts, picks)]
    union = np.concatenate(solutions)
    return max([union[greedy(objective.restricted(union), count)], *solutions], key=objective)
