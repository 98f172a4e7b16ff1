"""Expressions on angle states, against distances on the unit circle."""

import casadi
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reachlearn
from reachlearn import InputError
from reachlearn.answers import INSIDE, OUTSIDE
from reachlearn.expressions import AngleConvention, Program, parse, variable
from reachlearn.report import conditions

PI = np.pi
CONVENTIONS = {"unsigned": [0, 2 * PI], "signed": [-PI, PI]}
SAMPLES = np.random.default_rng(0).uniform([0, 0, -1, 0], [1, 1, 1, 2 * PI], (400, 4))


def subtract_angles(angle, reference):
    return np.angle(np.exp(1j * (angle - reference)))


def create_config(turn, target, **system):
    """Two angles, a speed and a ranged parameter, none of which changes."""
    return {
        "system": {
            "next": {"th": "th", "phi": "phi", "w": "w"},
            "angles": ["th", "phi"],
            "parameters": {"ref": 0, "top": "pi", "k": 2},
            "define": {"error": "th - top", "goal": "pi / 2 + 2"},
            **system,
        },
        "backward": {"domain": {"th": turn, "phi": turn, "w": [-1, 1], "ref": [0, 7]}, "steps": 1, "target": target},
    }


def create_points(turn):
    return SAMPLES * [2 * PI, 2 * PI, 1, 1] + [turn[0], turn[0], 0, 0]


def is_near(angle, reference, radius):
    return abs(subtract_angles(angle, reference)) <= radius


NEAR_PI = [
    "abs(th - pi) <= 0.5",
    "abs(th + pi) <= 0.5",
    "abs(pi - th) <= 0.5",
    "abs(th - top) <= 0.5",
    "abs(error) <= 0.5",
    "abs(k * error) <= 1",
    "(th - pi)^2 <= 0.25",
    "((th - pi) / 0.5)^2 <= 1",
    "abs(wrap(th - pi)) <= 0.5",
    "abs(abs(th) - pi) <= 0.5",
    "cos(th - pi) >= cos(0.5)",
    "-0.5 <= th - pi <= 0.5",
    "pi - 0.5 <= th <= pi + 0.5",
    "-pi + 0.5 >= th >= -pi - 0.5",
    "th >= pi - 0.5 and w < 2 and th <= pi + 0.5",
    "not (th < pi - 0.5 or th > pi + 0.5)",
    "th >= pi - 0.5 or th <= 0.5 - pi",
    "not abs(th - pi) >= 0.5",
    "abs(where(th < 0, th + 2*pi, th) - pi) <= 0.5",
    "abs(mod(th, 2*pi) - pi) <= 0.5",
    "where(pi - 0.5 <= th <= pi + 0.5, 1, 0) > 0",
    ["th >= pi - 0.5", "th <= pi + 0.5"],
]
TARGETS = [
    *((target, lambda th, **_: is_near(th, PI, 0.5)) for target in NEAR_PI),
    ("abs(th) <= 0.5", lambda th, **_: is_near(th, 0, 0.5)),
    ("abs(th) <= 3", lambda th, **_: is_near(th, 0, 3)),
    ("abs(th - 2*pi) <= 0.5", lambda th, **_: is_near(th, 0, 0.5)),
    ("th >= 6 or th <= 0.4", lambda th, **_: ~is_near(th, 3.2, 2.8)),
    ("2.6 <= th <= 3.6", lambda th, **_: is_near(th, 3.1, 0.5)),
    ("-3 <= th <= 2", lambda th, **_: is_near(th, -0.5, 2.5)),
    ("abs(th - pi) >= 0.5", lambda th, **_: ~is_near(th, PI, 0.5)),
    ("abs(th - goal) <= 1", lambda th, **_: is_near(th, PI / 2 + 2, 1)),
    ("abs(th - ref) <= 1", lambda th, ref, **_: is_near(th, ref, 1)),
    ("ref - 1 <= th <= ref + 1", lambda th, ref, **_: is_near(th, ref, 1)),
    ("abs(th - 3 * t) <= 1", lambda th, **_: is_near(th, 3, 1)),
    ("abs(th - atan2(w, -1)) <= 1", lambda th, w, **_: is_near(th, np.arctan2(w, -1), 1)),
    ("abs(th - phi) <= 1", lambda th, phi, **_: is_near(th, phi, 1)),
    ("phi - 1 <= th <= phi + 1", lambda th, phi, **_: is_near(th, phi, 1)),
    ("wrap(th) <= 2", lambda th, **_: subtract_angles(th, 0) <= 2),
    ("norm(th - pi, w) <= 0.9", lambda th, w, **_: np.hypot(subtract_angles(th, PI), w) <= 0.9),
    ("abs((th - pi) + 0.5*w) <= 1", lambda th, w, **_: abs(subtract_angles(th, PI) + 0.5 * w) <= 1),
    ("abs(th + 5*w) <= 1", lambda th, w, **_: abs(subtract_angles(th, 0) + 5 * w) <= 1),
]


@pytest.mark.parametrize("turn", CONVENTIONS.values(), ids=CONVENTIONS)
@pytest.mark.parametrize(("target", "holds"), TARGETS, ids=[str(target) for target, _ in TARGETS])
def test_a_condition_means_the_same_in_either_convention(target, holds, turn):
    points = create_points(turn)
    labels = reachlearn.simulate(create_config(turn, target), points).labels
    expected = holds(**dict(zip(("th", "phi", "w", "ref"), points.T)))
    np.testing.assert_array_equal(labels, np.where(expected, INSIDE, OUTSIDE))


@given(st.floats(-10, 10), st.floats(0.01, 3.1), st.sampled_from(["abs(th - {c}) <= {r}", "{c}-{r} < th < {c}+{r}"]))
def test_an_arc_has_the_margin_of_its_nearer_end(centre, radius, template):
    points = create_points([0, 2 * PI])
    margins = reachlearn.simulate(create_config([0, 2 * PI], template.format(c=centre, r=radius)), points).margins
    expected = radius - abs(subtract_angles(points[:, 0], centre))
    np.testing.assert_allclose(np.maximum(margins, 0), np.maximum(expected, 0), atol=1e-9)


@pytest.mark.parametrize("target", ["th <= 2", "th - 2 <= 0", "relu(th - 2) <= 0", "max(th - 2, -3.2 + w*0) <= 0"])
def test_a_one_sided_bound_keeps_its_meaning_in_the_signed_convention(target):
    points = create_points([-PI, PI])
    labels = reachlearn.simulate(create_config([-PI, PI], target), points).labels
    np.testing.assert_array_equal(labels == INSIDE, points[:, 0] <= 2)


@pytest.mark.parametrize(
    ("turn", "target"),
    [([-PI, PI], "th >= 4"), ([-PI, PI], "th <= pi"), ([-PI, PI], "th <= ref"), ([0, 2 * PI], "th <= 2")],
)
def test_an_ambiguous_bound_is_refused_with_its_location(turn, target):
    with pytest.raises(InputError, match=rf"(?s)target.*'{target}' is ambiguous.*wrap\(th\)"):
        reachlearn.simulate(create_config(turn, ["w <= 1", target]), [[0, 0, 0, 0]])


@pytest.mark.parametrize(
    ("law", "compute_input"),
    [
        ("-k*(th - pi)", lambda error, w: -2 * error),
        ("pi - th", lambda error, w: -error),
        ("where(abs(error) < 1, -k*error, 0)", lambda error, w: np.where(abs(error) < 1, -2 * error, 0)),
        ("-k*error - w", lambda error, w: -2 * error - w),
        ("-1*(th - pi) + 5", lambda error, w: 5 - error),
        ("clip(-k*(th - pi), -1, 1)", lambda error, w: np.clip(-2 * error, -1, 1)),
        ("-th - 9*w", lambda error, w: -subtract_angles(error, PI) - 9 * w),
        ("5 - 0.1*th", lambda error, w: 5 - 0.1 * subtract_angles(error, PI)),
    ],
)
def test_a_control_law_takes_the_shorter_way(law, compute_input):
    equations = {"th": "th", "phi": "phi", "w": "u"}
    config = create_config([0, 2 * PI], "w <= 9", next=equations, inputs=["u"], controller={"u": law})
    points = create_points([0, 2 * PI])
    inputs = reachlearn.simulate(config, points).trajectories[:, 1, 2]
    np.testing.assert_allclose(inputs, compute_input(subtract_angles(points[:, 0], PI), points[:, 2]), atol=1e-12)


@pytest.mark.parametrize(
    ("equation", "compute_value"),
    [
        ("-k*(th - pi) - w", lambda th, w: -2 * subtract_angles(th, PI) - w),
        ("(pi - th) - w", lambda th, w: -subtract_angles(th, PI) - w),
        ("5 - th - 10*sin(th)", lambda th, w: 5 - th - 10 * np.sin(th)),
        ("th + 5", lambda th, w: th + 5),
        ("sin((th - 1) / 2)", lambda th, w: np.sin((th - 1) / 2)),
        ("floor((th + pi) / 2)", lambda th, w: np.floor((th + PI) / 2)),
    ],
)
def test_an_equation_wraps_only_a_grouped_difference(equation, compute_value):
    config = create_config([-PI, PI], "w <= 99", next={"th": "th", "phi": "phi", "w": equation})
    points = create_points([-PI, PI])
    values = reachlearn.simulate(config, points).trajectories[:, 1, 2]
    np.testing.assert_allclose(values, compute_value(points[:, 0], points[:, 2]), atol=1e-12)


@pytest.mark.parametrize("turn", CONVENTIONS.values(), ids=CONVENTIONS)
@pytest.mark.parametrize("target", ["abs(th - pi) <= 0.5", "pi - 0.5 <= th <= pi + 0.5", "(th - pi)^2 <= 0.25"])
def test_an_optimiser_reaches_an_arc_across_pi(target, turn):
    config = {
        "system": {"next": {"th": "th + u"}, "inputs": {"u": [-0.1, 0.1]}, "angles": ["th"]},
        "backward": {"domain": {"th": turn}, "steps": 3, "target": target},
        "workers": 0,
    }
    points = (PI + np.array([[-0.85], [-0.75], [0.75], [0.85]]) - turn[0]) % (2 * PI) + turn[0]
    labels = reachlearn.simulate(config, points).labels
    assert labels.tolist() == [OUTSIDE, INSIDE, INSIDE, OUTSIDE]


def test_a_rotation_cannot_pass_through_an_avoided_arc():
    config = {
        "system": {"derivative": {"th": -1}, "angles": ["th"]},
        "backward": {"domain": {"th": [0, "2*pi"]}, "time": 1, "constraints": "abs(th - pi) >= 0.5"},
    }
    assert reachlearn.simulate(config, [[PI + 1.45], [PI + 1.55]]).labels.tolist() == [OUTSIDE, INSIDE]


def test_many_turns_in_one_period_cannot_hide_an_avoided_arc():
    config = {
        "system": {"derivative": {"th": "w", "w": 0}, "angles": ["th"], "period": 1},
        "backward": {"domain": {"th": [0, 2], "w": [10, 500]}, "time": 1, "constraints": "abs(th - 2.5) >= 0.05"},
    }
    points = np.random.default_rng(0).uniform([0, 10], [2, 500], (200, 2))
    assert (reachlearn.simulate(config, points).labels == OUTSIDE).all()


def test_the_learned_and_the_drawn_arc_have_length_one():
    config = {
        "system": {"next": {"th": "th"}, "angles": ["th"]},
        "backward": {"domain": {"th": [0, "2*pi"]}, "steps": 1, "target": "abs(th - pi) <= 0.5"},
    }
    result = reachlearn.run(config | {"budget": 60, "estimator": "gp", "guarantee": "none"}, False)
    assert result.summary["volume"] == pytest.approx(1, rel=0.03)
    angles = np.linspace(0, 2 * PI, 100)
    margins = conditions.margin(result, "target", {"th": angles}, angles.shape)
    np.testing.assert_allclose(margins, 0.5 - abs(angles - PI), atol=1e-12)


SCOPE = {name: variable(name) for name in ("th", "phi", "w", "r")}


def rewrite_text(text, turn=(-2.5, 2.5), reference=(0.5, 0.5), **options):
    convention = AngleConvention({"th", "phi"}, {"r"}, {"th": turn, "phi": turn, "r": reference})
    return convention.rewrite_expression(parse(text, SCOPE), **options)


def evaluate_node(node):
    return Program([node])(dict(zip(SCOPE, create_points([-PI, PI]).T)) | {"r": 0.5})[0]


@pytest.mark.parametrize("is_equation", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "abs(th - (th + phi)/2)",
        "th + phi <= 2",
        "abs(th + phi) <= 3.5",
        "10 + (phi - th)",
        "10 + (r - th)",
        "9.81*sin(r) + (r - th) - 2*w",
        "(th + pi)/(2*pi)",
        "max(0, 100*(th - 2) + 2*w)",
        "max(0, th - 3.1)",
        "w <= 3*(2 - th)",
        "th + 2*w <= 4",
        "th <= phi",
        "th - phi >= 0.2",
        "th - phi <= pi",
        "-pi <= th <= 1",
        "-2*(th - 2.5)",
        "-2*(th - phi)",
        "where(th > 0, th - 2*pi, th)",
        "abs(wrap(th) - wrap(phi)) <= pi",
        "abs(abs(th) - 2) <= 0.5",
        "abs(th) - 0.5*abs(phi) <= 2",
        "th^2 + w^2 <= 16",
        "abs(th) <= 3 and mod(th, 2*pi) <= 4",
        "-2*(wrap(th) - pi)",
    ],
)
def test_other_arithmetic_is_literal(text, is_equation):
    actual = evaluate_node(rewrite_text(text, is_equation=is_equation))
    np.testing.assert_array_equal(actual, evaluate_node(parse(text, SCOPE)))


@pytest.mark.parametrize(
    "target",
    [
        "abs(th - phi) <= pi",
        "abs(th - phi) > pi",
        "abs(th - phi) - pi <= 0",
        "degrees(abs(th - phi)) <= 180",
        "(th - phi)^2 <= 10",
        "max(abs(th - phi), abs(th - 1)) <= pi",
        "-pi <= th - phi <= pi",
        "abs(th - 1) <= 3.2",
        "abs(th) <= pi",
        "-2*pi <= th <= 1",
        "0 <= th <= 2*pi",
    ],
)
def test_a_bound_of_a_full_turn_is_refused(target):
    with pytest.raises(InputError, match=r"(?s)target.*full turn.*system.angles.*wrap\(th\)"):
        reachlearn.simulate(create_config([-2, 2], ["w <= 1", target]), [[0, 0, 0, 0]])


@pytest.mark.parametrize("turn", CONVENTIONS.values(), ids=CONVENTIONS)
@pytest.mark.parametrize(
    "text",
    [
        "th - 1 <= 2.5",
        "pi - th - w",
        "-2*(th - 3.1)",
        "max(0, 100*(th - 3.5))",
        "w <= 3*(pi - th)",
        "(pi - th)/(2*pi)",
        "abs(th/pi - 1)",
        "abs(degrees(th) - 180)",
        "abs(th + 0.1*w - pi)",
        "150 <= degrees(th) <= 210",
    ],
)
def test_an_ambiguous_expression_is_refused(text, turn):
    with pytest.raises(InputError, match=r"is ambiguous.*wrap\(th - (pi|3)"):
        rewrite_text(text, turn)


@pytest.mark.parametrize("gain", [1, 2, [1, 3]])
def test_an_expanded_difference_is_refused_with_a_fixed_or_ranged_gain(gain):
    config = create_config([0, 2 * PI], "w <= 9", inputs=["u"], controller={"u": "k*pi - k*th"})
    config["backward"]["domain"]["k"] = gain
    with pytest.raises(InputError, match=r"(?s)controller.*wrap\(th - pi\)"):
        reachlearn.simulate(config, [[0, 0, 0, 0, *([2] if gain == [1, 3] else [])]])


def test_a_ranged_reference_must_stay_on_one_side_of_the_cut():
    assert rewrite_text("th - r", reference=(-2, 2)).op == "-"
    assert rewrite_text("th - r", reference=(PI, 4)).op == "wrap"
    with pytest.raises(InputError, match=r"wrap\(th - reference\)"):
        rewrite_text("th - r", reference=(0, 4))


def test_the_next_value_of_an_angle_may_add_any_rotation():
    text = "th - r + sin(th)"
    node = rewrite_text(text, (0, 2 * PI), (0, 2 * PI), is_equation=True, is_next_angle=True)
    np.testing.assert_array_equal(evaluate_node(node), evaluate_node(parse(text, SCOPE)))


@pytest.mark.parametrize("turn", CONVENTIONS.values(), ids=CONVENTIONS)
@pytest.mark.parametrize(
    ("text", "compute_value"),
    [
        ("abs(th - pi) >= 0.5", lambda error: abs(error) >= 0.5),
        ("abs(th) <= 0.5", lambda error: abs(error) >= PI - 0.5),
        ("norm(th - pi, 1)", lambda error: np.hypot(error, 1)),
        ("(th - pi)^2", np.square),
        ("2.6 <= th <= 3.6", lambda error: abs(error + PI - 3.1) <= 0.5),
        ("-2*(th - pi)", lambda error: -2 * error),
    ],
)
def test_numpy_and_casadi_give_the_value_on_the_circle(text, compute_value, turn):
    program = Program([rewrite_text(text, turn)])
    angles, symbol = create_points([-PI, PI])[:, 0], casadi.SX.sym("th")
    function = casadi.Function("value", [symbol], program.symbolic({"th": symbol}))
    expected = compute_value(subtract_angles(angles, PI))
    np.testing.assert_allclose(program({"th": angles})[0], expected, atol=1e-12)
    np.testing.assert_allclose(function(angles[None]).full().ravel(), expected, atol=1e-12)
