"""The default learner on sets that are known in closed form."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import anywhere, ball, learn, set_error, yes_no
from scipy.stats import binom

import reachlearn
from reachlearn.backward.estimators.covariance import AXES, Covariance

SHAPES = {
    "interval": (lambda x: np.abs(x[:, 0] - 0.2) <= 0.3, 1, 60, 0.005),
    "tiny": (lambda x: np.hypot(x[:, 0] - 0.63, x[:, 1] + 0.41) <= 0.08, 2, 450, 0.03),
    "islands": (lambda x: np.min([np.hypot(*(x - c).T) - r for *c, r in ISLANDS], 0) <= 0, 2, 450, 0.02),
    "ring": (lambda x: np.abs(np.hypot(*(x - 0.05).T) - 0.55) <= 0.25, 2, 250, 0.02),
    "corners": (lambda x: (np.abs(x - 0.1).max(1) <= 0.7) & (x.min(1) <= 0.1), 2, 300, 0.02),
    "cut by the edge": (lambda x: np.hypot(x[:, 0] - 0.9, x[:, 1] - 0.7) <= 0.8, 2, 120, 0.01),
    "ten dimensions": (lambda x: np.square(x - 0.1) @ np.linspace(0.2, 1.5, 10) <= 2.4, 10, 600, 0.2),
}
ISLANDS = [(-0.5, -0.4, 0.35), (0.55, 0.5, 0.25), (0.6, -0.65, 0.13)]


@pytest.mark.parametrize("name", SHAPES)
def test_hard_shapes(name):
    inside, size, budget, allowed = SHAPES[name]
    result = learn(inside, size, budget=budget)
    assert set_error(result.set, inside, 200_000 if name == "tiny" else 30_000) < allowed
    assert bool(result.summary["touches_edge"]) == (name in ("cut by the edge", "ten dimensions"))


def test_units_change_no_answer():
    low, width = np.array([1e-4, -3e6]), np.array([4e-4, 9e6])
    domain = {name: [start, start + span] for name, start, span in zip("ab", low, width)}
    plain, scaled = learn(ball, budget=60), learn(lambda x: ball(2 * (x - low) / width - 1), domain, budget=60)
    points = anywhere(plain.set)
    assert (plain.set.contains(points) != scaled.set.contains(low + (points + 1) / 2 * width)).mean() < 1e-4


def test_an_angle_has_no_seam():
    system = {"next": {"a": "a", "w": "w"}, "angles": ["a"]}
    question = {"domain": {"a": ["-pi", "pi"], "w": [-2, 2]}, "steps": 1, "target": "cos(a - 0.2) + w^2 <= -0.3"}
    result = reachlearn.run({"system": system, "backward": question, "budget": 150, "estimator": "gp"}, False)
    assert set_error(result.set, lambda x: np.cos(x[:, 0] - 0.2) + x[:, 1] ** 2 <= -0.3) < 0.03
    assert result.set.contains([[np.pi, 0], [3 * np.pi + 0.1, 0]]).all()
    assert not result.summary["touches_edge"]


def test_a_metric_that_has_collapsed_recovers(monkeypatch):
    initial = Covariance.initial

    def collapsed(size, amplitude):
        covariance = initial(size, amplitude)
        covariance.parameters[AXES + 1] = -6
        return covariance

    def wavy(x):
        return x[:, 0] <= 0.4 * np.sin(6 * x[:, 1] + 1)

    monkeypatch.setattr(Covariance, "initial", collapsed)
    assert set_error(learn(wavy, budget=150, estimator="gp").set, wavy) < 0.02


def test_one_label_in_twenty_may_be_wrong():
    assert set_error(learn(lambda x, rng: ball(x) ^ (rng.random(len(x)) < 0.05), budget=400).set, ball) < 0.03


def test_all_inside_is_the_domain_and_all_outside_says_what_was_tried():
    whole = learn(lambda x: np.ones(len(x), bool), budget=100, guarantee={}).summary
    assert (whole["volume"], whole["inner_volume"], whole["status"]) == (4, 4, "done")
    with pytest.raises(reachlearn.RunError, match=r"no inside point was found in 100 calls.*filling the domain"):
        learn(lambda x: np.zeros(len(x), bool), budget=100)


def with_margin(margin, size, budget):
    config = yes_no(margin, size, budget=budget)
    config["oracle"]["returns"] = "margin"
    return reachlearn.run(config, False)


def test_a_smooth_margin_helps_and_one_that_jumps_does_no_harm():
    def margin(x):
        return 0.8 - np.linalg.norm(x - 0.1, axis=1) + 0.2 * np.sin(3 * x[:, 0]) * x[:, 1]

    def inside(x):
        return margin(x) >= 0

    plain = set_error(learn(inside, 3, budget=200).set, inside)
    assert set_error(with_margin(margin, 3, 200).set, inside) < plain / 3
    jumpy = with_margin(lambda x: np.sign(margin(x)) * (1.5 + np.sin(40 * x.sum(1))), 3, 200)
    assert set_error(jumpy.set, inside) < 1.5 * plain


def test_margins_lead_to_a_set_that_filling_the_domain_would_miss():
    result = with_margin(lambda x: 0.1 - np.linalg.norm(x - 0.4, axis=1), 4, 400)
    assert result.summary["volume"] == pytest.approx(np.pi**2 / 2 * 0.1**4, rel=0.2)


def test_a_second_attractor_does_not_mislead_the_flow():
    # With y = b - a^2/2 and y' = -y + y^3 - y^5/4.5, the runs that settle at the origin are those with |y| < sqrt(1.5).
    system = {"define": {"y": "b - a^2/2"}, "derivative": {"a": "-a", "b": "-a^2 - y + y^3 - y^5/4.5", "c": "a - c"}}
    question = {"domain": {name: [-2, 2] for name in "abc"}, "time": 20, "target": "norm(a, b, c) <= 0.1"}
    config = {"system": system, "backward": question, "budget": 150, "guarantee": "none"}

    def inside(x):
        return np.abs(x[:, 1] - x[:, 0] ** 2 / 2) < np.sqrt(1.5)

    assert set_error(reachlearn.run(config, False).set, inside) < 0.006


@pytest.mark.parametrize("selection", ["boundary", "random"])
def test_the_guarantee_fails_no_more_often_than_its_confidence_allows(selection):
    """The oracle fails on a fine pattern that no model can learn, so the true risk is near the asked one."""

    def inside(x):
        return (np.abs(x[:, 0]) <= 0.7) & (np.sin(1e5 * x[:, 0]) < 1 - 0.5 * x[:, 0] ** 2)

    seeds, exceeded, risks = 40, 0, []
    for seed in range(seeds):
        promise = {"risk": 0.1, "confidence": 0.8, "samples": 60}
        result = learn(inside, 1, budget=100, seed=seed, selection=selection, estimator="gp", guarantee=promise)
        risks.append(1 - inside(result.inner.sample(5000, np.random.default_rng(seed))).mean())
        exceeded += risks[-1] > result.summary["risk"]
        assert (result.summary["status"] == "uncertified") == (result.summary["risk"] > 0.1)
    assert max(risks) > 0.08
    assert exceeded <= binom.ppf(0.99, seeds, 0.2)


def test_the_check_is_fresh_uniform_and_inside_the_budget():
    result = learn(ball, budget=700, guarantee={"risk": 0.01})
    summary, samples = result.summary, result.samples
    checked = samples["points"][samples["role"] == "check"]
    assert (summary["calls"], summary["risk"], summary["status"]) == (700, 0.01, "done")
    assert summary["check_samples"] == result.inner.contains(checked).sum() >= 459
    assert np.mean(np.linalg.norm(checked - 0.1, axis=1) < 0.7 / np.sqrt(2)) == pytest.approx(0.5, abs=0.07)
    assert summary["inner_volume"] > 0.97 * np.pi * 0.49


def test_unknown_answers_are_kept_out():
    result = learn(lambda x: np.where(np.hypot(*(x - 0.3).T) < 0.3, np.nan, ball(x)), budget=250)
    unknown = result.samples["points"][result.samples["labels"] == 0]
    assert len(unknown) == result.summary["unknown"] > 5
    assert not result.inner.contains(unknown).any()


def test_a_risk_that_the_budget_cannot_buy_is_refused_with_the_budget_that_can():
    with pytest.raises(reachlearn.InputError, match=r"459 fresh samples.*least budget is 479"):
        learn(pytest.fail, budget=300, guarantee={"risk": 0.01})


def test_it_stops_when_its_own_estimate_of_the_error_is_small_and_that_estimate_is_fair():
    result = learn(ball, 3, budget=2000, stop={"set_error": 0.02})
    assert result.summary["calls"] < 400
    assert 0.2 < set_error(result.set, ball) / result.summary["estimated_error"] < 2


def test_a_time_limit_ends_the_learning():
    assert learn(ball, budget=2000, stop={"seconds": 1e-9}).summary["stopped"] == "seconds"


def test_an_evaluation_matches_a_direct_count_and_does_not_inform_the_learner():
    from sklearn.metrics import average_precision_score

    result = learn(ball, budget=50, evaluation={"grid": 40})
    points = np.stack(np.meshgrid(*[np.linspace(-1, 1, 40)] * 2), -1).reshape(-1, 2)
    assert result.summary["auc"] == pytest.approx(average_precision_score(ball(points), result.set.score(points)))
    assert result.summary["set_error"] == (result.set.contains(points) != ball(points)).sum() / ball(points).sum()
    np.testing.assert_array_equal(result.samples["points"], learn(ball, budget=50).samples["points"])


@settings(max_examples=25)
@given(st.integers(2, 70), st.integers(1, 90), st.integers(3, 40), st.booleans(), st.floats(0.1, 2))
def test_no_run_exceeds_its_budget(budget, initial, batch, checked, radius):
    asked = []

    def oracle(x):
        asked.extend(x)
        return np.abs(x[:, 0]) <= radius

    try:
        result = learn(
            oracle,
            1,
            budget=budget,
            selection={"initial": initial, "batch": batch},
            guarantee={} if checked else "none",
        )
    except reachlearn.RunError:
        assert not oracle(np.array(asked[:]))[:budget].any()
        assert len(asked) == 2 * budget
    else:
        assert result.summary["calls"] == len(asked) <= budget


@pytest.mark.parametrize("mirror", [None, np.array([-1.0, -1.0, 1.0])])
def test_the_covariances_gradient_matches_differences(mirror):
    rng = np.random.default_rng(0)
    x, weights = rng.uniform(-1, 1, (8, 3)), rng.normal(size=(8, 8))
    weights += weights.T
    start = Covariance.initial(3, 0.0).parameters + rng.normal(0, 0.3, 18)

    def total(parameters):
        return np.sum(weights * Covariance(parameters, mirror)(x, x))

    differences = [(total(start + step) - total(start - step)) / 2e-5 for step in 1e-5 * np.eye(len(start))]
    np.testing.assert_allclose(Covariance(start, mirror).gradient(x, weights), differences, atol=1e-4)
