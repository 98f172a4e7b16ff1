import csv
import ctypes
import subprocess
from pathlib import Path

import casadi
import numpy as np
import pytest
from problems import ball, drift, learn, yes_no
from support import cli, cli_json, write

import reachlearn


def flaky_ball(x):
    return np.where((x[:, 0] > 0.6) & (x[:, 1] > 0.2), np.nan, ball(x))


def pendulum():
    system = {"next": {"a": "a", "w": "w"}, "angles": ["a"]}
    question = {"domain": {"a": ["-pi", "pi"], "w": [-2, 2]}, "steps": 1, "target": "cos(a) + w^2 <= 0.2"}
    return {"system": system, "backward": question, "budget": 60, "estimator": "gp", "guarantee": "none"}


def flat():
    return drift(3) | {"system": {"next": {"x1": "x1", "x2": "x2", "x3": "x1 + x2"}}}


CONFIGS = {
    **{name: yes_no(ball, 2, budget=70, estimator=name) for name in ("gp", "mlp", "forest")},
    **{name: yes_no(ball, 3, budget=70, estimator={"name": "svm", "kernel": name}) for name in ("rbf", "polynomial")},
    "holes": yes_no(flaky_ball, 2, budget=90),
    "everything": yes_no(lambda x: np.ones(len(x), bool), 1, budget=20),
    "angle": pendulum(),
    "flat": flat(),
    **{
        name: drift(estimator=name)
        for name in ("kernel", "christoffel", "ellipsoid", "hull", "box", "neighbors", "mixture")
    },
}


def probes(result):
    rng, samples = np.random.default_rng(0), result.samples
    near = samples["points"] if result.summary["question"] == "backward" else samples["trajectories"][:, -1]
    scattered = near + rng.normal(size=near.shape) * near.std(0) * rng.choice([0.1, 1, 5], (len(near), 1))
    broken = np.tile(near[:1], (2, 1))
    broken[:, 0] = np.nan, np.inf
    return np.vstack([near, scattered, broken])


def compiled(source, name):
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-O1", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, source, "-o", "set.so", "-lm"], check=True)
    function = getattr(ctypes.CDLL(str(Path("set.so").resolve())), name)
    function.restype, function.argtypes = ctypes.c_double, [np.ctypeslib.ndpointer(float, flags="C")]
    return function


def assert_agrees(scores, found, points):
    expected = found.score(points)
    assert 0 < (expected >= 0).sum() < len(points)
    np.testing.assert_allclose(scores, expected, rtol=1e-4, atol=1e-4)
    assert ((np.array(scores) >= 0) == found.contains(points))[np.abs(expected) > 1e-4].all()


@pytest.mark.parametrize("name", CONFIGS)
def test_exports_agree_with_contains(name):
    result = reachlearn.run(CONFIGS[name], "set.h5")
    found, points = result.sets.get("inner", result.set), probes(result)
    np.testing.assert_array_equal(reachlearn.load("set.h5").set.score(points), result.set.score(points))

    reachlearn.export("set.h5", "c", "my set.c")
    assert_agrees(list(map(compiled("my set.c", "my_set_score"), points)), found, points)

    if name == "forest":
        with pytest.raises(reachlearn.InputError, match="no smooth form; export it with --to c"):
            reachlearn.export(result, "casadi", "set.casadi")
        assert not Path("set.casadi").exists()
        return
    reachlearn.export(result, "casadi", "set.casadi")
    stored = casadi.Function.load("set.casadi")
    for kind in (casadi.SX, casadi.MX):
        x = kind.sym("x", len(found.names))
        assert_agrees(casadi.Function("f", [x], [stored(x)])(points.T).full().ravel(), found, points)
        slope = casadi.Function("g", [x], [casadi.gradient(stored(x), x)])(points[0]).full()
        assert np.isfinite(slope).all()


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_boundary_table_lies_on_the_true_boundary(size):
    _, boundary = reachlearn.export(learn(ball, size, budget=150), "csv", "ball.csv", estimate=True)
    points = np.loadtxt(boundary, delimiter=",", skiprows=1, ndmin=2)[:, :-1]
    assert len(points) >= (2 if size == 1 else 500)
    assert np.abs(np.linalg.norm(points - 0.1, axis=1) - 0.7).max() < 0.03


def test_a_reason_stays_text_in_a_spreadsheet_and_samples_can_start_a_run():
    def oracle(x):
        if x[0] > 0.8:
            raise reachlearn.RunError("=HYPERLINK(1)")
        return bool(ball(x[None])[0])

    config = yes_no(ball, 2, budget=60) | {"oracle": {"python": oracle}}
    samples, _ = reachlearn.export(reachlearn.run(config, False), "csv", "run.csv")
    rows = list(csv.DictReader(samples.read_text().splitlines()))
    assert {row["reason"] for row in rows if row["answer"] == "unknown"} == {"'=HYPERLINK(1)"}
    assert learn(ball, budget=10, selection={"initial": str(samples)}).summary["given"] == 60


def test_export_never_overwrites_and_picks_a_forward_step():
    result = reachlearn.run(drift(estimator="ellipsoid"), "tube.h5")
    write("tube.c", "mine")
    assert "exists" in cli("export", "tube.h5", "--to", "c", "-o", "tube.c", status=2).stderr
    assert "tube-2.c" in cli("export", "tube.h5", "--to", "c", "--at", 1).stdout
    assert Path("tube.c").read_text() == "mine"
    points = np.random.default_rng(0).uniform(0, 1.5, (200, 2))
    assert_agrees(list(map(compiled("tube-2.c", "tube_2_score"), points)), result.at(1), points)


def test_query_takes_a_table_standard_input_or_a_point():
    result = reachlearn.run(yes_no(ball, 2, budget=120, guarantee={}), "ball.h5")
    table = "note,X2,x1\na,0.1,0.1\nb,0.9,-0.9\nc,0,1.5\n"
    printed = cli("query", "ball.h5", write("points.csv", table)).stdout
    rows = list(csv.DictReader(printed.splitlines()))
    assert [row["in_set"] + row["in_inner"] + row["beyond_domain"] for row in rows] == ["110", "000", "001"]
    assert float(rows[1]["score"]) == pytest.approx(result.set.score([-0.9, 0.9])[0])
    assert cli("query", "ball.h5", input=table).stdout == printed
    (answer,) = cli_json("query", "ball.h5", "-p", "x2=0.9,x1=-0.9")["points"]
    assert (answer["point"], answer["in_set"]) == ({"x1": -0.9, "x2": 0.9}, False)


def test_query_streams_many_blocks():
    result = reachlearn.run(drift(estimator="ellipsoid"), "tube.h5")
    points = np.random.default_rng(0).uniform(0, 1, (45_000, 2))
    np.savetxt("points.csv", points, delimiter=",", header="x1,x2", comments="")
    answers = np.loadtxt(cli("query", "tube.h5", "points.csv", "--at", 2).stdout.splitlines()[1:], delimiter=",")
    np.testing.assert_array_equal(answers[:, [0, 1, 3]], np.column_stack([points, result.at(2).contains(points)]))
    assert len(cli_json("query", "tube.h5", "points.csv")["points"]) == len(points)
