"""The question's target and constraints, read back from the stored config for drawing."""

from contextlib import suppress
from typing import Any

import numpy as np

from reachlearn.arrays import Array, wrap
from reachlearn.errors import InputError
from reachlearn.expressions import AngleConvention, Condition, Program, number, parse, variable
from reachlearn.expressions.conditions import CLOCK
from reachlearn.results.result import Result


def margin(result: Result, key: str, values: dict[str, Any], shape: tuple[int, ...]) -> Array | None:
    """The least margin of those parts of `target` or `constraints` that `values` settle; None if there is none."""
    system, question = result.config.get("system", {}), result.config[result.summary["question"]]
    free = [*system.get("states", ()), *system.get("inputs", ()), *system.get("parameters", ()), *values, "t", "step"]
    scope = {name: variable(name) for name in free}
    fixed = {name: law for name, law in system.get("parameters", {}).items() if isinstance(law, float | int)}
    fixed = {name: value for name, value in fixed.items() if name not in question.get("initial", ())}
    for name, (low, high) in question.get("domain", {}).items():
        fixed.pop(name, None)
        if low == high:
            fixed[name] = low
    scope |= {name: number(value) for name, value in fixed.items()}
    nodes, terms = [], []
    # What names a value that only a run has, such as a reward, cannot be drawn.
    for name, text in system.get("define", {}).items():
        with suppress(InputError):
            scope[name] = parse(text, scope)
    for text in question.get(key, ()):
        with suppress(InputError):
            nodes.append(parse(text, scope))
    convention = AngleConvention(
        frozenset(system.get("angles", ())), frozenset([*system.get("parameters", ()), *CLOCK]), _read_ranges(result)
    )
    with suppress(InputError):  # a stored config may hold an ambiguous bound, which was evaluated as written
        nodes = convention.rewrite_conditions(nodes)
    for node in nodes:
        with suppress(InputError):
            terms += Condition(node, node.text).terms
    terms = [term for term in terms if term.names <= values.keys() and term.names - {"t", "step"}]
    values = {name: wrap(value) if name in system.get("angles", ()) else value for name, value in values.items()}
    with np.errstate(all="ignore"):
        if not terms:
            return None
        # A condition that is NaN is not known to hold.
        return np.nan_to_num(Program(terms).stacked(values, shape).min(0), nan=-1e6).clip(-1e6, 1e6)


def _read_ranges(result: Result) -> dict[str, tuple[float, float]]:
    """Return the range of each initial state and parameter that is stored as a number or as [low, high]."""
    question = result.config[result.summary["question"]]
    laws = result.config.get("system", {}).get("parameters", {}) | question.get("initial", {})
    laws |= question.get("domain", {})
    return {name: (np.min(law), np.max(law)) for name, law in laws.items() if not isinstance(law, dict)}
