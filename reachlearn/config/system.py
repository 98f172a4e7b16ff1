"""The `system` section."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from reachlearn import limits
from reachlearn.config.distributions import Distribution
from reachlearn.config.fields import (
    Bounds,
    Code,
    Count,
    Fraction,
    Name,
    Names,
    Numbers,
    Options,
    Positive,
    Text,
    Texts,
    either,
)
from reachlearn.errors import InputError, suggest

SOURCES = ("next", "derivative", "trajectory", "command", "fmu", "gymnasium", "network", "recorded")
CONTROLLER_KINDS = ("network", "python", "sequence", "nmpc")

Equations = Annotated[
    Any, either(lambda value: dict[str, Text] if isinstance(value, dict) else Code, dict[str, Text] | str)
]


class Mpc(Options):
    steps: Count = Field(le=limits.OPTIMISER_STEPS)
    cost: Text
    terminal_cost: Text = "0"
    constraints: Texts = Field(default_factory=list)
    target: Texts = Field(default_factory=list)


class Controller(Options):
    expressions: dict[str, Text] = Field(default_factory=dict)
    network: str | None = None
    offset: Numbers = Field(default_factory=lambda: [0.0])
    scale: Numbers = Field(default_factory=lambda: [1.0])
    observe: Texts = Field(default_factory=list)
    python: Code = None
    sequence: list[Numbers] | None = Field(None, min_length=1)
    nmpc: Mpc | None = None
    hold: bool = False
    batch: bool | None = None

    @classmethod
    def expand(cls, data: Any) -> Any:
        if callable(data) or isinstance(data, str):
            return {"python": data}
        if not isinstance(data, dict) or any(key in data for key in (*CONTROLLER_KINDS, "expressions")):
            return data
        laws = {key: value for key, value in data.items() if key != "hold" and value is not None}
        return {"expressions": laws, "hold": data.get("hold")}

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = [kind for kind in CONTROLLER_KINDS if getattr(self, kind) is not None]
        if len(kinds) > 1:
            raise InputError(f"a controller is one of {' or '.join(kinds)}, not both", (kinds[1],))
        for key, used in (("offset", self.offset != [0]), ("scale", self.scale != [1]), ("observe", self.observe)):
            if used and self.network is None:
                raise InputError(f"'{key}' is for a network controller", (key,))
        return self

    @property
    def kind(self) -> str:
        return next((kind for kind in CONTROLLER_KINDS if getattr(self, kind) is not None), "expressions")


class Fmu(Options):
    file: str
    variables: dict[str, str] = Field(default_factory=dict)
    start: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def expand(cls, data: Any) -> Any:
        return {"file": data} if isinstance(data, str) else data


class Environment(Options):
    id: str
    options: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def expand(cls, data: Any) -> Any:
        return {"id": data} if isinstance(data, str) else data


class SystemConfig(Options):
    name: str | None = None
    states: Names = Field(default_factory=list, max_length=limits.STATES)
    angles: Names = Field(default_factory=list)
    outputs: Names = Field(default_factory=list)
    inputs: dict[Name, Bounds] = Field(default_factory=dict)
    parameters: dict[Name, Distribution] = Field(default_factory=dict)
    define: dict[Name, Text] = Field(default_factory=dict)
    next: Equations = None
    derivative: Equations = None
    trajectory: Code = None
    command: Texts | None = Field(None, min_length=1)
    fmu: Fmu | None = None
    gymnasium: Environment | None = None
    network: str | None = None
    recorded: str | None = None
    period: Positive | None = None
    controller: Controller = Field(default_factory=lambda: Controller.read({}))
    hold: bool = False
    noise: dict[str, Distribution] = Field(default_factory=dict)
    batch: bool = False
    timeout: Positive | None = None
    tolerance: Fraction = 1e-6

    @classmethod
    def expand(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        data = dict(data)
        equations = data.get("next") or data.get("derivative")
        if not data.get("states") and isinstance(equations, dict):
            data["states"] = list(equations)
        if isinstance(data.get("inputs"), list):
            data["inputs"] = dict.fromkeys(map(str, data["inputs"]))
        states = data.get("states")
        if data.get("noise") == "none":
            del data["noise"]
        elif data.get("noise") is not None and isinstance(states, list) and is_for_all(data["noise"], states):
            data["noise"] = dict.fromkeys(map(str, states), data["noise"])
        return data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        given = [source for source in SOURCES if getattr(self, source) is not None]
        if len(given) != 1:
            raise InputError(f"a system needs exactly one of: {', '.join(SOURCES)}", tuple(given[1:2]))
        if not self.states and self.source not in ("recorded", "network"):
            raise InputError("'states' is missing; list the names of the states in order")
        self._check_names()
        if isinstance(equations := getattr(self, self.source), dict):
            _check_members(equations, self.states, "a state", (self.source,))
            for state in self.states:
                if state not in equations:
                    raise InputError(f"the state '{state}' has no equation; add '{state}: ...'", (self.source,))
        if self.states:
            _check_members(self.angles, self.states, "a state", ("angles",))
        _check_members(self.noise, self.states, "a state", ("noise",))
        if self.inputs or self.source != "gymnasium":  # an environment names its own inputs
            _check_members(self.controller.expressions, list(self.inputs), "an input", ("controller",))
        if self.noise and self.source not in ("next", "derivative", "gymnasium"):
            raise InputError(f"noise cannot be added to the states of a '{self.source}' system", ("noise",))
        if self.has_controller and self.source not in ("next", "derivative", "fmu", "gymnasium"):
            raise InputError(f"a '{self.source}' system has no place for a controller", ("controller",))
        if self.has_controller and not self.inputs and self.source != "gymnasium":
            raise InputError("a controller needs 'inputs' to set", ("controller",))
        return self

    def _check_names(self) -> None:
        seen: dict[str, str] = {}
        for section in ("states", "outputs", "inputs", "parameters", "define"):
            for name in getattr(self, section):
                if name in seen:
                    raise InputError(f"'{name}' is already a name in '{seen[name]}'", (section, name))
                seen[name] = section

    @property
    def source(self) -> str:
        return next(source for source in SOURCES if getattr(self, source) is not None)

    @property
    def has_controller(self) -> bool:
        return self.controller.kind != "expressions" or bool(self.controller.expressions)

    @property
    def free_inputs(self) -> list[str]:
        """The inputs that no controller sets."""
        if self.controller.kind != "expressions":
            return []
        return [name for name in self.inputs if name not in self.controller.expressions]


def is_for_all(noise: Any, states: list[Any]) -> bool:
    """Whether this is one distribution. A state may be called `beta`, so the family's name does not settle it."""
    if not isinstance(noise, dict):
        return True
    families = Distribution.keys()
    if len(noise) != 1 or (key := next(iter(noise))) not in families:
        return False
    return key not in states or (isinstance(noise[key], dict) and not set(noise[key]) <= set(families))


def _check_members(names: Any, valid: list[str], kind: str, path: tuple[str, ...]) -> None:
    for name in names:
        if name not in valid:
            raise InputError(f"'{name}' is not {kind}. {suggest(name, valid)}", (*path, name))
