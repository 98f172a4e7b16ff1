"""Constraints and targets on forward runs: violations, their bound, the counterexample and the search."""

import numpy as np
import pytest
from scipy import stats
from support import CONFIGS, PUBLISHED, cli, cli_json, needs_published_data, write

import reachlearn

DOUBLING = {
    "system": {"next": {"x": "2 * x"}},
    "forward": {"initial": {"x": [0, 1]}, "steps": 2, "constraints": ["x <= 3.8"], "target": "x >= 0.2"},
}


def test_violations_and_bounds_are_those_of_the_runs():
    result = reachlearn.run(DOUBLING, False)
    x = result.samples["points"][:, 0]
    count = int(((x > 0.95) | (x < 0.05)).sum())
    assert result.summary["violations"] == count
    assert result.summary["violation_risk"] == pytest.approx(stats.beta.ppf(0.99, count + 1, 1000 - count))
    assert result.metrics["lower"][:, 0] == pytest.approx(x.min() * np.array([1, 2, 4]))
    assert result.metrics["upper"][:, 0] == pytest.approx(x.max() * np.array([1, 2, 4]))
    assert result.counterexample["margin"] == pytest.approx(min(3.8 - 4 * x.max(), 4 * x.min() - 0.2))


def test_without_conditions_nothing_is_violated():
    summary = reachlearn.run({**DOUBLING, "forward": {"initial": {"x": [0, 1]}, "steps": 1}}, False).summary
    assert summary["violations"] is summary["violation_risk"] is None


def test_a_violation_between_two_steps_counts():
    config = {
        "system": {"derivative": {"x": "v", "v": "-x"}, "period": "pi"},
        "forward": {"initial": {"x": 0, "v": [0, 1]}, "steps": 1, "constraints": ["x <= 0.5"]},
        "budget": 200,
    }
    result = reachlearn.run(config, False)
    assert result.summary["violations"] == pytest.approx((result.samples["points"][:, 1] > 0.5).sum(), abs=1)


def test_a_noisy_counterexample_replays_from_the_command_line():
    config = CONFIGS / "cwh.yaml"
    summary = cli_json("run", config, "-o", "cwh.h5", "--set", "seed=7", "--set", "require=violations == 0", status=1)
    (run,) = cli_json("simulate", config, "--counterexample", "cwh.h5")["runs"]
    stored = reachlearn.load("cwh.h5").counterexample
    assert (run["answer"], run["reason"]) == ("outside", summary["worst_run"]["reason"])
    assert pytest.approx(stored["trajectory"]) == np.array(list(run["trajectory"].values())).T


def corner(**forward):
    """One start in 720,000 fails, in a corner of a box in six dimensions."""
    names = list("abcdef")
    return {
        "system": {"next": {name: name for name in names}},
        "forward": {
            "initial": {name: [0, 1] for name in names},
            "steps": 1,
            "at": "last",
            "constraints": ["a + b + c + d + e + f <= 6 - 0.1^0.5"],
            **forward,
        },
        "estimator": "ellipsoid",
    }


def test_searched_runs_stay_out_of_every_bound():
    searched = reachlearn.run(corner(search=200), False)
    plain = reachlearn.run(corner() | {"budget": 800, "guarantee": {"samples": 500}}, False)
    assert searched.summary["calls"] == 1000
    assert searched.summary["violations"] == searched.summary["searched_violations"] > plain.summary["violations"] == 0
    for key in ("volume", "risk", "violation_risk"):
        assert searched.summary[key] == plain.summary[key]
    points = searched.samples["points"]
    assert 0 <= points.min() <= points.max() <= 1


def test_a_search_goes_on_when_the_run_is_extended():
    reachlearn.run(corner(search=True) | {"budget": 300}, "corner.h5")
    summary = reachlearn.resume("corner.h5", budget=1500).summary
    assert (summary["calls"], summary["phases"]["search"]["calls"]) == (1500, 300)
    assert summary["violation_risk"] == pytest.approx(1 - 0.01 ** (1 / 1200))
    assert summary["violations"] > 0


def test_a_search_keeps_to_the_values_of_a_choice():
    config = corner(search=100)
    config["forward"]["initial"] |= {"a": {"choice": [0, 0.4, 1]}, "b": 1}
    points = reachlearn.run(config, False).samples["points"]
    assert (set(points[:, 0]), set(points[:, 1])) == ({0, 0.4, 1}, {1})


def test_a_search_drives_toward_runs_that_diverge():
    config = {
        "system": {"derivative": {"x": "x^3 - x"}},
        "forward": {"initial": {"x": [0, 1.01]}, "time": 5, "at": "last", "target": "x <= 2", "search": True},
        "budget": 300,
    }
    result = reachlearn.run(config, False)
    assert result.summary["searched_violations"] > 10
    assert result.counterexample["point"] > 1


def pendulum(highest, **settings):
    return {
        "system": {
            "inputs": {"u": None},
            "period": 0.05,
            "derivative": {"theta": "omega", "omega": "2 * sin(theta) + 8 * u"},
            "controller": {"network": str(PUBLISHED / "controllers" / "pendulum.onnx")},
        },
        "forward": {
            "initial": {"theta": [1, highest], "omega": [0, 0.2]},
            "time": 1,
            "at": "last",
            "constraints": ["t < 0.5 or 0 <= theta <= 1"],
        },
        "estimator": "ellipsoid",
        **settings,
    }


@needs_published_data
@pytest.mark.parametrize(("highest", "worst", "share"), [(1.175, 0.98904, 0), (1.2, 1.008286, 0.0073)])
def test_the_arch_pendulum(highest, worst, share):
    result = reachlearn.run(pendulum(highest, budget=6000), False, overrides={"forward.search": 200})
    random = result.summary["violations"] - result.summary["searched_violations"]
    assert random / 5800 == pytest.approx(share, rel=0.4)
    assert result.summary["violation_risk"] > share
    assert result.metrics["upper"][10, 0] == pytest.approx(worst, abs=1e-4)
    assert (result.summary["violations"] > 0) == (share > 0)


@needs_published_data
def test_the_search_finds_a_failure_rarer_than_one_in_ten_thousand():
    config = pendulum(1.19)
    rng = np.random.default_rng(0)
    near = rng.uniform([1.18, 0.19], [1.19, 0.2], (3000, 2))  # the corner that holds every failure
    failed = near[reachlearn.simulate(config, near).labels == -1]
    assert (failed.min(0) > [1.183, 0.192]).all()
    assert len(failed) / 3000 * (0.01 / 0.19) * (0.01 / 0.2) < 1e-4
    for seed in range(5):
        result = reachlearn.run(config | {"seed": seed}, f"{seed}.h5", overrides={"forward.search": True})
        assert result.summary["searched_violations"] > 0
    write("pendulum.yaml", str(config).replace("None", "null"))
    assert "breaks" in cli("simulate", "pendulum.yaml", "--counterexample", "4.h5").stdout


@needs_published_data
def test_the_arch_unicycle():
    config = write(
        "unicycle.yaml",
        f"""
system:
  inputs: [u1, u2]
  period: 0.2
  derivative: {{x1: x4 * cos(x3), x2: x4 * sin(x3), x3: u2, x4: u1}}
  controller: {{network: {PUBLISHED}/controllers/unicycle.onnx, offset: -20}}
forward:
  initial: {{x1: [9.5, 9.55], x2: [-4.5, -4.45], x3: [2.1, 2.11], x4: [1.5, 1.51]}}
  time: 10
  at: last
  target: abs(x1) <= 0.6 and abs(x2) <= 0.2 and abs(x3) <= 0.06 and abs(x4) <= 0.3
budget: 400
require: [violations == 0]
""",
    )
    summary = reachlearn.run(config, False).summary
    assert (summary["unmet"], summary["violation_risk"]) == ([], pytest.approx(1 - 0.01 ** (1 / 400)))
    end = reachlearn.simulate(config, [9.525, -4.475, 2.105, 1.505]).trajectories[0, -1]
    assert end == pytest.approx([0.487744, -0.132567, -0.023890, -0.254071], abs=1e-3)


@needs_published_data
def test_the_arch_quadrotor():
    config = write(
        "quad.yaml",
        f"""
system:
  inputs: [u1, u2, u3]
  period: 0.1
  parameters: {{g: 9.81}}
  define: {{s7: sin(x7), c7: cos(x7), s8: sin(x8), c8: cos(x8), s9: sin(x9), c9: cos(x9)}}
  derivative:
    x1: c8*c9*x4 + (s7*s8*c9 - c7*s9)*x5 + (c7*s8*c9 + s7*s9)*x6
    x2: c8*s9*x4 + (s7*s8*s9 + c7*c9)*x5 + (c7*s8*s9 - s7*c9)*x6
    x3: s8*x4 - s7*c8*x5 - c7*c8*x6
    x4: -x11*x6 - g*s8
    x5: x10*x6 + g*s7*c8
    x6: x11*x4 - x10*x5 + g*c7*c8 - g - u1/1.4
    x7: x10 + s7*s8/c8*x11
    x8: c7*x11
    x9: s7/c8*x11
    x10: u2/0.054
    x11: u3/0.054
    x12: 0
  controller: {{network: {PUBLISHED}/controllers/quad.onnx}}
forward:
  initial: {{x1: &near [-0.4, 0.4], x2: *near, x3: *near, x4: *near, x5: *near, x6: *near,
            x7: 0, x8: 0, x9: 0, x10: 0, x11: 0, x12: 0}}
  time: 5
  at: [0, 1, 50]
  target: 0.94 <= x3 <= 1.06
budget: 400
""",
    )
    end = reachlearn.simulate(config, np.zeros(12)).trajectories[0, -1, :6]
    assert end == pytest.approx([-0.053199, 0.210927, 0.990577, -0.028747, 0.092210, -0.012928], abs=1e-3)
    result = reachlearn.run(config, False)
    x3 = result.samples["trajectories"][:, -1, 2]
    assert result.summary["violations"] == (np.abs(x3 - 1) > 0.06).sum()
    assert result.metrics["dimensions"][[0, 2]].tolist() == [6, 11]
