"""What a learner knows and what it believes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reachlearn.answers import INSIDE, Answers
from reachlearn.arrays import Array
from reachlearn.sets import Domain
from reachlearn.sets.base import Scorer


@dataclass
class Samples:
    """Answered points in the order they came. Later fits see the same list, grown."""

    points: Array
    labels: Array
    margins: Array
    trajectories: list[Array | None]

    @classmethod
    def none(cls, size: int) -> Samples:
        return cls(np.empty((0, size)), np.empty(0, np.int8), np.empty(0), [])

    def __len__(self) -> int:
        return len(self.labels)

    def plus(self, points: Array, answers: Answers) -> Samples:
        runs: list[Any] = [None] * len(points) if answers.trajectories is None else list(answers.trajectories)
        return Samples(
            np.vstack([self.points, points]),
            np.concatenate([self.labels, answers.labels]),
            np.concatenate([self.margins, answers.margins]),
            self.trajectories + runs,
        )

    @property
    def inside(self) -> Array:
        return self.labels == INSIDE

    @property
    def signs(self) -> Array:
        """1 for inside and -1 for all else: an unknown answer is something to keep away from."""
        return np.where(self.inside, 1.0, -1.0)


@dataclass
class Motion:
    """How to read an oracle's trajectories. It holds the question's conditions, and nothing of the dynamics."""

    start: Callable[[Array], tuple[Array, Array]]  # points to initial states and ranged parameters, as rows
    constraints: Callable[[Array, Array, int], Array]  # states, parameters and step to one row per margin
    target: Callable[[Array, Array, int], Array]
    angles: list[int]
    continuous: bool
    stops_at_target: bool


@dataclass
class Model:
    """A fitted classifier. The chance of being inside is Phi(probit), and the set is where the score is positive."""

    name: str
    domain: Domain
    scorer: Scorer
    spread: float = 1.0  # the score at which a point is inside with chance Phi(1)
    shift: float = 0.0
    deviation: Callable[[Array], Array] | None = None  # of the score, where the model knows it point by point
    scatter: float = 0.0  # how far from a zero score to ask, for a model that its own boundary teaches nothing
    probes: Array = field(default_factory=lambda: np.empty(0))  # points that the estimator wants asked

    def score(self, points: Array) -> Array:
        return self.scorer(self.domain.features(points))

    def probit(self, points: Array, scores: Array | None = None) -> Array:
        scores = self.score(points) if scores is None else scores
        return (scores + self.shift) / (self.deviation(self.domain.features(points)) if self.deviation else self.spread)

    def probability(self, points: Array) -> Array:
        from scipy.special import ndtr

        return ndtr(self.probit(points))
