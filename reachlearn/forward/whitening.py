"""Coordinates in which samples have no units, no correlation and no flat directions."""

import numpy as np

from reachlearn.arrays import Array, wrap
from reachlearn.sets.forward import Frame

_EPSILON = np.finfo(float).eps
_FIXED_TOLERANCE = 1e-7  # of a state that does not vary, relative to its value


def whiten(samples: Array, angles: Array, raw_units: bool = False) -> Frame:
    count, size = samples.shape
    offsets = samples - samples[0]
    anchor = samples[0].copy()
    for index in np.flatnonzero(angles):
        anchor[index] = _opposite_the_widest_gap(samples[:, index])
        offsets[:, index] = wrap(samples[:, index] - anchor[index])
    shift = np.where(angles, 0, offsets.mean(0))
    centre, offsets = anchor + shift, offsets - shift
    if raw_units:
        return Frame(centre, np.eye(size), np.eye(size), np.empty((size, 0)), angles)
    spread = np.abs(offsets).max(0)
    varies = spread > np.maximum(100 * _EPSILON * np.abs(centre), 1e-150)
    fixed = np.eye(size)[:, ~varies] / np.maximum(_FIXED_TOLERANCE * np.abs(centre[~varies]), 1e-13)
    if not varies.any():
        return Frame(centre, np.empty((size, 0)), np.empty((0, size)), fixed, angles)
    scaled = offsets[:, varies] / spread[varies] / np.sqrt(count)
    if count < 2 * varies.sum() + 2:  # too few samples to tell a thin direction from one that they happened to miss
        scaled = np.vstack([scaled, 0.1 * np.eye(varies.sum())])
    _, deviations, directions = np.linalg.svd(scaled, full_matrices=False)
    rounding = np.abs(directions) @ (10 * _EPSILON * np.abs(centre[varies]) / spread[varies])
    tolerances = np.maximum(1e-10, rounding)
    spans = deviations > tolerances
    into, back = np.zeros((size, len(directions))), np.zeros((len(directions), size))
    into[varies], back[:, varies] = directions.T / spread[varies, None], directions * spread[varies]
    across = np.hstack([fixed, into[:, ~spans] / tolerances[~spans]])
    return Frame(centre, into[:, spans] / deviations[spans], back[spans] * deviations[spans, None], across, angles)


def _opposite_the_widest_gap(angles: Array) -> float:
    """The middle of the shortest arc that holds them all, so that the cut at half a turn falls in no cluster."""
    ordered = np.sort(wrap(angles))
    gaps = np.diff(ordered, append=ordered[0] + 2 * np.pi)
    widest = gaps.argmax()
    return float(wrap(ordered[(widest + 1) % len(ordered)] + (2 * np.pi - gaps[widest]) / 2))
