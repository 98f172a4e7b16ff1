"""Simulation against closed forms, and the built-in systems against separate implementations."""

import numpy as np
import pytest
from scipy import integrate, linalg, stats
from support import CONFIGS

import reachlearn
from reachlearn.answers import INSIDE, OUTSIDE, UNKNOWN
from reachlearn.systems.schemes import dormand_prince, interpolate, rodas


def simulate(system, points, **question):
    states = system.get("derivative") or system["next"]
    forward = {"initial": {name: [-1, 1] for name in states}, **question}
    return reachlearn.simulate({"system": system, "forward": forward}, points)


def labels(system, points, **question):
    domain = {name: [-9, 9] for name in system.get("derivative") or system["next"]}
    return list(reachlearn.simulate({"system": system, "backward": {"domain": domain, **question}}, points).labels)


@pytest.mark.parametrize(("scheme", "order", "dense_order"), [(dormand_prince, 5, 4), (rodas, 4, 3)])
def test_each_scheme_has_its_order(scheme, order, dense_order):
    def rate(t, x):
        return x * x * np.cos(t)

    def exact(t):
        return 1 / (2 - np.sin(t))

    t, h = np.full(2, 0.3), np.array([0.2, 0.1])
    x = exact(t)[None]
    step = scheme(rate, t, h, x, rate(t, x), x)
    ends = np.abs(step.x - exact(t + h))[0]
    between = np.abs(interpolate(step.polynomial(np.arange(2)), 0.4) - exact(t + 0.4 * h))[0]
    assert np.log2(ends[0] / ends[1]) > order + 0.5
    assert np.log2(between[0] / between[1]) > dense_order + 0.5


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("period", [None, 0.5])
def test_an_oscillator_is_right_at_every_step_in_any_units(scale, period):
    runs = simulate({"derivative": {"x": "v", "v": "-x"}, "period": period}, [[scale, 0]], time=20).trajectories
    t = np.linspace(0, 20, runs.shape[1])
    np.testing.assert_allclose(runs[0] / scale, np.c_[np.cos(t), -np.sin(t)], atol=2e-5)


@pytest.mark.parametrize("scale", [1e-9, 1])
def test_a_run_from_the_origin_is_right_in_any_units(scale):
    end = simulate({"derivative": {"x": f"{scale} * 40 * cos(40*t)"}}, [[0]], time=10).trajectories[0, -1, 0]
    assert end / scale == pytest.approx(np.sin(400), abs=1e-4)


@pytest.mark.parametrize(("x_unit", "v_unit", "time_unit"), [(1e-6, 1e6, 1e-6), (1e6, 1e-6, 1e6), (1e-6, 1e-6, 1e6)])
def test_a_peak_is_labelled_alike_in_mixed_units(x_unit, v_unit, time_unit):
    rates = {"x": f"v * {x_unit / v_unit / time_unit}", "v": f"-x * {v_unit / x_unit / time_unit}"}
    starts = [[0, 1.0002 * v_unit], [0, 0.9998 * v_unit]]
    assert labels({"derivative": rates}, starts, time=6 * time_unit, constraints=f"x <= {x_unit}") == [OUTSIDE, INSIDE]


def test_the_error_follows_the_tolerance():
    run = simulate({"derivative": {"x": "v", "v": "-x"}, "tolerance": 1e-11}, [[1, 0]], time=20).trajectories[0]
    assert run[-1, 0] == pytest.approx(np.cos(20), abs=1e-9)


@pytest.mark.parametrize("period", [None, 0.1])
def test_a_stiff_system_follows_its_slow_solution(period):
    system = {"derivative": {"x": "-1e7 * (x - cos(t)) - sin(t)"}, "period": period}
    runs = simulate(system, [[3], [1], [0]], time=10).trajectories
    np.testing.assert_allclose(runs[:, 1:, 0], np.tile(np.cos(np.linspace(0.1, 10, 100)), (3, 1)), atol=1e-4)


def test_robertsons_reactions_end_at_the_published_values():
    rates = {"a": "-0.04*a + 1e4*b*c", "b": "0.04*a - 1e4*b*c - 3e7*b^2", "c": "3e7*b^2"}
    end = simulate({"derivative": rates}, [[1, 0, 0]], time=40).trajectories[0, -1]
    np.testing.assert_allclose(end, [0.7158270687, 9.185534765e-6, 0.2841637457], rtol=1e-4)


def test_a_run_that_escapes_leaves_the_others_as_they_are_alone():
    system = {"derivative": {"x": "x^2"}}
    together = simulate(system, [[0.2], [5], [-1]], time=2)
    assert list(together.labels) == [INSIDE, OUTSIDE, INSIDE]
    assert together.reasons[1] == "diverges at t = 0.2"
    assert np.isinf(together.trajectories[1, -1, 0])
    np.testing.assert_allclose(together.trajectories[[0, 2], -1, 0], [1 / 3, -1 / 3], rtol=1e-5)
    np.testing.assert_allclose(together.trajectories[0], simulate(system, [[0.2]], time=2).trajectories[0], rtol=1e-12)


@pytest.mark.parametrize(
    ("system", "start"),
    [({"derivative": {"x": "exp(x)"}}, 1), ({"derivative": {"x": "300*x"}}, 1), ({"next": {"x": "x^9"}}, 3)],
)
def test_divergence_of_any_kind_is_outside(system, start):
    assert labels(system, [[start]], time=10, target="x <= 100") == [OUTSIDE]


@pytest.mark.parametrize("source", ["derivative", "next"])
def test_an_undefined_run_is_unknown(source):
    answers = simulate({source: {"x": "sqrt(x)"}}, [[-1], [1]], time=2)
    assert list(answers.labels) == [UNKNOWN, INSIDE]
    assert "NaN" in answers.reasons[0]


def test_a_relay_slides_along_its_switching_surface():
    run = simulate({"derivative": {"x": "-sign(x)"}}, [[1]], time=1.2).trajectories[0, :, 0]
    np.testing.assert_allclose(run, np.maximum(1 - np.linspace(0, 1.2, 101), 0), atol=1e-3)


@pytest.mark.parametrize("period", [None, "pi"])
def test_a_constraint_broken_only_between_steps_is_seen(period):
    system = {"derivative": {"x": "v", "v": "-x"}, "period": period}
    assert labels(system, [[0, 1.0002], [0, 0.9998]], time="2*pi", constraints="x <= 1") == [OUTSIDE, INSIDE]


def test_a_bound_that_moves_faster_than_the_state_is_followed():
    found = labels({"derivative": {"x": 0}}, [[0.01], [-0.01]], time=100, constraints="x <= 1 + sin(4*pi*t)")
    assert found == [OUTSIDE, INSIDE]


def test_a_thin_obstacle_is_not_jumped_over():
    starts = np.c_[np.linspace(-5, -1, 20), np.tile([0.0009, 0.0011], 10)]
    found = labels({"derivative": {"x": 1, "y": 0}}, starts, time=100, constraints="norm(x, y) >= 0.001")
    assert found == [OUTSIDE, INSIDE] * 10


def test_a_constraint_holds_from_the_start_and_the_target_at_the_end():
    question = {"steps": 2, "constraints": "x <= 4", "target": "x >= 0.5"}
    assert labels({"next": {"x": "x / 2"}}, [[4.1], [4], [2], [1.9]], **question) == [OUTSIDE, INSIDE, INSIDE, OUTSIDE]


@pytest.mark.parametrize("period", [None, 1])
def test_a_constraint_may_hold_for_a_short_while_only(period):
    system = {"derivative": {"x": 1}, "period": period}
    found = labels(system, [[-0.01], [0.01]], time=100, constraints="not 5.301 <= t <= 5.302 or x <= 5.302")
    assert found == [INSIDE, OUTSIDE]


@pytest.mark.parametrize("period", [None, 1])
def test_reach_any_sees_a_target_that_is_only_passed_through(period):
    system, question = {"derivative": {"x": 1}, "period": period}, {"time": 10, "target": "abs(x - 3.3) <= 0.001"}
    assert labels(system, [[0], [4], [-7]], reach="any", **question) == [INSIDE, OUTSIDE, OUTSIDE]
    assert labels(system, [[0]], **question) == [OUTSIDE]


@pytest.mark.parametrize("period", [None, 1])
@pytest.mark.parametrize(("wall", "label"), [(1.0001, INSIDE), (0.9999, OUTSIDE)])
def test_reach_any_goes_by_which_comes_first(period, wall, label):
    starts = np.linspace(-3, 0.9, 12)[:, None]
    question = {"time": 10, "target": "x >= 1", "constraints": f"x <= {wall}", "reach": "any"}
    assert labels({"derivative": {"x": 1}, "period": period}, starts, **question) == [label] * 12


def test_reach_any_in_discrete_time_ignores_what_follows_the_hit():
    question = {"steps": 5, "target": "x == 2", "constraints": "x <= 2.5", "reach": "any"}
    assert labels({"next": {"x": "x + 1"}}, [[0], [2], [0.5]], **question) == [INSIDE, INSIDE, OUTSIDE]


@pytest.mark.parametrize("system", [{"derivative": {"a": 2}, "period": 1}, {"next": {"a": "a + 2"}}])
def test_angles_wrap_in_runs_and_in_conditions(system):
    answers = simulate({**system, "angles": ["a"]}, [[0.5]], steps=3, target="abs(a - 6.5 + 2*pi) <= 1e-6")
    np.testing.assert_allclose(answers.trajectories[0, :, 0], np.angle(np.exp(1j * np.array([0.5, 2.5, 4.5, 6.5]))))
    assert answers.labels[0] == INSIDE


def test_a_held_sequence_gives_the_exact_discretisation():
    inputs = [0.5, -3, 1, 0.2]
    system = {
        "derivative": {"x": "v", "v": "-2*x - 0.3*v + u"},
        "inputs": {"u": [-1, 1]},
        "period": 0.4,
        "controller": {"sequence": inputs},
    }
    answers, state = simulate(system, [[1, 0]], steps=4), [1, 0]
    for u in np.clip(inputs, -1, 1):
        state = linalg.expm(0.4 * np.array([[0, 1, 0], [-2, -0.3, 1], [0, 0, 0]]))[:2] @ [*state, u]
    np.testing.assert_allclose(answers.trajectories[0, -1], state, atol=1e-5)
    np.testing.assert_allclose(answers.inputs[0, :, 0], [0.5, -1, 1, 0.2])


def test_the_plant_gets_a_clipped_input_and_conditions_the_unclipped_one():
    system = {"derivative": {"x": "u"}, "inputs": {"u": [-1, 1]}, "controller": {"u": "-x"}}
    answers = simulate(system, [[3], [1]], time=4, constraints="abs(u) <= 2")
    np.testing.assert_allclose(answers.trajectories[:, -1, 0], np.exp([-2, -4]), rtol=1e-4)
    assert list(answers.labels) == [OUTSIDE, INSIDE]


@pytest.mark.parametrize("source", ["derivative", "next"])
def test_the_clock_reads_the_start_of_each_step(source):
    equations = {"x": "step / 0.1", "y": "t"} if source == "derivative" else {"x": "x + step", "y": "y + t"}
    end = simulate({source: equations, "period": 0.1}, [[0, 0]], steps=4).trajectories[0, -1]
    np.testing.assert_allclose(end, [6, 0.08 if source == "derivative" else 0.6], rtol=1e-6)


@pytest.mark.parametrize("system", [{"next": {"x": "x / 2"}}, {"derivative": {"x": "-log(2) * x"}, "period": 1}])
def test_noise_adds_up_as_in_an_autoregression(system):
    noisy = {**system, "noise": {"normal": {"mean": 1, "std": 0.1}}}
    runs = simulate(noisy, np.zeros((2000, 1)), steps=3).trajectories
    assert stats.kstest(runs[:, -1, 0], stats.norm(1.75, 0.1 * np.sqrt(1 + 1 / 4 + 1 / 16)).cdf).pvalue > 1e-3
    np.testing.assert_allclose(simulate(noisy, np.zeros((3, 1)), steps=3).trajectories, runs[:3], rtol=1e-12)


@pytest.mark.parametrize(
    ("law", "truth"),
    [
        ([1, 3], stats.uniform(1, 2)),
        ({"beta": {"a": 2, "b": 0.5, "scale": 3, "offset": 1}}, stats.beta(2, 0.5, 1, 3)),
        ({"lognormal": {"mean": 0, "std": 0.5}}, stats.lognorm(0.5)),
    ],
)
def test_a_random_parameter_is_drawn_once_for_each_run(law, truth):
    config = {
        "system": {"next": {"x": "x + k"}, "parameters": {"k": law}},
        "backward": {"domain": {"x": [0, 1]}, "steps": 3, "target": "x >= 0"},
    }
    rises = np.diff(reachlearn.simulate(config, np.zeros((1000, 1))).trajectories[..., 0])
    np.testing.assert_allclose(rises, np.tile(rises[:, :1], 3))
    assert stats.kstest(rises[:, 0], truth.cdf).pvalue > 1e-3


def test_a_point_holds_the_ranged_entries_in_written_order():
    config = {
        "system": {"derivative": {"x": "-k * x", "y": "x"}, "parameters": {"k": 9}},
        "backward": {"domain": {"k": [0, 3], "y": 5, "x": [0, 1]}, "time": 1, "target": "x >= 0"},
    }
    end = reachlearn.simulate(config, [[2, 0.5]]).trajectories[0, -1]
    np.testing.assert_allclose(end, [0.5 * np.exp(-2), 5 + 0.25 * (1 - np.exp(-2))], rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "half_widths", "share"),
    [
        ("van-der-pol", [3, 3], 13.73 / 36),
        ("oscillator", [1, 1], 0.398 / 4),
        ("nonpolynomial", [1, 1, 1], 0.287),
        ("cartpole", [1.5, 5, 1, 5], 0.256),
        ("planar-quadrotor", [2, 1, 3, 7, 7, 10], 0.233),
    ],
)
def test_a_shipped_set_fills_its_known_share_of_the_domain(name, half_widths, share):
    points = (2 * stats.qmc.Sobol(len(half_widths), seed=0).random(2048) - 1) * half_widths
    found = reachlearn.simulate(CONFIGS / f"{name}.yaml", points).labels
    assert (found == UNKNOWN).sum() == 0
    assert (found == INSIDE).mean() == pytest.approx(share, rel=0.06)


def test_the_spacecraft_docks_as_the_continuous_equations_say():
    omega, state = 1.236744e-3, np.array([-0.75, -0.75, 0, 0])

    def rate(t, s, force):
        return [s[2], s[3], 3 * omega**2 * s[0] + 2 * omega * s[3] + force[0] / 300, -2 * omega * s[2] + force[1] / 300]

    calm = reachlearn.simulate(CONFIGS / "cwh.yaml", [state], overrides=["system.noise=none"])
    noisy = reachlearn.simulate(CONFIGS / "cwh.yaml", np.tile(state, (3000, 1)))
    for force in calm.inputs[0]:
        state = integrate.solve_ivp(rate, (0, 20), state, args=(force,), rtol=1e-11, atol=1e-13).y[:, -1]
    np.testing.assert_allclose(calm.trajectories[0, -1], state, atol=1e-9)
    np.testing.assert_allclose(state, [0.013251, -0.053863, 0.008259, 0.008889], atol=2e-6)
    np.testing.assert_allclose(noisy.trajectories[:, -1].std(0), [0.026141, 0.026069, 0.000449, 0.000447], rtol=0.05)
    assert (noisy.labels == INSIDE).mean() == pytest.approx(0.905, abs=0.02)
