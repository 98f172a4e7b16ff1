"""Time and memory through the command line, at the usual size and at ten times it, on systems never tuned on."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import yaml

import reachlearn
from benchmarks.harness import alone, show
from benchmarks.problems import CONFIGS, UNSEEN, shipped
from benchmarks.truth import Truth, reference
from reachlearn import examples, limits
from reachlearn.backward import STRATEGIES
from reachlearn.forward import ESTIMATORS

# A process's peak memory starts at its parent's, so a small one stands between.
_MEASURED = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(f"{time.perf_counter() - start:.3g} s, {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024:.0f} MB")
"""


def _command(folder: str, *arguments: Any) -> str:
    command = [sys.executable, "-c", _MEASURED, sys.executable, "-m", "reachlearn", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{arguments} failed: {done.stderr}")
    return done.stdout.strip()


def _run(folder: str, config: dict[str, Any], output: str = "run.h5") -> str:
    Path(folder, "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    used = _command(folder, "run", "config.yaml", "-o", output, "--force")
    return f"{used}, file {Path(folder, output).stat().st_size / 1e6:.3g} MB"


def _ring(size: int, steps: int) -> dict[str, Any]:
    """Coupled, noisy states in a ring."""
    names = [f"x{index}" for index in range(size)]
    following = {a: f"0.95*{a} + 0.1*sin({b}) - 0.02" for a, b in zip(names, np.roll(names, 1))}
    forward = {"initial": {name: [-1, 1] for name in names}, "steps": steps}
    return {"system": {"next": following, "noise": {"normal": {"std": 0.01}}}, "forward": forward}


def _ring_backward(size: int) -> dict[str, Any]:
    ring = _ring(size, 10)
    question = {
        "domain": ring["forward"]["initial"],
        "steps": 10,
        "target": f"norm({', '.join(ring['system']['next'])}) <= {0.75 * size**0.5}",
    }
    return {"system": {"next": ring["system"]["next"]}, "backward": question}


def _table(folder: str, rows: int) -> dict[str, Any]:
    points = np.random.default_rng(0).uniform(-1, 1, (rows, 3))
    table = np.column_stack([points, np.square(points).sum(1) < 0.8])
    np.savetxt(Path(folder, "table.csv"), table, "%.6g", ",", header="a,b,c,inside", comments="")
    return {"oracle": {"table": "table.csv"}, "backward": {"domain": {name: [-1, 1] for name in "abc"}}, "budget": 400}


def runs(quick: bool) -> None:
    machines, body = UNSEEN["two-machines"], UNSEEN["rigid-body"] | {"guarantee": "none"}
    with tempfile.TemporaryDirectory() as folder:
        cases: dict[str, tuple[Any, int]] = {
            "backward, calls": (lambda n: machines | {"budget": n}, 1000),
            "backward by gp, calls": (lambda n: machines | {"budget": n, "estimator": "gp"}, 1000),
            "backward, dimensions": (_ring_backward, 2),
            "table oracle, rows": (lambda n: _table(folder, n), 100_000),
            "forward, steps": (lambda n: _ring(3, n), 200),
            "forward, dimensions": (lambda n: _ring(n, 50), 2),
            "tora, 200 steps, runs": (lambda n: shipped("tora") | {"budget": n}, 10_000),
        }
        for name in () if quick else ("svm", "forest", "mlp"):
            cases[f"backward by {name}, calls"] = (lambda n, e=name: body | {"budget": n, "estimator": e}, 300)
        for name in () if quick else sorted(set(STRATEGIES.entries) - {"boundary", "random"}):
            settings = body | {"budget": 300, "estimator": "svm"}
            cases[f"{name}, pool"] = (lambda n, s=name, c=settings: c | {"selection": {"name": s, "pool": n}}, 20_000)
        for name in () if quick else ESTIMATORS.entries:
            last = _ring(3, 20)
            last["forward"]["at"] = "last"
            cases[f"forward by {name}, runs"] = (lambda n, e=name, c=last: c | {"budget": n, "estimator": e}, 1000)
        rows = [
            [name, f"{size:,}", _run(folder, make(size)), "" if quick else _run(folder, make(10 * size))]
            for name, (make, size) in list(cases.items())[3 * quick :]
        ]
    show("scaling", ["what grows", "size", "at that size", "at ten times it"], rows)


def _measure_accuracy(name: str, oracle: str, budget: int) -> tuple[float, float]:
    """Return the set error and the CPU seconds of one run on the problem `name`."""
    truth = Truth(name)
    config = truth.config if oracle == "trajectories" else truth.yes_no()
    if oracle == "5% flipped labels":
        config["oracle"]["python"] = lambda x, rng: truth.inside(x) ^ (rng.random(len(x)) < 0.05)
    start = time.process_time()
    result = reachlearn.run(config | {"budget": budget, "guarantee": "none", "workers": 0}, False)
    seconds = time.process_time() - start
    return truth.error(result.set.contains), seconds


def accuracy(quick: bool) -> None:
    """Set error beside CPU time and peak memory, up to the budget limit. The error must fall or level off."""
    cases = [("van-der-pol", "trajectories"), ("van-der-pol", "5% flipped labels"), ("two-machines", "yes/no")]
    rows = []
    for name, oracle in cases[1:2] if quick else cases:
        reference(name)  # labelled here, so that no measured process includes it
        for budget in (1000, 3000) if quick else (1000, 3000, 12_000, limits.BACKWARD_BUDGET):
            measured = alone(_measure_accuracy, name, oracle, budget)
            rows.append([name, oracle, f"{budget:,}", *measured.value, f"{measured.megabytes:.0f}"])
    show("accuracy", ["problem", "oracle", "budget", "set error", "CPU seconds", "peak MB"], rows)


def commands(quick: bool) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        _run(folder, _ring(4, 200), "forward.h5")
        _run(folder, _ring_backward(4), "backward.h5")
        points = np.random.default_rng(0).uniform(-1, 1, (1_000_000, 4))
        for count in (1000, 100_000, 1_000_000):
            np.savetxt(Path(folder, f"{count}.csv"), points[:count], "%.6g", ",", header="x0,x1,x2,x3", comments="")
        lines = [
            "show {}",
            "query {} 100000.csv",
            "query {} 1000000.csv",
            "plot {}",
            "plot {} --kind pairs",
            "report {}",
        ]
        lines += [f"export {{}} --to {form}" for form in ("c", "casadi", "csv")]
        for line in lines[:2] if quick else [*lines, "resume {} --budget 1500"]:
            used = [_command(folder, *line.format(file).split()) for file in ("backward.h5", "forward.h5")]
            rows.append([line.format("FILE"), *used])
        rows.append(["simulate CONFIG 1000.csv", _command(folder, "simulate", "config.yaml", "1000.csv"), ""])
    show("commands", ["command", "backward, 4-D", "forward, 4-D, 200 steps"], rows)


def shipped_examples(quick: bool) -> None:
    rows = []
    for name in () if quick else examples.titles():
        with tempfile.TemporaryDirectory() as folder:
            examples.write(name, Path(folder), force=False)
            if name == "fmu":
                subprocess.run(
                    [sys.executable, "-m", "pythonfmu", "build", "-f", CONFIGS / "room.py"], cwd=folder, check=True
                )
            rows.append([name, _command(folder, "run", f"{name}.yaml")])
    show("examples", ["config", "reachlearn run"], rows)


PARTS = [runs, accuracy, commands, shipped_examples]
