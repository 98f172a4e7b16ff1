"""A set of any dimension as curves and surfaces: by a slice through a point, or by a projection."""

import itertools
from dataclasses import dataclass

import numpy as np

from reachlearn.arrays import Array, Rng, grid, squared_distances
from reachlearn.sets import BackwardSet, ForwardSet, LearnedSet

_MEMBERS = 3000


def members(found: LearnedSet, count: int = _MEMBERS) -> Array:
    """Points that spread over the set; none if it is empty."""
    rng = np.random.default_rng(0)
    if isinstance(found, ForwardSet):
        points, centre = found.points(rng, count), found.frame.centre[None]
        return points if len(points) else centre[found.contains(centre)]
    assert isinstance(found, BackwardSet)
    return found.sample(count, rng) if found.volume() > 0 else np.empty((0, len(found.names)))


@dataclass
class Field:
    """A score on a grid that may be sheared. `places` has the shape of `scores`, and then the coordinates."""

    places: Array
    scores: Array

    def closed(self) -> Field:
        """With a border that is outside, so that every curve and surface closes."""
        scores = np.clip(np.where(self.scores >= 0, self.scores + 1e-12, self.scores), -1e6, 1e6)
        places = np.pad(self.places, [(1, 1)] * scores.ndim + [(0, 0)], "edge")
        return Field(places, np.pad(scores, 1, constant_values=-1.0))

    def curves(self) -> list[Array]:
        from contourpy import contour_generator

        field = self.closed()
        return list(
            map(np.asarray, contour_generator(field.places[..., 0], field.places[..., 1], field.scores).lines(0.0))
        )

    def quads(self) -> Array:
        """A surface net: a vertex in each cell that the boundary crosses, and a face across each crossed edge."""
        field = self.closed()
        sums, counts, faces = np.zeros_like(field.places), np.zeros(field.scores.shape), []
        for axis in range(3):
            along, first, second = np.roll(np.eye(3, dtype=int), -axis, 0)
            starts = np.argwhere(np.diff(field.scores > 0, axis=axis))
            near, far = tuple(starts.T), tuple((starts + along).T)
            share = (field.scores[near] / (field.scores[near] - field.scores[far]))[:, None]
            crossings = field.places[near] + share * (field.places[far] - field.places[near])
            cells = starts[:, None] - np.array([0 * first, first, first + second, second])
            faces.append(np.where((field.scores[near] > 0)[:, None, None], cells, cells[:, ::-1]))
            np.add.at(sums, tuple(cells.T), crossings)
            np.add.at(counts, tuple(cells.T), 1)
        return (sums / np.maximum(counts, 1)[..., None])[tuple(np.moveaxis(np.concatenate(faces), 2, 0))]


def view(found: LearnedSet, axes: list[int], through: Array | None, side: int) -> Field | None:
    """The slice `through` a point, or else the projection. None if that is flat or empty."""
    whole = len(axes) == len(found.names)
    sliced = whole or through is not None
    cloud = np.empty(0) if isinstance(found, BackwardSet) and sliced else members(found)
    if isinstance(found, BackwardSet):
        places = grid(found.box.low[axes], found.box.high[axes], side)
    elif (window := _window(cloud, axes, None if whole else through, side)) is not None:
        places = window
    else:
        return None
    if sliced:
        points = np.zeros((len(places), len(found.names))) + (0 if through is None else through)
        points[:, axes] = places
        scores = found.score(points)
    elif len(cloud):
        scores = _projected(found, cloud, axes, places, side, np.random.default_rng(0))
    else:
        return None
    shape = (side,) * len(axes)
    return Field(places.reshape(*shape, -1), scores.reshape(shape))


def _window(cloud: Array, axes: list[int], through: Array | None, side: int) -> Array | None:
    """A grid that fits the cloud however thin and slanted it is."""
    if len(cloud) <= cloud.shape[1]:
        return None
    middle, units = cloud.mean(0), np.ptp(cloud, axis=0)
    if (units[axes] <= 1e-13 * np.abs(middle[axes])).any():
        return None
    scaled = (cloud - middle) / np.where(units > 0, units, 1)
    offsets, centre = scaled[:, axes], np.zeros(len(axes))
    if through is not None:
        rest = np.setdiff1d(np.flatnonzero(units), axes)
        slopes = np.linalg.lstsq(scaled[:, rest], offsets, rcond=1e-9)[0]
        offsets, centre = offsets - scaled[:, rest] @ slopes, (through - middle)[rest] / units[rest] @ slopes
    along, lengths, directions = np.linalg.svd(offsets, full_matrices=False)
    if lengths[-1] < 1e-8:
        return None
    reach = 1.2 + 0.05 * cloud.shape[1]  # in many dimensions, few members lie near the outline
    unit = grid(reach * along.min(0), reach * along.max(0), side)
    return middle[axes] + (centre + unit * lengths @ directions) * units[axes]


def _projected(found: LearnedSet, cloud: Array, axes: list[int], places: Array, side: int, rng: Rng) -> Array:
    """For each place, the best score that a search over the other coordinates finds."""
    from scipy.spatial import KDTree

    middle, units = cloud.mean(0), np.ptp(cloud[:, axes], axis=0) + 1e-300
    slopes = np.linalg.lstsq((cloud - middle)[:, axes] / units, cloud - middle, rcond=None)[0]
    best, scores = np.tile(middle, (len(places), 1)), np.full(len(places), -np.inf)

    def attempt(points: Array, rows: Array) -> None:
        points = points + (places[rows] - points[:, axes]) / units @ slopes
        points[:, axes] = places[rows]
        fresh = found.score(points)
        better = fresh > scores[rows]
        best[rows[better]], scores[rows[better]] = points[better], fresh[better]

    every, some = np.arange(len(places)), cloud[:1200]
    attempt(best.copy(), every)
    # A thin, curved set is lost by a step along the global slopes, so each member also offers those of its neighbours.
    whitened = np.linalg.svd((some - middle) / (np.ptp(cloud, axis=0) + 1e-300), full_matrices=False)[0]
    count = min(len(some), 2 * cloud.shape[1] + 2)
    steps = some[np.argpartition(squared_distances(whitened, whitened), count - 1)[:, :count]] - some[:, None]
    local = np.linalg.pinv(steps[..., axes] / units) @ steps
    tree = KDTree((some - middle)[:, axes] / units)
    for rank, nearest in enumerate(tree.query((places - middle[axes]) / units, range(1, min(len(some), 6) + 1))[1].T):
        rows = np.flatnonzero(scores < 0)
        starts, gaps = some[nearest[rows]], (places[rows] - some[nearest[rows]][:, axes]) / units
        attempt(starts + (rank > 0) * np.einsum("na,nad->nd", gaps, local[nearest[rows]]), rows)
    strides = [sign * side**axis for axis in range(len(axes)) for sign in (1, -1)]
    for size, stride in zip(np.geomspace(0.3, 0.02, 40), itertools.cycle(strides)):
        inside = scores >= 0
        rim = inside != np.array([np.roll(inside, n * shift) for shift in strides for n in (1, 2)])
        rows = np.flatnonzero(rim.any(0))
        attempt(np.roll(best, stride, 0)[rows], rows)
        attempt(best[rows] + size * (cloud[rng.integers(len(cloud), size=len(rows))] - middle), rows)
    return scores


def boundary(found: LearnedSet) -> list[Array]:
    """Closed curves in two dimensions. Otherwise one list of points, each found by bisection along a ray."""
    if len(found.names) == 2 and (field := view(found, [0, 1], None, 400)):
        return field.curves()
    inside = members(found, 2000)
    if len(inside) < 2:
        return [inside]
    rays = inside - np.roll(inside, 1, 0)
    outside = inside + 4 * rays / np.abs(rays / (np.ptp(inside, axis=0) + 1e-300)).max(1, keepdims=True).clip(1e-9)
    leaves = ~found.contains(outside)
    inside = _last_inside(found, inside[leaves], outside[leaves], 30)
    cells = np.round(inside / (1e-6 * np.ptp(inside, axis=0) + 1e-300)) if len(inside) else inside
    return [inside[np.unique(cells, axis=0, return_index=True)[1]]]


def extent(found: LearnedSet) -> Array:
    """The least and greatest value of each coordinate that bisection finds, along its direction of regression."""
    cloud = members(found, 400)
    if len(cloud) < 2:
        return np.vstack([cloud, cloud]) if len(cloud) else np.full((2, len(found.names)), np.nan)
    offsets = cloud - cloud.mean(0)
    rays = (offsets / (np.square(offsets).sum(0) + 1e-300) * np.ptp(cloud, axis=0)).T @ offsets
    starts = np.vstack([cloud[cloud.argmin(0)], cloud[cloud.argmax(0)], np.tile(cloud.mean(0), (2 * len(rays), 1))])
    ends = _last_inside(found, starts, starts + 2 * np.vstack([-rays, rays] * 2), 10)
    reached = np.vstack([cloud, ends[found.contains(ends)]])
    return np.array([reached.min(0), reached.max(0)])


def _last_inside(found: LearnedSet, inside: Array, outside: Array, halvings: int) -> Array:
    for _ in range(halvings):
        middle = (inside + outside) / 2
        kept = found.contains(middle)[:, None]
        inside, outside = np.where(kept, middle, inside), np.where(kept, outside, middle)
    return inside
