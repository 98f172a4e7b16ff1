"""A model's view of the whole domain, from fresh random points: where it is unsure, and how wrong it expects to be."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from reachlearn.arrays import Array, Rng
from reachlearn.backward.model import Model, Samples
from reachlearn.sets import Domain

_SMALL_SHARE = 0.02
_POINTS_PER_DIMENSION, _MOST_POINTS = 2500, 20_000


@dataclass
class Survey:
    points: Array
    probits: Array
    error: float  # the expected set error, relative to the set's volume
    box: Domain


def focus(model: Model, samples: Samples, rng: Rng) -> Domain:
    """The domain; or, for a set that fills little of it, a box around the set."""
    domain = model.domain
    points = domain.uniform(rng, 2000)
    inside = points[model.score(points) >= 0]
    if len(inside) > _SMALL_SHARE * len(points) or not samples.inside.any():
        return domain
    found = np.vstack([inside, samples.points[samples.inside]])
    strangers = samples.points[~samples.inside]
    gap = np.abs((strangers - found[-1]) / domain.half).max(1).min(initial=1.0)
    for _ in range(4):
        pad = 0.25 * np.ptp(found, axis=0) + max(gap, 1e-9) * domain.half
        box = domain.within(found.min(0) - pad, found.max(0) + pad)
        points = box.uniform(rng, 2000)
        found = np.vstack([found, points[model.score(points) >= 0]])
        if ((found.min(0) - pad / 2 >= box.low) | (box.low == domain.low)).all() and (
            (found.max(0) + pad / 2 <= box.high) | (box.high == domain.high)
        ).all():
            return box
    return domain


def survey(model: Model, samples: Samples, rng: Rng) -> Survey:
    """The costly probit is worked out for the points of least score, and for a random few of the rest."""
    box = focus(model, samples, rng)
    count = min(_POINTS_PER_DIMENSION * box.size, _MOST_POINTS)
    closest = int(np.clip(count // 15, 400, 1000))
    points = box.uniform(rng, count)
    scores = model.score(points)
    order = np.argpartition(np.abs(scores), closest)
    rest = np.sort(order[closest:])[: closest // 2]
    rows = np.concatenate([order[:closest], rest])
    probits = model.probit(points[rows], scores[rows])
    wrong = ndtr(-np.abs(probits))
    expected = wrong[:closest].sum() + wrong[closest:].mean() * (count - closest)
    return Survey(points[rows], probits, float(expected / max((scores >= 0).sum(), 1)), box)
