"""Every operation that an expression can hold, for NumPy and for CasADi."""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from reachlearn.arrays import Array

Operand = float | Array
Table = dict[str, Callable[..., Any]]

_SAME_NAME = [
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("exp", "expm1", "log", "log10", "log1p", "sqrt", "sign", "floor", "ceil"),
]
# Name to number of arguments; None is one or more.
FUNCTIONS: dict[str, int | None] = {
    **dict.fromkeys([*_SAME_NAME, "abs", "log2", "wrap", "sigmoid", "relu", "radians", "degrees"], 1),
    **{"atan2": 2, "pow": 2, "mod": 2, "clip": 3, "where": 3, "min": None, "max": None, "norm": None},
}
ALIASES = {
    **{f"arc{name[1:]}": name for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")},
    **{"ln": "log", "fabs": "abs", "hypot": "norm", "minimum": "min", "maximum": "max"},
}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
NEGATED_COMPARISONS = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


def _table(library: Any, own: Table) -> Table:
    """Truth values are the numbers 0 and 1, so that they can be added and multiplied.

    `all` and `any` are the conjunction and the disjunction of two margins.
    """
    floor, larger, smaller = library.floor, own["max"], own["min"]
    return {
        **{name: getattr(library, name) for name in [*_SAME_NAME, "atan2"]},
        "all": smaller,
        "any": larger,
        "neg": lambda a: -a,
        "log2": lambda a: library.log(a) / np.log(2),
        "radians": lambda a: a * (np.pi / 180),
        "degrees": lambda a: a * (180 / np.pi),
        "wrap": lambda a: a - 2 * np.pi * floor(a / (2 * np.pi) + 0.5),
        "sigmoid": lambda a: 0.5 + 0.5 * library.tanh(0.5 * a),
        "relu": lambda a: larger(a, 0.0),
        "clip": lambda a, low, high: smaller(larger(a, low), high),
        "mod": lambda a, b: a - b * floor(own["/"](a, b)),
        "//": lambda a, b: floor(own["/"](a, b)),
        "<": lambda a, b: 1.0 * (a < b),
        "<=": lambda a, b: 1.0 * (a <= b),
        ">": lambda a, b: 1.0 * (a > b),
        ">=": lambda a, b: 1.0 * (a >= b),
        "==": lambda a, b: 1.0 * (a == b),
        "!=": lambda a, b: 1.0 * (a != b),
        "not": lambda a: 1.0 * (a == 0),
        "and": lambda a, b: 1.0 * (a != 0) * (b != 0),
        "or": lambda a, b: 1.0 - 1.0 * (a == 0) * (b == 0),
        **own,
    }


def _compare_with_nan(compare: Callable[[Operand, Operand], bool | Array]) -> Callable[[Operand, Operand], Array]:
    """Return `compare` with the result NaN where an operand is NaN."""

    def compare_operands(a: Operand, b: Operand) -> Array:
        smaller = np.minimum(a, b)
        is_undefined = np.isnan(smaller)
        return np.where(is_undefined, np.nan, compare(a, b))

    return compare_operands


def _select_branch(test: Operand, then: Operand, otherwise: Operand) -> Array:
    return np.where(np.isnan(test), np.nan, np.where(test, then, otherwise))


def _conjoin_margins(a: Operand, b: Operand) -> Operand:
    """Return the smaller margin. A negative margin decides the result even if the other is NaN."""
    result = np.minimum(a, b)
    return np.where(np.fmin(a, b) < 0, np.fmin(a, b), result) if np.isnan(result).any() else result


def _disjoin_margins(a: Operand, b: Operand) -> Operand:
    """Return the larger margin. A non-negative margin decides the result even if the other is NaN."""
    result = np.maximum(a, b)
    return np.where(np.fmax(a, b) >= 0, np.fmax(a, b), result) if np.isnan(result).any() else result


_COMPARISON_FUNCTIONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)

# Logic is three-valued: a truth value is NaN unless the operands that are not NaN decide it.
NUMPY = _table(
    np,
    {
        **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "pow": np.power},
        **{"abs": np.abs, "min": np.minimum, "max": np.maximum, "where": _select_branch},
        **{op: _compare_with_nan(compare) for op, compare in zip(COMPARISONS, _COMPARISON_FUNCTIONS)},
        **{"all": _conjoin_margins, "any": _disjoin_margins},
        "not": lambda a: 1.0 - np.abs(np.sign(a)),
        "and": lambda a, b: np.where((a == 0) | (b == 0), 0.0, np.abs(np.sign(a) * np.sign(b))),
        "or": lambda a, b: np.where((np.abs(a) > 0) | (np.abs(b) > 0), 1.0, np.abs(a) + np.abs(b)),
    },
)


@cache
def casadi_table() -> Table:
    import casadi

    return _table(
        casadi,
        {
            **{"+": casadi.plus, "-": casadi.minus, "*": casadi.times, "/": casadi.rdivide, "pow": casadi.power},
            **{"abs": casadi.fabs, "min": casadi.fmin, "max": casadi.fmax, "where": casadi.if_else},
        },
    )
