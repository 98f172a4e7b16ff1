"""One experiment: the top level of a config, and the rules that span its sections."""

import math
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, PrivateAttr, model_validator

from reachlearn import limits
from reachlearn.config.fields import Choice, Count, Fraction, Options, Positive, Range, Texts, Whole, either
from reachlearn.config.files import Files
from reachlearn.config.questions import Backward, Forward, Question
from reachlearn.config.system import SystemConfig
from reachlearn.errors import InputError, suggest

DEFAULT_BUDGET = 1000
_OFF = ("none", "off", "false", "no")
# How many steps a continuous system without a period is recorded at.
_RECORDED_STEPS = {"backward": 1000, "forward": 100}


class OracleChoice(Choice):
    @classmethod
    def expand(cls, data: Any) -> Any:
        if callable(data) or (isinstance(data, str) and ".py:" in data):
            data = {"python": data}
        if isinstance(data, dict) and "name" not in data:
            kinds = {"python": "python", "command": "command", "table": "table", "weak": "pair", "strong": "pair"}
            if name := next((kinds[key] for key in data if key in kinds), None):
                return {"name": name, **data}
            first = next(iter(data), "")
            raise InputError(f"this does not say which oracle it is. {suggest(first, ['name', *kinds])}", (first,))
        return super().expand(data)


class Guarantee(Options):
    risk: Fraction | None = None
    confidence: Fraction = 0.99
    samples: Count | None = None


class Evaluation(Options):
    grid: Count | None = Field(None, ge=2)
    samples: Count | None = Field(None, le=limits.POINTS)
    domain: dict[str, Range] = Field(default_factory=dict)
    within: str | None = None

    @model_validator(mode="after")
    def _one_reference(self) -> Self:
        if self.within and self.grid:
            raise InputError("'within' draws random samples; give 'samples', not 'grid'", ("grid",))
        if (self.grid is None) == (self.samples is None) and not self.within:
            raise InputError("give either 'grid' or 'samples'")
        if self.within:
            self.samples = self.samples or 1000
        return self


class Stop(Options):
    set_error: Fraction | None = None
    seconds: Positive | None = None


_Processes = Annotated[Whole, Field(le=limits.WORKERS)]
Workers = Annotated[Any, either(lambda value: str if "://" in str(value) else _Processes, int | str)]


class Config(Options):
    system: SystemConfig | None = None
    backward: Backward | None = None
    forward: Forward | None = None
    oracle: OracleChoice | None = None
    selection: Choice | None = None
    estimator: Choice = Field(default_factory=lambda: Choice.read("auto"))
    budget: Count | None = None
    guarantee: Annotated[
        Any, either(lambda value: type(None) if value is None else Guarantee, Guarantee | str | None)
    ] = Field(default_factory=lambda: Guarantee.read({}))
    evaluation: Evaluation | None = None
    stop: Stop | None = None
    require: Texts = Field(default_factory=list)
    seed: Whole = 0
    workers: Workers = 1
    files: Texts = Field(default_factory=list)
    compare: list[dict[str, Any]] = Field(default_factory=list)

    _located: Files = PrivateAttr(default_factory=Files)

    @model_validator(mode="wrap")
    @classmethod
    def _switched_off(cls, data: Any, handler: Any) -> Any:
        if not isinstance(data, dict):
            return handler(data)
        data = {key: value for key, value in data.items() if value is not None or key != "guarantee"}
        off = [key for key in ("guarantee", "evaluation", "stop") if str(data.get(key, "")).lower() in _OFF]
        config = handler({key: value for key, value in data.items() if key not in off})
        if "guarantee" in off:
            config.guarantee = None
        return config

    @classmethod
    def expand(cls, data: Any) -> Any:
        if isinstance(data, dict):
            data = dict(data)
            for key, name in (("selection", "boundary"), ("estimator", "auto")):
                if isinstance(data.get(key), dict):
                    data[key] = {"name": name, **data[key]}
            if isinstance(variants := data.get("compare"), dict):
                data["compare"] = [{"name": name, **(changes or {})} for name, changes in variants.items()]
            if "forward" in data and data["forward"] is None and data.get("backward") is None:
                data["forward"] = {}
        return data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.backward is None) == (self.forward is None):
            raise InputError("a config needs exactly one question: 'backward' or 'forward'", ("forward",))
        if self.backward:
            self._check_backward(self.backward)
        else:
            self._check_forward()
        limit = limits.BACKWARD_BUDGET if self.backward else limits.FORWARD_BUDGET
        if (self.budget or 0) > limit:
            raise InputError(f"this is past the limit of {limit:,} for a {self.kind} run", ("budget",))
        return self

    def _check_backward(self, backward: Backward) -> None:
        if self.oracle is None and self.system is None:
            raise InputError("a backward question needs a 'system' or an 'oracle'", ("backward",))
        if self.system:
            self._check_start(self.system, backward.domain, ("backward", "domain"))
            self.oracle = self.oracle or OracleChoice.read("nmpc" if self.system.free_inputs else "simulation")
        self.selection = self.selection or Choice.read("boundary")
        if self.evaluation:
            for name in self.evaluation.domain:
                if name not in backward.ranged:
                    message = f"'{name}' is not a range of backward.domain. {suggest(name, backward.ranged)}"
                    raise InputError(message, ("evaluation", "domain", name))
            side, dimensions = self.evaluation.grid or 1, len(backward.ranged)
            if side**dimensions > limits.POINTS:
                raise InputError(
                    f"{side} points a side in {dimensions} dimensions is past the limit of {limits.POINTS:,} "
                    "oracle calls; use 'samples: 100000'",
                    ("evaluation", "grid"),
                )

    def _check_forward(self) -> None:
        assert self.forward
        if self.system is None:
            raise InputError("a forward question needs a 'system'", ("forward",))
        for key in ("oracle", "selection", "stop"):
            if getattr(self, key):
                raise InputError(f"'{key}' is for backward questions only", (key,))
        if self.evaluation and self.evaluation.model_dump(exclude_defaults=True).keys() != {"samples"}:
            raise InputError("a forward evaluation takes 'samples' alone", ("evaluation",))
        if self.system.recorded:
            if self.forward.initial or self.forward.search or self.evaluation:
                raise InputError(
                    "recorded runs cannot be started: drop 'initial', 'search', 'evaluation'", ("forward",)
                )
            return
        if self.system.network and not self.system.states:
            self.system.states = list(self.forward.initial)
        self._check_start(self.system, self.forward.initial, ("forward", "initial"))

    @staticmethod
    def _check_start(system: SystemConfig, given: dict[str, Any], path: tuple[str, str]) -> None:
        valid = [*system.states, *system.parameters]
        for name in given:
            if name not in valid:
                raise InputError(f"'{name}' is not a state or a parameter. {suggest(name, valid)}", (*path, name))
        for name in system.states:
            if name not in given:
                raise InputError(f"the state '{name}' is missing; give it a range or a number", path)

    @property
    def kind(self) -> str:
        return "backward" if self.backward else "forward"

    @property
    def question(self) -> Question:
        question = self.backward or self.forward
        assert question
        return question

    @property
    def located(self) -> Files:
        """Where the files that this config names are."""
        return self._located

    def locate(self, files: Files) -> Self:
        self._located = files
        return self

    @cached_property
    def horizon(self) -> tuple[int, float]:
        """The number of steps, and the seconds in each."""
        assert self.system
        steps, time, period = self.question.steps, self.question.time, self.system.period
        if self.system.network:
            return 1, 1.0
        if period is None and self.system.source in ("next", "gymnasium"):
            period = 1.0
        if steps is None and time is None:
            raise InputError("give the horizon as 'steps' or 'time'", (self.kind,))
        if period is None and time is None and self.system.source in ("derivative", "fmu"):
            raise InputError("'steps' needs a 'period' in the system; or give 'time'", (self.kind, "steps"))
        if time is None:
            return steps or 1, period or 1.0
        if period is None:
            if steps is None and self.system.source in ("trajectory", "command"):
                raise InputError(
                    "give 'steps', or a 'period' in the system, to say how many rows a run has", (self.kind,)
                )
            steps = steps or _RECORDED_STEPS[self.kind]
            return steps, time / steps
        count = time / period
        if count > limits.STEPS:
            raise InputError(f"this is more steps than the limit of {limits.STEPS:,}", (self.kind, "time"))
        if not math.isclose(count, round(count), rel_tol=1e-9) or steps not in (None, round(count)):
            wanted = f"{steps} periods" if steps else "a whole number of periods"
            raise InputError(f"{time:g} s is not {wanted} of {period:g} s", (self.kind, "time"))
        return round(count), period

    def resolved(self) -> dict[str, Any]:
        """Plain data that reads back as this config."""
        data = _plain(self)
        data.pop("compare", None)
        if self.system and not self.system.has_controller:
            del data["system"]["controller"]  # its defaults alone would read back as expressions
        return data if self.guarantee else {**data, "guarantee": "none"}


def _plain(value: Any) -> Any:
    if isinstance(value, Options):
        value = {key: item for key, item in value if key != "horizon" and item not in (None, [], {})}
        if isinstance(bounds := value.get("uniform"), tuple):
            return bounds[0] if bounds[0] == bounds[1] else list(bounds)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
