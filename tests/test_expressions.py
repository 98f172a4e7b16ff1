"""Expressions against Python's own arithmetic, and NumPy against CasADi."""

import math

import casadi
import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from reachlearn import InputError
from reachlearn.expressions import AngleConvention, Condition, Program, constant, nonlinear_term, parse, variable
from reachlearn.expressions.operations import FUNCTIONS
from reachlearn.expressions.syntax import walk

SCOPE = {name: variable(name) for name in ("x", "y", "t")}


def value(text, **values):
    with np.errstate(all="ignore"):
        return Program([parse(text, {name: variable(name) for name in values})])(values)[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-2^2", -4),
        ("2^3^2", 512),
        ("2 * 3^2 + 1", 19),
        ("2^-1 * 4", 2),
        ("8 / 4 / 2", 1),
        ("1 - 2 - 3", -4),
        ("-7 % 3", 2),
        ("-7 // 2", -4),
        ("010", 10),
        ("1_000.5", 1000.5),
        ("-.5e1", -5),
        ("−π/2", -math.pi / 2),
        ("3² × 2", 18),
        ("1 if 0 else 2 if 0 else 3", 3),
        ("1 < 2 < 2", 0),
        ("not 1 > 2 and 0 or 1", 1),
        ("(1 < 2) + (2 < 3)", 2),
        ("norm(3, 4, 12)", 13),
        ("wrap(3*pi/2)", -math.pi / 2),
        ("clip(5, -1, 2) + min(3, 1, 2) + max(4)", 7),
        ("arctan2(1, -1)", 3 * math.pi / 4),
        ("sigmoid(log(3))", 0.75),
        ("log2(8) + log10(100) + ln(e)", 6),
        ("degrees(pi) + relu(-1)", 180),
    ],
)
def test_constants_have_their_usual_value(text, expected):
    assert constant(text) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["lambda", "on", "θ", "e", "inf", "sin", "in", "None", "x̂"])
def test_any_word_can_be_a_variable(name):
    assert value(f"2*{name} + sin(0)", **{name: 3.0}) == 6


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("x = 1", "write '=='"),
        ("x =< 1", "'<='"),
        ("2x", r"'\*' is missing"),
        ("x(y + 1)", r"Write x\*"),
        ("np.sin(x)", "attribute"),
        ("x.__class__", "attribute"),
        ("__import__('os')", "not a function"),
        ("import os", "cannot import"),
        ("x[0]", "no indexing"),
        ("|x| <= 1", r"abs\(x\)"),
        ("x < 1 && y < 1", "'and'"),
        ("sine(x)", "Did you mean 'sin'"),
        ("X + 1", "Did you mean 'x'"),
        ("atan2(x)", "takes 2"),
        ("(x + 1", r"'\)' is missing"),
        ("x +", "ends too early"),
        ("0,5 * x", "decimal point"),
    ],
)
def test_a_mistake_is_named_with_its_cure(text, cure):
    with pytest.raises(InputError, match=cure):
        parse(text, SCOPE)


def expressions(functions, operators):
    def calls(inner):
        return st.sampled_from(functions).flatmap(
            lambda name: st.lists(inner, min_size=FUNCTIONS[name] or 1, max_size=FUNCTIONS[name] or 3).map(
                lambda args: f"{name}({', '.join(args)})"
            )
        )

    def grow(inner):
        joined = st.builds("{} {} {}".format, inner, st.sampled_from(operators), inner)
        chosen = st.builds("({} if {} else {})".format, inner, inner, inner)
        return joined | calls(inner) | chosen | inner.map("({})".format) | inner.map("-{}".format)

    return st.recursive(st.sampled_from(["x", "y", "x", "y", "0.5", "2.0", "3.0", "1.7"]), grow, max_leaves=8)


ARITHMETIC = ["+", "-", "*", "/", "**", "<", "<=", ">", ">=", "==", "!="]
POINTS = np.random.default_rng(0).uniform(-2, 2, (2, 8))


def by_casadi(node, symbol):
    x, y = symbol.sym("x"), symbol.sym("y")
    function = casadi.Function("f", [x, y], [symbol(Program([node]).symbolic({"x": x, "y": y})[0])])
    return function(*POINTS[:, None]).full().ravel()


def assert_backends_agree(text):
    node = parse(text, SCOPE)
    with np.errstate(all="ignore"):
        parts = Program(list(walk([node]))).stacked(dict(zip("xy", POINTS)), POINTS[0].shape)
    defined = (np.abs(parts) < 1e6).all(0)
    for symbol in (casadi.SX, casadi.MX):
        np.testing.assert_allclose(by_casadi(node, symbol)[defined], parts[-1][defined], rtol=1e-7, atol=1e-9)
    return defined.any()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_numpy_and_casadi_agree_on_each_function(name):
    assert assert_backends_agree(f"{name}({', '.join(['x', 'y', '1.5'][: FUNCTIONS[name]])})")


@settings(max_examples=300)
@given(expressions(list(FUNCTIONS), [*ARITHMETIC, "%", "//", "and", "or"]))
def test_numpy_and_casadi_agree_on_random_expressions(text):
    assume(assert_backends_agree(text))


@settings(max_examples=200)
@given(expressions(["sin", "tanh", "abs", "atan2"], ARITHMETIC))
def test_precedence_is_that_of_python(text):
    try:
        expected = float(eval(text, vars(math) | {"x": 0.37, "y": 1.21, "pow": pow}))
    except ArithmeticError, TypeError:
        expected = None
    found = value(text, x=0.37, y=1.21)
    assume(expected is not None and np.isfinite(found) and abs(expected) < 1e6)
    assert found == pytest.approx(expected, rel=1e-7)


SIDES = st.sampled_from(["x", "y", "t", "1", "-1", "abs(x)", "max(abs(x), y)", "min(x, y)", "x + y"])
CONDITIONS = st.recursive(
    st.builds("{} {} {}".format, SIDES, st.sampled_from(ARITHMETIC[5:]), SIDES),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["and", "or"]), inner)
        | inner.map("(not {})".format)
        | st.builds("({} if {} else {})".format, inner, inner, inner)
    ),
    max_leaves=5,
)


@settings(max_examples=200)
@given(CONDITIONS)
@example("x <= 1 if t > 0 else True")
def test_a_margin_is_zero_or_more_exactly_where_the_condition_holds(text):
    grid = np.mgrid[-2:3, -2:3, 0:2].reshape(3, -1).astype(float)  # whole numbers, so that there are ties
    margins = Program([Condition(parse(text, SCOPE), text).margin]).stacked(dict(zip("xyt", grid)), grid[0].shape)
    assert list(margins[0] >= 0) == [bool(eval(text, dict(zip("xyt", point)))) for point in grid.T]


PIECES = [*"xy()+-*/^%<>=!,.0123e _'[", "**", "if", "else", "not", "and", "sin", "max", "²", "θ", "1e999"]


@settings(max_examples=500)
@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_gives_a_value_or_our_own_error(text):
    try:
        assert isinstance(float(value(text, x=1.0, y=2.0)), float)
    except InputError as error:
        assert str(error).startswith("in '")


@pytest.mark.parametrize(
    ("text", "term"),
    [("2*x - y/3 + sin(t)*x", None), ("x + 3*x*y", "3*x*y"), ("1 + sin(x)", "sin(x)"), ("y - 1/x", "1/x")],
)
def test_the_nonlinear_term_is_quoted(text, term):
    assert nonlinear_term(parse(text, SCOPE), {"x", "y"}) == term


@settings(max_examples=150)
@given(expressions(list(FUNCTIONS), [*ARITHMETIC, "and", "or", "* 0 +", "* inf -"]))
def test_rewriting_angles_gives_an_expression_or_our_own_error(text):
    try:
        node = AngleConvention({"x", "y"}, {"t"}).rewrite_expression(parse(text, SCOPE))
    except InputError as error:
        assert "wrap(" in str(error)
    else:
        with np.errstate(all="ignore"):
            assert isinstance(float(Program([node])({"x": 0.3, "y": -0.2})[0]), float)
