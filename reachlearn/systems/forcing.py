"""How fast a system's expressions oscillate in time by themselves, which the Jacobian's eigenvalues do not show."""

import numpy as np

from reachlearn import limits
from reachlearn.arrays import Array, wrap
from reachlearn.expressions import Node, Program
from reachlearn.expressions.operations import COMPARISONS
from reachlearn.expressions.syntax import walk
from reachlearn.systems.symbolic import SAMPLE_COUNT, SymbolicDynamics

_PIECEWISE_CONSTANT_OPERATIONS = (*COMPARISONS, "sign", "floor", "ceil", "//")


def estimate_forcing_frequency(dynamics: SymbolicDynamics) -> float:
    """Return the highest frequency, in radians per period, of any sub-expression of an equation or a condition.

    Only `t` and the states with a constant derivative advance; the other values stay at `dynamics.samples`.
    A single pulse counts as half a cycle.
    """
    system = dynamics.system
    constant_rates = {
        name: Program([equation])
        for name, equation in zip(system.states, dynamics.equations)
        if equation.names <= set(system.starts.varying)
    }
    is_continuous_control = len(dynamics.planned_inputs) < len(system.inputs) and not system.controller.held
    laws = system.controller.nodes if is_continuous_control else []
    nodes = _select_nodes([*dynamics.equations, *system.specification.nodes, *laws], {"t", *constant_rates})
    if not nodes:
        return 0.0
    program, count = Program(nodes), limits.OPTIMISER_SUBSTEPS
    # The jitter keeps a frequency above the sampling rate from aliasing to a low one.
    times = (np.arange(count) + np.random.default_rng(0).random(count)) / count * system.time(system.steps)
    shortest = np.inf
    for sample in np.vstack(dynamics.samples).T[: 1 if program.names == {"t"} else SAMPLE_COUNT]:
        values = dict.fromkeys(program.names, 1.0) | dict(zip([*system.states, *system.starts.varying], sample))
        with np.errstate(all="ignore"):
            for name, rate in constant_rates.items():
                state = values[name] + rate.stacked(values, (1,))[0] * times
                values[name] = wrap(state) if name in system.settings.angles else state
            signals = program.stacked(values | {"t": times}, times.shape)
            shortest = min(shortest, *(_find_shortest_half_cycle(times, signal) for signal in signals))
    return float(np.pi * system.period / shortest)


def _select_nodes(roots: list[Node], clock_names: set[str]) -> list[Node]:
    """Return the nodes that depend on `clock_names`, except through a switch, which has its own grid points."""
    nodes: list[Node] = []
    switched: set[Node] = set()
    for node in walk(roots):
        if node.names & clock_names:
            if node.op in _PIECEWISE_CONSTANT_OPERATIONS or not switched.isdisjoint(node.args):
                switched.add(node)
            else:
                nodes.append(node)
    return nodes


def _find_shortest_half_cycle(times: Array, signal: Array) -> float:
    """Return the least time between two passages between the top and the bottom quarter of the signal's range."""
    is_finite = np.isfinite(signal)
    times, signal = times[is_finite], signal[is_finite]
    if not len(signal) or (span := np.ptp(signal)) <= 1e-12 * np.abs(signal).max():
        return np.inf
    levels = (signal - signal.min()) / span - 0.5
    is_extreme = np.abs(levels) > 0.25
    passage_times = times[is_extreme][1:][np.diff(levels[is_extreme] > 0)]
    return float(np.diff(passage_times).min(initial=np.inf))
