"""Conditions as margins: numbers that are zero or more exactly where the condition holds."""

from collections.abc import Collection, Set

from reachlearn import limits
from reachlearn.errors import InputError
from reachlearn.expressions.operations import COMPARISONS, NEGATED_COMPARISONS
from reachlearn.expressions.syntax import Node, fold, number, walk

CLOCK = frozenset({"t", "step"})
CERTAIN = 1e30  # the margin of a comparison that no state can change
_STRICT = 1e-300  # turns a tie into a failure, and changes no other margin
_TIP = 0.25  # of the radius


class Condition:
    """`margin` is the least of `terms`. Each term is as smooth as the text allows, which suits an optimiser."""

    def __init__(self, node: Node, text: str, flags: Set[str] = frozenset(), smooth: bool = False) -> None:
        self.text, self.names = text, node.names
        self._node, self._flags, self._smooth = node, flags, smooth
        self._nodes_left = limits.EXPRESSION_CHARACTERS
        self.terms = self._terms(node, True, 0)
        self.margin = fold("all", self.terms)

    def smoothed(self) -> Condition:
        """The same condition with a rounded tip on each bounded norm, for an optimiser that will head for that tip."""
        return Condition(self._node, self.text, self._flags, smooth=True)

    def without(self, names: Collection[str]) -> list[Node]:
        return [term for term in self.terms if term.names.isdisjoint(names)]

    def _terms(self, root: Node, wanted: bool, depth: int) -> list[Node]:
        terms: list[Node] = []
        stack = [(root, wanted)]
        while stack:
            self._spend(depth)
            node, holds = stack.pop()
            if self._is_gate(node):
                terms.append(Node("where", node, *(number(CERTAIN if holds == side else -CERTAIN) for side in (1, 0))))
            elif node.op == "not":
                stack.append((node.args[0], not holds))
            elif node.op == "where":
                test, then, otherwise = node.args
                stack.append((Node("and", Node("or", Node("not", test), then), Node("or", test, otherwise)), holds))
            elif node.op in ("and", "or") and (node.op == "and") == holds:
                stack.extend((arg, holds) for arg in reversed(node.args))
            elif node.op in ("and", "or"):
                terms.extend(self._any(self._operands(node, node.op), holds, depth + 1))
            elif node.op in COMPARISONS:
                terms.extend(self._comparison(node.op if holds else NEGATED_COMPARISONS[node.op], *node.args))
            else:
                raise InputError(f"'{self.text}' is not a condition; compare it with something, as in 'x <= 1'")
        return terms

    def _is_gate(self, node: Node) -> bool:
        """Whether this is a truth value that no state can change."""
        logical = node.op in (*COMPARISONS, "and", "or", "not", "variable") or node.text in ("True", "False")
        return logical and node.names <= CLOCK | self._flags

    def _any(self, options: list[Node], holds: bool, depth: int) -> list[Node]:
        """A gate goes around each term of what it guards, so that `t < 1 or abs(x) <= 1` stays linear."""
        gates = [self._terms(option, holds, depth)[0] for option in options if self._is_gate(option)]
        rest = [self._terms(option, holds, depth) for option in options if not self._is_gate(option)]
        if not rest:
            return [fold("any", gates)]
        guarded = rest[0] if len(rest) == 1 else [fold("any", [fold("all", terms) for terms in rest])]
        self._spend(depth + len(gates))
        return [fold("any", [term, *gates]) for term in guarded]

    def _comparison(self, op: str, left: Node, right: Node) -> list[Node]:
        if op == "==":
            return [Node("-", left, right), Node("-", right, left)]
        if op == "!=":
            return [Node("-", Node("abs", Node("-", left, right)), number(_STRICT))]
        small, large = (left, right) if op[0] == "<" else (right, left)
        gaps = []
        for part in self._operands(small, "max"):
            for side in (part.args[0], Node("neg", part.args[0])) if part.op == "abs" else (part,):
                is_norm = side.op == "sqrt" and side.args[0].op == "+"
                gaps.append(_rounded_gap(large, side.args[0]) if self._smooth and is_norm else Node("-", large, side))
                gaps[-1].span = part.span
        return gaps if op.endswith("=") else [Node("-", gap, number(_STRICT)) for gap in gaps]

    def _operands(self, root: Node, op: str) -> list[Node]:
        found, stack = [], [root]
        while stack:
            self._spend(0)
            node = stack.pop()
            if node.op == op:
                stack.extend(reversed(node.args))
            else:
                found.append(node)
        return found

    def _spend(self, depth: int) -> None:
        self._nodes_left -= 1
        if self._nodes_left < 0 or depth > limits.EXPRESSION_DEPTH:
            raise InputError("with its definitions written out, the condition is past the limit on size")


def _rounded_gap(radius: Node, squares: Node) -> Node:
    """Like radius - sqrt(squares), with the same zero and the same slope there, but smooth where squares is zero."""
    stretch = number((1 + _TIP**2) ** 0.5)
    tip = Node("pow", Node("*", number(_TIP), radius), number(2))
    return Node("*", stretch, Node("-", Node("*", stretch, radius), Node("sqrt", Node("+", squares, tip))))


def _is_clock_gate(node: Node) -> bool:
    return node.op == "where" and node.names <= CLOCK and abs(node.args[1].value) == CERTAIN


def nonlinear_term(root: Node, unknowns: Set[str]) -> str | None:
    """The text of the first part that is not affine in `unknowns`, or None if all of it is."""
    for node in walk([root]):
        varying = [bool(arg.names & unknowns) for arg in node.args]
        affine = (
            not any(varying)
            or node.op in ("+", "-", "neg", "radians", "degrees")
            or (node.op == "*" and not all(varying))
            or (node.op == "/" and not varying[1])
            or (node.op == "where" and not varying[0])
            or (node.op == "any" and _is_clock_gate(node.args[1]))
        )
        if not affine:
            return node.text or {"any": "or", "abs": "!="}.get(node.op, node.op)
    return None
