"""With `reach: any` the optimisers find a target that is reached between two steps."""

import numpy as np
import pytest

import reachlearn
from reachlearn.answers import INSIDE, OUTSIDE, UNKNOWN

each_oracle = pytest.mark.parametrize("oracle", ["nmpc", "admm", "active-set"])
BOX = "abs(x) <= 0.1 and abs(y) <= 0.1"


def label_points(oracle, derivative, points, period=1, **backward):
    system = {"derivative": derivative, "inputs": {"u": [-1, 1]}, "period": period}
    backward = {"domain": dict.fromkeys(derivative, (-6, 6)), "steps": 5, "reach": "any", "target": BOX} | backward
    config = {"system": system, "backward": backward, "oracle": oracle, "workers": 0}
    return list(reachlearn.simulate(config, points).labels)


@each_oracle
@pytest.mark.parametrize("period", [1, 1e-6])
def test_target_between_steps_is_reached(oracle, period):
    # The last instant in the target is t = 0.1 - x, so the set is -5.1 <= x <= 0.1 and |y| <= 0.1 + min(0.1 - x, 5).
    points = [[-2.5, 0.6], [-2.5, 2.699], [-2.5, 2.701], [-5.101, 0], [0.101, 0]]
    labels = label_points(oracle, {"x": 1 / period, "y": f"u / {period}"}, points, period)
    assert labels == [INSIDE, INSIDE, OUTSIDE, OUTSIDE, OUTSIDE]


@each_oracle
@pytest.mark.parametrize(("speed", "radius"), [(37, 0.1), (1000, 0.001)])
def test_briefly_crossed_target_is_reached(oracle, speed, radius):
    target, points = f"abs(x) <= {radius} and abs(y) <= 0.1", [[-1.37 * speed, 1.4], [-1.37 * speed, 1.5]]
    domain = {"x": [-2 * speed, 0], "y": [-2, 2]}
    assert label_points(oracle, {"x": speed, "y": "u"}, points, target=target, domain=domain) == [INSIDE, OUTSIDE]


@each_oracle
def test_oscillation_that_returns_at_each_step_reaches_the_target(oracle):
    derivative = {"x": "4*pi*y", "y": "-4*pi*x + 0.01*u"}
    target = "abs(x - 0.6) <= 0.02 and abs(y - 0.8) <= 0.02"
    assert label_points(oracle, derivative, [[1, 0], [1.05, 0]], target=target, steps=1) == [INSIDE, OUTSIDE]


@each_oracle
def test_target_is_reached_under_periodic_forcing(oracle):
    derivative, target = {"x": "25*cos(25*t)", "y": "u"}, "x >= 0.9 and abs(y) <= 0.1"
    labels = label_points(oracle, derivative, [[0, 0.6], [0, 2.2], [0, 4.2]], target=target, steps=4)
    assert labels == [INSIDE, INSIDE, OUTSIDE]


@each_oracle
def test_target_that_oscillates_in_time_is_reached(oracle):
    labels = label_points(oracle, {"y": "u"}, [[-0.5], [-1.2]], target="y + 10*sin(16*pi*t) >= 10", steps=1)
    assert labels == [INSIDE, OUTSIDE]


def test_smooth_pulse_in_the_dynamics_is_resolved():
    derivative = {"x": "-5000*(t - 0.69)*exp(-((t - 0.69)/0.02)^2)", "y": "u"}  # x is a Gaussian of height 1
    assert label_points("active-set", derivative, [[0, 0.5]], target="x >= 0.9 and y <= 0", steps=1) != [OUTSIDE]


def test_forcing_by_a_phase_state_is_resolved():
    derivative = {"x": "25*cos(phase)", "y": "u", "phase": 25}
    assert label_points("nmpc", derivative, [[0, 0.6, 0]], target="x >= 0.9 and abs(y) <= 0.1", steps=4) == [INSIDE]


@pytest.mark.parametrize("frequency", ["1024*pi", "40000*pi"])
def test_forcing_beyond_the_substep_limit_is_unknown(frequency):
    target = f"y + 10*sin({frequency}*t) >= 10"
    labels = label_points("active-set", {"y": "u"}, [[-0.5], [-1.2]], target=target, steps=1)
    assert labels[0] != OUTSIDE
    assert labels[1] == UNKNOWN


@each_oracle
def test_constraints_apply_only_until_the_target_is_reached(oracle):
    derivative, points = {"x": 1, "y": "u"}, [[-2.4, 0.6]]
    assert label_points(oracle, derivative, points, constraints="x <= -0.05") == [INSIDE]
    assert label_points(oracle, derivative, points, constraints="x <= -0.11") == [OUTSIDE]


@each_oracle
def test_target_with_a_time_window_inside_one_period(oracle):
    target = "1.31 <= t <= 1.32 and abs(y) <= 0.1"
    assert label_points(oracle, {"y": "u"}, [[1.419], [1.421]], target=target) == [INSIDE, OUTSIDE]


@each_oracle
def test_target_with_a_deadline_in_discrete_time(oracle):
    backward = {"domain": {"x": [-5, 5]}, "steps": 5, "reach": "any", "target": "step <= 2 and abs(x) <= 0.1"}
    config = {"system": {"next": {"x": "x + u"}, "inputs": {"u": [-1, 1]}}, "backward": backward, "oracle": oracle}
    assert list(reachlearn.simulate(config | {"workers": 0}, [[2], [2.2]]).labels) == [INSIDE, OUTSIDE]


def check_random_points(oracle, seed, point_count):
    """Compare with the closed form for a double integrator in y while x crosses the target at a constant speed."""
    rng = np.random.default_rng(seed)
    speed, radius = 10 ** rng.uniform([0, -2], [2, -0.5])
    points = rng.uniform([-3.3 * speed, -2, -1], [0.2 * speed, 2, 1], (point_count, 3))
    x, y, v = points.T
    first, last = np.maximum((-radius - x) / speed, 0), np.minimum((radius - x) / speed, 3)
    t = np.linspace(first, last, 2001)
    margins = np.where(first <= last, (0.1 + t**2 / 2 - np.abs(y + v * t)).max(0), -1)
    labels = label_points(
        oracle,
        {"x": speed, "y": "v", "v": "u"},
        points,
        target=f"abs(x) <= {radius} and abs(y) <= 0.1",
        domain={"x": [-4 * speed, speed], "y": [-2, 2], "v": [-1, 1]},
        steps=3,
    )
    assert labels == list(np.where(margins > 0, INSIDE, OUTSIDE))


@each_oracle
def test_random_crossings_match_the_closed_form(oracle):
    check_random_points(oracle, seed=0, point_count=8)


def test_nonlinear_target_between_steps_is_reached():
    points = [[-2.5, 0.6], [-2.5, 2.64], [-2.5, 2.643]]  # the boundary is y = 2.5 + 0.1 * sqrt(2)
    labels = label_points("nmpc", {"x": 1, "y": "u"}, points, target="norm(x, y) <= 0.1")
    assert labels == [INSIDE, INSIDE, OUTSIDE]
