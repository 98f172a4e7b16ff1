"""Stands in for a slow simulation. Put your own here."""

RESONANCE = 1800.0  # rpm
IMBALANCE = 8e-4  # m
DAMPING = 0.1


def clears(x):
    """`x` holds the domain's ranges in their written order. To return a number instead, set `returns: margin`."""
    speed, gap = x
    ratio = speed / RESONANCE
    whirl = IMBALANCE * ratio**2 / abs(complex(1 - ratio**2, 2 * DAMPING * ratio))
    return whirl <= gap
