"""Rejects expressions whose literal reading conflicts with the cut of an angle at pi. Nothing here changes a value."""

from collections.abc import Mapping, Set

import numpy as np

from reachlearn.arrays import Array
from reachlearn.errors import InputError
from reachlearn.expressions.affine import AffineForm, AffineForms
from reachlearn.expressions.program import Program
from reachlearn.expressions.syntax import Node, variable, walk

_MAX_LITERAL_REFERENCE = 3.0  # the overshoot about a larger set point crosses the cut
_RANGE_TOLERANCE = 0.01  # a range of +-3.15 is the signed convention
_TOLERANCE = 1e-9
_DISTANCE = "<distance>"


class AngleChecker:
    """Each `check_` method raises InputError with the explicit spelling, or returns None."""

    def __init__(self, angles: Set[str], ranges: Mapping[str, tuple[float, float]], forms: AffineForms) -> None:
        self._angles, self._ranges, self._forms = angles, ranges, forms

    def check_zero(self, node: Node, is_magnitude: bool = False) -> None:
        """Reject a `node` that vanishes at pi, or across the cut within the initial range (any turn of a magnitude)."""
        form = self._forms[node]
        low, high = (-2 * np.pi, 2 * np.pi) if is_magnitude else self._get_range(form)
        if ((abs(form.zero) >= np.pi) & (low < form.zero) & (form.zero <= max(high, np.pi))).any():
            raise self._create_ambiguity_error(node)

    def check_reference(self, node: Node, is_set_point: bool = False) -> None:
        """Reject a `node` that vanishes across the cut, or on the side where an off-centre initial range crosses it."""
        form = self._forms[node]
        low, high = self._get_range(form)
        centre = (low + high) / 2
        is_off_centre = max(high, -low) > np.pi + _RANGE_TOLERANCE and abs(centre) > np.pi / 4
        is_at_cut = abs(form.zero) > _MAX_LITERAL_REFERENCE if is_set_point else abs(form.zero) >= np.pi
        if (is_at_cut | (is_off_centre & (centre * form.zero > 0))).any():
            raise self._create_ambiguity_error(node)

    def check_arc_length(self, bound: Node, length: Array) -> None:
        """Reject an arc of a full turn or more."""
        if (abs(length) >= 2 * np.pi - _TOLERANCE).all():
            raise self._create_full_turn_error(bound)

    def check_comparison(self, node: Node, distances: Set[Node]) -> None:
        """Reject an unpaired bound across the cut, or a bound that one of the `distances` would reach only past pi."""
        gap = Node("-", *node.args)
        gap.span = node.span
        if self._forms[gap].is_exact:
            self.check_reference(gap)
        self.check_zero(gap)
        substituted: dict[Node, Node] = {}
        for part in walk([gap]):
            args = [substituted[arg] for arg in part.args]
            substituted[part] = variable(_DISTANCE) if part in distances else part.replace_args(args)
        is_single = len(substituted.keys() & distances) == 1 or "max" in (arg.op for arg in node.args)
        if is_single and substituted[gap].names - self._forms.samples.keys() == {_DISTANCE}:
            values = self._forms.samples | {_DISTANCE: np.linspace(0, np.pi - _TOLERANCE, 64)}
            margins = Program([substituted[gap]])(values)[0]
            margins = margins * np.sign(margins[..., :1])
            if (np.diff(margins) < 0).all() and (margins > 0).all():
                raise self._create_full_turn_error(node)

    def _get_range(self, form: AffineForm) -> tuple[float, float]:
        return self._ranges.get(next(iter(form.slopes), ""), (0.0, 0.0))

    def _create_ambiguity_error(self, node: Node) -> InputError:
        form = self._forms[node]
        (name,) = form.slopes
        zero = form.zero.item(0)
        reference = "pi" if abs(zero) == np.pi else f"{abs(zero):g}"
        is_fixed = np.ptp(form.zero) < _TOLERANCE
        difference = f"{name} {'+' if zero < 0 else '-'} {reference}" if is_fixed else f"{name} - reference"
        subject = f"'{node.text}'" if node.text else f"a bound on {name}"
        return InputError(
            f"{subject} is ambiguous: the angle '{name}' reads in [-pi, pi) and jumps at pi. Write wrap({difference}) "
            f"for the shortest signed difference, wrap({name}) for the value in [-pi, pi), or mod({name}, 2*pi) for "
            f"the value in [0, 2*pi). Two bounds give an arc, as in '0 <= {name} <= 4'"
        )

    def _create_full_turn_error(self, node: Node) -> InputError:
        names = sorted(node.names & self._angles)
        listed, wrapped = " and ".join(names), " and ".join(f"wrap({name})" for name in names)
        return InputError(
            f"the bound on {listed} spans a full turn or more, so it excludes no point of the circle. To count turns, "
            f"as for a pole slip, remove {listed} from system.angles. For plain arithmetic on values in [-pi, pi), "
            f"write {wrapped}"
        )
