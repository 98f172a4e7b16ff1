"""The times at which expressions jump. Stopping there, no pulse or time window is missed."""

from collections.abc import Collection, Iterable

import numpy as np

from reachlearn.arrays import Array
from reachlearn.expressions import Node, Program
from reachlearn.expressions.operations import COMPARISONS
from reachlearn.expressions.syntax import walk

_DISCONTINUOUS_OPERATIONS = (*COMPARISONS, "sign", "floor", "ceil", "//")


def compile_switches(roots: Iterable[Node], parameter_names: Collection[str]) -> Program:
    """Return the discontinuous sub-expressions of `roots` that depend on the time and on parameters alone."""
    known = {"t", *parameter_names}
    timed = [
        node
        for node in walk(roots)
        if node.op in _DISCONTINUOUS_OPERATIONS and "t" in node.names and node.names <= known
    ]
    return Program([Node(">=", *node.args) if node.op in ("==", "!=") else node for node in timed])


def find_switch_times(switches: Program, parameters: dict[str, Array], end_time: float) -> Array:
    """Return the times of the jumps: one column per trajectory, or one for all, padded with infinity."""
    if not switches.names:
        return np.empty((0, 1))
    own = {name: column for name, column in parameters.items() if name in switches.names}
    count = max(map(len, own.values()), default=1)
    scan = np.linspace(0, end_time, 1001 if own else 100_001)
    levels = switches.stacked({**own, "t": scan[:, None]}, (len(scan), count))
    changes = np.abs(levels[:, 1:] - levels[:, :-1]) > 0
    runs, which, cells = np.nonzero(changes.transpose(2, 0, 1))
    own = {name: column[runs] for name, column in own.items()}
    before, after, columns = scan[cells], scan[cells + 1], np.arange(len(cells))
    for _ in range(50):
        middle = (before + after) / 2
        same = switches.stacked({**own, "t": middle}, middle.shape)[which, columns] == levels[which, cells, runs]
        before, after = np.where(same, middle, before), np.where(same, after, middle)
    ranks = columns - np.searchsorted(runs, runs)
    times = np.full((ranks.max(initial=-1) + 1, count), np.inf)
    times[ranks, runs] = after
    return times
