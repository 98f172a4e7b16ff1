"""A set's formula as C or JavaScript. The formula is run on stand-ins, which write down each operation as a loop."""

import itertools
from dataclasses import dataclass
from functools import partial, partialmethod
from typing import Any

import numpy as np

from reachlearn.arrays import Array
from reachlearn.errors import InputError
from reachlearn.sets import LearnedSet
from reachlearn.sets.base import Scorer
from reachlearn.sets.classifiers import Forest

_MOST_NUMBERS = 5_000_000


@dataclass(frozen=True)
class Language:
    table: str
    array: str
    whole: str
    real: str
    functions: dict[str, str]
    infinity: str


_CALLS = ("exp", "log", "sqrt", "tanh", "sin", "cos", "floor")
C = Language(
    "static const {kind} {name}[{size}] = {{\n{values}\n}};",
    "double {name}[{size}];",
    *("int", "double", {**{name: name for name in _CALLS}, "min": "fmin", "max": "fmax"}, "HUGE_VAL"),
)
JAVASCRIPT = Language(
    "const {name} = [{values}];",
    "const {name} = scratch.{name} ??= new Float64Array({size});",
    *("let", "let", {name: f"Math.{name}" for name in (*_CALLS, "min", "max")}, "Infinity"),
)


class Row:
    """A row of numbers, as the text of its entry number `@`."""

    __array_ufunc__ = None  # so that an array on the left defers to the methods below

    def __init__(self, writer: Writer, text: str, size: int) -> None:
        self.writer, self.text, self.size, self.shape = writer, text, size, (1, size)

    def at(self, index: object) -> str:
        return self.text.replace("@", str(index) if self.size > 1 else "0")

    def _infix(self, symbol: str, flipped: bool, other: Any) -> Row:
        operands = (other, self) if flipped else (self, other)
        return self.writer.entrywise(f"({{}} {symbol} {{}})", *operands)

    __add__, __radd__ = partialmethod(_infix, "+", False), partialmethod(_infix, "+", True)
    __sub__, __rsub__ = partialmethod(_infix, "-", False), partialmethod(_infix, "-", True)
    __mul__, __rmul__ = partialmethod(_infix, "*", False), partialmethod(_infix, "*", True)
    __truediv__ = partialmethod(_infix, "/", False)

    def __neg__(self) -> Row:
        return self.writer.entrywise("(-{})", self)

    def __pow__(self, exponent: int) -> Row:
        return self.writer.entrywise(f"({' * '.join(['{0}'] * exponent)})", self.writer.kept(self))

    def __matmul__(self, matrix: Array) -> Row:
        return self.writer.against_rows(self, matrix.T, "{x} * {entry}")


class Writer:
    """The operations of `sets.algebra`, as statements."""

    def __init__(self, language: Language) -> None:
        self.language = language
        self.tables: list[str] = []
        self.lines: list[str] = []
        self._names, self._numbers = itertools.count(), 0
        for name in _CALLS:
            setattr(self, name, partial(self._call, name))
        self.minimum, self.maximum = partial(self._call, "min"), partial(self._call, "max")

    def table(self, values: Array) -> str:
        self._numbers += values.size
        if self._numbers > _MOST_NUMBERS:
            raise InputError(
                f"this set holds more than {_MOST_NUMBERS:,} numbers, the limit for source code; "
                "learn it with 'estimator: auto', or give the kernel a 'rank'"
            )
        name, texts = f"c{next(self._names)}", list(map(self._literal, values.ravel().tolist()))
        rows = ",\n".join(", ".join(texts[start : start + 5]) for start in range(0, len(texts), 5))
        kind = "int" if values.dtype.kind in "iu" else "double"
        self.tables.append(self.language.table.format(kind=kind, name=name, size=len(texts), values=rows))
        return name

    def _literal(self, value: float) -> str:
        return repr(value).replace("inf", self.language.infinity)

    def _new(self, size: int) -> Row:
        name = f"v{next(self._names)}"
        self.lines.append(self.language.array.format(name=name, size=size))
        return Row(self, f"{name}[@]", size)

    def _loop(self, index: str, count: int) -> str:
        return f"for ({self.language.whole} {index} = 0; {index} < {count}; {index}++)"

    def entrywise(self, form: str, *operands: Any) -> Row:
        rows = [item if isinstance(item, Row) else self._constant(np.asarray(item, float)) for item in operands]
        return Row(self, form.format(*(row.at("@") for row in rows)), max(row.size for row in rows))

    def _constant(self, values: Array) -> Row:
        text = f"({self._literal(values.item())})" if values.size == 1 else f"{self.table(values)}[@]"
        return Row(self, text, values.size)

    def kept(self, x: Row) -> Row:
        """The same row in an array, so that reading it again costs nothing."""
        return x if "(" not in x.text else self.join([x])

    def _call(self, name: str, *operands: Any) -> Row:
        return self.kept(
            self.entrywise(f"{self.language.functions[name]}({', '.join(['{}'] * len(operands))})", *operands)
        )

    def join(self, parts: list[Row]) -> Row:
        whole, start = self._new(sum(part.size for part in parts)), 0
        for part in filter(lambda part: part.size, parts):
            self.lines.append(
                f"{self._loop('i', part.size)} {whole.at(f'{start} + i' if start else 'i')} = {part.at('i')};"
            )
            start += part.size
        return whole

    def columns(self, x: Row, which: Array) -> Row:
        return Row(self, self.kept(x).at(f"{self.table(which)}[@]") if len(which) else "", len(which))

    def _reduce(self, x: Row, form: str) -> Row:
        total = self._new(1)
        self.lines.append(f"{total.at(0)} = {x.at(0)};")
        if x.size > 1:
            self.lines.append(
                f"{self._loop('i', x.size - 1)} {total.at(0)} = {form.format(total.at(0), x.at('i + 1'))};"
            )
        return total

    def sum(self, x: Row) -> Row:
        return self._reduce(x, "{} + {}")

    def max(self, x: Row) -> Row:
        return self._reduce(x, self.language.functions["max"] + "({}, {})")

    def against_rows(self, x: Row, matrix: Array, term: str) -> Row:
        """For each row of `matrix`, the sum of `term` over its entries and those of `x`."""
        x, table, result = self.kept(x), self.table(matrix), self._new(len(matrix))
        self.lines += [
            f"{self._loop('j', len(matrix))} {{",
            f"    {self.language.real} sum = 0;",
            f"    {self._loop('i', x.size)} sum += {term.format(x=x.at('i'), entry=f'{table}[j * {x.size} + i]')};",
            f"    {result.at('j')} = sum;",
            "}",
        ]
        return result

    def distances(self, x: Row, centres: Array) -> Row:
        return self.against_rows(x, centres, "({x} - {entry}) * ({x} - {entry})")

    def apply(self, scorer: Scorer, x: Row) -> Row:
        return self._descend(scorer, self.kept(x)) if isinstance(scorer, Forest) else scorer.formula(self.kept(x), self)

    def _descend(self, forest: Forest, x: Row) -> Row:
        arrays = (forest.roots, forest.feature, forest.split, forest.children, forest.value)
        (roots, feature, split, children, value), leaves = map(self.table, arrays), self._new(len(forest.roots))
        self.lines += [
            f"{self._loop('i', leaves.size)} {{",
            f"    {self.language.whole} n = {roots}[i];",
            f"    while ({children}[2 * n] != n) n = {children}[2 * n + ({x.at(f'{feature}[n]')} > {split}[n])];",
            f"    {leaves.at('i')} = {value}[n];",
            "}",
        ]
        return self.sum(leaves) / leaves.size


def source(found: LearnedSet, language: Language) -> tuple[str, str]:
    """The tables of constants, and the body of a function of the array `x` that returns the score."""
    writer, size, outside = Writer(language), len(found.names), f"-{language.infinity}"
    score = writer.kept(found.formula(Row(writer, "x[@]", size), writer, writer.apply)).at(0)
    guard = f"{writer._loop('i', size)} if (!(x[i] > -1e150 && x[i] < 1e150)) return {outside};"
    lines = [guard, *writer.lines, f"return {score} == {score} ? {score} : {outside};"]
    return "\n".join(writer.tables), "\n".join(f"    {line}" for line in lines)
