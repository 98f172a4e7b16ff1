"""A NaN that could change a label makes it unknown, and one that could not leaves it as it is."""

import numpy as np
import pytest

import reachlearn
from reachlearn.answers import INSIDE, OUTSIDE, UNKNOWN
from reachlearn.expressions import constant

RAMPS = {
    "next": {"next": {"x": "x + 1"}},
    "derivative": {"derivative": {"x": 1}},
    "trajectory": {"states": ["x"], "period": 1, "trajectory": lambda x, t: x + t},
}


def get_label(system, start, **question):
    backward = {"domain": {"x": [-9, 9]}, "time": 4, **question}
    return reachlearn.simulate({"system": system, "backward": backward, "workers": 0}, [[start]]).labels[0]


@pytest.mark.parametrize("source", RAMPS)
@pytest.mark.parametrize(
    ("start", "target", "constraints", "expected"),
    [
        (-9, "sqrt(x) >= 1", [], UNKNOWN),
        (-2, "sqrt(x) >= 5", [], UNKNOWN),
        (-2, "sqrt(x) >= 5", "x <= 1", UNKNOWN),
        (-2, "sqrt(x) >= 1", [], INSIDE),
        (0, "sqrt(2 - x) >= 5", "x <= 0.5", OUTSIDE),
        (-2, "x > 0 and sqrt(x) >= 5", [], OUTSIDE),
        (-2, ["x > 0", "sqrt(x) >= 5"], [], OUTSIDE),
        (-9, "sqrt(x) >= 1 or x >= -7", [], INSIDE),
    ],
)
def test_a_nan_target_with_reach_any(source, start, target, constraints, expected):
    assert get_label(RAMPS[source], start, target=target, constraints=constraints, reach="any") == expected


@pytest.mark.parametrize("key", ["target", "constraints"])
@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("where(sqrt(x) > 1, 1, 0) <= 0", UNKNOWN),
        ("where(sqrt(x), 0, 1) <= 0", UNKNOWN),
        ("(sqrt(x) > 1) + (x > 1) <= 0", UNKNOWN),
        ("sqrt(t - 9) > 1 or x > 0", UNKNOWN),
        ("not sqrt(t - 9) > 1", UNKNOWN),
        ("where(x > 0, sqrt(x), 0) <= 0", INSIDE),
        ("x < 0 or sqrt(x) <= 1", INSIDE),
        ("sqrt(x) <= 1 if x > 0 else x < -99", OUTSIDE),
    ],
)
def test_a_nan_inside_a_condition(key, condition, expected):
    assert get_label(RAMPS["next"], -9, **{key: condition}) == expected


@pytest.mark.parametrize("source", ["next", "derivative"])
def test_a_nan_test_in_an_equation_is_unknown(source):
    assert get_label({source: {"x": "where(log(x) > 0, 1, 0)"}}, -1, target="x <= 9") == UNKNOWN


@pytest.mark.parametrize("source", ["next", "derivative"])
@pytest.mark.parametrize("law", ["sqrt(x)", "sqrt(1.5 - t)"])
def test_a_python_plant_cannot_hide_a_nan_input(source, law):
    system = {"states": ["x"], "inputs": ["u"], "controller": {"u": law}, source: lambda u: float(u[0] > 0)}
    assert get_label(system, -1, target="x <= 9") == UNKNOWN


@pytest.mark.parametrize("a", ["0", "2", "-2", "log(-1)"])
@pytest.mark.parametrize("b", ["0", "inf", "log(-1)"])
@pytest.mark.parametrize("template", ["{} and {}", "{} or {}", "not {} or {}"])
def test_logic_is_nan_exactly_where_the_nan_operand_matters(template, a, b):
    options = [[False, True] if np.isnan(constant(text)) else [bool(constant(text))] for text in (a, b)]
    outcomes = {eval(template.format(left, right)) for left in options[0] for right in options[1]}
    np.testing.assert_equal(constant(template.format(a, b)), float(*outcomes) if len(outcomes) == 1 else np.nan)
