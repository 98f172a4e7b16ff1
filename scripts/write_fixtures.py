"""Write result files of the installed reachlearn's format, with the scores that later versions must reproduce.

Usage: python scripts/write_fixtures.py tests/fixtures/format-N, where that directory holds a copy of rig.py.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import reachlearn

SQUARE = {"domain": {"a": [-2, 2], "b": [-2, 2]}}
RIG = {
    "oracle": {"python": "rig.py:compute_margin", "returns": "margin"},
    "backward": SQUARE,
    "selection": {"initial": 12, "batch": 8},
    "estimator": "gp",
    "budget": 40,
    "workers": 0,
}
# The square root is NaN for a > 1.5, which gives unknown labels and so exclusion balls. `b` is a periodic angle.
BACKWARD = {
    "system": {"next": {"a": "a + 0 * sqrt(1.5 - a)", "b": "b"}, "angles": ["b"]},
    "backward": {"domain": {"a": [-2, 2], "b": ["-pi", "pi"]}, "steps": 1, "target": "norm(a, b) <= 1.4"},
    "selection": {"initial": 30},
    "budget": 50,
}
FORWARD = {
    "system": {"next": {"a": "0.5 * a + b^2", "b": "0.9 * b"}, "noise": {"normal": {"std": 0.05}}},
    "forward": {"initial": {"a": [-1, 1], "b": [-1, 1]}, "steps": 1, "constraints": "a <= 1.2"},
    "budget": 60,
}
CONFIGS = {
    "constant": {**BACKWARD, "backward": {"domain": {"a": [-1, 1], "b": [-1, 1]}, "steps": 1, "target": "a <= 5"}},
    "gp": {**BACKWARD, "estimator": "gp"},
    "svm-rbf": {**BACKWARD, "estimator": {"name": "svm", "kernel": "rbf"}},
    "svm-polynomial": {**BACKWARD, "estimator": {"name": "svm", "kernel": "polynomial"}},
    "mlp": {**BACKWARD, "estimator": {"name": "mlp", "layers": [6]}},
    "forest": {**BACKWARD, "estimator": {"name": "forest", "trees": 8}},
    "kernel-low-rank": {**FORWARD, "estimator": {"name": "kernel", "rank": 10, "function": "gaussian"}},
    **{
        name: {**FORWARD, "estimator": name}
        for name in ("ellipsoid", "hull", "mixture", "christoffel", "neighbors", "kernel")
    },
}


def write_finished_runs() -> None:
    points = np.random.default_rng(0).uniform(-1.6, 1.6, (12, 2)).round(2)
    results = {}
    for name, config in CONFIGS.items():
        result = reachlearn.run(config, f"{name}.h5")
        scores = {key: learned_set.score(points).tolist() for key, learned_set in result.sets.items()}
        results[f"{name}.h5"] = {"points": points.tolist(), "risk": result.summary["risk"], "scores": scores}
    Path("expected.json").write_text(json.dumps(results) + "\n")


def write_comparison() -> None:
    config = {**BACKWARD, "guarantee": "none", "evaluation": {"grid": 8}}
    table = reachlearn.compare(config, "comparison.h5", vary={"estimator": ["gp", "svm"]}, seeds=1)
    Path("comparison.json").write_text(json.dumps(table) + "\n")


def write_manual_run() -> None:
    """Stop with one batch labelled and the next partly labelled."""
    reachlearn.run({**RIG, "oracle": "manual"}, "manual.h5")
    for label_count in (12, 3):
        pending = list(reachlearn.ask("manual.h5").items())[:label_count]
        reachlearn.tell("manual.h5", {index: bool(point @ point <= 1) for index, point in pending})


def write_killed_run() -> None:
    """Kill a run during call 34, which is a verification sample."""
    script = f"import reachlearn; reachlearn.run({RIG!r}, 'killed.h5')"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"KILL_AT_CALL": "34"}, check=False)
    Path("calls.log").unlink()


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    write_finished_runs()
    write_comparison()
    write_manual_run()
    write_killed_run()
