"""A union of equal balls around the samples."""

from collections.abc import Iterator

from reachlearn.forward.base import Estimator, Fit
from reachlearn.sets.shapes import Neighbors


class NeighborsEstimator(Estimator):
    def candidates(self, samples: int, size: int) -> Iterator[list[Fit]]:
        yield [lambda z, frame, rng: Neighbors(z[: None if size <= 6 else 5000])]
