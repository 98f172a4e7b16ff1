"""The optimisers' labels do not depend on the units of inputs, states, constraint rows, time or cost."""

import numpy as np
import pytest
from scipy import linalg, optimize

import reachlearn
from reachlearn.answers import INSIDE, OUTSIDE

each_oracle = pytest.mark.parametrize("oracle", ["nmpc", "admm", "active-set"])


def compute_reference_margin(a, b, initial_state, steps, state_bound):
    """Return by linprog the largest margin of |x| <= `state_bound`, and finally |x| <= 0.1, with |u| <= 1."""
    gain, state = np.zeros((len(a), steps * b.shape[1])), np.asarray(initial_state, float)
    rows, bounds = [], []
    for step in range(steps):
        gain, state = a @ gain, a @ state
        gain[:, step * b.shape[1] : (step + 1) * b.shape[1]] = b
        radius = 0.1 if step == steps - 1 else state_bound
        rows += [gain, -gain]
        bounds += [radius - state, radius + state]
    matrix = np.vstack(rows)
    variable_bounds = [(-1, 1)] * gain.shape[1] + [(None, None)]
    cost = np.r_[np.zeros(gain.shape[1]), -1]
    return -optimize.linprog(cost, np.c_[matrix, np.ones(len(matrix))], np.hstack(bounds), bounds=variable_bounds).fun


def assert_labels_match_margins(labels, margins):
    is_clear = np.abs(margins) > 1e-4
    np.testing.assert_array_equal(labels[is_clear], np.where(margins > 0, INSIDE, OUTSIDE)[is_clear])


def label_points(oracle, system, points, **backward):
    config = {"system": system, "backward": backward, "oracle": oracle, "workers": 0}
    return reachlearn.simulate(config, points).labels


@each_oracle
@pytest.mark.parametrize("mass", [1e-6, 1e4, 1e6])
def test_force_units_do_not_change_labels(oracle, mass):
    system = {
        "next": {"x1": "x1 + x2 + 0.5*f/m", "x2": "x2 + f/m"},
        "inputs": {"f": [-mass, mass]},
        "parameters": {"m": mass},
    }
    points = np.random.default_rng(0).uniform(-5, 5, (16, 2))
    conditions = {"constraints": "max(abs(x1), abs(x2)) <= 5", "target": "max(abs(x1), abs(x2)) <= 0.1"}
    labels = label_points(oracle, system, points, domain={"x1": [-5, 5], "x2": [-5, 5]}, steps=10, **conditions)
    a, b = np.array([[1, 1], [0, 1]]), np.array([[0.5], [1]])
    assert_labels_match_margins(labels, np.array([compute_reference_margin(a, b, x, 10, 5) for x in points]))


def check_random_system(oracle, seed, point_count=6):
    """Compare with linprog on a random linear system in which every quantity has its own unit, 1e-6 to 1e6."""
    rng, steps = np.random.default_rng(seed), 5
    is_continuous, has_input_bounds, has_cost, has_fixed_state = (bool(seed >> bit & 1) for bit in range(4))
    state_units, input_units, row_units, (period, cost_unit) = 10 ** rng.uniform(-6, 6, (4, 2))
    input_units = input_units[: rng.integers(1, 3)]
    a, b = rng.normal(0, 0.3, (2, 2)), rng.normal(0, 0.6, (2, len(input_units)))
    if is_continuous:
        discrete_a, discrete_b = np.hsplit(linalg.expm(np.pad(np.c_[a, b], [(0, b.shape[1]), (0, 0)]))[:2], [2])
    else:
        a += np.eye(2)
        discrete_a, discrete_b = a, b
    states = [f"(x{index} / {unit})" for index, unit in enumerate(state_units)]
    inputs = [f"(u{index} / {unit})" for index, unit in enumerate(input_units)]
    equations = {
        f"x{index}": f"{unit / period if is_continuous else unit} * ("
        + " + ".join(f"{gain} * {name}" for gain, name in zip(np.r_[a[index], b[index]], states + inputs))
        + ")"
        for index, unit in enumerate(state_units)
    }
    system = {
        "derivative" if is_continuous else "next": equations,
        "inputs": {f"u{index}": [-unit, unit] if has_input_bounds else None for index, unit in enumerate(input_units)},
        "period": period,
    }
    constraints = [] if has_input_bounds else [f"abs(u{index}) <= {unit}" for index, unit in enumerate(input_units)]
    if not is_continuous:
        constraints += [f"abs(x{index}) <= {5 * unit}" for index, unit in enumerate(state_units)]
    target = [f"abs({unit} * {state}) <= {0.1 * unit}" for unit, state in zip(row_units, states)]
    cost = f"{cost_unit} * ({' + '.join(f'{name}^2' for name in states + inputs)})" if has_cost else None
    points = rng.uniform(-2, 2, (point_count, 2))
    domain = {f"x{index}": [-2 * unit, 2 * unit] for index, unit in enumerate(state_units)}
    if has_fixed_state:
        points[:, 1], domain["x1"] = 0, 0
    labels = label_points(
        {"name": oracle, "cost": cost},
        system,
        (points * state_units)[:, : 1 if has_fixed_state else 2],
        domain=domain,
        steps=steps,
        constraints=constraints,
        target=target,
    )
    state_bound = 1e6 if is_continuous else 5
    margins = [compute_reference_margin(discrete_a, discrete_b, x, steps, state_bound) for x in points]
    assert_labels_match_margins(labels, np.array(margins))
    return labels


@each_oracle
def test_random_units_give_the_labels_of_linprog(oracle):
    # The four lowest bits of a seed select the variant, and these seeds cover every combination of three bits.
    labels = np.concatenate([check_random_system(oracle, seed) for seed in (0, 3, 5, 6, 9, 10, 12, 15)])
    assert 0.2 < (labels == INSIDE).mean() < 0.8


@each_oracle
@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("target", ["x == 0", "{unit} * x <= 0", "x + y <= y"])
def test_replay_slack_is_relative_to_a_comparison_with_zero(oracle, unit, target):
    system = {"next": {"x": "x + u", "y": "y"}, "inputs": {"u": [-unit, unit]}}
    domain = {"x": [-3 * unit, 3 * unit], "y": unit}
    points = unit * np.array([[1.9999], [2.0001]])
    labels = label_points(oracle, system, points, domain=domain, steps=2, target=target.format(unit=unit))
    assert list(labels) == [INSIDE, OUTSIDE]


def test_disjunction_operands_are_scaled_separately():
    system = {"next": {"x": "x + 1e-6*u", "y": "y + 1e6*u"}, "inputs": {"u": [-1, 1]}}
    points = np.array([[1.001, 0], [0.999, 0], [0, -1.001], [0, -0.999]]) * [1e-6, 1e6]
    domain = {"x": [-3e-6, 3e-6], "y": [-3e6, 3e6]}
    labels = label_points("nmpc", system, points, domain=domain, steps=1, target="x >= 2e-6 or y <= -2e6")
    assert list(labels) == [INSIDE, OUTSIDE, INSIDE, OUTSIDE]


@each_oracle
def test_loose_input_bounds_and_state_offsets_do_not_change_labels(oracle):
    system = {"next": {"x": "x + u"}, "inputs": {"u": [-1e9, 1e9]}}
    conditions = {"constraints": "abs(u) <= 1", "target": "x >= 1e6 + 2"}
    points = 1e6 + np.array([[0.001], [-0.001]])
    labels = label_points(oracle, system, points, domain={"x": [1e6 - 3, 1e6 + 3]}, steps=2, **conditions)
    assert list(labels) == [INSIDE, OUTSIDE]


def simulate_mpc(units, has_input_bounds):
    """Return the closed-loop trajectories of a constrained double integrator, converted back to unit scale."""
    position, speed, force, period, cost = units
    mpc = {
        "steps": 5,
        "cost": f"{cost} * ((p/{position})^2 + 0.1*(v/{speed})^2 + 0.1*(f/{force})^2)",
        "constraints": [f"abs(v) <= {speed}", *([] if has_input_bounds else [f"abs(f) <= {0.6 * force}"])],
    }
    system = {
        "derivative": {"p": f"{position / speed / period} * v", "v": f"{speed / force / period} * f"},
        "inputs": {"f": [-0.6 * force, 0.6 * force] if has_input_bounds else None},
        "period": period,
        "controller": {"nmpc": mpc},
    }
    forward = {"initial": {"p": [-5 * position, 5 * position], "v": 0}, "steps": 6}
    answers = reachlearn.simulate({"system": system, "forward": forward, "workers": 0}, [[4 * position, 0]])
    return answers.trajectories[0] / [position, speed]


@pytest.mark.parametrize("has_input_bounds", [True, False])
def test_units_do_not_change_the_trajectory_of_an_mpc_in_the_loop(has_input_bounds):
    expected = simulate_mpc(np.ones(5), has_input_bounds)
    np.testing.assert_allclose(expected[:3, 1], [0, -0.6, -1], atol=1e-4)  # the force limit, then the speed limit
    for units in 10 ** np.random.default_rng(0).uniform(-6, 6, (4, 5)):
        np.testing.assert_allclose(simulate_mpc(units, has_input_bounds), expected, atol=1e-4)


@each_oracle
def test_wide_domain_does_not_widen_the_replay_slack(oracle):
    system = {"next": {"x": "x + u"}, "inputs": {"u": [-1, 1]}}
    labels = label_points(oracle, system, [[1.999], [2.001]], domain={"x": [-1e6, 1e6]}, steps=2, target="x == 0")
    assert list(labels) == [INSIDE, OUTSIDE]


def test_nonlinear_labels_and_margins_follow_the_units():
    def label_bilinear_system(x_unit, y_unit, u_unit, row_unit):
        system = {
            "define": {"a": f"x / {x_unit}", "b": f"y / {y_unit}", "w": f"u / {u_unit}"},
            "next": {
                "x": f"{x_unit} * (a + 0.05 * (-b + 0.5 * (1 + a) * w))",
                "y": f"{y_unit} * (b + 0.05 * (a + 0.5 * (1 - 4*b) * w))",
            },
            "inputs": {"u": [-2 * u_unit, 2 * u_unit]},
        }
        backward = {
            "domain": {"x": [-x_unit, x_unit], "y": [-y_unit, y_unit]},
            "steps": 8,
            "target": f"{row_unit} * (a^2 + b^2) <= {0.03 * row_unit}",
            "constraints": f"abs(y) <= {0.9 * y_unit}",
        }
        points = np.random.default_rng(0).uniform(-0.6, 0.6, (24, 2)) * [x_unit, y_unit]
        return reachlearn.simulate({"system": system, "backward": backward, "workers": 0}, points)

    expected = label_bilinear_system(1, 1, 1, 1)
    assert set(expected.labels) == {INSIDE, OUTSIDE}
    for units in ([1e-6, 1e6, 1e6, 1e-6], [1e6, 1e-6, 1e-6, 1e6]):
        answers = label_bilinear_system(*units)
        np.testing.assert_array_equal(answers.labels, expected.labels)
        np.testing.assert_allclose(answers.margins / units[-1], expected.margins, atol=1e-6)
