"""The nmpc, admm and active-set oracles against sets that are known exactly."""

import numpy as np
import pytest
from scipy import spatial, stats
from support import CONFIGS, write

import reachlearn
from reachlearn import InputError
from reachlearn.answers import INSIDE, OUTSIDE, UNKNOWN, Request
from reachlearn.experiment.plan import prepare

each_oracle = pytest.mark.parametrize("oracle", ["nmpc", "admm", "active-set"])
CORNERS = np.array([(5, 0.5), (4, 1.5), (2, 2.5), (-1, 3.5), (-5, 4.5)])
FACES = spatial.ConvexHull(np.vstack([CORNERS, -CORNERS])).equations


def spread(count, low, high):
    return stats.qmc.scale(stats.qmc.Sobol(len(low), seed=0).random(count), low, high)


def depth_in_polygon(points):
    return -(points @ FACES[:, :2].T + FACES[:, 2]).max(1)


def ask(oracle, system, points, **question):
    domain = {name: [-9, 9] for name in system.get("derivative") or system["next"]}
    config = {"system": system, "backward": {"domain": domain, **question}, "oracle": oracle, "workers": 0}
    return reachlearn.simulate(config, points)


def double_integrator(oracle, points):
    config = prepare(CONFIGS / "double-integrator.yaml").config.resolved()
    return reachlearn.simulate(config | {"oracle": config["oracle"].get(oracle, oracle), "workers": 0}, points)


@pytest.mark.parametrize(("oracle", "count"), [("strong", 256), ("admm", 64), ("nmpc", 64)])
def test_the_double_integrator_has_its_polygon(oracle, count):
    edges = np.vstack([CORNERS, -CORNERS])
    points = np.vstack([spread(count, [-5, -5], [5, 5]), 0.999 * edges, 1.001 * edges])
    answers = double_integrator(oracle, points)
    inside = depth_in_polygon(points) >= 0
    assert list(answers.labels) == list(np.where(inside, INSIDE, OUTSIDE))
    assert np.abs(answers.trajectories[inside, -1]).max() <= 1.001e-6
    assert np.abs(answers.inputs[inside]).max() <= 1


def test_the_weak_solver_misses_a_part_of_the_polygon():
    points = spread(512, [-5, -5], [5, 5])
    found, depth = double_integrator("weak", points).labels, depth_in_polygon(points)
    assert 0.03 < (found != np.where(depth >= 0, INSIDE, OUTSIDE)).mean() < 0.15
    assert (found[depth < -0.01] == OUTSIDE).all()


@pytest.mark.parametrize("oracle", ["admm", "active-set"])
def test_a_cost_without_curvature_changes_no_answer(oracle):
    assert double_integrator_with({"name": oracle, "cost": "p"}).labels[0] == INSIDE


def test_a_solver_that_runs_out_of_iterations_does_not_know():
    answers = double_integrator_with({"name": "admm", "iterations": 2})
    assert answers.labels[0] == UNKNOWN
    assert "iterations" in answers.reasons[0]


def double_integrator_with(oracle):
    system = {"next": {"p": "p + v + u/2", "v": "v + u"}, "inputs": {"u": [-1, 1]}}
    return ask(oracle, system, [[3, 1]], steps=20, target="p == 0 and v == 0")


@pytest.mark.parametrize("detail", [True, False])
def test_pin_has_its_known_points_and_margins(detail):
    points = [(0.3, 0.05), (-0.3, -0.5), (0, 0.3), (0.75, -0.2), (0.2, -1)]
    answers = prepare(CONFIGS / "pin.yaml").oracle.ask(Request.of(points, detail=detail))
    assert list(answers.labels) == [INSIDE] * 2 + [OUTSIDE] * 3
    # Far from the target, the state bounds are slack and the margin is the target's alone.
    np.testing.assert_allclose(0.5 - answers.margins[2:], [1.083, 2.415, 3.780], atol=1e-3)


def test_pin_has_its_known_area():
    points = spread(1024, [-0.8, -2.1], [0.9, 0.3])
    found = prepare(CONFIGS / "pin.yaml").oracle.ask(Request.of(points, detail=False)).labels
    assert (found == UNKNOWN).sum() == 0
    assert 1.7 * 2.4 * (found == INSIDE).mean() == pytest.approx(0.997, rel=0.04)


def test_no_answer_depends_on_the_points_before_it():
    oracle, points = prepare(CONFIGS / "pin.yaml").oracle, spread(32, [-1, -2.5], [1, 0.5])
    onward, back = (oracle.ask(Request.of(points[::way])) for way in (1, -1))
    np.testing.assert_array_equal(onward.margins, back.margins[::-1])
    np.testing.assert_array_equal(onward.inputs, back.inputs[::-1])


@pytest.mark.parametrize("oracle", ["admm", "active-set"])
@pytest.mark.parametrize(
    ("equation", "target", "message"),
    [
        ("x + 0.1*sin(x) + u", "x <= 1", r"system.next.x: the term 'sin\(x\)' is not linear"),
        ("x + x*u", "x <= 1", r"the term 'x\*u' is not linear"),
        ("x + u", "x^2 <= 1", r"backward.target.*the term 'x\^2' is not linear"),
        ("x + u", "abs(x) >= 1", r"the term 'abs\(x\)' is not linear"),
        ("x + u", "x <= -1 or x >= 1", "the term 'or' is not linear"),
        ("x + u", "t < 1 or x <= -1 or x >= 1", "the term 'or' is not linear"),
    ],
)
def test_a_linear_oracle_names_the_term_that_it_cannot_take(oracle, equation, target, message):
    with pytest.raises(InputError, match=message):
        ask(oracle, {"next": {"x": equation}, "inputs": {"u": [-1, 1]}}, [[0]], steps=2, target=target)


@each_oracle
def test_a_constraint_can_start_late(oracle):
    system = {"next": {"x": "x + u"}, "inputs": {"u": [-1, 1]}}
    answers = ask(
        oracle, system, [[2.9], [3.1], [-2.9]], steps=4, constraints="step < 2 or abs(x) <= 1", target="x > 0"
    )
    assert list(answers.labels) == [INSIDE, OUTSIDE, INSIDE]


@each_oracle
def test_a_constraint_may_tie_an_input_to_a_state(oracle):
    system = {"next": {"x": "x + u"}, "inputs": {"u": None}}
    answers = ask(oracle, system, [[1.01], [0.99]], steps=3, constraints="u <= x", target="x >= 8")
    assert list(answers.labels) == [INSIDE, OUTSIDE]


@each_oracle
def test_the_last_input_is_not_judged_against_the_final_state(oracle):
    system = {"next": {"x": "x - u"}, "inputs": {"u": None}}
    answers = ask(oracle, system, [[1], [4.1]], steps=1, constraints="u <= x and u <= 4", target="x <= 0.01")
    assert list(answers.labels) == [INSIDE, OUTSIDE]


@each_oracle
def test_reach_any_takes_the_first_step_that_works(oracle):
    system = {"next": {"x": "x + 2 + u"}, "inputs": {"u": [-0.1, 0.1]}}
    points = [[-2.15], [-4.25], [-3], [0.05], [1]]
    answers = ask(oracle, system, points, steps=3, target="abs(x) <= 0.1", reach="any")
    assert list(answers.labels) == [INSIDE, INSIDE, OUTSIDE, INSIDE, OUTSIDE]


@each_oracle
def test_a_continuous_plant_keeps_its_constraint_between_steps(oracle):
    system = {"derivative": {"p": "v", "v": "u"}, "inputs": {"u": [-2, 2]}, "period": 1}
    # Full braking from v = 1.2 stops after 0.6 s and 0.36 m, though p(1) is only 0.2 further on.
    answers = ask(oracle, system, [[0.639, 1.2], [0.642, 1.2]], steps=2, constraints="p <= 1")
    assert list(answers.labels) == [INSIDE, OUTSIDE]


@each_oracle
def test_a_fast_plant_is_not_misjudged_by_a_coarse_model(oracle):
    system = {"derivative": {"x": "200 * (u - x)"}, "inputs": {"u": [-1, 1]}, "period": 1}
    assert list(ask(oracle, system, [[3]], steps=2, target="abs(x - 0.4) <= 0.01").labels) == [INSIDE]
    assert list(ask(oracle, system, [[3]], steps=2, target="abs(x - 1.4) <= 0.01").labels) == [OUTSIDE]


@each_oracle
def test_the_stored_inputs_are_the_cheapest(oracle):
    system = {"next": {"x": "x + u"}, "inputs": {"u": [-2, 2]}}
    answers = ask({"name": oracle, "cost": "u^2"}, system, [[5]], steps=4, target="abs(x) <= 1")
    np.testing.assert_allclose(answers.inputs[0, :, 0], -1, atol=1e-3)


@each_oracle
def test_the_domain_may_range_over_a_parameter(oracle):
    config = {
        "system": {"next": {"x": "x + gain * u"}, "inputs": {"u": [-1, 1]}, "parameters": {"gain": 1}},
        "backward": {"domain": {"gain": [0, 2], "x": [0, 5]}, "steps": 2, "target": "x == 0"},
        "oracle": oracle,
        "workers": 0,
    }
    assert list(reachlearn.simulate(config, [[2, 3.9], [1.9, 3.9], [0, 1]]).labels) == [INSIDE, OUTSIDE, OUTSIDE]


def test_a_ball_given_by_its_norm_is_reached_from_its_rounded_square():
    system = {"next": {"x": "x + u", "y": "y + w"}, "inputs": {"u": [-1, 1], "w": [-1, 1]}}
    points = np.vstack([spread(16, [-3, -3], [3, 3]), [[2.007, 2.007], [2.0072, 2.0072]]])
    gaps = np.linalg.norm(np.maximum(np.abs(points) - 2, 0), axis=1)
    answers = ask("nmpc", system, points, steps=2, target="norm(x, y) <= 0.01")
    assert list(answers.labels) == list(np.where(gaps <= 0.01, INSIDE, OUTSIDE))


@each_oracle
@pytest.mark.parametrize("unit", [1e-7, 1e7])
def test_units_do_not_blur_the_set(oracle, unit):
    system = {"next": {"x": "x + u"}, "inputs": {"u": [-unit, unit]}}
    answers = ask(oracle, system, unit * np.array([[0.3], [2.2], [2.9], [3.1]]), steps=2, target=f"abs(x) <= {unit}")
    assert list(answers.labels) == [INSIDE, INSIDE, INSIDE, OUTSIDE]


@each_oracle
def test_equations_may_switch_at_the_end_of_a_period(oracle):
    system = {"derivative": {"x": "u + (1 if t < 1 else 0)"}, "inputs": {"u": [-1, 1]}, "period": 1}
    answers = ask(oracle, system, [[0.99], [1.01], [-2.99], [-3.01]], steps=2, target="abs(x) <= 0.001")
    assert list(answers.labels) == [INSIDE, OUTSIDE, INSIDE, OUTSIDE]


def test_a_second_start_gets_past_a_local_optimum():
    system = {"next": {"x": "x + u^3 - 3*u"}, "inputs": {"u": [-2.5, 2.5]}}
    assert list(ask("nmpc", system, [[0], [-6]], steps=1, target="abs(x - 3) <= 0.01").labels) == [INSIDE, OUTSIDE]


def test_an_input_with_a_controller_is_left_to_it():
    system = {"next": {"x": "x + u + w"}, "inputs": {"u": [-1, 1], "w": [-1, 1]}, "controller": {"w": "-x/2"}}
    assert list(ask("nmpc", system, [[3.4], [3.6]], steps=1, target="x <= 1.5").labels) == [INSIDE, OUTSIDE]


@each_oracle
def test_a_solver_is_silent_and_reads_no_options_file(oracle, capfd):
    write("ipopt.opt", "max_cpu_time 1e-9\nprint_level 5\n")
    assert double_integrator_with(oracle).labels[0] == INSIDE
    assert capfd.readouterr() == ("", "")


@each_oracle
@pytest.mark.parametrize("chance", [{"noise": [-0.1, 0.1]}, {"parameters": {"k": [0, 1]}}])
def test_chance_is_refused(oracle, chance):
    with pytest.raises(InputError, match="cannot take random"):
        ask(oracle, {"next": {"x": "x + u"}, "inputs": {"u": [-1, 1]}, **chance}, [[0]], steps=1, target="x <= 0")


@pytest.mark.parametrize("oracle", ["nmpc", "active-set"])
def test_an_infinite_bound_is_no_bound(oracle):
    system = {"next": {"x": "2*x + u"}, "inputs": {"u": [-1, 1]}}
    question = {"domain": {"x": [-2, 2]}, "steps": 3, "constraints": ["-inf <= x <= 5", "abs(x) <= inf"]}
    answers = reachlearn.simulate({"system": system, "backward": question, "oracle": oracle}, [[-2], [1.4], [1.6]])
    assert list(answers.labels) == [INSIDE, INSIDE, OUTSIDE]


@each_oracle
@pytest.mark.parametrize("detail", [True, False])
def test_unstable_system_is_not_labelled_outside_by_solver_error(oracle, detail):
    system = {"next": {"x": "2*x + u"}, "inputs": {"u": [-1, 1]}}
    backward = {"domain": {"x": [-5, 5]}, "steps": 30, "constraints": "abs(x) <= 5"}
    points = np.array([[-0.99], [0.3], [0.77], [0.999], [1.01], [-3]])
    solver = prepare({"system": system, "backward": backward, "oracle": oracle}).oracle
    labels = solver.ask(Request.of(points, detail=detail)).labels
    assert list(labels[:3]) == [INSIDE] * 3
    assert labels[3] != OUTSIDE
    assert INSIDE not in labels[4:]


@each_oracle
def test_initial_violation_is_outside_when_its_condition_also_names_an_input(oracle):
    system = {"next": {"x": "x + u"}, "inputs": {"u": None}}
    answers = ask(oracle, system, [[1.5], [0.5]], steps=2, constraints="abs(x) <= 1 and abs(u) <= 1")
    assert list(answers.labels) == [OUTSIDE, INSIDE]


@each_oracle
def test_pulse_shorter_than_a_substep_has_its_full_effect(oracle):
    system = {"derivative": {"x": "100*u if 0.3 < t < 0.32 else 0"}, "inputs": {"u": [-1, 1]}, "period": 1}
    answers = ask(oracle, system, [[-2.09], [-2.11]], steps=2, target="abs(x) <= 0.1")
    assert list(answers.labels) == [INSIDE, OUTSIDE]


@each_oracle
def test_short_pulse_at_a_ranged_time_is_not_labelled_outside(oracle):
    system = {
        "derivative": {"x": "1000*u if 0 < t - onset < 0.002 else 0"},
        "inputs": {"u": [-1, 1]},
        "parameters": {"onset": 0},
        "period": 1,
    }
    domain = {"x": [-5, 5], "onset": [0, 1]}
    assert ask(oracle, system, [[-1.5, 0.3]], domain=domain, steps=1, target="abs(x) <= 0.1").labels[0] != OUTSIDE


@each_oracle
def test_constraint_on_time_alone_is_outside_once_violated(oracle):
    system = {"derivative": {"x": "u"}, "inputs": {"u": [-1, 1]}, "period": 1}
    assert ask(oracle, system, [[0]], steps=2, constraints="t <= 1.5", target="x >= 0").labels[0] == OUTSIDE
