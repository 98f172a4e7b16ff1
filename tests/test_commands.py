import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from problems import ball, drift, yes_no
from support import CONFIGS, ROOT, cli, cli_json, write

import reachlearn

WALL = """
system:
  inputs: {u: [-1, 1]}
  parameters: {gain: 2}
  next: {x: 2*x + u, y: y}
  controller: {u: -gain*x}
backward:
  domain: {x: [-2, 2], y: [0, 1]}
  steps: 12
  constraints: abs(x) <= 5
estimator: gp
budget: 200
"""
PROMISED = "question status output calls unknown volume inner_volume risk confidence auc set_error violations"


def test_run_prints_one_summary_that_show_and_load_repeat():
    summary = cli_json("run", write("wall.yaml", WALL), "--set", "require=[volume > 1.9, risk < 0.1]")
    assert {*PROMISED.split(), "violation_risk", "seconds"} <= summary.keys()
    assert summary["seconds"].keys() == {"oracle", "learner", "total"}
    assert (summary["output"], summary["calls"], summary["auc"]) == ("wall.h5", 200, None)
    assert summary["volume"] == pytest.approx(2, rel=0.02)
    assert cli_json("show", "wall.h5") == summary == reachlearn.load("wall.h5").summary
    assert "With 99% confidence, a random point of the inner set" in cli("show", "wall.h5").stdout


@pytest.mark.parametrize(("condition", "said"), [("volume > 3", "volume is 2"), ("auc > 0.5", "auc is null")])
def test_a_requirement_that_fails_or_meets_a_null_gives_status_1(condition, said):
    assert said in cli("run", write("wall.yaml", WALL), "--set", f"require={condition}", status=1).stdout


def test_check_prints_the_plan_and_writes_nothing():
    plan = cli_json("check", write("wall.yaml", WALL))
    assert (plan["trial"]["answer"], plan["budget"], plan["check_samples"]) == ("inside", 200, 60)
    assert plan["risk"] == reachlearn.run("wall.yaml", False).summary["risk"]
    assert "Trial call" not in cli("check", "wall.yaml", "--no-call").stdout
    assert os.listdir() == ["wall.yaml"]


def test_simulate_gives_the_reason_the_trajectory_and_the_inputs():
    arguments = ("simulate", write("wall.yaml", WALL), write("points.csv", "y,x\n0,0.75\n0,2\n"))
    settles, escapes = cli_json(*arguments, "-o", "runs.csv")["runs"]
    assert (settles["trajectory"]["x"][:3], settles["inputs"]["u"][:3]) == ([0.75, 0.5, 0], [-1, -1, 0])
    assert (escapes["answer"], escapes["reason"]) == ("outside", "breaks 'abs(x) <= 5' at t = 3")
    rows = list(csv.DictReader(Path("runs.csv").read_text().splitlines()))
    assert [float(row["x"]) for row in rows if row["run"] == "1"] == [2, 3, 5, 9]
    assert "x = 2, y = 0: outside; breaks" in cli("simulate", "wall.yaml", "-p", "2,0").stdout


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "reachlearn", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "compare" in done.stdout
    assert "numpy" not in done.stderr
    assert cli("--version").stdout == f"reachlearn {reachlearn.__version__}\n"


def test_init_lists_writes_and_keeps_an_edited_file():
    assert len(cli("init").stdout.splitlines()) == len(list(CONFIGS.glob("*.yaml")))
    cli("init", "python-oracle")
    assert sorted(os.listdir()) == ["python-oracle.yaml", "rotor.py"]
    write("rotor.py", "mine")
    assert "exists" in cli("init", "python-oracle", status=2).stderr
    assert Path("rotor.py").read_text() == "mine"


def test_the_gate_passes_an_unchanged_controller_and_fails_a_worse_one():
    reachlearn.run(write("wall.yaml", WALL), "it's fine.h5")
    path = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def gate(*options):
        command = [ROOT / "examples" / "gate.sh", "wall.yaml", "it's fine.h5", *options]
        return subprocess.run(command, env=path, capture_output=True, text=True)

    assert gate().returncode == 0
    worse = gate("--set", "system.inputs.u=[-0.9, 0.9]")
    assert (worse.returncode, "points of the earlier inner set fail" in worse.stdout) == (1, True)
    assert gate("--set", "require=volume > 3").returncode == 1


def test_compare_writes_every_form():
    outputs = ("--csv", "t.csv", "--markdown", "t.md", "--plot", "t.png")
    settings = ("--set", "budget=80", "--set", "guarantee=none", "--set", "compare=[{name: '=a|$b', seed: 5}]")
    varied = ("--vary", "selection=boundary,random", "--seeds", 2)
    table = cli_json("compare", write("wall.yaml", WALL), *varied, *settings, *outputs)
    active, passive = table["variants"]
    assert active["set_error"]["median"] < passive["set_error"]["median"]
    assert [run["seed"] for run in active["runs"]] == [5, 6]
    assert next(csv.DictReader(Path("t.csv").read_text().splitlines()))["variant"] == "'=a|$b, selection=boundary"
    assert r"| =a\|\$b, selection=random |" in Path("t.md").read_text("utf-8")
    assert Path("t.png").stat().st_size > 10_000
    assert "Median ± standard deviation over 2 seeds" in cli("show", "wall-compare.h5").stdout
    with h5py.File("wall-compare.h5") as file:
        assert (len(file["runs"]), len(file["references"])) == (4, 1)
    assert not list(Path().glob("*.runs"))


def test_compare_labels_its_reference_once_and_runs_as_run_does():
    asked = []
    config = yes_no(lambda x: asked.extend(x) or ball(x), 2, budget=40, evaluation={"samples": 500})
    table = reachlearn.compare(config, vary={"estimator": ["gp", "svm"]}, seeds=2)
    assert len(asked) == 500 + 4 * 40
    assert table["variants"][0]["runs"][0]["volume"] == reachlearn.run(config, False).summary["volume"]


def test_compare_works_on_a_forward_question():
    write("drift.yaml", json.dumps(drift(evaluation={"samples": 500})))
    table = cli_json("compare", "drift.yaml", "--vary", "estimator=ellipsoid,neighbors", "--plot", "t.svg")
    ellipsoid, neighbors = table["variants"]
    assert ellipsoid["volume"]["median"] < neighbors["volume"]["median"]
    assert np.all([row["miss_rate"]["median"] < row["risk"]["median"] for row in table["variants"]])


@pytest.mark.parametrize(
    "line",
    [
        "report tube.h5 -o tube.h5 --force",
        "export tube.h5 --to c -o ./tube.h5 --force",
        "simulate wall.yaml -p 0,0 -o wall.yaml --force",
        "compare wall.yaml -o wall.yaml --force",
        "compare wall.yaml -o same --csv same",
        "compare wall.yaml --csv same --markdown same",
    ],
)
def test_no_output_replaces_an_input_or_another_output(line):
    reachlearn.run(drift(estimator="box"), "tube.h5")
    before = {file: file.read_bytes() for file in (write("wall.yaml", WALL), Path("tube.h5"))}
    assert "choose another name" in cli(*line.split(), status=2).stderr
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_a_counterexample_is_replayed_by_name():
    config = drift(estimator="box")
    worst = reachlearn.run(config, "tube.h5").summary["worst_run"]["point"]
    config["system"]["states"] = ["x2", "x1"]
    (run,) = cli_json("simulate", write("swapped.yaml", json.dumps(config)), "--counterexample", "tube.h5")["runs"]
    assert run["point"] == worst
    cli("simulate", write("wall.yaml", WALL), "--counterexample", "tube.h5", status=2)


def test_an_extension_may_not_weaken_the_guarantee():
    risk = reachlearn.run(write("wall.yaml", WALL)).summary["risk"]
    with pytest.raises(reachlearn.InputError, match="extend it to 260 or more"):
        reachlearn.resume("wall.h5", budget=201)
    assert reachlearn.resume("wall.h5", budget=260).summary["risk"] <= risk


def test_asking_an_unknown_again_does_not_clear_the_gate():
    reachlearn.run(yes_no(ball, 2, budget=100), "old.h5")
    config = yes_no(lambda x: np.where(x[:, 0] > 0.5, np.nan, ball(x)), 2, budget=40)
    config["evaluation"] = {"within": "old.h5", "samples": 200}
    failures = reachlearn.run(config, "new.h5").summary["violations"]
    config["oracle"]["python"] = ball
    assert reachlearn.resume("new.h5", retry=True, config=config).summary["violations"] == failures > 0


def test_a_late_bad_row_still_leaves_one_json_object():
    reachlearn.run(drift(estimator="box"), "tube.h5")
    points = write("points.csv", "x1,x2\n" + "0,0\n" * 20_001 + "0,oops\n")
    assert "row 20003" in cli_json("query", "tube.h5", points, status=2)["error"]


def test_compare_runs_variants_that_differ_only_by_a_callable():
    system = {"states": ["x"], "next": lambda x: x, "batch": True}
    config = {"system": system, "forward": {"initial": {"x": [0, 1]}, "steps": 1}, "budget": 200, "workers": 0}
    table = reachlearn.compare(config, vary={"system.next": [lambda x: 2 * x, lambda x: 3 * x]}, seeds=1)
    assert [row["volume"]["median"] for row in table["variants"]] == pytest.approx([2, 3], rel=0.1)


def test_compare_exits_with_status_1_if_a_requirement_fails():
    config = {
        "system": {"next": {"x": "k * x"}, "parameters": {"k": 1}},
        "forward": {"initial": {"x": [0, 1]}, "steps": 1},
    }
    write("gain.yaml", str({**config, "budget": 40, "require": "volume <= 2"}))
    arguments = ("compare", "gain.yaml", "--seeds", 1, "--vary")
    assert "FAILED" not in cli(*arguments, "system.parameters.k=0.5,1").stdout
    assert (
        "FAILED  system.parameters.k=3, seed 0: volume <= 2"
        in cli(*arguments, "system.parameters.k=1,3", status=1).stdout
    )


def test_stopped_comparison_is_not_continued_with_another_callable():
    def interrupt(x):
        raise KeyboardInterrupt

    system = {"states": ["x"], "next": lambda x: x, "batch": True}
    config = {"system": system, "forward": {"initial": {"x": [0, 1]}, "steps": 1}, "budget": 200, "workers": 0}
    with pytest.raises(KeyboardInterrupt):
        reachlearn.compare(config, vary={"system.next": [lambda x: 2 * x, interrupt]}, seeds=1)
    table = reachlearn.compare(config, vary={"system.next": [lambda x: 3 * x]}, seeds=1)
    assert table["variants"][0]["volume"]["median"] == pytest.approx(3, rel=0.1)
