"""Text to a tree of nodes. The grammar is Python's for arithmetic and logic, and holds nothing else."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce

from reachlearn import limits
from reachlearn.errors import InputError, suggest
from reachlearn.expressions.operations import ALIASES, COMPARISONS, FUNCTIONS

RESERVED = ("and", "or", "not", "if", "else", "t", "step", "pi")
_CONSTANTS = {"pi": math.pi, "π": math.pi, "inf": math.inf, "e": math.e, "True": 1.0, "False": 0.0}
_TYPESET = str.maketrans({"−": "-", "–": "-", "×": "*", "·": "*", "≤": "<=", "≥": ">=", "²": "**2", "³": "**3"})
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_TOKEN = re.compile(
    rf"(?P<number>(?:{_DIGITS}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>[^\W\d][\w\u0300-\u036f]*)"
    r"|(?P<symbol>\*\*|//|[<>=!]=|&&|\|\||\S)"
)
_BINDING = {
    **{"if": 1, "or": 2, "and": 3, **dict.fromkeys(COMPARISONS, 5)},
    **{"+": 6, "-": 6, "*": 7, "/": 7, "//": 7, "%": 7, "**": 9, "^": 9},
}
_NOT, _SIGN = 4, 8
_SPELLED = {"**": "pow", "^": "pow", "%": "mod"}
_CURES = {
    "=": "'=' is not a comparison; write '==' for equality, or '<=' or '>='",
    ".": "an expression cannot reach an attribute; write sin(x), not np.sin(x)",
    "[": "an expression has no indexing or lists; use the name of the state",
    ",": "a comma is only for a function's arguments; a decimal point is '.', and conditions are joined with 'and'",
    "|": "write abs(x) for |x|, and 'or' between conditions",
    ")": "this ')' has no '('",
    "": "it ends too early",
    **dict.fromkeys(("&", "&&", "||", "!", "~"), "write 'and', 'or' and 'not'"),
    **dict.fromkeys("'\"", "an expression holds no text"),
}


class Node:
    """An operation on other nodes, a number or a variable. `names` are the variables that it depends on."""

    __slots__ = ("args", "names", "op", "span", "value")

    def __init__(self, op: str, *args: Node, value: float = 0.0) -> None:
        self.op, self.args, self.value = op, args, value
        self.names: frozenset[str] = frozenset().union(*(arg.names for arg in args))
        self.span = ("", 0, 0)

    @property
    def text(self) -> str:
        source, start, end = self.span
        return source[start:end]

    def replace_args(self, args: Sequence[Node]) -> Node:
        """Return a node with other operands and the same source text; this node if the operands are the same."""
        if tuple(args) == self.args:
            return self
        result = Node(self.op, *args)
        result.span = self.span
        return result


def number(value: float) -> Node:
    return Node("number", value=float(value))


def variable(name: str) -> Node:
    node = Node("variable")
    node.names = frozenset([name])
    return node


def walk(roots: Iterable[Node]) -> Iterator[Node]:
    """Each node once, after its arguments. It does not recurse, since a long sum is a deep tree."""
    seen: set[Node] = set()
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(node.args))


def parse(text: str, scope: Mapping[str, Node]) -> Node:
    """Parse `text`, putting each name's node from `scope` in its place."""
    if len(text) > limits.EXPRESSION_CHARACTERS:
        raise InputError(f"the expression is longer than the limit of {limits.EXPRESSION_CHARACTERS:,} characters")
    parser = _Parser(text.translate(_TYPESET), scope)
    node = parser.expression(0, 0)
    parser.expect("")
    return node


class _Parser:
    def __init__(self, text: str, scope: Mapping[str, Node]) -> None:
        self.text, self.scope = text, scope
        self.tokens = list(_TOKEN.finditer(text))
        self.position = 0

    @property
    def word(self) -> str:
        return self.tokens[self.position].group() if self.position < len(self.tokens) else ""

    def advance(self) -> str:
        word = self.word
        self.position += 1
        return word

    def error(self, cause: str) -> InputError:
        shown = self.text if len(self.text) <= 80 else self.text[:77] + "..."
        return InputError(f"in '{shown}': {cause}")

    def expect(self, word: str) -> None:
        found = self.advance()
        if found == word:
            return
        if not found:
            raise self.error(f"a '{word}' is missing")
        hint = "; an operator such as '*' is missing before it" if found[0].isalnum() or found == "(" else ""
        raise self.error(_CURES.get(found, f"'{found}' is not expected here{hint}"))

    def expression(self, binding: int, depth: int) -> Node:
        if depth > limits.EXPRESSION_DEPTH:
            raise self.error(f"it nests deeper than the limit of {limits.EXPRESSION_DEPTH}")
        first = self.position
        left = self.spanning(self.operand(depth), first)
        while (strength := _BINDING.get(self.word, 0)) > binding:
            if self.word in COMPARISONS:
                left = self.chain(left, depth)
            elif (op := self.advance()) == "if":
                test = self.expression(strength, depth + 1)
                self.expect("else")
                left = Node("where", test, left, self.expression(0, depth + 1))
            else:
                op = _SPELLED.get(op, op)
                left = Node(op, left, self.expression(_SIGN if op == "pow" else strength, depth + 1))
            self.spanning(left, first)
        return left

    def spanning(self, node: Node, first: int) -> Node:
        if not node.span[0]:
            node.span = (self.text, self.tokens[first].start(), self.tokens[self.position - 1].end())
        return node

    def chain(self, left: Node, depth: int) -> Node:
        links = []
        while self.word in COMPARISONS:
            op = self.advance()
            right = self.expression(_BINDING[op], depth + 1)
            links.append(Node(op, left, right))
            left = right
        return reduce(lambda a, b: Node("and", a, b), links)

    def operand(self, depth: int) -> Node:
        kind = self.tokens[self.position].lastgroup if self.word else None
        word = self.advance()
        if kind == "number":
            return number(float(word))
        if word in ("-", "+"):
            inner = self.expression(_SIGN, depth + 1)
            return Node("neg", inner) if word == "-" else inner
        if word == "not":
            return Node("not", self.expression(_NOT, depth + 1))
        if word == "(":
            inner = self.expression(0, depth + 1)
            self.expect(")")
            return inner
        if kind != "name":
            raise self.error(_CURES.get(word, f"'{word}' is not expected here"))
        return self.call(word, depth) if self.word == "(" else self.name(word)

    def name(self, word: str) -> Node:
        if word in self.scope:
            return self.scope[word]
        if word in _CONSTANTS:
            return number(_CONSTANTS[word])
        if self.word == ".":
            raise self.error(_CURES["."])
        if word == "import":
            raise self.error("an expression cannot import; name a Python function as file.py:function")
        if not self.scope:
            raise self.error(f"a number is needed here, and '{word}' is not one")
        raise self.error(f"unknown name '{word}'. {suggest(word, self.scope)}")

    def call(self, word: str, depth: int) -> Node:
        name = ALIASES.get(word, word)
        if name not in FUNCTIONS:
            cure = f"Write {word}*(...) to multiply." if word in self.scope else suggest(word, FUNCTIONS)
            raise self.error(f"'{word}' is not a function. {cure}")
        args: list[Node] = []
        while not args or self.word == ",":
            self.advance()
            args.append(self.expression(0, depth + 1))
        self.expect(")")
        if FUNCTIONS[name] not in (None, len(args)):
            raise self.error(f"{word} takes {FUNCTIONS[name]} argument(s), not {len(args)}")
        if name == "norm":
            return Node("sqrt", fold("+", [Node("*", arg, arg) for arg in args]))
        return fold(name, args) if name in ("min", "max") else Node(name, *args)


def fold(op: str, nodes: Iterable[Node]) -> Node:
    return reduce(lambda left, right: Node(op, left, right), nodes)
