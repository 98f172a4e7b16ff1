"""A backward set: where a classifier's score passes a threshold, within a box and away from unknown answers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from reachlearn.arrays import Array, Rng
from reachlearn.errors import RunError
from reachlearn.sets import classifiers  # noqa: F401  (so that their kinds can be loaded)
from reachlearn.sets.base import LearnedSet, Scorer, Volume
from reachlearn.sets.domain import Domain

_STEEP = 1e3  # how fast the score falls at an edge or a hole, so that it is the classifier's nearly everywhere
_MOST_DRAWS = 30_000_000


@dataclass(eq=False)
class Holes(Scorer, kind="holes"):
    """Balls to stay out of, in the domain's features."""

    centres: Array
    radii: Array

    @property
    def width(self) -> int:
        return len(self.centres)

    def formula(self, x: Any, ops: Any) -> Any:
        return -ops.max(1 - ops.distances(x, self.centres) / self.radii[None] ** 2)


@dataclass(eq=False, repr=False)
class BackwardSet(LearnedSet, kind="backward"):
    domain: Domain
    box: Domain  # the domain, or the part of it that holds a very small set
    scorer: Scorer
    threshold: float
    holes: Holes

    @property
    def names(self) -> list[str]:  # type: ignore[override]
        return self.domain.names

    def formula(self, x: Any, ops: Any, apply: Any) -> Any:
        x = self.domain.turned(x, ops)
        features = self.domain.features(x, ops)
        return ops.minimum(apply(self.scorer, features) - self.threshold, self.fence(x, features, ops, apply))

    def fence(self, x: Any, features: Any, ops: Any, apply: Any) -> Any:
        """Negative beyond the box and in the holes."""
        # A whole turn has no ends.
        room = (2 * np.pi * (self.box.angles & (self.box.half >= np.pi - 1e-9)))[None]
        beyond = ops.maximum(self.box.low[None] - room - x, x - self.box.high[None] - room) / self.box.half[None]
        fence = -ops.max(beyond)
        return _STEEP * (ops.minimum(fence, apply(self.holes, features)) if len(self.holes.radii) else fence)

    def volume(self) -> Volume:
        return self._volume

    @cached_property
    def _volume(self) -> Volume:
        rng = np.random.default_rng(0)
        shares = [self.contains(self.box.sobol(rng, 8191)).mean() for _ in range(8)]
        whole = np.prod(2 * self.box.half)
        return Volume(whole * np.mean(shares), whole * np.std(shares, ddof=1) / np.sqrt(8), self.domain.size)

    def sample(self, count: int, rng: Rng) -> Array:
        """Independent uniform points of the set, by rejection."""
        found: list[Array] = []
        drawn, size = 0, max(1024, count)
        while sum(map(len, found)) < count:
            if drawn > _MOST_DRAWS + 1000 * sum(map(len, found)):
                raise RunError("the set is empty, or too thin to draw points from")
            points = self.box.uniform(rng, size)
            found.append(points[self.contains(points)])
            drawn, size = drawn + size, min(2 * size, 200_000)
        return np.concatenate(found)[:count]

    def edges_touched(self) -> list[str]:
        """The faces of the domain that the set reaches, such as 'x1 = 3'."""
        rng, domain, touched = np.random.default_rng(0), self.domain, []
        for index in np.flatnonzero(~domain.periodic):
            for bound in (domain.low[index], domain.high[index]):
                points = self.box.uniform(rng, 1000)
                points[:, index] = bound
                if self.contains(points).any():
                    touched.append(f"{domain.names[index]} = {bound:g}")
        return touched
