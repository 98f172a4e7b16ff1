"""Random values: a number, [low, high], or a named family."""

import math
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, model_validator

from reachlearn.config.fields import NonNegative, Number, Numbers, Options, Positive, Range
from reachlearn.errors import InputError

if TYPE_CHECKING:
    from reachlearn.arrays import Array, Rng

_SEARCHED_DEVIATIONS = 4  # how far into an unbounded tail a search may go


class Normal(Options):
    mean: Number = 0.0
    std: NonNegative


class Beta(Options):
    a: Positive
    b: Positive
    scale: Number = 1.0
    offset: Number = 0.0


class Distribution(Options):
    uniform: Range | None = None
    normal: Normal | None = None
    lognormal: Normal | None = None
    beta: Beta | None = None
    choice: Numbers | None = Field(None, min_length=1)

    @classmethod
    def expand(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {"uniform": data if isinstance(data, list | tuple) else [data, data]}
        if isinstance(bounds := data.get("uniform"), dict) and set(bounds) == {"low", "high"}:
            return {**data, "uniform": [bounds["low"], bounds["high"]]}
        return data

    @model_validator(mode="after")
    def _one_family(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise InputError(f"name exactly one distribution: {', '.join(self.keys())}")
        return self

    @property
    def span(self) -> tuple[float, float]:
        """The range of its values, with unbounded tails cut."""
        if bell := self.normal or self.lognormal:
            low, high = (bell.mean + side * _SEARCHED_DEVIATIONS * bell.std for side in (-1, 1))
            return (low, high) if self.normal else (math.exp(min(low, 700)), math.exp(min(high, 700)))
        ends = [self.beta.offset, self.beta.offset + self.beta.scale] if self.beta else self.choice or self.uniform
        assert ends is not None
        return min(ends), max(ends)

    @property
    def is_fixed(self) -> bool:
        return self.span[0] == self.span[1]

    def draw(self, rng: Rng, size: Any) -> Array:
        if self.normal:
            return rng.normal(self.normal.mean, self.normal.std, size)
        if self.lognormal:
            return rng.lognormal(self.lognormal.mean, self.lognormal.std, size)
        if self.beta:
            return self.beta.offset + self.beta.scale * rng.beta(self.beta.a, self.beta.b, size)
        if self.choice:
            return rng.choice(self.choice, size)
        return rng.uniform(*self.span, size)
