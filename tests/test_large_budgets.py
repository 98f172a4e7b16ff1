"""Accuracy and cost of the backward learner with more samples than an exact Gaussian process can hold."""

import tracemalloc

import numpy as np
import pytest
from problems import ball, learn, set_error
from scipy.spatial import KDTree

from reachlearn.backward.estimators import gp, svm
from reachlearn.backward.estimators.base import Estimator, EstimatorOptions
from reachlearn.backward.estimators.forest import RandomForest
from reachlearn.backward.estimators.margins import MarginRegression
from reachlearn.backward.model import Model, Samples
from reachlearn.backward.strategies.base import Knowledge, SelectionOptions, Setting
from reachlearn.backward.strategies.boundary import Boundary
from reachlearn.backward.survey import survey
from reachlearn.sets import Domain

DOMAIN = Domain(["a", "b"], -np.ones(2), np.ones(2), np.zeros(2, bool))


def compute_margin(x):
    return 0.65 - np.linalg.norm(x - 0.1, axis=1) + 0.2 * np.sin(3 * x[:, 0]) * x[:, 1]


def is_inside(x):
    return compute_margin(x) >= 0


def create_samples(points, margins):
    return Samples(points, np.where(margins >= 0, 1, -1).astype(np.int8), margins, [None] * len(points))


def create_disc_model(name="disc", radius=0.7):
    return Model(name, DOMAIN, lambda x: radius - np.linalg.norm(x - 0.1, axis=1), spread=1e-3)


def compute_model_error(model):
    points = DOMAIN.uniform(np.random.default_rng(99), 50_000)
    return ((model.score(points) >= 0) != is_inside(points)).sum() / is_inside(points).sum()


@pytest.fixture
def low_site_limit(monkeypatch):
    monkeypatch.setattr(gp, "MOST_SITES", 150)
    monkeypatch.setattr(gp, "MAX_INDUCING_POINTS", 150, raising=False)


@pytest.mark.parametrize(
    ("oracle", "max_error"),
    [
        pytest.param(is_inside, 5e-4, id="exact labels"),
        pytest.param(lambda x, rng: is_inside(x) ^ (rng.random(len(x)) < 0.05), 5e-3, id="flipped labels"),
        pytest.param(lambda x, rng: compute_margin(x) >= rng.normal(0, 0.02, len(x)), 0.02, id="noisy boundary"),
    ],
)
def test_set_error_stays_small_at_ten_times_the_site_limit(low_site_limit, oracle, max_error):
    assert set_error(learn(oracle, budget=1500).set, is_inside, 30_000) < max_error


def test_noisy_initial_batch_beyond_the_real_site_limit_is_used_in_full():
    def oracle(x, rng):
        return is_inside(x) ^ (rng.random(len(x)) < 0.1)

    result = learn(oracle, budget=8000, selection={"initial": 8000})
    assert set_error(result.set, is_inside, 20_000) < 0.015


@pytest.mark.parametrize("estimator", [gp.Gp, MarginRegression])
def test_row_order_of_a_large_table_does_not_matter(low_site_limit, estimator):
    rng = np.random.default_rng(0)
    points = DOMAIN.uniform(rng, 4000)
    points = points[np.argsort(points[:, 0])]
    model = estimator(EstimatorOptions(), DOMAIN).fit(create_samples(points, compute_margin(points)), rng)
    assert compute_model_error(model) < (0.01 if estimator is gp.Gp else 5e-4)


def test_sparse_posterior_matches_closed_form_fitc():
    from reachlearn.backward.estimators.covariance import Covariance
    from reachlearn.backward.estimators.sparse import SparsePosterior

    rng, kernel = np.random.default_rng(0), Covariance.initial(2, 0.0)
    x, targets, noise = DOMAIN.uniform(rng, 60), rng.normal(size=60), rng.uniform(0.1, 1, 60)
    prior = SparsePosterior.create_prior(kernel, np.vstack([x, x]), 15, 0.0)
    projection, sites = prior.project_points(x), (1 / noise, targets / noise)
    posterior = prior.add_sites(x, 3 / noise, noise).replace_sites(projection, (3 / noise, noise), sites)

    cross = kernel(x, prior.x)
    interpolation = np.linalg.solve(kernel(prior.x, prior.x), cross.T)
    gram = cross @ interpolation
    np.fill_diagonal(gram, kernel.diagonal(x) + noise)
    inverse = np.linalg.inv(gram)
    mean, variance = posterior.compute_cavities(projection, *sites)
    np.testing.assert_allclose(posterior.weights, interpolation @ inverse @ targets, atol=1e-7)
    np.testing.assert_allclose(mean, targets - inverse @ targets / inverse.diagonal(), atol=1e-8)
    np.testing.assert_allclose(variance, 1 / inverse.diagonal() - noise, atol=1e-8)


def test_svm_trains_on_a_bounded_subset_that_beats_a_random_one(monkeypatch):
    rng, row_counts, train = np.random.default_rng(0), [], svm._train
    monkeypatch.setattr(svm, "_MAX_TRAINING_ROWS", 300, raising=False)
    monkeypatch.setattr(svm, "_train", lambda setting, x, signs: row_counts.append(len(x)) or train(setting, x, signs))
    points, options = DOMAIN.uniform(rng, 5000), svm.SvmOptions(kernel="rbf", C=1000, gamma=2)
    small, large = (
        svm.Svm(options, DOMAIN).fit(create_samples(x, compute_margin(x)), rng) for x in (points[:300], points)
    )
    assert max(row_counts) == 300
    assert compute_model_error(large) < compute_model_error(small) / 2


def test_reservoir_is_uniform_over_all_batches():
    from reachlearn.backward.subsets import sample_reservoir

    rng, stored = np.random.default_rng(0), np.arange(2000)
    for seen_count, new_count in [(2000, 6000), (8000, 500), (8500, 11_500)]:
        rows = sample_reservoir(len(stored), seen_count, new_count, 2000, rng)
        stored = np.r_[stored, seen_count : seen_count + new_count][rows]
    assert len(np.unique(stored)) == 2000
    np.testing.assert_allclose(np.bincount(stored // 2000), 200, atol=50)


def test_small_batches_do_not_cause_a_refit_each(monkeypatch):
    sample_counts = []
    monkeypatch.setattr(
        RandomForest, "fit", lambda self, samples, rng: sample_counts.append(len(samples)) or create_disc_model()
    )
    learn(ball, budget=6000, estimator="forest", selection={"name": "random", "initial": 3000, "batch": 20})
    assert sample_counts[:3] == [3000, 3020, 3040]  # a large first batch does not delay the next fits
    assert len(sample_counts) < 60
    assert sample_counts[-1] > 0.95 * 6000


def test_diverged_refit_is_not_adopted(monkeypatch):
    monkeypatch.setattr(
        RandomForest, "fit", lambda self, samples, rng: create_disc_model(radius=0.7 if len(samples) < 2000 else 1.0)
    )
    result = learn(ball, budget=3000, estimator="forest", selection={"name": "random", "initial": 1000})
    assert set_error(result.set, ball) == 0


def test_samples_on_the_boundary_do_not_hide_a_worse_final_fit():
    class InflatingEstimator(Estimator):
        def fit_final(self, model, samples, rng):
            return create_disc_model(radius=0.73)

    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 50_000)
    points = np.vstack([DOMAIN.uniform(rng, 1000), 0.1 + 0.7 * np.column_stack([np.cos(angles), np.sin(angles)])])
    model = create_disc_model(radius=0.7 - 1e-9)
    samples = create_samples(points, np.r_[model.score(points[:1000]), np.resize([1.0, -1.0], len(angles))])
    assert InflatingEstimator(EstimatorOptions(), DOMAIN).polish(model, samples, rng) is model


def test_interpolating_model_gives_way_to_one_with_fewer_errors():
    from reachlearn.backward.refits import select_model

    rng, refit = np.random.default_rng(0), create_disc_model()
    points = DOMAIN.uniform(rng, 4000)
    samples = create_samples(points, refit.score(points) * rng.choice([1, -1], 4000, p=[0.95, 0.05]))
    scores = np.r_[10 * samples.signs[:2000], rng.uniform(-1, 1, 2000)]
    assert select_model(Model("disc", DOMAIN, lambda x: scores), refit, samples) is refit


def test_large_batch_is_spread_along_the_boundary_in_bounded_memory():
    rng, model = np.random.default_rng(0), create_disc_model()
    model.spread = 1e-5
    points = DOMAIN.uniform(rng, 6000)
    samples = create_samples(points, model.score(points))
    known = Knowledge(samples, model, survey(model, samples, rng))
    tracemalloc.start()
    batch = Boundary(SelectionOptions(), Setting(DOMAIN, 0)).propose(known, 1000, rng)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    on_boundary = batch[np.abs(model.score(batch)) < 1e-3]
    assert len(np.unique(batch, axis=0)) == 1000 < 2.5 * len(on_boundary)
    assert KDTree(on_boundary).query(on_boundary, [3])[0].max() < 0.05
    assert peak_bytes < 50e6
