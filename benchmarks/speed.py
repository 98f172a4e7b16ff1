"""Our time beside each peer's, on the same work, with the answers compared."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import reachlearn
from benchmarks import baselines
from benchmarks.calls import peer_run
from benchmarks.harness import Timed, alone, peer, show, verdict
from benchmarks.problems import CONFIGS, STANDARD, shipped
from benchmarks.truth import Truth
from reachlearn.answers import INSIDE
from reachlearn.arrays import Array
from reachlearn.backward.strategies.greedy import Objective, greedy
from reachlearn.forward.kernel import Kernel
from reachlearn.forward.tube import TubeFitter

_HEADER = ["work", "peer", "peer (s)", "ours (s)", "ratio", "target", "", "peer (MB)", "ours (MB)", "answers"]


def _row(work: str, name: str, theirs: Timed, ours: Timed, target: float | None, answers: str = "") -> list[Any]:
    ratio = theirs.seconds / ours.seconds
    judged = [f"{target:g}×", verdict(ratio >= target)] if target else ["", ""]
    memory = [f"{side.megabytes:.0f}" if side.megabytes else "" for side in (theirs, ours)]
    return [work, name, theirs.seconds, ours.seconds, f"{ratio:.3g}×", *judged, *memory, answers]


def _nmpc_labels(points: Array) -> Array:
    return reachlearn.simulate(shipped("pin"), points).labels == INSIDE


def nmpc(quick: bool) -> None:
    points = np.random.default_rng(0).uniform(-4, 4, (400 if quick else 1500, 2))
    theirs, rows = alone(baselines.ipopt_feasibility, points), []
    for kind, work in (("stored", _nmpc_labels), ("reference", Truth("pin").inside)):
        ours = alone(work, points)
        answers = f"we miss {(theirs.value & ~ours.value).sum()} of its {theirs.value.sum()} inside"
        rows.append(_row(f"{len(points)} NMPC labels, {kind}", "an IPOPT loop", theirs, ours, 10, answers))
    show("nmpc", _HEADER, rows)


def _objective(pool: Array, clients: Array) -> Objective:
    candidates = np.column_stack([pool, np.square(pool).sum(1), np.ones(len(pool))]).astype(np.float32)
    lifted = np.column_stack([2 * clients, -np.ones(len(clients)), -np.square(clients).sum(1)]).astype(np.float32)
    return Objective(np.zeros(len(pool)), candidates, lifted, np.ones(len(clients), np.float32), True)


def _select(pool: Array, clients: Array) -> Array:
    return greedy(_objective(pool, clients), 100)


def selection(quick: bool) -> None:
    rows = []
    for size in (20_000,) if quick else (20_000, 200_000, 1_000_000):
        pool = np.random.default_rng(0).uniform(-5, 5, (size, 3))
        libraries = ("submodlib", "apricot")[size > 200_000 :]
        runs = {
            name: peer("facility_location", library=name, pool=pool, clients=pool[:500], count=100)
            for name in libraries
        }
        name, ours = min(runs, key=lambda key: runs[key].seconds), alone(_select, pool, pool[:500])
        values = [_objective(pool, pool[:500])(side.value) for side in (ours, runs[name])]
        rows.append(
            _row(f"100 of {size:,}", name, runs[name], ours, 4, f"{values[0] / values[1]:.4f} of its objective")
        )
    show("greedy", _HEADER, rows)


def _kernel(samples: Array, queries: Array, sigma: float) -> Array:
    size = samples.shape[1]
    estimator = Kernel(Kernel.Options.read({"sigma": sigma}), size, 1)
    fitter = TubeFitter(estimator, list("abcd"[:size]), np.zeros(size, bool), 0.0, 0, own_threshold=True)
    return fitter.fit(lambda step, most: samples, [0], lambda: None)[0].contains(queries)


def kernel(quick: bool) -> None:
    rng, rows = np.random.default_rng(0), []
    queries = rng.uniform(-0.35, 0.35, (10_000, 4))
    _kernel(queries[:50], queries, 0.1)  # imports
    for size in (100, 1000) if quick else (100, 1000, 5000):
        work = (rng.normal(0, 0.1, (size, 4)), queries, 0.1)
        ours, socks = alone(_kernel, *work), peer("separating_kernel", samples=work[0], queries=queries, sigma=0.1)
        for name, theirs in (("gym-socks", socks), ("plain Cholesky", alone(baselines.cholesky_kernel, *work))):
            differ = f"{(theirs.value != ours.value).sum()} differ"
            rows.append(_row(f"M = {size:,}", name, theirs, ours, 2 if size >= 1000 else None, differ))
    if not quick:
        ours = alone(_kernel, rng.normal(0, 0.1, (100_000, 4)), queries, 0.1)
        rows.append(
            [
                "M = 100,000, low rank",
                "",
                "",
                ours.seconds,
                "",
                "2 GB",
                verdict(ours.megabytes < 2000),
                "",
                f"{ours.megabytes:.0f}",
                "",
            ]
        )
    show("kernel", _HEADER, rows)


def _ends(name: str, starts: Array) -> Array:
    """Without constraints, which the peers do not watch."""
    return reachlearn.simulate(shipped(name), starts, overrides={"forward.constraints": []}).trajectories[:, -1]


def trajectories(quick: bool) -> None:
    """Seconds for 1,000 runs, on one core."""

    def per_thousand(timed: Timed) -> Timed:
        return Timed(np.array(timed.value), 1000 * timed.seconds / len(timed.value), timed.megabytes)

    rng, rows = np.random.default_rng(0), []
    ours = per_thousand(alone(_ends, "duffing", rng.uniform([0.95, -0.05], [1.05, 0.05], (16_384, 2))))
    theirs = per_thousand(peer("scenarios", runs=200 if quick else 1000))
    means = " against ".join(f"{side.value[:, 0].mean():.2f}" for side in (ours, theirs))
    rows.append(_row("1,000 runs of duffing", "DaDRA", theirs, ours, 50, f"mean x {means}"))
    starts = rng.uniform([0.6, -0.7, -0.4, 0.5], [0.7, -0.6, -0.3, 0.6], (16_384, 4))
    ours, theirs = (
        per_thousand(alone(_ends, "tora", starts)),
        per_thousand(alone(baselines.tora_by_solve_ivp, starts[:50])),
    )
    rows.append(
        _row(
            "1,000 runs of tora",
            "solve_ivp",
            theirs,
            ours,
            50,
            f"within {np.abs(ours.value[:50] - theirs.value).max():.0e}",
        )
    )
    show("trajectories", _HEADER, rows)


def _verdicts(config: dict[str, Any], points: Array) -> Array:
    return reachlearn.run(config, False).set.contains(points)


def level_sets(quick: bool) -> None:
    if quick:
        return
    gain, horizon, states = [0.8, -0.3, -1.2, -1.8], 5.0, ["x1", "x2", "x3", "x4"]
    law = " + ".join(f"{factor}*{state}" for factor, state in zip(gain, states))
    system = {"derivative": dict(zip(states, ["x2", "-x1 + 0.1*sin(x3)", "x4", f"clip({law}, -1, 1)"]))}
    question = {
        "domain": dict.fromkeys(states, (-2, 2)),
        "time": horizon,
        "constraints": [f"abs({x}) <= 2" for x in states],
    }
    config = {"system": system, "backward": question, "budget": 400, "guarantee": "none"}
    points = np.random.default_rng(0).uniform(-2, 2, (20_000, 4))
    ours, theirs = alone(_verdicts, config, points), peer("level_sets", gain=gain, horizon=horizon, points=points)
    truth = reachlearn.simulate(config, points).labels == INSIDE
    errors = [(side.value != truth).sum() / truth.sum() for side in (ours, theirs)]
    answers = f"set error {errors[0]:.2g} against {errors[1]:.2g}; a tenth is {verdict(errors[0] <= errors[1] / 10)}"
    show("level-sets", _HEADER, [_row("a 4-D backward set", "hj_reachability, 31⁴", theirs, ours, 2, answers)])


def _learner_seconds(config: dict[str, Any]) -> float:
    return reachlearn.run({"budget": 1000, "guarantee": "none"} | config, False).summary["seconds"]["learner"]


def learner(quick: bool) -> None:
    rows = []
    _learner_seconds(Truth("van-der-pol").yes_no() | {"budget": 40})  # imports, which the peer's time leaves out too
    for name in ["cartpole"] if quick else STANDARD:
        theirs = peer_run(name, 0, largest_c=1e3)
        for kind, target in (("yes/no", 2), ("trajectories", 1)):
            ours = alone(_learn, name, kind)
            ours.seconds = ours.value
            rows.append(_row(f"{name}, {kind}", "scikit-activeml", theirs, ours, target))
    show("learner", _HEADER, rows)


def _learn(name: str, kind: str) -> float:
    return _learner_seconds(Truth(name).yes_no() if kind == "yes/no" else Truth(name).config)


def _disc(x: Array, seconds: float = 0.0) -> bool:
    deadline = time.process_time() + seconds
    while time.process_time() < deadline:
        pass
    return bool(x @ x < 0.5)


def _oracle_time(seconds: float, budget: int, workers: int) -> Timed:
    config = {"oracle": partial(_disc, seconds=seconds), "backward": {"domain": dict.fromkeys("ab", (-1, 1))}}
    with tempfile.TemporaryDirectory() as folder:
        summary = reachlearn.run(config | {"budget": budget, "workers": workers}, Path(folder, "run.h5")).summary
    return Timed(summary["seconds"]["oracle"], summary["seconds"]["total"], 0)


def workers(quick: bool) -> None:
    each = min(_oracle_time(0, 1000, 1).value for _ in range(3)) / 1000
    one, two = (_oracle_time(0.05, 100 if quick else 400, count) for count in (1, 2))
    rows = [
        _row("a run with a 50 ms oracle, 2 workers", "1 worker", one, two, 1.8),
        _row("its calls alone", "1 worker", Timed(0, one.value, 0), Timed(0, two.value, 0), 1.8),
        ["a trivial call, journal included", "", "", each, "", "1 ms", verdict(each < 1e-3), "", "", ""],
    ]
    show("workers", _HEADER, rows)


def start_up(quick: bool) -> None:
    def best(*arguments: Any) -> Timed:
        times = []
        for _ in range(3 if quick else 10):
            start = time.perf_counter()
            subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
            times.append(time.perf_counter() - start)
        return Timed(None, min(times), 0)

    check = best("-m", "reachlearn", "check", "--no-call", CONFIGS / "pin.yaml")
    rows = [
        _row("--help", "import numpy", best("-c", "import numpy"), best("-m", "reachlearn", "--help"), 0.5),
        _row("check --no-call", "import numpy, casadi", best("-c", "import numpy, casadi"), check, 0.5),
    ]
    show("start-up", _HEADER, rows)


PARTS = [nmpc, selection, kernel, trajectories, level_sets, learner, workers, start_up]
