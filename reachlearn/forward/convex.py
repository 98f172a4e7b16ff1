"""Convex sets: an ellipsoid, the convex hull, and a box."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from reachlearn.arrays import Array, Rng
from reachlearn.errors import InputError
from reachlearn.forward.base import Estimator, Fit
from reachlearn.sets.forward import Frame
from reachlearn.sets.shapes import Ellipsoid, Polytope

HULL_DIMENSIONS = 6


class EllipsoidEstimator(Estimator):
    def candidates(self, samples: int, size: int) -> Iterator[list[Fit]]:
        yield [ellipsoid]


def ellipsoid(z: Array, frame: Frame, rng: Rng) -> Ellipsoid:
    """The samples' covariance, which whitening has made the identity."""
    return Ellipsoid(np.eye(z.shape[1]))


class Hull(Estimator):
    def __init__(self, options: Any, states: int, steps: int) -> None:
        super().__init__(options, states, steps)
        if states > HULL_DIMENSIONS:
            raise InputError(f"a hull is limited to {HULL_DIMENSIONS} dimensions, and there are {states}; use 'auto'")

    def candidates(self, samples: int, size: int) -> Iterator[list[Fit]]:
        yield [hull]


def hull(z: Array, frame: Frame, rng: Rng) -> Polytope:
    from scipy.spatial import ConvexHull, QhullError

    z = z[: {5: 3000, 6: 600}.get(z.shape[1])]  # facets multiply with the dimension
    if z.shape[1] > 1:
        try:
            found = ConvexHull(z)
        except QhullError:  # too few distinct points to span the space
            pass
        else:
            centre, normals = z[found.vertices].mean(0), found.equations[:, :-1]
            depths = -found.equations[:, -1] - normals @ centre
            return Polytope(centre, np.unique(normals / depths[:, None], axis=0), found.volume)
    return _parallelotope(z, np.eye(z.shape[1]))


class Box(Estimator):
    def candidates(self, samples: int, size: int) -> Iterator[list[Fit]]:
        yield [partial(box, sheared=False), partial(box, sheared=True)]


def box(z: Array, frame: Frame, rng: Rng, sheared: bool) -> Polytope:
    """Along the states' axes; or, if `sheared`, along independent components, as a box is after a linear map."""
    if sheared and 1 < z.shape[1] < len(z) / 5:
        from sklearn.decomposition import FastICA

        with warnings.catch_warnings(action="ignore"):  # an unconverged fit only loses the contest
            analysis = FastICA(whiten=False, max_iter=60, random_state=int(rng.integers(2**31))).fit(z[:20_000])
        return _parallelotope(z, _tightened(z[:20_000], np.linalg.qr(np.nan_to_num(analysis.components_.T))[0]))
    from scipy.linalg import qr

    lengths = np.abs(frame.basis).max(0)
    axes = frame.basis[:, lengths > 0] / lengths[lengths > 0]
    return _parallelotope(z, axes[:, qr(axes, mode="r", pivoting=True)[1][: z.shape[1]]])


def _tightened(z: Array, axes: Array) -> Array:
    """Axes of a smaller box. Independent components rest on moments, and so place a face less well than its samples."""
    from scipy.optimize import minimize

    size = len(axes)

    def log_volume(flat: Array, sharpness: float) -> tuple[float, Array]:
        """With each side's length softened, and its gradient."""
        trial = flat.reshape(size, size)
        lengths = np.linalg.norm(trial, axis=0)
        units = trial / lengths
        along = np.vstack([units.T, -units.T]) @ z.T
        tops = along.max(1)
        shares = np.exp(np.maximum(sharpness * (along - tops[:, None]), -30))
        ends, pulls = tops + np.log(shares.sum(1)) / sharpness, shares @ z / shares.sum(1)[:, None]
        sides = ends[:size] + ends[size:]
        slope = (pulls[:size] - pulls[size:]).T / sides - np.linalg.pinv(units).T
        slope = (slope - units * (slope * units).sum(0)) / lengths
        return np.log(sides).sum() - np.linalg.slogdet(units)[1], slope.ravel()

    for sharpness in (5.0, 20.0, 100.0):
        found = minimize(log_volume, axes.ravel(), (sharpness,), "L-BFGS-B", jac=True, options={"maxfun": 15})
        axes = found.x.reshape(size, size)
    return axes


def _parallelotope(z: Array, axes: Array) -> Polytope:
    along = z @ axes
    low, high = along.min(0), along.max(0)
    normals = (axes / np.maximum((high - low) / 2, 1e-9)).T
    volume = np.exp(len(axes) * np.log(2) - np.linalg.slogdet(normals)[1])
    return Polytope(np.linalg.solve(axes.T, (low + high) / 2), np.vstack([normals, -normals]), float(volume))
