"""Search without gradients: evolve the points with the least margin."""

import numpy as np

from reachlearn.arrays import Array, Rng

_ELITE = 8


def toward_least(points: Array, margins: Array, low: Array, high: Array, count: int, rng: Rng) -> Array:
    """New points within [low, high], given all points so far."""
    known = np.isfinite(margins)
    width = high - low
    if known.sum() < 2:
        return low + width * rng.random((count, len(low)))
    unit = (points[known] - low) / np.where(width > 0, width, 1)
    order = np.argsort(margins[known], kind="stable")
    elite = unit[order[:_ELITE]]
    parents = elite[rng.integers(len(elite), size=count) * (rng.random(count) < 0.6)]
    # Worst cases tend to lie on faces of the box, so some steps follow the margin's slope all the way there.
    near = np.argsort(np.square(unit - elite[0]).sum(1))[: 10 * len(low) + 20]
    design = np.column_stack([unit[near] - elite[0], np.ones(len(near))])
    slope = np.linalg.lstsq(design, margins[known][near] - margins[known][order[0]], rcond=None)[0][:-1]
    sizes = 10 ** rng.uniform(-2.5, -0.3, (count, 1))
    downhill = -slope / max(np.abs(slope).max(), 1e-300) * 10 ** rng.uniform(-2, 0.7, (count, 1))
    differences = elite[rng.integers(len(elite), size=count)] - elite[rng.integers(len(elite), size=count)]
    kind = rng.integers(3, size=(count, 1))
    noise = sizes * rng.standard_normal(parents.shape)
    moves = np.select([kind == 0, kind == 1], [downhill + 0.1 * noise, differences + 0.05 * noise], noise)
    return np.clip(low + width * (parents + moves), low, high)
