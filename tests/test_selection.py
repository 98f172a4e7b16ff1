"""The strategies' shared contract, and the paper's bounds against brute force."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import ball, learn, set_error

from reachlearn.backward import ESTIMATORS, STRATEGIES
from reachlearn.backward.strategies import greedy
from reachlearn.backward.strategies.base import entropy
from reachlearn.backward.strategies.quadratic import Utility
from reachlearn.backward.strategies.submodular import coverage_objective, divergence_objective

SEEDS = st.integers(0, 10_000)
KINDS = st.sampled_from(["space", "kl"])


def objective(kind, seed, size=12):
    rng = np.random.default_rng(seed)
    chances = rng.random(size)
    if kind == "kl":
        return divergence_objective(chances, rng.random(7))
    found = coverage_objective(entropy(chances), rng.normal(size=(size, 2)), 3, rng)
    found.weights *= 10  # so that redundancy, not entropy alone, decides
    return found


def optimum(function, size=12, count=3):
    return max(function(list(rows)) for rows in itertools.combinations(range(size), count))


@given(KINDS, SEEDS)
def test_the_objective_is_monotone_and_submodular(kind, seed):
    function, rows = objective(kind, seed), list(np.random.default_rng(seed).permutation(12))
    gains = [function([*rows[:count], rows[-1]]) - function(rows[:count]) for count in range(11)]
    assert min(gains) >= -1e-5
    assert np.diff(gains).max() <= 1e-5


@given(KINDS, SEEDS)
def test_lazy_greedy_is_plain_greedy_and_within_one_less_one_over_e(kind, seed):
    function, plain = objective(kind, seed), []
    for _ in range(3):
        plain.append(max(set(range(12)) - set(plain), key=lambda row: function([*plain, row])))
    value = function(greedy.greedy(function, 3))
    assert value == pytest.approx(function(plain), rel=1e-5)
    assert value >= (1 - 1 / np.e) * optimum(function)


@pytest.mark.parametrize("kind", ["space", "kl"])
@pytest.mark.parametrize("seed", range(5))
def test_stochastic_and_distributed_greedy_meet_their_bounds_on_average(kind, seed):
    function, rng = objective(kind, seed), np.random.default_rng(seed)
    sampled = [greedy.stochastic(function, 3, 0.2, rng) for _ in range(50)]
    split = [greedy.distributed(function, 3, 3, rng, lambda task, parts: list(map(task, parts))) for _ in range(50)]
    assert all(len(set(rows)) == 3 for rows in sampled + split)
    assert np.mean(list(map(function, sampled))) >= (1 - 1 / np.e - 0.2) * optimum(function)
    assert np.mean(list(map(function, split))) >= (1 - 1 / np.e) / 2 * optimum(function)


def test_the_low_rank_utility_is_the_matrix_of_divergences():
    p = np.random.default_rng(0).uniform(0.01, 0.99, 9)
    divergence = p[:, None] * np.log(p[:, None] / p) + (1 - p[:, None]) * np.log((1 - p[:, None]) / (1 - p))
    np.testing.assert_allclose(
        Utility(p, 2.0).times(np.eye(9)), divergence + divergence.T + np.diag(2 * entropy(p)), atol=1e-12
    )


@pytest.mark.parametrize("estimator", ESTIMATORS.entries)
@pytest.mark.parametrize("strategy", STRATEGIES.entries)
def test_every_strategy_learns_with_every_estimator(strategy, estimator):
    selection = {"name": strategy, "initial": 40, "batch": 25, "pool": 1500}
    result = learn(ball, selection=selection, estimator=estimator, budget=100)
    points = result.samples["points"]
    assert len(np.unique(points, axis=0)) == result.summary["calls"] == 100
    assert result.set.domain.covers(points).all()
    assert set_error(result.set, ball, 5000) < (0.3 if strategy == "random" or estimator == "forest" else 0.12)
    assert not result.inner.contains(points[~ball(points)]).any()


@pytest.mark.parametrize(
    "selection",
    [
        *({"name": name} for name in STRATEGIES.entries),
        *({"name": "submodular", "optimizer": name} for name in ("stochastic", "distributed")),
        *({"name": "submodular", "sampling": name} for name in ("sobol", "grid", "random")),
        {"name": "submodular", "diversity": "kl"},
    ],
    ids=str,
)
def test_the_seed_alone_decides_the_samples_and_active_ones_lie_near_the_boundary(selection):
    settings = {"selection": selection | {"initial": 40, "batch": 20, "pool": 2000}, "budget": 80, "estimator": "gp"}
    first, again, other = (learn(ball, seed=seed, **settings).samples["points"] for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    gap = np.median(np.abs(np.linalg.norm(first[40:] - 0.1, axis=1) - 0.7))
    assert (gap < 0.1) == (selection["name"] != "random")


@pytest.mark.parametrize("estimator", ["gp", "svm", "forest", "mlp"])
def test_a_higher_cost_gives_a_more_cautious_inner_set(estimator):
    def blurred(x):
        return ball(x + 0.1 * np.sin(1e4 * x))

    result = learn(blurred, selection="random", estimator={"name": estimator, "inner": "cost", "cost": 30}, budget=400)
    assert 0.3 * result.summary["volume"] < result.summary["inner_volume"] < 0.97 * result.summary["volume"]
