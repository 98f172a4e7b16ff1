"""What a figure looks at: which states are on its axes, and how the others are left out."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from reachlearn.answers import INSIDE
from reachlearn.arrays import Array
from reachlearn.errors import InputError, suggest
from reachlearn.report import geometry
from reachlearn.results.result import Result
from reachlearn.sets import BackwardSet, ForwardSet, LearnedSet

SHOWN_RUNS = 200
_NEAR_SLICE = 0.15  # of half a range


class Scene:
    """By default a backward set is sliced and a forward set is projected."""

    def __init__(
        self,
        result: Result,
        axes: Sequence[str] | None = None,
        slice: Mapping[str, float] | None = None,
        project: bool = False,
        at: int | None = None,
    ) -> None:
        self.result, self.at, self.cut = result, at, dict(slice or {})
        self.found = result.set if at is None else result.at(at)
        self.names, self.backward = self.found.names, isinstance(self.found, BackwardSet)
        self.projects = project or (slice is None and not self.backward)
        if project and slice is not None:
            raise InputError("a figure is a slice or a projection, not both")
        named = [*(axes or ()), *self.cut]
        for name in named:
            if name not in self.names:
                raise InputError(f"'{name}' is not a coordinate of this set. {suggest(name, self.names)}")
            if named.count(name) > 1:
                raise InputError(f"'{name}' is named twice; each coordinate is one axis, or is cut at one value")
        self.chose_axes = bool(axes)
        self.free = [self.names.index(name) for name in axes or self.names if name not in self.cut]
        if not self.free:
            raise InputError("the slice fixes every coordinate, which leaves nothing to draw")

    @cached_property
    def samples(self) -> dict[str, Array]:
        return self.result.read_table("samples", 0 if self.backward else SHOWN_RUNS)

    @cached_property
    def _heart(self) -> Array:
        """A point well inside a backward set: the origin or the box's centre, if one is."""
        assert isinstance(self.found, BackwardSet)
        box, inside = self.found.box, self.samples["points"][self.samples["labels"] == INSIDE]
        options = np.vstack([np.zeros(box.size), box.centre, inside.mean(0), inside[self.found.score(inside).argmax()]])
        return options[self.found.contains(options).argmax()]

    def beside_sets(self, runs: Array) -> Array:
        """Forward runs as (run, step, state), with each angle on the turn that its step's set is drawn on."""
        runs = np.where(np.isfinite(runs), runs, np.nan)
        for step in self.result.steps:
            found = self.result.at(step)
            if isinstance(found, ForwardSet) and found.frame.angles.any():
                runs[:, step] = found.frame.centre + found.frame.offsets(runs[:, step])
        return runs

    def through(self, found: LearnedSet) -> Array | None:
        """The point that a slice passes through. For a forward set that is the samples' mean, unless it is given."""
        if self.projects:
            return None
        point = (found.frame.centre if isinstance(found, ForwardSet) else self._heart).copy()
        for name, value in self.cut.items():
            point[self.names.index(name)] = value
        return point

    def field(self, found: LearnedSet, axes: list[int], side: int) -> geometry.Field | None:
        return geometry.view(found, axes, self.through(found), side)

    def caption(self, axes: list[int]) -> str:
        rest = [index for index in range(len(self.names)) if index not in axes]
        if not rest:
            return ""
        if (point := self.through(self.found)) is None:
            return "projection"
        known = [index for index in rest if self.backward or self.names[index] in self.cut]
        parts = [f"{self.names[index]} = {point[index]:.3g}" for index in known]
        return "slice at " + ", ".join(parts + ["the samples' mean"] * (len(known) < len(rest)))

    def near(self, axes: list[int]) -> Array:
        """Which backward samples to show: all in a projection, and those beside a slice."""
        assert isinstance(self.found, BackwardSet)
        points, point = self.samples["points"], self.through(self.found)
        if point is None:
            return np.ones(len(points), bool)
        return (np.delete(np.abs(points - point) / self.found.box.half, axes, 1) <= _NEAR_SLICE).all(1)
