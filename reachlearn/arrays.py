"""Array types and the few helpers that every layer shares."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

type Array = np.ndarray[Any, Any]
type Rng = np.random.Generator


def stream(seed: int, purpose: str, index: int = 0) -> Rng:
    """A generator that depends on its arguments alone, so that no draw shifts another."""
    return np.random.default_rng([zlib.crc32(purpose.encode()), int(index), seed])


def wrap(angle: Any) -> Any:
    """The same angle in [-pi, pi)."""
    return angle - 2 * np.pi * np.floor(angle / (2 * np.pi) + 0.5)


def in_blocks(function: Callable[[Array], Array], rows: Array, size: int) -> Array:
    """Apply `function` to `size` rows at a time, which bounds memory and keeps the work in cache."""
    if len(rows) <= size:
        return function(rows)
    return np.concatenate([function(rows[start : start + size]) for start in range(0, len(rows), size)])


def squared_distances(left: Array, right: Array) -> Array:
    """All pairwise squared distances, by one matrix product."""
    ones_left, ones_right = np.ones((len(left), 1), left.dtype), np.ones((len(right), 1), left.dtype)
    lifted_left = np.hstack([left, np.square(left).sum(1, keepdims=True), ones_left])
    lifted_right = np.hstack([-2 * right, ones_right, np.square(right).sum(1, keepdims=True)])
    squares = lifted_left @ lifted_right.T
    return np.abs(squares, out=squares)


def grid(low: Array, high: Array, count: int) -> Array:
    """A regular grid of `count` points a side, one row per point."""
    axes = np.linspace(low, high, count).T
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(low))
