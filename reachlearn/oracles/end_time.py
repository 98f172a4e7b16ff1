"""A one-dimensional search for an instant at which the target is reachable. Times are in periods."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from reachlearn.arrays import Array

_MIN_WIDTH = 1e-9  # a narrower interval is a discontinuity, and is not bisected
_MIN_GRID_SIZE = 8  # intervals over the horizon
_MAX_BISECTIONS = 200
_SLOPE_SAFETY_FACTOR = 2.0


def create_time_grid(steps: int, intervals_per_step: int, discontinuities: Array) -> Array:
    """Return sorted times in [0, steps] that bracket each discontinuity, with two intervals or more between two."""
    density = max(intervals_per_step, math.ceil(_MIN_GRID_SIZE / steps))
    discontinuities = np.unique(np.r_[0, discontinuities[discontinuities < steps], steps])
    interior = discontinuities[1:-1]
    midpoints = [(start + end) / 2 for start, end in pairwise(discontinuities)] if len(interior) else []
    uniform = np.arange(steps * density + 1) / density
    return np.unique(np.r_[uniform, midpoints, interior, interior - _MIN_WIDTH / 4, interior + _MIN_WIDTH / 4])


def search_end_time(evaluate_margin: Callable[[float], float], grid: Array, tolerance: float) -> float:
    """Evaluate the margin on `grid`, latest time first, then bisect the intervals in which it may be nonnegative.

    Return the first margin of at least -`tolerance`, or else an estimated upper bound on the margin at all times.
    That bound is negative unless the bisection limit was reached, in which case it is infinite.
    """
    times, margins = grid, np.empty(len(grid))
    for index in reversed(range(len(grid))):
        margins[index] = evaluate_margin(times[index])
        if margins[index] >= -tolerance:
            return margins[index]
    for _ in range(_MAX_BISECTIONS):
        bounds = _estimate_upper_bounds(times, margins)
        index = int(bounds.argmax())
        if bounds[index] < 0:
            return max(bounds[index], margins.max())
        midpoint = (times[index] + times[index + 1]) / 2
        if (margin := evaluate_margin(midpoint)) >= -tolerance:
            return margin
        times, margins = np.insert(times, index + 1, midpoint), np.insert(margins, index + 1, margin)
    return np.inf


def _estimate_upper_bounds(times: Array, margins: Array) -> Array:
    """Return Piyavskii's bound per interval, with a Lipschitz constant from that interval and its two neighbours."""
    widths, is_finite = np.diff(times), np.isfinite(margins)
    values = np.where(is_finite, margins, 0.0)
    is_wide = widths > _MIN_WIDTH
    is_regular = is_wide & is_finite[:-1] & is_finite[1:]
    with np.errstate(over="ignore"):
        slopes = np.pad(np.where(is_regular, np.abs(np.diff(values)) / widths, 0.0), 1)
        lipschitz = _SLOPE_SAFETY_FACTOR * np.maximum.reduce([slopes[:-2], slopes[1:-1], slopes[2:]])
        bounds = values[:-1] / 2 + values[1:] / 2 + lipschitz * widths / 2
    # Where the margin is defined at one end only, bisection locates the time at which it stops being defined.
    return np.where(is_regular, bounds, np.where(is_wide & (is_finite[:-1] != is_finite[1:]), np.inf, -np.inf))
