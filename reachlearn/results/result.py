"""A finished or stopped run, as the Python API hands it over."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from reachlearn.arrays import Array
from reachlearn.errors import InputError
from reachlearn.sets import LearnedSet

STATISTICS = ("median", "mean", "std", "min", "max")  # over a comparison's seeds


def encode_infinities(value: Any, key: str = "") -> Any:
    """Return a config without the numbers that JSON lacks: an input's infinite bound is null, and any other is text."""
    if isinstance(value, dict):
        return {name: encode_infinities(item, key if key == "inputs" else name) for name, item in value.items()}
    if isinstance(value, list):
        return [encode_infinities(item, key) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if key == "inputs" else str(value)
    return value


@dataclass(eq=False, repr=False)
class Result:
    """What a run learned.

    `summary` is what `--json` prints. `config` is the resolved config. `metrics` holds the learning curve, the
    precision-recall curve and each step's bounds as arrays.
    """

    summary: dict[str, Any]
    config: dict[str, Any]
    sets: dict[str, LearnedSet] = field(default_factory=dict)
    metrics: dict[str, Array] = field(default_factory=dict)
    counterexample: dict[str, Array] = field(default_factory=dict)
    read_table: Callable[[str, int | None], dict[str, Array]] = lambda table, runs: {}

    @property
    def set(self) -> LearnedSet:
        """The best estimate of a backward set, or the forward set at the last step."""
        return self.at(self.steps[-1]) if self.steps else self._named("estimate")

    @property
    def inner(self) -> LearnedSet:
        """The inner set of a backward run, which the guarantee is about."""
        if self.summary["question"] == "forward":
            raise InputError("only a backward run has an inner set; a forward run's guarantee is about .at(step)")
        return self._named("inner")

    @property
    def steps(self) -> list[int]:
        """The steps at which a forward run has a set."""
        return sorted(int(name) for name in self.sets if name.isdecimal())

    def at(self, step: int) -> LearnedSet:
        """The forward set at a step."""
        if str(step) not in self.sets:
            if self.summary["question"] == "backward":
                raise InputError("only a forward run has a set per step")
            steps = self.steps
            listed = f"{steps[0]} to {steps[-1]}" if len(steps) > 8 else ", ".join(map(str, steps)) or "none"
            raise InputError(f"there is no set at step {step}; the steps with one are: {listed}")
        return self.sets[str(step)]

    @cached_property
    def samples(self) -> dict[str, Array]:
        """The answered points: `points`, `labels`, `margins`, `reasons`, `batch`, `role`, and any `trajectories`."""
        return self.read_table("samples", None)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the set on Matplotlib axes, or on new ones, and return them. Options are those of `reachlearn plot`."""
        from reachlearn.report.plots import plot_on

        return plot_on(self, ax, **options)

    def _named(self, name: str) -> LearnedSet:
        if name not in self.sets:
            status = self.summary["status"]
            cure = "; 'reachlearn resume' goes on with it" if status in ("running", "interrupted") else ""
            cure = "; --estimate, or result.set, gives the unchecked one" if "estimate" in self.sets else cure
            raise InputError(f"this result has no {'inner ' * (name == 'inner')}set: its status is '{status}'{cure}")
        return self.sets[name]

    def __repr__(self) -> str:
        summary = self.summary
        parts = [summary["question"], summary["status"], f"{summary['calls']} calls"]
        parts += [f"{key} {summary[key]:.4g}" for key in ("volume", "inner_volume", "risk") if summary[key] is not None]
        return f"<Result: {', '.join(parts)}>"
