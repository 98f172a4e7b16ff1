"""The default: every estimator that is quick enough for the size enters the contest."""

from collections.abc import Iterator

from reachlearn.forward import ESTIMATORS
from reachlearn.forward.base import Estimator, Fit


class Auto(Estimator):
    def candidates(self, samples: int, size: int) -> Iterator[list[Fit]]:
        entrants = {
            "ellipsoid": True,
            "box": size <= 30,
            "hull": size <= (5 if self.steps == 1 else 4 if self.steps <= 500 else 3),
            "christoffel": size <= 20,
            "mixture": size <= 30,
            "neighbors": size <= 4,
            "kernel": size <= 4 and self.steps == 1 and samples <= 2500,
        }
        for name in filter(entrants.get, entrants):
            kind = ESTIMATORS[name]
            yield from kind(kind.Options.read({}), size, self.steps).candidates(samples, size)
