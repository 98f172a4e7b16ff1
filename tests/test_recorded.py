"""Recorded runs as the system."""

from pathlib import Path

import numpy as np
import pytest
from support import PUBLISHED, cli, cli_json, needs_published_data, write

import reachlearn


def spiral(start, times):
    """Rows of (x, y) from a start that is a complex number."""
    path = start * np.exp((-0.3 + 1j) * np.asarray(times))
    return np.column_stack([path.real, path.imag])


def starts(count, seed=0):
    return np.random.default_rng(seed).normal([1, 0], 0.1, (count, 2)) @ [1, 1j]


def table(header, rows, name="log.csv"):
    return str(write(name, "\n".join([header, *(",".join(map(str, row)) for row in rows)])))


def learn(file, forward=(), output=False, **system):
    config = {"system": {"recorded": str(file), **system}, "forward": dict(forward), "estimator": "ellipsoid"}
    return reachlearn.run(config, output)


def in_order(result):
    return result.samples["trajectories"][np.argsort(result.samples["points"][:, 0])]


@needs_published_data
@pytest.mark.parametrize("name", ["tora", "tora_noisy", "crazyflie", "crazyflie_noisy"])
def test_the_published_recordings(name):
    file = PUBLISHED / "recorded" / f"{name}.csv"
    result = reachlearn.run({"system": {"recorded": str(file)}, "forward": {}}, False)
    rows = np.loadtxt(file, delimiter=",", skiprows=1)
    runs = rows[:, 2:].reshape(50, -1, rows.shape[1] - 2)
    assert np.array_equal(in_order(result), runs)
    assert result.summary["risk"] == pytest.approx(1 - 0.01 ** (1 / 25), rel=1e-5)
    assert result.steps == list(range(runs.shape[1]))
    assert np.mean([result.at(step).contains(runs[:, step]) for step in result.steps], 0).min() > 0.5
    assert "independent" in " ".join(result.summary["notes"])


def test_jittered_times_extra_columns_and_shuffled_rows():
    rng, rows = np.random.default_rng(0), []
    for run, start in enumerate(starts(60)):
        times = np.r_[0, np.arange(1, 21) * 0.1 + rng.uniform(-0.02, 0.02, 20)]
        rows += [("ok", y, 1.7e9 + 100 * run + t, f"r{run}", x, 3) for t, (x, y) in zip(times, spiral(start, times))]
    file = table("mode,y,Time,Run,x,volts", [rows[index] for index in rng.permutation(len(rows))])
    result = learn(file, states=["x", "y"])
    assert result.metrics["times"] == pytest.approx(np.arange(21) * 0.1)
    for run in result.samples["trajectories"]:
        assert run[:-1] == pytest.approx(spiral(run[0] @ [1, 1j], np.arange(20) * 0.1), abs=0.003)
    assert learn(file).set.names == ["y", "x", "volts"]
    assert learn(file, {"time": 1}, states=["x"], period=0.25).steps == [0, 1, 2, 3, 4]


def unequal(count, seed=0):
    lengths = 3 + np.random.default_rng(seed).geometric(0.15, count)
    return [spiral(start, 0.1 * np.arange(length)) for start, length in zip(starts(count, seed), lengths)]


def table_of(runs):
    return table("run,step,x,y", ((run, step, *x) for run, rows in enumerate(runs) for step, x in enumerate(rows)))


@pytest.mark.parametrize("seed", range(5))
def test_the_few_longest_runs_do_not_inflate_every_set(seed):
    runs = unequal(300, seed)
    result = learn(table_of(runs))
    assert np.isfinite(in_order(result)[:, :, 0]).sum(1).tolist() == list(map(len, runs))
    assert 12 < result.steps[-1] < max(map(len, runs)) - 1
    assert "too few runs" in " ".join(result.summary["notes"])
    assert result.at(0).volume() < 2.5 * np.pi * 0.1**2 * 2 * np.log(150)
    new = unequal(300, 99)
    inside = np.ones(len(new), bool)
    for step in result.steps:
        going = [index for index, run in enumerate(new) if step < len(run)]
        inside[going] &= result.at(step).contains([new[index][step] for index in going])
    assert 1 - inside.mean() <= result.summary["risk"] + 0.01


def test_a_step_that_too_few_runs_reach_is_explained():
    with pytest.raises(reachlearn.RunError, match=r"too few runs.*enough up to step"):
        learn(table_of(unequal(100)), {"at": "last"})


def test_conditions_hold_until_each_run_ends():
    runs = unequal(80)
    result = learn(table_of(runs), {"constraints": ["x <= 1.1"], "target": "y >= 0.4"})
    assert result.summary["violations"] == sum(run[:, 0].max() > 1.1 or run[-1, 1] < 0.4 for run in runs)


def test_a_folder_with_a_file_per_run():
    Path("logs").mkdir()
    runs = [spiral(start, 0.5 * np.arange(4)) for start in starts(40)]
    for number, run in enumerate(runs):
        table("t,x,y", np.column_stack([0.5 * np.arange(4), run]), f"logs/flight {number:02}.csv")
    write("logs/README.txt", "Flights of the spiral.\n")
    write("logs.yaml", "estimator: ellipsoid\nsystem: {recorded: logs}\nforward: {constraints: [x <= 1]}\n")
    summary = cli_json("run", "logs.yaml", "-o", "logs.h5")
    worst = int(np.argmax([run[0, 0] for run in runs]))
    assert in_order(reachlearn.load("logs.h5")) == pytest.approx(np.array(runs))
    assert f"flight {worst:02}.csv" in " ".join(summary["notes"])
    (replayed,) = cli_json("simulate", "logs.yaml", "--counterexample", "logs.h5")["runs"]
    assert replayed["trajectory"]["x"] == pytest.approx(runs[worst][:, 0])


def test_an_angle_is_resampled_the_short_way_round():
    rows = [(run, t, angle + run / 1000) for run in range(20) for t, angle in ((0, 3.0), (1, -3.0))]
    result = learn(table("run,t,heading", rows), angles=["heading"], period=0.5)
    assert result.at(1).contains([np.pi + 0.01, 0.01]).tolist() == [True, False]


def test_a_budget_takes_some_runs_and_an_extension_the_others():
    config = {"system": {"recorded": table_of([spiral(start, [0, 1]) for start in starts(100)])}, "forward": {}}
    assert reachlearn.run(config | {"budget": 40}, "some.h5").summary["calls"] == 40
    result = reachlearn.resume("some.h5", budget=500)
    assert sorted(result.samples["points"][:, 0]) == list(range(100))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step,x\n0,1\n1,2", "no column 'run'"),
        ("run,x\n0,1\n0,2", "no column 'step'"),
        ("run,step,x\n0,0,1\n0,1,", "row 3, column 'x'"),
        ("run,step,x\n0,0,1\n0,1,oops", "row 3, column 'x'"),
        ("run,step,x\n0,0,1\n0,0,2", "already has other states"),
        ("run,step,x\n0,0,1\n1,0,2", "one row only"),
        ("run,step,x (m)\n0,0,1\n0,1,2", "cannot be a state's name"),
        ("run,t,x\n0,0,1\n0,1e-9,2\n0,2e-9,2\n0,1,2", "longer 'period'"),
    ],
)
def test_a_bad_recording_is_refused(text, message):
    with pytest.raises(reachlearn.InputError, match=message):
        learn(write("log.csv", text))


def test_recorded_runs_answer_no_backward_question():
    system = {"recorded": table_of(unequal(30)), "states": ["x", "y"]}
    with pytest.raises(reachlearn.InputError, match="forward"):
        reachlearn.check({"system": system, "backward": {"domain": {"x": [0, 1], "y": [0, 1]}, "target": "x < 1"}})


def test_the_shipped_recording():
    cli("init", "recorded")
    summary = cli_json("run", "recorded.yaml")
    log = np.genfromtxt("recorded.csv", delimiter=",", names=True)
    assert summary["calls"] == len(set(log["run"]))
    assert summary["violations"] == len(set(log["run"][log["gap"] < 0]))


def test_a_temperature_is_not_taken_for_the_clock():
    rows = [(run, t, 20 + run + t, run * t) for run in range(40) for t in range(3)]
    assert learn(table("run,t,T,x", rows)).set.names == ["T", "x"]


@pytest.mark.parametrize(("instant", "question", "violations"), [(15, {}, 40), (24, {}, 40), (24, {"steps": 2}, 0)])
def test_a_logged_violation_counts_whatever_the_period(instant, question, violations):
    rows = [(run, tick / 10, -4 if tick == instant else 1 + run) for run in range(40) for tick in range(25)]
    result = learn(table("run,t,gap", rows), {"constraints": "gap >= 0", **question}, period=1)
    assert result.summary["violations"] == violations
