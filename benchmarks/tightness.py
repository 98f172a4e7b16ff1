"""Forward: the last step's volume at risk 0.05 and confidence 1 - 1e-9."""

from typing import Any

import numpy as np

import reachlearn
from benchmarks.harness import peer, show, side_by_side, verdict
from benchmarks.problems import shipped

PAPER = {"name": "kernel", "sigma": 0.1}
SINGLES = ("kernel", "christoffel", "ellipsoid", "hull", "box", "neighbors", "mixture")


def _run(name: str, estimator: Any, budget: int, seed: int) -> reachlearn.Result:
    settings = {
        "estimator": estimator,
        "budget": budget,
        "seed": seed,
        "guarantee": {"risk": 0.05, "confidence": 1 - 1e-9},
    }
    return reachlearn.run(shipped(name) | settings, False, overrides={"forward.at": "last", "evaluation.samples": 4000})


def _measure(*job: Any) -> tuple[float, float]:
    summary = _run(*job).summary
    return summary["volume"], summary["miss_rate"]


def volumes(quick: bool) -> None:
    rows, seeds = [], range(1 if quick else 3)
    for name in ("duffing", "cwh") if quick else ("duffing", "cwh", "tora", "tora-noisy", "quadrotor-noisy"):
        singles = [single for single in SINGLES if single != "hull" or "quadrotor" not in name]
        jobs = [(name, estimator, 3000, seed) for estimator in ("auto", PAPER, *singles) for seed in seeds]
        runs = np.array(side_by_side(_measure, jobs)).reshape(-1, len(seeds), 2)
        auto, paper, *others = np.median(runs[..., 0], 1).tolist()
        goal, best = {"duffing": 10.0, "cwh": 7e-8, "tora": paper / 1000}.get(name), min(others)
        judged = [goal, verdict(auto <= goal)] if goal else ["", ""]
        single = [f"{best:.3g} ({singles[others.index(best)]})", auto / best, verdict(auto <= 1.15 * best)]
        rows.append([name, auto, *judged, paper, *single, float(runs[0, :, 1].max())])
    header = ["problem", "auto", "target", "", "the paper's, calibrated", "best single", "auto / best", "1.15"]
    show("volumes", [*header, "worst miss rate"], rows)


def against_dadra(quick: bool) -> None:
    budget = 3000 if quick else 156_626
    result = _run("duffing", "auto", budget, 0)
    areas = peer("scenarios", ends=result.samples["trajectories"][:, -1]).value
    rows = [[f"DaDRA, {name}", count, float(area), "", ""] for name, (count, area) in areas.items()]
    area, goal = result.summary["volume"], 10 if quick else 4
    show(
        "duffing",
        ["method", "runs", "area", "target", ""],
        [*rows, ["auto", budget, area, goal, verdict(area <= goal)]],
    )


PARTS = [volumes, against_dadra]
