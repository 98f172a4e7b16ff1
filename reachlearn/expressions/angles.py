"""Rewrites expressions on angle states, which read in [-pi, pi), so that they work on any angle convention.

Arithmetic is literal, with three exceptions:

- A difference that is the direct argument of `abs`, `norm` or an even power is the shortest signed one.
- A lower and an upper bound on the same angle or difference delimit an arc.
- A parenthesised `(angle - reference)` with a reference in [pi, 2*pi] is the shortest signed difference.

A literal reading that conflicts with the cut at pi raises InputError. `wrap(th)` is an ordinary number.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from reachlearn.errors import InputError
from reachlearn.expressions.affine import AFFINE_OPERATIONS, SUMS, AffineForm, AffineForms
from reachlearn.expressions.angle_checks import AngleChecker
from reachlearn.expressions.operations import COMPARISONS
from reachlearn.expressions.syntax import Node, fold, number, variable

_MODULAR_OPERATIONS = ("sin", "cos", "tan", "wrap", "mod", "floor", "ceil", "//")
_ONE_SIDED_OPERATIONS = ("min", "max", "relu", *COMPARISONS)


class _Position(Enum):
    """How the value of a node is used."""

    SIGNED = auto()
    MAGNITUDE = auto()  # the direct argument of abs, norm or an even power
    ONE_SIDED = auto()  # possibly the distance to a limit, as in relu(q - 2)
    LITERAL = auto()  # the enclosing operation accounts for the cut


_Use = tuple[Node, _Position]


@dataclass(frozen=True)
class AngleConvention:
    """The names that decide how an expression is rewritten. Each method raises InputError for an ambiguous one."""

    angles: Set[str]
    reference_names: Set[str]  # the parameters and the clock
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # of initial states and reference names

    @np.errstate(all="ignore")
    def rewrite_expression(self, root: Node, is_equation: bool = False, is_next_angle: bool = False) -> Node:
        """Rewrite a value. The outermost sum of an equation is literal; that of an angle's next value is unchecked."""
        if root.names.isdisjoint(self.angles):
            return root
        rewriter = _Rewriter(self, {root} if is_equation else set())
        result = rewriter.rewrite_node(root, _Position.SIGNED)
        if not is_next_angle:
            rewriter.checker.check_zero(result)
        return result

    @np.errstate(all="ignore")
    def rewrite_conditions(self, roots: Sequence[Node]) -> list[Node]:
        """Rewrite conditions that must all hold, so two can delimit an arc. An error's path is the index at fault."""
        rewriter = _Rewriter(self, set())
        groups = [rewriter.flatten_chain(root, "and") for root in roots]
        partners = rewriter.pair_bounds([operand for group in groups for operand in group])
        conditions = []
        for index, group in enumerate(groups):
            try:
                operands = [rewriter.rewrite_node(*use) for use in rewriter.build_arcs(group, partners)]
            except InputError as error:
                raise InputError(str(error), (index,)) from None
            conditions.append(roots[index] if operands == group else fold("and", operands))
        return conditions


class _Rewriter:
    def __init__(self, convention: AngleConvention, literal_sums: set[Node]) -> None:
        self._angles = convention.angles
        self._forms = AffineForms(convention.angles, convention.reference_names, convention.ranges)
        self.checker = AngleChecker(convention.angles, convention.ranges, self._forms)
        self._literal_sums = literal_sums  # also receives the `5 - th` of `5 - th - w`
        self._results: dict[_Use, Node] = {}
        self._distances: set[Node] = set()  # the rewritten differences in a magnitude

    def rewrite_node(self, root: Node, root_position: _Position) -> Node:
        """Rewrite `root` without recursion, since a long sum is a deep tree."""
        stack: list[tuple[_Use, list[_Use] | None]] = [((root, root_position), None)]
        while stack:
            use, operands = stack.pop()
            if operands is not None:
                self._results[use] = self._build_node(*use, operands)
            elif use[0].names.isdisjoint(self._angles):
                self._results[use] = use[0]
            elif use not in self._results:
                operands = self._list_operands(*use)
                stack += [(use, operands), *((operand, None) for operand in operands)]
        return self._results[root, root_position]

    def flatten_chain(self, root: Node, op: str) -> list[Node]:
        """Return the operands of a chain of `and`, or of `or`, in order."""
        operands, visited, stack = [], set(), [root]
        while stack:
            node = stack.pop()
            if node.op != op or node.names.isdisjoint(self._angles):
                operands.append(node)
            elif node not in visited:
                visited.add(node)
                stack.extend(reversed(node.args))
        return operands

    def pair_bounds(self, operands: Sequence[Node]) -> dict[Node, Node]:
        """Map each bound on an angle or a difference to the nearest opposite bound among `operands`."""
        partners: dict[Node, Node] = {}
        unpaired: dict[tuple[tuple[str, ...], bool], Node] = {}
        for node in operands:
            if node.op[0] in "<>" and self._is_angle_bound(node):
                form = self._compute_gap_form(node)
                names, is_upper = tuple(form.slopes), (node.op[0] == "<") == (_get_sign(form) > 0)
                if partner := unpaired.pop((names, not is_upper), None):
                    partners |= {node: partner, partner: node}
                else:
                    unpaired[names, is_upper] = node
        return partners

    def build_arcs(self, operands: Sequence[Node], partners: Mapping[Node, Node]) -> list[_Use]:
        """Return `operands`, with the angle of each paired bound moved by whole turns to the arc's centre."""
        return [
            (self._build_arc_bound(node, partners[node]), _Position.LITERAL)
            if node in partners
            else (node, _Position.SIGNED)
            for node in operands
        ]

    def _list_operands(self, node: Node, position: _Position) -> list[_Use]:
        if node.op in ("and", "or"):
            operands = self.flatten_chain(node, node.op)
            return self.build_arcs(operands, self.pair_bounds(operands))
        if node.op in SUMS and node.span[0] and node.args[0].span[:2] == node.span[:2]:
            self._literal_sums.add(node.args[0])
        if self._is_magnitude(node):
            positions = [_Position.MAGNITUDE] * len(node.args)
        elif node.op in _MODULAR_OPERATIONS or self._is_angle_bound(node):
            positions = [_Position.LITERAL] * len(node.args)
        elif node.op == "where" and self._is_angle_bound(node.args[0]):  # where(th > 0, th - 2*pi, th)
            positions = [_Position.SIGNED, _Position.LITERAL, _Position.LITERAL]
        elif position is _Position.MAGNITUDE:
            positions = [_Position.LITERAL if self._forms[node].is_difference else _Position.SIGNED] * len(node.args)
        elif position is _Position.LITERAL and node.op in (*AFFINE_OPERATIONS, *COMPARISONS):
            positions = [position] * len(node.args)
        elif node.op in _ONE_SIDED_OPERATIONS or (node.op == "/" and node.args[0].op in SUMS):  # (hi - th) / width
            positions = [_Position.ONE_SIDED] * len(node.args)
        else:
            positions = [position if node.op in (*AFFINE_OPERATIONS, "where") else _Position.SIGNED] * len(node.args)
        return list(zip(node.args, positions))

    def _build_node(self, node: Node, position: _Position, operands: Sequence[_Use]) -> Node:
        args = [self._results[operand] for operand in operands]
        result = fold(node.op, args) if node.op in ("and", "or") else node.replace_args(args)
        if position is _Position.LITERAL:
            return result
        form = self._forms[result]
        if position is _Position.MAGNITUDE and form.is_difference:
            result = Node("wrap", result) if result.args else variable(*result.names)  # a node of its own
            self._distances.add(result)
        elif position is _Position.MAGNITUDE:
            self.checker.check_zero(result, is_magnitude=True)
        elif node.op in COMPARISONS:
            self.checker.check_comparison(result, self._distances)
        elif node.op == "-" and form.is_difference and node not in self._literal_sums:
            is_set_point = position is _Position.SIGNED
            if is_set_point and ((np.pi <= form.zero) & (form.zero <= 2 * np.pi)).all():
                return Node("wrap", result)
            self.checker.check_reference(result, is_set_point)
        elif node.op not in SUMS:
            for arg, (_, arg_position) in zip(args, operands):
                if arg_position is not _Position.LITERAL:
                    self.checker.check_zero(arg)
        return result

    def _build_arc_bound(self, node: Node, partner: Node) -> Node:
        forms = [self._compute_gap_form(bound) for bound in (node, partner)]
        first, second = map(_get_sign, forms)
        self.checker.check_arc_length(node, first * forms[0].offset - second * forms[1].offset)
        if all(form.is_exact and (abs(form.zero) <= np.pi).all() for form in forms):
            return node
        gap = Node("-", *node.args)
        from_centre = Node("/", Node("+" if first == second else "-", gap, Node("-", *partner.args)), number(2))
        turn_count = Node("floor", Node("+", Node("/", from_centre, number(2 * np.pi)), number(0.5)))
        return node.replace_args([Node("-", node.args[0], Node("*", number(2 * np.pi), turn_count)), node.args[1]])

    def _compute_gap_form(self, comparison: Node) -> AffineForm:
        return self._forms[Node("-", *comparison.args)]

    def _is_angle_bound(self, node: Node) -> bool:
        has_angle = not node.names.isdisjoint(self._angles)
        return has_angle and node.op in COMPARISONS and self._compute_gap_form(node).is_difference

    def _is_magnitude(self, node: Node) -> bool:
        if node.op == "pow":
            exponent = self._forms[node.args[1]]
            return exponent.is_reference and bool((exponent.offset % 2 == 0).all())
        return node.op == "abs" or (node.op == "*" and node.args[0] is node.args[1])


def _get_sign(form: AffineForm) -> float:
    """Return the slope of the first angle of a difference."""
    return next(iter(form.slopes.values())).item(0)
