"""How the output of a command oracle becomes a label."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reachlearn
from reachlearn import InputError
from reachlearn.answers import Request
from reachlearn.experiment.plan import prepare

DISC_BOOL = ["awk", "BEGIN { print (({a})^2 + ({b})^2 <= 1) }"]
ECHO_X = ["echo", "{x}"]


def make_config(command, returns=None, **domain):
    oracle = {"command": command, **({"returns": returns} if returns else {})}
    return {"oracle": oracle, "backward": {"domain": domain or {"x": [-2, 2]}}, "workers": 0}


def evaluate_output(output, returns=None):
    return reachlearn.simulate(make_config(["printf", "%s", output], returns), [[0.5]])


def test_bool_command_gives_disc_area():
    config = make_config(DISC_BOOL, "bool", a=[-2, 2], b=[-2, 2])
    result = reachlearn.run(config | {"budget": 70, "guarantee": "none", "estimator": "gp"}, False)
    assert result.summary["volume"] == pytest.approx(math.pi, rel=0.08)
    assert np.isnan(result.samples["margins"]).all()


def test_bool_command_without_returns_is_refused():
    with pytest.raises(InputError, match=r"oracle\.command: .*ambiguous; set 'returns: bool'.*'returns: margin'"):
        reachlearn.run(make_config(DISC_BOOL, a=[-2, 2], b=[-2, 2]) | {"budget": 40}, False)


@pytest.mark.parametrize(
    ("output", "returns", "expected_label", "expected_margin"),
    [
        ("solving\ninside", None, 1, None),
        ("-3\n Outside\r\n", None, -1, None),
        ("PASS", None, 1, None),
        ("step 1: -4\n0.25", None, 1, 0.25),
        ("0.0 -1.5\n0.1 -1.4\n0.25", None, 1, 0.25),
        ("3\n0.25", None, 1, 0.25),
        ("0.9\n-193", None, -1, -193),
        ("-1", None, -1, -1),
        ("0", "bool", -1, None),
        ("0.000e+00", "bool", -1, None),
        ("0\n1\n2\n1.0", "bool", 1, None),
        ("False", "bool", -1, None),
        ("fail", "bool", -1, None),
        ("unknown", "bool", 0, None),
        ("0.5", "bool", 0, None),
        ("0", "margin", 1, 0),
        ("1", "margin", 1, 1),
        ("-193\n0.9", "margin", -1, -193),
        ("gap\n-193\nspeed\n0.9", "margin", -1, -193),
        ("residual -4\n2 0.5\n3", "margin", 1, 0.5),
        ("[ 0.5 -2.\n  3. ]", "margin", -1, -2),
        ("0.5,-2,3", "margin", -1, -2),
        ("1.5e-3,2", "margin", 1, 0.0015),
        ("-0,5; 2", "margin", -1, -0.5),
        ("-1.0D+02\n0.9", "margin", -1, -100),
        ("-1.93-100\n0.9", "margin", -1, -1.93e-100),
        ("−193\n0.9", "margin", -1, -193),
        ("2.5d-1", None, 1, 0.25),
        ("2027-01-07\n--- run 1 ---\n0.9", "margin", 1, 0.9),
        ("-193 m\n-2", "margin", -1, -2),
        ("nan\n0.9", "margin", 0, None),
        ("0.9\ndone", "margin", 0, None),
        ("0.9\noutside", "margin", -1, None),
        ("", "margin", 0, None),
    ],
)
def test_output_gives_label_and_margin(output, returns, expected_label, expected_margin):
    answers = evaluate_output(output, returns)
    assert answers.labels[0] == expected_label
    np.testing.assert_equal(answers.margins[0], np.nan if expected_margin is None else expected_margin)


@pytest.mark.parametrize(
    ("output", "returns"),
    [
        *((output, None) for output in ("0", "1", "0.0", "-0", "1.000e+00", "solving\n0", "0.5 0.9")),
        ("-193\n0.9", None),
        ("gap\n-193\nspeed\n0.9", None),
        ("nan\n0.9", None),
        ("outside\ninside", None),
        ("0\n1", "bool"),
        ("-193\ninside", "margin"),
        ("-193 m\ninside", "margin"),
        *((f"{line}\n0.9", returns) for line in ("-193 m", "outside", "unknown") for returns in ("margin", None)),
    ],
)
def test_ambiguous_output_is_refused(output, returns):
    with pytest.raises(InputError, match="ambiguous"):
        evaluate_output(output, returns)


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=5), st.sampled_from([" ", ",", ", ", ";", "\t", "\n"]))
def test_margin_is_minimum_of_printed_numbers(margins, separator):
    answers = evaluate_output(separator.join(map(repr, margins)), "margin")
    assert (answers.margins[0], answers.labels[0] == 1) == (min(margins), min(margins) >= 0)


def test_late_exact_zero_or_one_is_unknown():
    points = [[0.5], [-0.5]] * 5 + [[0], [1]] * 10
    answers = reachlearn.simulate(make_config(ECHO_X), points)
    assert answers.labels.tolist() == [1, -1] * 5 + [0] * 20
    assert "returns: margin" in answers.reasons[-1]


def test_ambiguous_reference_point_is_unknown():
    plan = prepare(make_config(ECHO_X))
    request = Request.of([[0]], purpose="reference")
    assert plan.oracle.ask(request).labels.tolist() == [0]


def test_recurring_ones_without_real_margins_are_refused():
    with pytest.raises(InputError, match="returns: bool"):
        reachlearn.simulate(make_config(ECHO_X), [[-1]] * 10 + [[1]] * 10)
