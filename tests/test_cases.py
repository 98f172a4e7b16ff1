"""Small problems with known answers, of the kinds that reachability and MPC tools get wrong."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import cli

import reachlearn
from reachlearn.answers import INSIDE, OUTSIDE, UNKNOWN, Request
from reachlearn.backward.model import Model
from reachlearn.experiment.plan import prepare

each_optimiser = pytest.mark.parametrize("oracle", ["nmpc", "admm", "active-set"])


def doubling(oracle, steps=3, constraints="abs(x) <= 5", **settings):
    """An unstable plant that can be kept within 5 for three steps exactly from |x| <= 1.5."""
    return {
        "system": {"next": {"x": "2*x + u"}, "inputs": {"u": [-1, 1]}},
        "backward": {"domain": {"x": [-5, 5]}, "steps": steps, "constraints": constraints},
        "oracle": oracle,
        "workers": 0,
        **settings,
    }


def last_set(system, initial, budget=600, **horizon):
    config = {"system": system, "forward": {"initial": initial, "at": "last", **horizon}, "budget": budget}
    return reachlearn.run(config, False)


@each_optimiser
def test_a_disturbance_of_zero_width_is_just_a_number(oracle):
    system = {"derivative": {"p": "v", "v": "u + w"}, "inputs": {"u": [-2, 2]}, "parameters": {"w": [0, 0]}}
    question = {"domain": {"p": [-2, 2], "v": [-3, 3]}, "time": 2, "constraints": "p <= 1.5"}
    config = {"system": system | {"period": 0.1}, "backward": question, "oracle": oracle, "workers": 0}
    points = np.array([[0.4, 2], [0.6, 2], [1.49, -3], [-0.7, 2.95], [-0.6, 2.95]])
    answers = reachlearn.simulate(config, points)
    stops_at = points[:, 0] + np.maximum(points[:, 1], 0) ** 2 / 4
    assert list(answers.labels) == list(np.where(stops_at <= 1.5, INSIDE, OUTSIDE))
    assert np.isfinite(answers.trajectories).all()


def test_a_set_ends_at_the_edge_of_its_domain_and_says_so():
    question = {"domain": {"x": [-0.5, 0.5]}, "time": 10, "target": "abs(x) <= 0.01"}
    config = {"system": {"derivative": {"x": "x^3 - x"}}, "backward": question, "estimator": "gp", "budget": 60}
    result = reachlearn.run(config, "edge.h5")
    assert list(result.set.contains([[0.5], [0.501], [3]])) == [True, False, False]
    assert "edge" in cli("show", "edge.h5").stdout
    header, at_edge, far = (line.split(",") for line in cli("query", "edge.h5", "-p0.5", "-p3").stdout.splitlines())
    beyond = next(index for index, name in enumerate(header) if "beyond" in name)
    assert (at_edge[beyond], far[beyond]) in (("0", "1"), ("false", "true"))


def test_a_smaller_initial_box_gives_a_set_within_the_larger_ones():
    system = {"derivative": {"p": "v", "v": "-v"}}
    wide, narrow = (last_set(system, {"p": [70, 80], "v": [-0.14, top]}, time=1) for top in (0.14, -0.1))
    for result, top in ((wide, 0.14), (narrow, -0.1)):
        speeds = result.samples["trajectories"][:, -1, 1]
        np.testing.assert_allclose([speeds.min(), speeds.max()], np.array([-0.14, top]) / np.e, atol=1e-3)
    assert wide.set.contains(narrow.samples["trajectories"][:, -1]).mean() > 0.9
    assert not narrow.set.contains([[75, 0]])[0]


def test_a_networks_offset_is_applied_at_every_step():
    weights = [numpy_helper.from_array(np.float32(value), name) for name, value in (("w", [[-0.5]]), ("b", [10]))]
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 1])] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Gemm", ["x", "w", "b"], ["y"])], "line", *ends, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), "line.onnx")
    system = {"next": {"x": "x + u"}, "inputs": ["u"], "controller": {"network": "line.onnx", "offset": -10}}
    runs = reachlearn.simulate({"system": system, "forward": {"initial": {"x": [1, 2]}, "steps": 3}}, [[1], [2]])
    np.testing.assert_allclose(runs.trajectories[:, -1, 0], [0.125, 0.25], atol=1e-5)


@pytest.mark.parametrize(("x", "y", "area"), [([-1, 1], [-1, 1], 4), ([-1, 1], 0, 0), (0.3, 0, 0)])
def test_a_system_at_rest_keeps_its_square_segment_or_point(x, y, area):
    result = last_set({"derivative": {"x": 0, "y": 0}}, {"x": x, "y": y}, time=1)
    assert result.summary["volume"] == pytest.approx(area, rel=0.15)
    assert list(result.set.contains([[0.3, 0], [1.5, 0], [0.3, 1.5]])) == [True, False, False]


def test_a_cubic_springs_set_is_tight_as_well_as_covering():
    system, box = {"derivative": {"x": "v", "v": "-v - x - 2.5*x^3"}}, {"x": [-1, 1], "v": [-1, 1]}
    result = last_set(system, box, budget=1500, time=1)
    starts = np.random.default_rng(1).uniform(-1, 1, (2000, 2))
    ends = reachlearn.simulate({"system": system, "forward": {"initial": box, "time": 1}}, starts).trajectories[:, -1]
    assert (np.abs(ends).max(0) <= [0.596, 1.156]).all()
    assert 1 - result.set.contains(ends).mean() <= result.summary["risk"]
    # The divergence is -1 everywhere, so the area shrinks by e.
    assert 0.95 < result.summary["volume"] / (4 / np.e) < 1.25


@each_optimiser
def test_the_last_state_is_constrained_too(oracle):
    assert list(reachlearn.simulate(doubling(oracle), [[1.75], [1.499]]).labels) == [OUTSIDE, INSIDE]


def test_a_square_root_in_the_model_does_not_defeat_the_solver():
    config = {
        "system": {"next": {"h": "h + 0.1 * (u - sqrt(h))"}, "inputs": {"u": [0, 2]}},
        "backward": {"domain": {"h": [-1, 3]}, "steps": 5, "constraints": "0.5 <= h <= 2"},
        "workers": 0,
    }
    assert list(reachlearn.simulate(config, [[1], [0.5], [2], [0]]).labels) == [INSIDE, INSIDE, INSIDE, OUTSIDE]
    undefined = reachlearn.simulate(config, [[-0.5]], overrides={"backward.constraints": "h <= 2"})
    assert undefined.labels[0] == UNKNOWN


@pytest.mark.parametrize("tolerance", [1e-4, 1e-9])
def test_a_hold_lasts_its_period_however_fine_the_integration(tolerance):
    system = {"derivative": {"x": "u - x"}, "inputs": ["u"], "controller": {"u": "-x"}, "period": 0.5}
    config = {"system": system | {"tolerance": tolerance}, "forward": {"initial": {"x": 1}, "time": 1}}
    held = reachlearn.simulate(config, [[1]], overrides=["system.hold=true"]).trajectories[0, :, 0]
    np.testing.assert_allclose(held, (2 * np.exp(-0.5) - 1) ** np.arange(3), rtol=1e-3)
    assert reachlearn.simulate(config, [[1]]).trajectories[0, -1, 0] == pytest.approx(np.exp(-2), rel=1e-3)


@each_optimiser
def test_a_point_just_past_the_boundary_is_outside(oracle):
    assert list(reachlearn.simulate(doubling(oracle), [[1.5005], [-1.5005]]).labels) == [OUTSIDE, OUTSIDE]


@each_optimiser
@pytest.mark.parametrize("steps", [15, 30, 50, 120])
def test_an_unstable_plant_with_bounds_on_its_input_alone_is_always_feasible(oracle, steps):
    config = doubling({"name": oracle, "cost": "x^2 + u^2"}, steps, "abs(u) <= 1")
    assert reachlearn.simulate(config, [[5]]).labels[0] == INSIDE


@each_optimiser
def test_a_solver_carries_nothing_from_one_point_to_the_next(oracle):
    points, expected = np.array([[1.75], [1.75], [1.4], [np.nan], [1.4]]), [OUTSIDE, OUTSIDE, INSIDE, UNKNOWN, INSIDE]
    solver = prepare(doubling(oracle)).oracle
    for way in (1, -1):
        assert list(solver.ask(Request.of(points[::way])).labels) == expected[::way]


def test_workers_do_not_change_the_answers():
    points = np.linspace(-3, 3, 40)[:, None]
    alone, shared = (reachlearn.simulate(doubling("nmpc", workers=count), points) for count in (0, 2))
    assert list(shared.labels) == list(np.where(np.abs(points[:, 0]) <= 1.5, INSIDE, OUTSIDE))
    np.testing.assert_array_equal(alone.margins, shared.margins)


@pytest.mark.parametrize("period", [None, 0.01])
@pytest.mark.parametrize("pulse", ["1 if 5 <= t < 5.1 else 0", "(sign(t - 5) - sign(t - 5.1)) / 2"])
def test_a_short_late_pulse_has_its_full_effect(period, pulse):
    config = {"system": {"derivative": {"x": pulse}, "period": period}, "forward": {"initial": {"x": 0}, "time": 10}}
    assert reachlearn.simulate(config, [[0]]).trajectories[0, -1, 0] == pytest.approx(0.1, abs=1e-7)


@pytest.mark.parametrize("period", [None, 1])
def test_a_pulse_at_a_random_time_has_its_full_effect(period):
    system = {"derivative": {"x": "1 if 0 <= t - onset < 0.001 else 0"}, "parameters": {"onset": [0, 20]}}
    config = {"system": system | {"period": period}, "forward": {"initial": {"x": 0}, "time": 10}}
    runs = reachlearn.simulate(config, [[0, 3.33], [0, 15], [1, 0], [0, 4.9995]]).trajectories
    np.testing.assert_allclose(runs[:, -1, 0], [0.001, 0, 1.001, 0.001], atol=1e-8)


@pytest.mark.parametrize(
    "strategy", ["boundary", "submodular", "uncertainty", "margin", "batchrank", "batchrand", "random"]
)
def test_tied_scores_still_buy_distinct_points_up_to_the_budget(strategy, monkeypatch):
    monkeypatch.setattr(Model, "score", lambda self, points: np.zeros(len(points)))
    selection = {"name": strategy, "initial": 6, "batch": 6}
    config = doubling("active-set", selection=selection, estimator="gp", budget=20, guarantee="none")
    samples = reachlearn.run(config, False).samples
    assert len(samples["points"]) == len(np.unique(samples["points"])) == 20
    assert list(np.bincount(samples["batch"])) == [6, 6, 6, 2]


@pytest.mark.parametrize("selection", ["boundary", "submodular"])
def test_the_search_goes_on_while_every_answer_is_outside(selection):
    config = {
        "system": {"derivative": {"x": "400*x^3 - x"}},
        "backward": {"domain": {"x": [-5, 5]}, "time": 10, "target": "abs(x) <= 0.01"},
        "selection": {"name": selection, "initial": 20, "batch": 20},
        "estimator": "gp",
        "budget": 240,
        "guarantee": "none",
    }
    result = reachlearn.run(config, False)
    assert result.summary["volume"] == pytest.approx(0.1, rel=0.3)
    with pytest.raises(reachlearn.RunError, match="inside"):
        reachlearn.run(config, False, overrides={"backward.domain.x": [1, 5], "budget": 40})
