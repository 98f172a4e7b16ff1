"""The Oracle protocol."""

import math
from typing import Any

from reachlearn.answers import INSIDE, OUTSIDE, UNKNOWN, Answers, Request
from reachlearn.arrays import Array
from reachlearn.config import Config, Options
from reachlearn.config.fields import Positive
from reachlearn.errors import InputError, KeyPath
from reachlearn.systems.base import System
from reachlearn.systems.user_code import UserFunction


class OracleOptions(Options):
    timeout: Positive | None = None


class Oracle:
    """Answers each point of a request. It may raise: the caller then finds the point at fault."""

    Options: type[OracleOptions] = OracleOptions
    isolated = False  # runs code that may crash or hang, so it belongs in a worker process
    closed_loop = False  # its trajectories follow from the state alone, so a flow can be learned from them
    rows: Array | None = None  # the only points that it can answer, if there are such

    def __init__(self, options: Any, config: Config, system: System | None, path: KeyPath) -> None:
        self.options, self.config, self.path = options, config, path
        self._system = system
        self.user_functions: list[UserFunction] = []

    def ask(self, request: Request) -> Answers:
        raise NotImplementedError

    def chunk(self, detail: bool) -> int:
        """How many points one task holds. It may not depend on timing, so that results do not."""
        return 1

    def warm_up(self) -> None:
        """Slow set-up, done once in each worker."""

    @property
    def is_deterministic(self) -> bool:
        """False if the config or a function's signature shows that one point can get different labels."""
        system = self._system
        if system and (system.settings.noise or system.starts.drawn):
            return False
        commands = [getattr(self.options, "command", None), system and system.settings.command]
        takes_seed = any("{seed}" in argument for command in commands for argument in command or ())
        return not takes_seed and not any(function.declares_argument("rng") for function in self.user_functions)

    @property
    def timeout(self) -> float | None:
        return self.options.timeout

    @property
    def names(self) -> list[str]:
        assert self.config.backward
        return list(self.config.backward.ranged)

    @property
    def system(self) -> System:
        if self._system is None:
            raise InputError("this oracle needs a 'system'", self.path)
        return self._system

    def needs_conditions(self) -> None:
        if self.config.backward and not (self.config.backward.target or self.config.backward.constraints):
            raise InputError("give a 'target' or 'constraints', or every run counts as a success", ("backward",))


def from_margin(margin: float) -> Answers:
    if math.isnan(margin):
        return Answers.single(UNKNOWN, "the margin is NaN")
    return Answers.single(INSIDE if margin >= 0 else OUTSIDE, "", margin)
