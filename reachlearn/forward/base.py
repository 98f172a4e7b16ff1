"""The Estimator protocol for forward sets."""

from collections.abc import Callable, Iterator
from typing import Any

from reachlearn.arrays import Array, Rng
from reachlearn.config import Options
from reachlearn.sets.forward import Frame
from reachlearn.sets.shapes import Shape

Fit = Callable[[Array, Frame, Rng], Shape]


class Estimator:
    """Offers ways to fit a shape to whitened samples. Held-out runs pick the one of least volume."""

    Options: type[Options] = Options
    raw_units = False  # see the states as they are, not whitened
    most_samples = 200_000

    def __init__(self, options: Any, states: int, steps: int) -> None:
        self.options, self.steps = options, steps

    def candidates(self, samples: int, size: int) -> Iterator[list[Fit]]:
        """Lists of fits, each from plain to flexible, for this many samples in `size` dimensions."""
        raise NotImplementedError
