"""A list of nodes as straight-line code, with constants folded and repeats shared."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from reachlearn.expressions.operations import NUMPY, Table, casadi_table
from reachlearn.expressions.syntax import Node, parse, walk


class Program:
    def __init__(self, outputs: Sequence[Node]) -> None:
        self._slots: list[Any] = []  # a constant, or None where a value is computed
        self._variables: list[tuple[int, str]] = []
        self._steps: list[tuple[int, str, tuple[int, ...]]] = []
        self._known: dict[Hashable, int] = {}
        slot_of: dict[Node, int] = {}
        for node in walk(outputs):
            if node.op == "number":
                slot_of[node] = self._constant(node.value)
            elif node.op == "variable":
                slot_of[node] = self._variable(*node.names)
            else:
                slot_of[node] = self._apply(node.op, *(slot_of[arg] for arg in node.args))
        self._outputs = [slot_of[node] for node in outputs]
        self.names = frozenset(name for _, name in self._variables)

    def __call__(self, values: Mapping[str, Any], table: Table = NUMPY) -> list[Any]:
        slots = self._slots.copy()
        for slot, name in self._variables:
            slots[slot] = values[name]
        for slot, op, args in self._steps:
            if len(args) == 2:
                slots[slot] = table[op](slots[args[0]], slots[args[1]])
            else:
                slots[slot] = table[op](*[slots[arg] for arg in args])
        return [slots[slot] for slot in self._outputs]

    def stacked(self, values: Mapping[str, Any], shape: tuple[int, ...]) -> np.ndarray[Any, Any]:
        """The outputs as one array, each spread to `shape`."""
        result = np.empty((len(self._outputs), *shape))
        for row, value in enumerate(self(values)):
            result[row] = value
        return result

    def symbolic(self, values: Mapping[str, Any]) -> list[Any]:
        return self(values, casadi_table())

    def _slot(self, key: Hashable, value: Any = None) -> int:
        if key not in self._known:
            self._known[key] = len(self._slots)
            self._slots.append(value)
        return self._known[key]

    def _constant(self, value: float) -> int:
        return self._slot(float(value).hex(), float(value))

    def _variable(self, name: str) -> int:
        if ("variable", name) not in self._known:
            self._variables.append((self._slot(("variable", name)), name))
        return self._known["variable", name]

    def _apply(self, op: str, *args: int) -> int:
        values = [self._slots[arg] for arg in args]
        if None not in values:
            with np.errstate(all="ignore"):
                return self._constant(NUMPY[op](*map(np.float64, values)))
        if op == "pow" and values[1] in (2, 3, 4):  # products are many times quicker than a general power
            square = self._apply("*", args[0], args[0])
            return square if values[1] == 2 else self._apply("*", square, args[0] if values[1] == 3 else square)
        if (op, args) not in self._known:
            self._steps.append((self._slot((op, args)), op, args))
        return self._known[op, args]


def constant(text: str) -> float:
    """The value of an expression without variables."""
    return float(Program([parse(text, {})])({})[0])
