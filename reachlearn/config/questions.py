"""The `backward` and `forward` sections."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from reachlearn import limits
from reachlearn.config.distributions import Distribution
from reachlearn.config.fields import Count, Name, Options, Positive, Range, Texts, Whole, either, listed
from reachlearn.errors import InputError


def _range_or_number(value: Any) -> Any:
    return value if isinstance(value, list | tuple | dict) else [value, value]


Extent = Annotated[Range, BeforeValidator(_range_or_number, json_schema_input_type=Range | float | str)]
_Steps = Annotated[list[Whole], BeforeValidator(listed), Field(min_length=1)]
_Named = Literal["all", "last"]
At = Annotated[Any, either(lambda at: _Named if str(at).isalpha() else _Steps, _Named | list[int] | int)]


class Question(Options):
    steps: Count | None = Field(None, le=limits.STEPS)
    time: Positive | None = None
    target: Texts = Field(default_factory=list)
    constraints: Texts = Field(default_factory=list)
    reach: Literal["end", "any"] = "end"


class Backward(Question):
    domain: dict[Name, Extent]

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if not self.ranged:
            raise InputError("at least one entry must be a range [low, high]", ("domain",))
        if len(self.ranged) > limits.BACKWARD_DIMENSIONS:
            raise InputError(f"it has more ranges than the limit of {limits.BACKWARD_DIMENSIONS}", ("domain",))
        for name, (low, high) in self.ranged.items():
            if high - low > 1e300:
                raise InputError("the range is too wide to compute with", ("domain", name))
        return self

    @property
    def ranged(self) -> dict[str, tuple[float, float]]:
        return {name: bounds for name, bounds in self.domain.items() if bounds[0] < bounds[1]}


class Forward(Question):
    initial: dict[Name, Distribution] = Field(default_factory=dict)
    at: At = "all"
    search: Annotated[Any, either(lambda v: bool if str(v).isalpha() else Whole, bool | int)] = False
