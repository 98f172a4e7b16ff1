"""The System protocol, and the names and starting values that every system shares."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from reachlearn.answers import Answers, Request
from reachlearn.arrays import Array
from reachlearn.config import Config
from reachlearn.config.distributions import Distribution
from reachlearn.config.document import under
from reachlearn.errors import KeyPath
from reachlearn.expressions import AngleConvention, Condition, Node, number, parse, variable
from reachlearn.expressions.conditions import CLOCK
from reachlearn.systems.specification import Specification
from reachlearn.systems.user_code import UserFunction

_CHUNK_BYTES = 64e6


class Starts:
    """How a point becomes an initial state and parameter values.

    A backward point holds the ranged entries of the domain. A forward point holds every state, then the random
    parameters.
    """

    def __init__(self, config: Config) -> None:
        assert config.system
        self.states = config.system.states
        given = dict(config.system.parameters)
        if config.backward:
            given |= {name: Distribution.read(list(bounds)) for name, bounds in config.backward.domain.items()}
            self.names = list(config.backward.ranged)
        else:
            assert config.forward
            given |= config.forward.initial
            self.names = [*self.states, *(n for n in config.system.parameters if not given[n].is_fixed)]
        self.distributions = given
        self.fixed = {name: law.span[0] for name, law in given.items() if law.is_fixed and name not in self.names}
        self.drawn = [name for name in given if name not in self.names and name not in self.fixed]
        self.constants = {name: value for name, value in self.fixed.items() if name not in self.states}
        self.varying = [name for name in config.system.parameters if name not in self.constants]

    def split(self, request: Request) -> tuple[Array, dict[str, Array]]:
        """The initial states, one column per point, and the parameters that differ between points."""
        values = {name: np.full(len(request), value) for name, value in self.fixed.items()}
        values |= dict(zip(self.names, request.points.T))
        for name in self.drawn:
            values[name] = np.array([self.distributions[name].draw(rng, None) for rng in request.rngs])
        return np.array([values[name] for name in self.states]), {name: values[name] for name in self.varying}


class System:
    """Turns points into trajectories, and judges each against the question's target and constraints."""

    isolated = False  # runs code that is not ours, so it belongs in a worker process
    keeps_state = False  # a run may leave something behind that the next step reads, so runs must not interleave

    def __init__(self, config: Config, extra_names: Sequence[str] = (), flags: Sequence[str] = ()) -> None:
        assert config.system
        self.config, self.settings = config, config.system
        self.user_functions: list[UserFunction] = []
        self.starts = Starts(config)
        self.states, self.inputs = self.settings.states, list(self.settings.inputs)
        self.angles = [self.states.index(name) for name in self.settings.angles]
        self.steps, self.period = self.horizon()
        names = [*self.states, *self.inputs, *self.starts.varying, *extra_names, *flags, "t", "step"]
        self.scope = {"period": number(self.period)} | {name: variable(name) for name in names}
        self.scope |= {name: number(value) for name, value in self.starts.constants.items()}
        for name, text in self.settings.define.items():
            with under("system", "define", name):  # angles are rewritten where the definition is used
                self.scope[name] = parse(text, self.scope)
        self.angle_convention = AngleConvention(
            frozenset(self.settings.angles),
            frozenset([*self.starts.varying, *CLOCK]),
            {name: distribution.span for name, distribution in self.starts.distributions.items()}
            | {"t": (0, self.steps * self.period), "step": (0, self.steps)},
        )
        question = config.question
        self.specification = Specification(
            self.conditions(question.constraints, (config.kind, "constraints"), flags),
            self.conditions(question.target, (config.kind, "target"), flags),
            stop_at_target=question.reach == "any",
            stop_at_violation=config.backward is not None,
        )

    def run(self, request: Request) -> Answers:
        raise NotImplementedError

    def warm_up(self) -> None:
        """Load the user's code."""

    def as_inputs(self, output: Any, shape: tuple[int, ...]) -> Any:
        """The inputs that a policy's output stands for."""
        return output

    def horizon(self) -> tuple[int, float]:
        return self.config.horizon

    @property
    def chunk(self) -> int:
        """How many runs one task holds."""
        return int(np.clip(_CHUNK_BYTES / (8 * (self.steps + 1) * len(self.states)), 1, 4096))

    def time(self, step: int) -> float:
        """Rounded, so that the third step of 0.1 s is at 0.3 s when a condition asks."""
        return round(step * self.period, 12 - math.floor(math.log10(self.period * self.steps)))

    @property
    def times(self) -> Array:
        return np.array([self.time(step) for step in range(self.steps + 1)])

    def parse(self, text: str, path: KeyPath) -> Node:
        """Parse the config entry at `path`, with its angle differences wrapped."""
        with under(*path):
            node = parse(text, self.scope)
            match path:
                case ("system", "next" | "derivative" as source, str(state)):
                    is_next_angle = source == "next" and state in self.settings.angles
                    return self.angle_convention.rewrite_expression(node, is_equation=True, is_next_angle=is_next_angle)
                case _:
                    return self.angle_convention.rewrite_expression(node)

    def conditions(self, texts: Sequence[str], path: KeyPath, flags: Sequence[str] = ()) -> list[Condition]:
        """Parse the list at `path`, all of whose conditions must hold."""
        nodes, conditions = [], []
        for index, text in enumerate(texts):
            with under(*path, index):
                nodes.append(parse(text, self.scope))
        with under(*path):
            nodes = self.angle_convention.rewrite_conditions(nodes)
        for index, (node, text) in enumerate(zip(nodes, texts)):
            with under(*path, index):
                conditions.append(Condition(node, text, frozenset(flags)))
        return conditions
