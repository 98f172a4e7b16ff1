"""A stated guarantee rests on independent samples, says what was tested, and contradicts no known result."""

import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import CONFIGS, cli, write

import reachlearn
from reachlearn.report.text import guarantee_sentence, summary_text

SEED_COUNT = int(os.environ.get("GUARANTEE_SEED_COUNT", "10"))
SQUARE = {"domain": {"a": [-2, 2], "b": [-2, 2]}}


def label_disc(x):
    return np.square(x).sum(1) <= 1


def label_disc_or_crash(x):
    """Gives NaN at a fixed, scattered 15% of the points."""
    return np.where((x[:, 0] * 7919 + x[:, -1] * 104_729) % 1 < 0.15, np.nan, label_disc(x))


def create_config(oracle, **settings):
    return {"oracle": {"python": oracle, "batch": True}, "backward": SQUARE, "workers": 0, **settings}


def compute_true_risk(result, oracle):
    return np.mean(oracle(result.inner.sample(4000, np.random.default_rng(99))) != 1)


def get_known_failures(result):
    return result.samples["points"][result.samples["labels"] != 1]


def run_once(config):
    return reachlearn.run({**config, "budget": 120}, False)


def run_with_reuse(config):
    reachlearn.run({**config, "budget": 120}, "first.h5", force=True)
    return reachlearn.run({**config, "budget": 120, "selection": {"initial": "first.h5", "batch": 30}}, False)


def run_with_extension(config):
    config = {**config, "budget": 120}
    reachlearn.run(config, "first.h5", force=True)
    return reachlearn.resume("first.h5", budget=200, config=config)


@pytest.mark.parametrize("run", [run_once, run_with_reuse, run_with_extension])
def test_claimed_risk_holds_at_its_confidence(run):
    """The oracle crashes, so the bound is tight. Set GUARANTEE_SEED_COUNT=200 for the full test."""
    settings = {"guarantee": {"confidence": 0.8, "samples": 60}, "selection": {"initial": 30, "batch": 60}}
    interval, violation_count = {"domain": {"a": [-2, 2]}}, 0
    for seed in range(SEED_COUNT):
        result = run(create_config(label_disc_or_crash, seed=seed, estimator="gp", backward=interval, **settings))
        violation_count += compute_true_risk(result, label_disc_or_crash) > result.summary["risk"]
        assert result.summary["risk"] < 0.5
        assert not result.inner.contains(get_known_failures(result)).any()
    print(f"{run.__name__}: the true risk exceeds the claim on {violation_count} of {SEED_COUNT} seeds")
    assert violation_count <= stats.binom.ppf(0.99, SEED_COUNT, 0.2)


@pytest.mark.parametrize("source", ["first.h5", "first-samples.csv"])
def test_reused_results_share_no_point_with_the_verification(source):
    reachlearn.export(reachlearn.run(create_config(label_disc, budget=200), "first.h5"), "csv", "first.csv")
    samples = reachlearn.run(create_config(label_disc, budget=400, selection={"initial": source}), False).samples
    assert (samples["role"] == "check").sum() == 120
    assert len(np.unique(samples["points"], axis=0)) == 600


def compute_cut_in_margin(x):
    speed, closing, gap, width, friction, latency, vehicle, _ = x.T
    delay = np.array([0, 0.1, 0.4])[np.minimum(vehicle, 2).astype(int)]
    braking = np.minimum(9.81 * friction, 9 - 0.05 * speed)
    return gap - closing * (0.4 / width + latency + delay) - closing**2 / (2 * braking)


@pytest.mark.parametrize("guarantee", [{}, {"risk": 0.1}])
def test_inner_set_holds_no_observed_failure(guarantee):
    ranges = [[15, 35], [0, 8], [8, 60], [0.5, 2], [0.4, 1], [0.1, 0.5], [0, 3], [0, 1]]
    config = {
        "oracle": {"python": compute_cut_in_margin, "batch": True, "returns": "margin"},
        "backward": {"domain": {f"x{index}": bounds for index, bounds in enumerate(ranges)}},
    }
    result = reachlearn.run({**config, "budget": 400, "workers": 0, "guarantee": guarantee}, False)
    failures = get_known_failures(result)
    assert len(failures) > 20
    assert not result.inner.contains(failures).any()
    assert compute_true_risk(result, lambda x: compute_cut_in_margin(x) >= 0) <= result.summary["risk"] <= 0.1


def test_removing_failures_from_a_verified_set_raises_its_bound():
    result = run_once(create_config(label_disc_or_crash, estimator="gp"))
    failure_count, sample_count = result.summary["check_failures"], result.summary["check_samples"]
    bound_of_whole_set = stats.beta.ppf(0.99, failure_count + 1, sample_count - failure_count)
    assert 1.001 < result.summary["risk"] / bound_of_whole_set <= 1 / 0.9 + 1e-6


def test_requested_risk_is_certified_despite_scattered_failures():
    config = create_config(label_disc_or_crash, estimator="gp", budget=600, guarantee={"risk": 0.3, "samples": 400})
    result = reachlearn.run(config, False)
    assert (result.summary["status"], result.summary["risk"]) == ("done", 0.3)
    assert not result.inner.contains(get_known_failures(result)).any()


@pytest.mark.parametrize("role", ["learn", "check"])
def test_corrected_labels_leave_the_inner_set(role):
    result = reachlearn.run({"oracle": "manual", "backward": SQUARE, "budget": 60, "selection": {"batch": 20}}, "m.h5")
    while pending := reachlearn.ask("m.h5"):
        result = reachlearn.tell("m.h5", {index: point @ point <= 2 for index, point in pending.items()})
    points = result.samples["points"]
    indexes = np.flatnonzero(result.inner.contains(points) & (result.samples["role"] == role))[:2]
    corrected = reachlearn.tell("m.h5", dict.fromkeys(indexes, False))
    assert corrected.inner.contains(points[indexes]).tolist() == [False, False]
    assert corrected.set.contains(corrected.inner.sample(2000, np.random.default_rng(0))).all()
    if corrected.inner.threshold == result.inner.threshold:  # a subset; the tested risk was 1% below the stated one
        kept_fraction = corrected.inner.volume() / result.inner.volume()
        assert corrected.summary["risk"] * kept_fraction >= 0.99 * result.summary["risk"]


def test_forward_claim_counts_only_the_runs_that_reach_the_set():
    system = {"next": {"x": "x + v"}, "parameters": {"v": [0.5, 1.5]}}
    forward = {"initial": {"x": [0, 0.1]}, "steps": 10, "at": "last", "target": "x >= 6", "reach": "any"}
    result = reachlearn.run({"system": system, "forward": forward, "budget": 120}, False)
    final_states = result.samples["trajectories"][result.samples["role"] == "check", -1, 0]
    count = np.isfinite(final_states).sum()
    assert result.summary["check_samples"] == count < 20
    assert result.summary["risk"] == pytest.approx(1 - 0.01 ** (1 / count), rel=1e-5)
    sentence = guarantee_sentence(result.summary)
    assert "a new run that reaches step 10 is outside the set at step 10 (10 s)" in sentence
    assert f"(0 of {count} fresh samples did; {60 - count} more ended before that step)" in sentence


def test_claims_about_a_recording_name_their_samples_and_horizon():
    last_only = reachlearn.run(CONFIGS / "recorded.yaml", False, overrides={"forward.at": "last"})
    runs = last_only.samples["trajectories"][last_only.samples["role"] == "check"]
    assert last_only.summary["check_samples"] == np.isfinite(runs[:, -1, 0]).sum() < 60
    tube = reachlearn.run(CONFIGS / "recorded.yaml", False)
    assert f"only {np.isfinite(runs[:, tube.steps[-1], 0]).sum()} reached the last set" in guarantee_sentence(
        tube.summary
    )


def test_backward_claim_names_its_horizon():
    config = {
        "system": {"derivative": {"x": "-x"}},
        "backward": {"domain": {"x": [0, 9]}, "time": 2, "target": "x < 1"},
    }
    summary = reachlearn.run({**config, "budget": 40, "estimator": "gp"}, False).summary
    assert "fails, over a horizon of 2 s," in guarantee_sentence(summary)


@pytest.mark.parametrize(("horizon", "short_count"), [(None, 0), (2, 0), (4, 20), (100, 90)])
def test_recordings_support_no_violation_claim_beyond_their_length(horizon, short_count):
    rows = [f"{run},{t},{np.sin(run + t):.4f}\n" for run in range(90) for t in range(3 + run % 9)]
    write("log.csv", "run,t,x\n" + "".join(rows))
    forward = {"constraints": "x <= 2", "time": horizon}
    summary = reachlearn.run({"system": {"recorded": "log.csv"}, "forward": forward}, False).summary
    if short_count == 90:
        assert summary["violation_risk"] is None
        assert "no bound" in summary_text(summary)
    else:
        assert summary["violation_risk"] == pytest.approx(stats.beta.ppf(0.99, short_count + 1, 90 - short_count))
        assert (f"over {horizon} s" if horizon else "each until it ends") in " ".join(summary_text(summary).split())


GENERATORS = {
    "Generator": ("rng = np.random.default_rng(42)", "rng.normal()"),
    "RandomState": ("rng = np.random.RandomState(42)", "rng.normal()"),
    "Random": ("import random; rng = random.Random(42)", "rng.gauss()"),
    "bound method": ("draw = np.random.default_rng(42).normal", "draw()"),
    "cached": ("import functools; get = functools.cache(lambda: np.random.default_rng(42))", "get().normal()"),
    "sibling module": ("import wind", "wind.gusts['rng'].normal()"),
}


def write_random_walk(setup, draw, **settings):
    write("wind.py", "import numpy as np\ngusts = {'rng': np.random.default_rng(42)}")
    write("walk.py", f"import numpy as np\n{setup}\ndef run(x): return [x, x + {draw}]\ndef step(x): return x + {draw}")
    system = {"states": ["x"], "trajectory": "walk.py:run"}
    forward = {"initial": {"x": 0}, "steps": 1, "at": "last", "target": "x <= 2"}
    return {"system": system, "forward": forward, "budget": 100, "estimator": "box", "workers": 0, **settings}


def count_distinct_trajectories(result):
    return len(np.unique(result.samples["trajectories"], axis=0))


@pytest.mark.parametrize("name", GENERATORS)
def test_module_generator_is_not_replayed_by_an_extension(name):
    reachlearn.run(write_random_walk(*GENERATORS[name], workers=int(name == "Generator")), "walk.h5")
    result = reachlearn.resume("walk.h5", budget=200)
    assert result.summary["status"] == "done"
    assert count_distinct_trajectories(result) == 200 - (name == "cached")  # its first use precedes its seeding


@pytest.mark.parametrize("system", [{"trajectory": "walk.py:run"}, {"next": "walk.py:step"}])
def test_module_generator_is_not_replayed_by_workers(system):
    config = write_random_walk(*GENERATORS["Generator"], budget=200) | {"system": {"states": ["x"], **system}}
    serial, parallel = (reachlearn.run({**config, "workers": count}, False) for count in (0, 4))
    assert count_distinct_trajectories(parallel) == 200
    np.testing.assert_array_equal(parallel.samples["trajectories"], serial.samples["trajectories"])


def test_replayed_generator_that_cannot_be_seeded_certifies_nothing():
    setup = "import ctypes; libc = ctypes.CDLL(None); libc.srand(42)"
    config = write_random_walk(setup, "libc.rand() / 2**31")
    assert reachlearn.run(config, "walk.h5").summary["status"] == "done"
    summary = reachlearn.resume("walk.h5", budget=200).summary
    assert (summary["status"], summary["risk"], summary["violation_risk"]) == ("uncertified", None, None)
    assert "repeat in a fixed order" in " ".join(summary["notes"])


def test_independent_discrete_noise_is_certified():
    result = reachlearn.run(write_random_walk("", "np.random.choice([-1, 0, 1])", budget=200), False)
    assert (result.summary["status"], count_distinct_trajectories(result)) == ("done", 3)


@given(st.integers(0, 2**32), st.integers(2, 3000), st.sampled_from([2, 5, 60, 10**6]), st.floats(0, 1))
def test_independent_draws_are_never_taken_for_a_replay(seed, count, value_count, atom_probability):
    from reachlearn.experiment.independence import has_periodic_repeats

    rng = np.random.default_rng(seed)
    assert not has_periodic_repeats(rng.integers(value_count, size=count) * (rng.random(count) > atom_probability))


@pytest.mark.parametrize("worker_count", [2, 4, 16])
def test_generator_that_each_worker_restarts_is_detected(worker_count):
    from reachlearn.experiment.independence import has_periodic_repeats

    rng, finish_times, call_counts, draws = random.Random(0), [0.0] * worker_count, [0] * worker_count, []
    for _ in range(200):
        worker = finish_times.index(min(finish_times))
        finish_times[worker] += rng.uniform(0.8, 1.2)
        call_counts[worker] += 1
        draws.append(call_counts[worker])
    assert has_periodic_repeats(np.array(draws))


def test_table_evaluation_uses_held_out_rows_only():
    shutil.copy(CONFIGS / "stops.csv", ".")
    config = {"oracle": {"table": "stops.csv"}, "backward": {"domain": {"distance": [0, 80], "speed": [0, 30]}}}
    write("table.yaml", str({**config, "budget": 400, "estimator": "gp", "evaluation": {"samples": 100}}))
    result = reachlearn.run("table.yaml", "table.h5")
    reference = set(map(tuple, result.read_table("reference", 0)["points"]))
    assert len(reference) == 100
    assert reference.isdisjoint(map(tuple, result.samples["points"]))
    assert "a random row of the table in the inner set" in " ".join(cli("show", Path("table.h5")).stdout.split())


def test_extension_of_a_table_run_keeps_its_verification_rows_held_out():
    rows = np.random.default_rng(0).uniform(-2, 2, (800, 2))
    np.savetxt("past.csv", np.c_[rows, label_disc(rows)], delimiter=",", header="a,b,label", comments="")
    config = {"oracle": {"table": "past.csv"}, "backward": SQUARE, "budget": 200, "estimator": "gp"}
    first_risk = reachlearn.run({**config, "selection": {"batch": 60}}, "table.h5").summary["risk"]
    result = reachlearn.resume("table.h5", budget=400)
    points, is_check = result.samples["points"], result.samples["role"] == "check"
    assert set(map(tuple, points[is_check])).isdisjoint(map(tuple, points[~is_check]))
    assert np.mean(~label_disc(rows[result.inner.contains(rows)])) <= result.summary["risk"] <= 1.2 * first_risk
