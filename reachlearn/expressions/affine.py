"""The part of an expression that is affine in the angle states, at sampled values of the parameters and the clock."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field

import numpy as np

from reachlearn.arrays import Array
from reachlearn.expressions.operations import NUMPY
from reachlearn.expressions.syntax import Node

SUMS = ("+", "-")
AFFINE_OPERATIONS = (*SUMS, "neg", "*", "/", "degrees", "radians")
_INVERSE_TRIGONOMETRIC = ("atan2", "asin", "acos", "atan")
_SAMPLE_COUNT = 64


@dataclass(frozen=True)
class AffineForm:
    """sum(slope * angle) + offset, with one column entry per sample. Any other term counts as zero."""

    slopes: dict[str, Array] = field(default_factory=dict)
    offset: Array = field(default_factory=lambda: np.zeros((1, 1)))
    is_exact: bool = True  # there is no other term
    is_pure: bool = True  # no angle is scaled, and any other term is an inverse trigonometric function

    @property
    def is_reference(self) -> bool:
        """Whether its value is known without the state."""
        return self.is_exact and not self.slopes

    @property
    def is_difference(self) -> bool:
        """Whether it is `angle - reference` or `angle - angle - reference`, up to its sign."""
        return self.is_pure and sorted(slope.item(0) for slope in self.slopes.values()) in ([1], [-1], [-1, 1])

    @property
    def zero(self) -> Array:
        """The value of its only angle at which it vanishes, rounded to pi if close; NaN without exactly one angle."""
        if len(self.slopes) != 1:
            return np.full((1, 1), np.nan)
        zero = -self.offset / next(iter(self.slopes.values()))
        return np.where(np.isclose(abs(zero), np.pi, rtol=1e-12, atol=0), np.copysign(np.pi, zero), zero)


class AffineForms:
    """A cache of the form of each node. Use it with NumPy's floating-point errors ignored."""

    def __init__(self, angles: Set[str], reference_names: Set[str], ranges: Mapping[str, tuple[float, float]]) -> None:
        """`samples` holds a column for each reference name, with both ends of its range; NaN if it has no range."""
        rng = np.random.default_rng(0)
        self.samples: dict[str, Array] = {}
        for name in sorted(reference_names):
            low, high = ranges.get(name, (np.nan, np.nan))
            self.samples[name] = np.r_[low, high, low + (high - low) * rng.random(_SAMPLE_COUNT)][:, None]
        self._angles = angles
        self._forms: dict[Node, AffineForm] = {}

    def __getitem__(self, root: Node) -> AffineForm:
        stack = [root]
        while root not in self._forms:
            if missing := [arg for arg in stack[-1].args if arg not in self._forms]:
                stack.extend(missing)
            else:
                node = stack.pop()
                self._forms[node] = self._compute_form(node, [self._forms[arg] for arg in node.args])
        return self._forms[root]

    def _compute_form(self, node: Node, operands: list[AffineForm]) -> AffineForm:
        if node.op == "number":
            return AffineForm(offset=np.full((1, 1), node.value))
        if node.op == "variable":
            (name,) = node.names
            if name in self._angles:
                return AffineForm({name: np.ones((1, 1))})
            if name in self.samples:
                return AffineForm(offset=self.samples[name])
            return AffineForm(is_exact=False, is_pure=False)
        apply, first, last = NUMPY[node.op], operands[0], operands[-1]
        offset = apply(*(operand.offset for operand in operands))
        if all(operand.is_reference for operand in operands):
            return AffineForm(offset=offset)
        if node.op in SUMS:
            names = sorted(first.slopes | last.slopes)
            slopes = {name: apply(first.slopes.get(name, 0.0), last.slopes.get(name, 0.0)) for name in names}
        elif node.op == "*" and first.is_reference:
            slopes = {name: first.offset * slope for name, slope in last.slopes.items()}
        elif node.op in AFFINE_OPERATIONS and all(factor.is_reference for factor in operands[1:]):
            factors = [factor.offset for factor in operands[1:]]
            slopes = {name: apply(slope, *factors) for name, slope in first.slopes.items()}
        else:
            return AffineForm(is_exact=False, is_pure=node.op in _INVERSE_TRIGONOMETRIC)
        is_pure = node.op in (*SUMS, "neg") and first.is_pure and last.is_pure
        return AffineForm(slopes, offset, first.is_exact and last.is_exact, is_pure)
