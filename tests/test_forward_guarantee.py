"""The forward guarantee, on laws whose true miss rate can be counted."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import expm
from support import CONFIGS, cli, cli_json, write

import reachlearn

GUARANTEED = {"estimator": "auto", "budget": 3000, "guarantee": {"risk": 0.05, "confidence": 1 - 1e-9}}


def walk(steps, size=2, at="all", **settings):
    names = [f"x{index}" for index in range(size)]
    return {
        "system": {"next": {name: f"0.5 * {name}" for name in names}, "noise": {"normal": {"std": 1}}},
        "forward": {"initial": dict.fromkeys(names, 0), "steps": steps, "at": at},
        **settings,
    }


def miss_rate(result, count=4000):
    """Of a `walk`, by a simulation of our own."""
    rng, x, missed = (
        np.random.default_rng(result.config["seed"]),
        np.zeros((count, len(result.set.names))),
        np.zeros(count, bool),
    )
    for step in range(result.steps[-1] + 1):
        if step in result.steps:
            missed |= ~result.at(step).contains(x)
        x = 0.5 * x + rng.normal(size=x.shape)
    return missed.mean()


@pytest.mark.parametrize(
    ("at", "estimator", "seeds"), [("last", "ellipsoid", 150), ("all", "ellipsoid", 80), ("all", "hull", 40)]
)
def test_the_risk_is_exceeded_as_often_as_the_confidence_allows(at, estimator, seeds):
    config = walk(5, at=at, estimator=estimator, budget=200, guarantee={"risk": 0.2, "confidence": 0.7})
    rates = np.array([miss_rate(reachlearn.run(config | {"seed": seed}, False)) for seed in range(seeds)])
    allowed = int(stats.binom.ppf(0.3, 100, 0.2)) - 1
    law = stats.beta(allowed + 1, 100 - allowed)
    assert 0.15 < law.sf(0.2) <= 0.3
    assert stats.binom.ppf(0.001, seeds, law.sf(0.2)) <= (rates > 0.2).sum() <= stats.binom.ppf(0.999, seeds, 0.3)
    assert stats.kstest(rates, law.cdf).pvalue > 0.001


def test_choosing_the_estimator_does_not_spoil_the_guarantee():
    config = walk(3, at=[1, 3], budget=200, guarantee={"risk": 0.2, "confidence": 0.7})
    rates = [miss_rate(reachlearn.run(config | {"seed": seed}, False)) for seed in range(20)]
    allowed = int(stats.binom.ppf(0.3, 100, 0.2)) - 1
    assert stats.kstest(rates, stats.beta(allowed + 1, 100 - allowed).cdf).pvalue > 0.001


@pytest.mark.parametrize("budget", [60, 1000])
def test_no_step_of_a_gaussian_tube_is_lost_to_a_lucky_contestant(budget):
    auto, plain = (
        reachlearn.run(walk(40, size=4, budget=budget, estimator=name), False).metrics["volumes"][1:]
        for name in ("auto", "ellipsoid")
    )
    assert np.median(auto / plain) < 1.15
    assert (auto / plain).max() < 1.5


def test_the_default_is_the_least_risk_that_half_the_budget_buys():
    result = reachlearn.run(walk(4), False)
    assert (result.summary["risk"], result.summary["confidence"]) == (pytest.approx(1 - 0.01 ** (1 / 500), 1e-5), 0.99)
    assert miss_rate(result) <= result.summary["risk"]


def test_a_risk_past_the_budget_is_refused():
    with pytest.raises(reachlearn.InputError, match="459 fresh samples"):
        reachlearn.run(walk(2, budget=300, guarantee={"risk": 0.01}), False)


def crashing(share, fault=np.nan, **settings):
    def trajectory(x):
        return np.stack([x, 2 * x, np.where(x < share, fault, 3 * x)], 1)

    system = {"states": ["x"], "trajectory": trajectory, "batch": True}
    return {"system": system, "forward": {"initial": {"x": [0, 1]}, "steps": 2}, "workers": 0, **settings}


@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_lost_runs_count_against_the_risk(fault):
    result = reachlearn.run(crashing(0.05, fault), False)
    x = np.linspace(0, 1, 2001)[:, None]
    kept = (x[:, 0] >= 0.05) & np.all([result.at(step).contains((step + 1) * x) for step in range(3)], 0)
    assert 0.05 <= 1 - kept.mean() <= result.summary["risk"] < 0.2
    assert result.summary["calls"] == 1000


@pytest.mark.parametrize("fault", [np.nan, np.inf])
@pytest.mark.parametrize("at", ["all", [1]])
def test_too_many_lost_runs_leave_the_result_uncertified(fault, at):
    config = crashing(0.1, fault, guarantee={"risk": 0.02})
    summary = reachlearn.run(config, False, overrides={"forward.at": at}).summary
    assert summary["status"] == "uncertified"
    assert 0.1 < summary["risk"] < 0.3


def test_a_system_that_always_diverges_has_no_set():
    config = {"system": {"next": {"x": "x^9"}}, "forward": {"initial": {"x": [2, 3]}, "steps": 9, "at": "last"}}
    with pytest.raises(reachlearn.RunError, match="diverges"):
        reachlearn.run(config, False)


def test_extending_a_run_draws_a_new_check():
    write("walk.yaml", str(walk(3, budget=200, estimator="ellipsoid")))
    first = cli_json("run", "walk.yaml", "-o", "walk.h5")
    before = reachlearn.load("walk.h5").samples["trajectories"]
    second = cli_json("resume", "walk.h5", "--budget", 1000)
    result = reachlearn.load("walk.h5")
    runs = result.samples["trajectories"]
    assert (second["calls"], second["checks"], second["check_samples"]) == (1000, 2, 500)
    assert np.array_equal(runs[:200], before)
    assert len(np.unique(runs[:, -1, 0])) == 1000
    assert miss_rate(result) <= second["risk"] < first["risk"] / 4
    assert "0.98" in " ".join(second["notes"])
    assert "of 500 fresh samples" in " ".join(cli("show", "walk.h5").stdout.split())


def test_the_evaluation_counts_fresh_runs_that_leave():
    config = walk(3, estimator="ellipsoid", budget=200, guarantee={"risk": 0.3}, evaluation={"samples": 4000})
    result = reachlearn.run(config, False)
    assert result.summary["miss_rate"] == pytest.approx(miss_rate(result), abs=0.03)


def cwh_moments():
    """Each step's exact mean and covariance, from the continuous equations."""
    omega, generator = 1.236744e-3, np.zeros((6, 6))
    generator[[0, 1, 2, 2, 3, 2, 3], [2, 3, 0, 3, 2, 4, 5]] = 1, 1, 3 * omega**2, 2 * omega, -2 * omega, *[1 / 300] * 2
    a, b = np.hsplit(expm(20 * generator)[:4], [4])
    mean, covariance = np.array([-0.75, -0.75, 0, 0]), np.zeros((4, 4))
    for force in [(0.1, 0.062729), (0.090887, 0.1), (0.009602, 0.098919), (-0.1, -0.1)]:
        mean, covariance = a @ mean + b @ force, a @ covariance @ a.T + np.diag([1e-4, 1e-4, 5e-8, 5e-8])
        yield mean, covariance


@pytest.mark.parametrize("at", ["last", "all"])
def test_the_cwh_sets_are_the_gaussian_ones(at):
    result = reachlearn.run(CONFIGS / "cwh.yaml", False, overrides=GUARANTEED | {"forward.at": at})
    for step, (mean, covariance) in enumerate(cwh_moments(), 1):
        if step in result.steps:
            normal = np.random.default_rng(step).normal(size=(100_000, 4))
            inside = result.at(step).contains(mean + normal @ np.linalg.cholesky(covariance).T)
            level = stats.chi2.ppf(inside.mean(), 4)
            least = (np.pi * level) ** 2 / 2 * np.sqrt(np.linalg.det(covariance))
            assert 0.95 * least < result.at(step).volume() < 1.12 * least
            assert np.mean(inside != (np.square(normal).sum(1) <= level)) < 0.01
    assert result.summary["violations"] / 3000 == pytest.approx(0.095, abs=0.016)
    if at == "last":
        assert 4.45e-8 < result.set.volume() < 7e-8
    else:
        assert result.at(0).contains([[-0.75, -0.75, 0, 0], [-0.75, -0.75, 1e-6, 0]]).tolist() == [True, False]


def test_the_duffing_set_is_small():
    assert reachlearn.run(CONFIGS / "duffing.yaml", False).set.volume() < 10


def test_the_tora_set_is_far_smaller_than_the_papers_calibrated():
    ours, papers = (
        reachlearn.run(CONFIGS / "tora.yaml", False, overrides=GUARANTEED | {"forward.at": "last", "estimator": choice})
        for choice in ("auto", {"name": "kernel", "sigma": 0.1})
    )
    assert 0 < 1000 * ours.set.volume() < papers.set.volume()


def test_a_long_tube_is_stored_in_proportion():
    result = reachlearn.run(walk(300, budget=200), "long.h5")
    assert len(result.steps) == 301
    assert miss_rate(result, 1000) <= result.summary["risk"]
    assert Path("long.h5").stat().st_size < result.samples["trajectories"].nbytes + 301 * 12_000


def test_twenty_states():
    result = reachlearn.run(walk(3, size=20, guarantee={"risk": 0.05}), False)
    rate = miss_rate(result)
    level = stats.chi2.isf(rate / 3, 20)
    assert rate <= 0.05
    assert result.set.volume() < 10 * (np.pi * level * (1 + 1 / 4 + 1 / 16)) ** 10 / 3_628_800
