"""Subsets of the training data, for fits whose cost grows faster than the sample count."""

import numpy as np

from reachlearn.arrays import Array, Rng


def shuffle_stratified(inside: Array, min_class_count: int, rng: Rng) -> Array:
    """Return a random permutation of the rows that starts with up to `min_class_count` rows of each class."""
    rows = rng.permutation(len(inside))
    is_inside = inside[rows]
    ranks = np.where(is_inside, is_inside.cumsum(), (~is_inside).cumsum())
    return rows[np.argsort(ranks > min_class_count, kind="stable")]


def select_training_rows(inside: Array, scores: Array, count: int, rng: Rng) -> Array:
    """Return `count` sorted rows that represent both the boundary, where `scores` are zero, and the rest.

    An eighth are the first rows, which fill the domain. Three eighths are random, and the others favour a small
    absolute score. Mispredicted labels get no preference, which would select the label noise.
    """
    ranks = abs(scores).argsort().argsort()
    keys = rng.exponential(size=len(scores)) * (ranks + count / 4) ** 2
    keys[: count // 8] = keys[shuffle_stratified(inside, count // 16, rng)[: 3 * count // 8]] = -1
    return np.sort(keys.argsort()[:count])


def sample_reservoir(stored_count: int, seen_count: int, new_count: int, capacity: int, rng: Rng) -> Array:
    """Return `capacity` indexes into the stored rows followed by the new ones, uniform over all rows ever seen.

    The `stored_count` stored rows are a uniform sample of `seen_count` earlier rows.
    """
    kept_count = rng.hypergeometric(seen_count, new_count, capacity)
    kept, added = rng.permutation(stored_count)[:kept_count], rng.permutation(new_count)[: capacity - kept_count]
    return np.r_[kept, stored_count + added]
