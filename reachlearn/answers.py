"""What is asked of an oracle or a system, and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from reachlearn.arrays import Array, Rng, stream

INSIDE, OUTSIDE, UNKNOWN = 1, -1, 0
WORDS = {INSIDE: "inside", OUTSIDE: "outside", UNKNOWN: "unknown"}


@dataclass(frozen=True)
class Request:
    """Points to answer. A point's random draws follow its index, whatever else is in the request."""

    points: Array
    indexes: Array
    seed: int = 0
    purpose: str = "samples"
    detail: bool = True  # False when the label is all that will be kept
    inputs: bool = False  # True to record a controller's inputs as well

    @classmethod
    def of(cls, points: Any, **settings: Any) -> Request:
        return cls(np.asarray(points, float), np.arange(len(points)), **settings)

    def __len__(self) -> int:
        return len(self.points)

    def take(self, rows: Any) -> Request:
        return replace(self, points=self.points[rows], indexes=self.indexes[rows])

    @cached_property
    def rngs(self) -> list[Rng]:
        return [stream(self.seed, self.purpose, index) for index in self.indexes]


@dataclass
class Answers:
    """One row per point. A trajectory is NaN after its end, and infinite after it diverged."""

    labels: Array
    margins: Array
    reasons: Array
    trajectories: Array | None = None  # (point, step, state)
    inputs: Array | None = None  # (point, step, input)

    @classmethod
    def unknown(cls, count: int, reason: str = "") -> Answers:
        reasons = np.empty(count, object)
        reasons[:] = reason
        return cls(np.zeros(count, np.int8), np.full(count, np.nan), reasons)

    @classmethod
    def single(cls, label: int, reason: str = "", margin: float = np.nan) -> Answers:
        return cls(np.array([label], np.int8), np.array([margin]), np.array([reason], object))

    @classmethod
    def join(cls, parts: Sequence[Answers]) -> Answers:
        if len(parts) == 1:
            return parts[0]
        whole = cls.unknown(sum(map(len, parts)))
        start = 0
        for part in parts:
            whole.put(slice(start, start + len(part)), part)
            start += len(part)
        return whole

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Any) -> Answers:
        return Answers(**{name: column[rows] for name, column in self.columns().items()})

    def put(self, rows: Any, part: Answers) -> None:
        for name, column in part.columns().items():
            if getattr(self, name) is None:
                setattr(self, name, np.full((len(self), *column.shape[1:]), np.nan, column.dtype))
            getattr(self, name)[rows] = column

    def columns(self) -> dict[str, Array]:
        return {name: column for name, column in vars(self).items() if column is not None}
