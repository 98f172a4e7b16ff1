"""Expressions of a config: parsed once, never executed as code, and evaluated on NumPy or CasADi values."""

from reachlearn.expressions.angles import AngleConvention
from reachlearn.expressions.conditions import Condition, nonlinear_term
from reachlearn.expressions.program import Program, constant
from reachlearn.expressions.syntax import RESERVED, Node, number, parse, variable

__all__ = [
    "RESERVED",
    "AngleConvention",
    "Condition",
    "Node",
    "Program",
    "constant",
    "nonlinear_term",
    "number",
    "parse",
    "variable",
]
