"""Forward estimators: the paper's against its equations, and all of them against one contract."""

import math

import casadi
import numpy as np
import pytest
from scipy import stats
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from support import CONFIGS

import reachlearn
from reachlearn.arrays import grid, wrap
from reachlearn.forward import ESTIMATORS

every_estimator = pytest.mark.parametrize("estimator", list(ESTIMATORS.entries))
RISK = 0.1


def learn(law, estimator, size=2, budget=600, angles=(), output=False, **settings):
    """The set of `law`, which maps rows of uniform numbers to rows of states, through a whole run."""
    names = [f"x{index}" for index in range(size)]
    config = {
        "system": {
            "states": names,
            "angles": list(angles),
            "trajectory": lambda x: np.stack([x, law(x)], 1),
            "batch": True,
        },
        "forward": {"initial": {name: [0, 1] for name in names}, "steps": 1, "at": "last"},
        "estimator": estimator,
        "budget": budget,
        "guarantee": {"risk": RISK},
        "workers": 0,
    }
    return reachlearn.run(config | settings, output)


def fresh(law, size=2, count=4000):
    return law(np.random.default_rng(99).random((count, size)))


def ends(result):
    return result.samples["trajectories"][:, -1]


def ring(u, inner=0.7):
    radius = np.sqrt(inner**2 + (1 - inner**2) * u[:, 0])
    return radius[:, None] * np.column_stack([np.cos(2 * np.pi * u[:, 1]), np.sin(2 * np.pi * u[:, 1])])


def disc(u):
    return ring(u, 0)


def clusters(u):
    return np.column_stack([u[:, 0] + 4 * np.floor(3 * u[:, 0]), u[:, 1] + 6 * (np.floor(3 * u[:, 0]) == 1)])


def equation_8(samples, points, sigma, regularization, function="abel"):
    def kernel(left, right):
        distances = cdist(left, right) / sigma
        return np.exp(-distances if function == "abel" else -(distances**2) / 2)

    features = kernel(samples, points)
    matrix = kernel(samples, samples) + len(samples) * regularization * np.eye(len(samples))
    return (features * np.linalg.solve(matrix, features)).sum(0)


@pytest.mark.parametrize("options", [{}, {"lambda": 1e-5}, {"function": "gaussian"}, {"sigma": 0.5}])
def test_the_kernel_score_is_equation_8_with_rule_11(options):
    options = {"name": "kernel", "sigma": 0.1, **options}
    result = learn(lambda u: 50 + ring(u), options, budget=150, guarantee="none")
    samples, points = ends(result), 50 + grid(np.full(2, -1.2), np.full(2, 1.2), 40)
    arguments = options["sigma"], options.get("lambda", 1 / 150), options.get("function", "abel")
    least = equation_8(samples, samples, *arguments).min()
    expected = np.log(equation_8(samples, points, *arguments) / least)
    assert result.set.score(points) == pytest.approx(expected, abs=1e-4)
    assert result.set.contains(samples).all()
    assert result.summary["risk"] is None


@pytest.mark.parametrize("name", ["cwh", "tora", "tora-noisy", "quadrotor", "quadrotor-noisy"])
def test_the_papers_configs_follow_its_equations_at_each_step(name):
    result = reachlearn.run(CONFIGS / f"{name}.yaml", False)
    runs = result.samples["trajectories"]
    assert result.steps == list(range(runs.shape[1]))
    for step in (1, result.steps[-1]):
        samples = runs[:, step]
        points = samples + np.random.default_rng(0).normal(0, 0.01, samples.shape)
        values = equation_8(samples, np.vstack([samples, points]), 0.1, 1 / len(samples))
        expected = np.log(values[len(samples) :] / values[: len(samples)].min())
        assert result.at(step).score(points) == pytest.approx(expected, abs=1e-4)
    assert all(result.at(step).contains(runs[:, step]).all() for step in result.steps)


def test_cross_validation_finds_a_sigma_as_good_as_any_by_hand():
    def law(u):
        return 1000 * clusters(u)

    volumes = [learn(law, {"name": "kernel", "sigma": sigma}).set.volume() for sigma in (30, 300, 3000, 30_000)]
    assert learn(law, {"name": "kernel", "sigma": "cv"}).set.volume() < 1.25 * min(volumes)


def test_a_low_rank_factor_approaches_the_exact_score():
    points, errors = fresh(disc, count=300), []
    for rank in (30, 400):
        options = {"name": "kernel", "sigma": 0.5, "function": "gaussian", "rank": rank}
        result = learn(disc, options, budget=800, guarantee="none")
        found = np.exp(-result.set.shape(result.set.frame.whiten(points)))
        errors.append(np.abs(found - equation_8(ends(result), points, 0.5, 1 / 800, "gaussian")).max())
        assert len(result.set.shape.centres) == rank
    assert errors[1] < 1e-4 < errors[0] < 0.2


def test_many_samples_get_a_low_rank_factor_that_keeps_the_hole():
    found = learn(ring, {"name": "kernel", "sigma": 0.2, "rank": 300}, budget=24_000).set
    assert found.volume() == pytest.approx(np.pi * 0.51, rel=0.1)
    assert not found.contains([0, 0])[0]


def test_the_hausdorff_distance_to_the_support_shrinks():
    points = grid(np.full(2, -1.5), np.full(2, 1.5), 101)
    truth = points[np.abs(np.hypot(*points.T) - 0.85) <= 0.15]
    distances = []
    for budget in (30, 150, 800):
        found = learn(ring, {"name": "kernel", "sigma": 0.3}, budget=budget, guarantee="none").set
        inside = points[found.contains(points)]
        distances.append(max(KDTree(truth).query(inside)[0].max(), KDTree(inside).query(truth)[0].max()))
    assert distances[0] > distances[1] > distances[2]
    assert distances[2] <= 0.07


@every_estimator
def test_units_change_no_answer(estimator):
    scale, shift = np.array([1e-6, 1e5]), np.array([3e-5, -2e7])
    plain, scaled = (learn(law, estimator).set for law in (ring, lambda u: ring(u) * scale + shift))
    points = grid(np.full(2, -1.3), np.full(2, 1.3), 50)
    assert np.mean(plain.contains(points) != scaled.contains(points * scale + shift)) < 0.002
    assert scaled.volume() == pytest.approx(plain.volume() * scale.prod(), rel=0.03)


@every_estimator
def test_the_volume_is_what_a_grid_counts_and_the_file_gives_the_same_set(estimator):
    found = learn(clusters, estimator, output="set.h5").set
    low, high = np.array([-6.0, -8.0]), np.array([15.0, 13.0])
    points = low + (high - low) * np.random.default_rng(0).random((100_000, 2))
    inside = found.contains(points)
    counted = np.prod(high - low) * inside.mean()
    error = math.hypot(found.volume().error, counted / math.sqrt(inside.sum()))
    assert found.volume() == pytest.approx(counted, abs=4 * error)
    assert found.volume().error < 0.03 * counted
    assert found.contains(fresh(clusters)).mean() > 1 - RISK
    if estimator in ("auto", "kernel", "christoffel", "neighbors", "mixture"):
        assert counted < 2  # the clusters have area 1 in all
    loaded = reachlearn.load("set.h5").set
    assert np.array_equal(loaded.score(points[:500]), found.score(points[:500]))
    assert loaded.volume() == found.volume()
    point = casadi.SX.sym("x", 2)
    formula = casadi.Function("score", [point], [loaded.symbolic(point)])
    near = fresh(clusters, count=5) + 0.2
    assert [float(formula(row)) for row in near] == pytest.approx(found.score(near), rel=1e-3, abs=1e-3)


@every_estimator
def test_a_uniform_disc_has_the_area_that_it_covers(estimator):
    found = learn(disc, estimator, budget=1000).set
    least = np.pi * found.contains(fresh(disc)).mean()
    assert 0.98 * least < found.volume() < (1.3 if estimator in ("box", "neighbors") else 1.12) * least


@every_estimator
def test_flat_samples_give_a_flat_set(estimator):
    def law(u):  # a disc in a tilted plane, and a state that never moves
        x, y = disc(u).T
        return np.column_stack([x, y, x + y + 5, np.full(len(u), 0.3)])

    result = learn(law, estimator, size=4)
    found, points = result.set, fresh(law, 4)
    assert found.contains(points).mean() > 1 - RISK
    assert not found.contains(points + np.array([0, 0, 1e-5, 0])).any()
    assert not found.contains(points + np.array([0, 0, 0, 1e-5])).any()
    assert (found.volume(), found.volume().dimensions, result.summary["volume_dimensions"]) == (0, 2, 2)
    assert found.volume().own == pytest.approx(np.pi * math.sqrt(3), rel=0.25)


@every_estimator
@pytest.mark.parametrize("thickness", [1e-7, 2e-10, 1e-13])
def test_nearly_flat_samples_are_kept_in_a_thin_set(estimator, thickness):
    def law(u):
        return np.column_stack([u[:, 0], 2 * u[:, 0] + thickness * u[:, 1]])

    found = learn(law, estimator, budget=300).set
    assert found.contains(fresh(law)).mean() > 1 - RISK
    assert not found.contains(fresh(law) + np.array([0, 1e-6])).any()
    assert found.volume() < 2 * thickness


def test_a_set_too_thin_to_hit_is_found_and_measured():
    found = learn(lambda u: ring(u, 1 - 1e-6), "auto").set
    turns, radii = np.linspace(0, 2 * np.pi, 200), np.linspace(1 - 1e-5, 1 + 1e-5, 1000)
    points = (radii[:, None] * np.exp(1j * turns)).ravel()
    area = 2 * np.pi * 2e-5 * found.contains(np.column_stack([points.real, points.imag])).mean()
    assert area == pytest.approx(2 * np.pi * 1e-6, rel=0.25)
    assert found.volume() == pytest.approx(area, abs=4 * found.volume().error)
    assert found.volume().error < 0.1 * area
    assert found.contains(found.points(np.random.default_rng(0), 2000)).mean() > 0.99


@every_estimator
def test_one_point_gives_that_point(estimator):
    found = learn(lambda u: 0 * u + np.array([0, 7.1]), estimator, budget=100).set
    assert found.contains([[0, 7.1], [1e-6, 7.1], [0, 7.101]]).tolist() == [True, False, False]
    assert found.volume() == 0


@every_estimator
def test_states_with_few_values_are_inside_however_they_are_asked(estimator):
    def law(u):
        return np.floor(u * [2, 3]) * [0.37, 1.9] + 0.1

    found, values = learn(law, estimator, budget=300).set, np.unique(fresh(law), axis=0)
    assert found.contains(values).all()
    assert all(found.contains(value)[0] for value in values)


@every_estimator
def test_an_angle_across_the_cut_is_one_arc(estimator):
    def law(u):
        return disc(u) * [0.3, 1] + [np.pi, 0]

    found = learn(law, estimator, angles=["x0"]).set
    assert found.volume() == pytest.approx(0.3 * np.pi, rel=0.25)
    assert found.contains([[np.pi, 0], [-np.pi, 0], [5 * np.pi + 0.01, 0], [0, 0]]).tolist() == [True] * 3 + [False]
    assert found.contains(np.column_stack([wrap(fresh(law)[:, 0]), fresh(law)[:, 1]])).mean() > 1 - RISK


@every_estimator
def test_an_angle_all_round_counts_one_turn(estimator):
    found = learn(lambda u: u * [2 * np.pi, 1], estimator, angles=["x0"]).set
    points = grid(np.array([-np.pi, -1]), np.array([np.pi, 2]), 150)
    assert found.volume() == pytest.approx(6 * np.pi * found.contains(points).mean(), rel=0.04)


@every_estimator
def test_twelve_dimensions(estimator):
    mixing = np.random.default_rng(0).normal(size=(12, 12)) * np.logspace(-3, 3, 12)

    def law(u):
        return stats.norm.ppf(u) @ mixing

    if estimator == "hull":
        with pytest.raises(reachlearn.InputError, match="6 dimensions"):
            learn(law, estimator, size=12)
        return
    found = learn(law, estimator, size=12, budget=1200).set
    covered = found.contains(fresh(law, 12)).mean()
    least = (np.pi * stats.chi2.ppf(covered, 12)) ** 6 / math.factorial(6) * abs(np.linalg.det(mixing))
    assert covered > 1 - RISK
    assert 0.85 * least < found.volume() < {"auto": 1.5, "ellipsoid": 1.5, "box": 50}.get(estimator, 10) * least
    assert found.volume().error < 0.1 * found.volume()


@every_estimator
@pytest.mark.parametrize("guarantee", ["none", {}])
def test_one_state_and_a_handful_of_runs(estimator, guarantee):
    result = learn(lambda u: 3 * u, estimator, size=1, budget=12, guarantee=guarantee)
    assert result.set.contains(ends(result)[6:]).all()
    assert 0 < result.set.volume() < 15


def test_auto_is_about_as_small_as_the_best_single_estimator():
    for law in (ring, lambda u: u @ [[1, 2], [0, 1]]):
        volumes = {name: learn(law, name, budget=1000).set.volume() for name in ESTIMATORS.entries}
        assert volumes["auto"] <= 1.15 * min(volumes.values())
