"""From a model to its sets: the estimate, the paper's inner sets, and the nested sets that a guarantee tests."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr

from reachlearn.answers import UNKNOWN
from reachlearn.arrays import Array
from reachlearn.backward.model import Model, Samples
from reachlearn.sets import BackwardSet, Domain
from reachlearn.sets.backward import Holes

_MIN_HOLE_RADIUS = 1e-6  # in features; its square is well above the rounding of a squared distance
_MAX_SHALLOW_FRACTION = 0.005  # of the volume
_RUNGS = 60
_DEEPEST = 12  # the most that the strictest set gives up, in units of the share that is expected to fail
_OVERCONFIDENCE = 1.5  # how much wider than the model's own belief the plan assumes its errors to be
_EXPECTED_FAILURES = 0.03  # in the strictest set, over the whole check


def as_set(model: Model, samples: Samples, box: Domain) -> BackwardSet:
    """Return the set where the model's score is zero or more, without the points whose label is unknown."""
    no_holes = Holes(model.domain.features(samples.points[:0]), np.empty(0))
    level_set = BackwardSet(model.domain, box, model.scorer, 0.0, no_holes)
    return _add_holes(level_set, samples.points[samples.labels == UNKNOWN], samples.points[samples.inside], 1.0)


def exclude_points(source_set: BackwardSet, points: Array, inside_points: Array, scale: float = 1.0) -> BackwardSet:
    """Return `source_set` without a ball around each of `points` (n, d) that it contains.

    A ball's radius is `scale` times half the distance to the nearest of `inside_points`.
    """
    return _add_holes(source_set, points[source_set.contains(points)], inside_points, scale)


def shrink_past_shallow_points(source_set: BackwardSet, points: Array, population: Array) -> BackwardSet:
    """Raise the threshold above those of `points` that lie just inside the boundary, where a ball would notch it.

    `population` is uniform in `source_set`, and shows how much volume that costs.
    """
    scores, population_scores = (source_set.scorer(source_set.domain.features(rows)) for rows in (points, population))
    limit = np.quantile(population_scores, _MAX_SHALLOW_FRACTION)
    thresholds = scores + 1e-9 * (1 + np.abs(scores))
    return replace(source_set, threshold=float(thresholds[thresholds < limit].max(initial=source_set.threshold)))


def _add_holes(source_set: BackwardSet, points: Array, inside_points: Array, scale: float) -> BackwardSet:
    if not len(points):
        return source_set
    centres, inside = source_set.domain.features(points), source_set.domain.features(inside_points)
    gaps = np.minimum(KDTree(inside).query(centres)[0], 2.0)  # at most the width of a range
    radii, holes = np.maximum(scale * gaps / 2, _MIN_HOLE_RADIUS), source_set.holes
    return replace(source_set, holes=Holes(np.vstack([holes.centres, centres]), np.r_[holes.radii, radii]))


def level_set(estimate: BackwardSet, samples: Samples) -> BackwardSet:
    """The largest level set, within the estimate, that holds no sample that failed."""
    failed = estimate.scorer(estimate.domain.features(samples.points[~samples.inside]))
    highest = float(failed.max(initial=-np.inf))
    return replace(estimate, threshold=highest + 1e-9 * (1 + abs(highest)) if highest >= 0 else 0.0)


def ladder(loosest: BackwardSet, model: Model, population: Array, samples: int, share: float, floor: float) -> Array:
    """Thresholds from strict to loose. The strictest set has `share` of the loosest one's volume.

    `population` is uniform in `loosest`. The ladder starts as deep as the model thinks is needed for no failure
    among `samples`, and the check then climbs as far out as its answers allow. It keeps at least `floor`
    of the volume.
    """
    scores = loosest.scorer(loosest.domain.features(population))
    order = np.argsort(-scores)
    scores = scores[order]
    rates = np.cumsum(ndtr(-_depths(model, population[order]) / _OVERCONFIDENCE)) / np.arange(1, len(order) + 1)
    safe = np.flatnonzero(rates * samples <= _EXPECTED_FAILURES)
    # A network's score levels off inside, so its belief alone could shrink the set to nothing.
    least = max(floor, 1 - _DEEPEST * rates[-1])
    strictest = min(max((safe[-1] + 1) / len(order) if len(safe) else 0, least), share)
    volumes = np.linspace(strictest, min(1.0, strictest / share), _RUNGS)
    thresholds = scores[np.minimum((volumes * len(scores)).astype(int), len(scores) - 1)]
    thresholds -= 1e-9 * np.abs(thresholds)  # so that points that tie stay in
    thresholds[volumes >= 1] = loosest.threshold
    return np.unique(thresholds)[::-1]


def _depths(model: Model, points: Array) -> Array:
    """Probits of points from the deepest outward, with no more doubt about any than about the outermost.

    A process is unsure far inside, where nothing was asked. A hole there would spoil every threshold alike, so
    that doubt is no reason to shrink the set.
    """
    if model.deviation is None:
        return model.probit(points)
    deviations = model.deviation(model.domain.features(points))
    return model.score(points) / np.minimum(deviations, np.quantile(deviations[-len(points) // 25 - 1 :], 0.8))
