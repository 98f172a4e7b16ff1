"""What sets the inputs: expressions, a sequence, a network, a Python function or an MPC."""

from typing import TYPE_CHECKING, Any

import numpy as np

from reachlearn.arrays import Array
from reachlearn.errors import InputError
from reachlearn.expressions import Node, Program, variable
from reachlearn.systems.user_code import StepFunction

if TYPE_CHECKING:
    from reachlearn.systems.stepping import Runs, SteppedSystem

PATH = ("system", "controller")


class Controller:
    held = True  # over each period
    is_law = False  # given by expressions, which can be evaluated at any instant
    isolated = False
    keeps_state = False

    def __init__(self, system: SteppedSystem) -> None:
        self.system, self.settings = system, system.settings.controller
        self.nodes: list[Node] = []
        self.laws = Program([])

    def __call__(self, runs: Runs, rows: Array, values: dict[str, Any]) -> Array:
        """The inputs before clipping, one column per run."""
        raise NotImplementedError

    def warm_up(self) -> None:
        """Load the user's code."""

    @property
    def names(self) -> frozenset[str]:
        return self.laws.names

    def parse(self, text: str, *path: str | int) -> Node:
        node = self.system.parse(text, (*PATH, *path))
        if looped := sorted(node.names & set(self.system.inputs)):
            raise InputError(
                f"a controller cannot read the input '{looped[0]}'; share a term with 'define'", PATH + path
            )
        return node


class Laws(Controller):
    is_law = True

    def __init__(self, system: SteppedSystem) -> None:
        super().__init__(system)
        texts = self.settings.expressions
        self.nodes = [self.parse(texts[name], name) if name in texts else variable(name) for name in system.inputs]
        self.laws = Program(self.nodes)
        self.held = self.settings.hold or system.settings.hold

    def __call__(self, runs: Runs, rows: Array, values: dict[str, Any]) -> Array:
        return self.laws.stacked(values, rows.shape)


class Sequence(Controller):
    def __init__(self, system: SteppedSystem) -> None:
        super().__init__(system)
        rows = self.settings.sequence or []
        for index, row in enumerate(rows):
            if len(row) != len(system.inputs):
                message = f"each step needs one value for each of: {', '.join(system.inputs)}"
                raise InputError(message, (*PATH, "sequence", index))
        if len(rows) < system.steps:
            raise InputError(f"it has {len(rows)} steps, and the horizon has {system.steps}", (*PATH, "sequence"))
        self.table = np.array(rows)

    def __call__(self, runs: Runs, rows: Array, values: dict[str, Any]) -> Array:
        return self.table[runs.step][:, None]


class Policy(Controller):
    """u = scale * N(observe) + offset."""

    def __init__(self, system: SteppedSystem) -> None:
        from reachlearn.systems.network import Network

        super().__init__(system)
        path, inputs = (*PATH, "network"), len(system.inputs)
        self.network = Network(system.config.located, self.settings.network or "", path)
        self.observe = Program([self.parse(text, "observe", i) for i, text in enumerate(self.settings.observe)])
        self.network.expect(
            len(self.settings.observe) or system.observation_size,
            "'observe' lists" if self.settings.observe else "the system offers",
            "; choose its inputs with 'observe'",
        )
        if self.network.outputs not in (inputs, system.choices):
            raise InputError(f"the network has {self.network.outputs} outputs, and the system {inputs} inputs", path)
        for key in ("scale", "offset"):
            if len(getattr(self.settings, key)) not in (1, self.network.outputs):
                raise InputError(
                    f"give one number, or one for each of the {self.network.outputs} outputs", (*PATH, key)
                )
        self.scale, self.offset = np.array(self.settings.scale), np.array(self.settings.offset)

    def __call__(self, runs: Runs, rows: Array, values: dict[str, Any]) -> Array:
        system = self.system
        seen = (
            self.observe.stacked(values, rows.shape)
            if self.settings.observe
            else system.observation(runs, rows, values)
        )
        return system.as_inputs(self.scale * self.network(seen.T) + self.offset, (len(rows), len(system.inputs))).T


class Function(Controller):
    isolated = True

    def __init__(self, system: SteppedSystem) -> None:
        super().__init__(system)
        batch = system.settings.batch if self.settings.batch is None else self.settings.batch
        self.function = StepFunction(self.settings.python, system, (*PATH, "python"), len(system.inputs), batch)
        self.keeps_state = not batch

    def warm_up(self) -> None:
        self.function.load()

    def __call__(self, runs: Runs, rows: Array, values: dict[str, Any]) -> Array:
        return self.function.over(runs, rows, values, self.system.observation(runs, rows, values))


def _mpc(system: SteppedSystem) -> Controller:
    from reachlearn.systems.mpc import Mpc

    return Mpc(system)


def build_controller(system: SteppedSystem) -> Controller:
    kinds: dict[str, Any] = {
        "expressions": Laws,
        "sequence": Sequence,
        "network": Policy,
        "python": Function,
        "nmpc": _mpc,
    }
    return kinds[system.settings.controller.kind](system)
