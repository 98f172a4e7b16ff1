"""Backward: oracle calls against set error, beside scikit-activeml and the paper's method."""

from typing import Any

import numpy as np
import yaml
from matplotlib.figure import Figure

import reachlearn
from benchmarks import problems
from benchmarks.harness import FIGURES, Timed, peer, show, side_by_side, verdict
from benchmarks.truth import Truth, reference
from reachlearn.report import drawing

PAPER = {"selection": {"name": "submodular", "initial": 100, "batch": 50}, "estimator": "svm"}
AT_400 = {"nonpolynomial": 0.002, "cartpole": 0.005, "planar-quadrotor": 0.01}
Curve = dict[int, float]


def _medians(work: Any, keys: list[Any], quick: bool) -> dict[Any, Any]:
    """`work(*key, seed)` gives a mapping of numbers. This gives each one's median over the seeds."""
    seeds = 1 if quick else 5
    side_by_side(reference, [(name,) for name in dict.fromkeys(key[0] for key in keys)])
    runs = iter(side_by_side(work, [(*key, seed) for key in keys for seed in range(seeds)]))
    groups = {key: [next(runs) for _ in range(seeds)] for key in keys}
    return {
        key: {name: float(np.median([run.get(name, 1.0) for run in group])) for name in group[0]}
        for key, group in groups.items()
    }


def _run(config: dict[str, Any], budget: int, seed: int) -> reachlearn.Result:
    return reachlearn.run({"guarantee": "none", **config, "budget": budget, "seed": seed}, False)


def peer_run(name: str, seed: int, largest_c: float = 1e4) -> Timed:
    """Its pool is drawn from the reference, whose labels are known already.

    A C of up to 1e4 gives its least errors. One of up to 1e3 is twice as quick, and nearly as good.
    """
    points, labels = reference(name)
    scaled, rows = Truth(name).domain.features(points), np.random.default_rng(seed).permutation(len(points))[:20_000]
    settings = {"budget": 1000, "seed": seed, "largest_c": largest_c}
    return peer("uncertainty_sampling", pool=scaled[rows], truth=labels[rows], reference=scaled, **settings)


def _errors(name: str, method: str, budgets: tuple[int, ...], seed: int) -> Curve:
    truth = Truth(name)
    if method == "peer":
        verdicts, labels = peer_run(name, seed).value, reference(name)[1]
        return {count: (said != labels).sum() / labels.sum() for count, said in verdicts.items()}
    config = truth.config if method == "default" else truth.yes_no() | (PAPER if method == "paper" else {})
    return {budget: truth.error(_run(config, budget, seed).set.contains) for budget in budgets}


def learning(quick: bool) -> None:
    """The peer's 1,000-call error is to be reached with far fewer calls."""
    groups = {"standard": problems.STANDARD, "tuned on": problems.TUNED, "unseen": problems.UNSEEN}
    names = {name: group for group, members in groups.items() for name in members}
    names = {"van-der-pol": "standard", "cartpole": "standard"} if quick else names
    plans = {
        "standard": {"peer": (), "paper": (200, 400, 1000), "yes/no": (200, 400, 1000), "default": (100, 400)},
        "own": {"peer": (), "paper": (1000,), "yes/no": (500,), "default": (200,)},
    }
    keys = [(name, *plan) for name, group in names.items() for plan in plans.get(group, plans["own"]).items()]
    curves = {key[:2]: curve for key, curve in _medians(_errors, keys, quick).items()}
    rows = []
    for name, group in names.items():
        goal, (few, fewest) = curves[name, "peer"][1000], (400, 100) if group == "standard" else (500, 200)
        labels, flow = curves[name, "yes/no"][few], curves[name, "default"][fewest]
        cells = [name, group, Truth(name).domain.size, goal, curves[name, "paper"][1000]]
        rows.append(
            [
                *cells,
                f"{labels:.2g} at {few}",
                verdict(labels <= goal),
                f"{flow:.2g} at {fewest}",
                verdict(flow <= goal),
            ]
        )
    header = ["problem", "kind", "dimensions", "peer at 1,000", "paper at 1,000", "yes/no", "target", "trajectories"]
    show("calls", [*header, "target "], rows)
    late = [(name, curves[name, "default"][400], goal) for name, goal in AT_400.items() if name in names]
    show("calls-at-400", ["problem", "set error", "target", ""], [(*row, verdict(row[1] <= row[2])) for row in late])
    _draw(curves, [name for name, group in names.items() if group == "standard"])


def _draw(curves: dict[Any, Curve], names: list[str]) -> None:
    titles = {"peer": "scikit-activeml", "paper": "the paper's method", "yes/no": "default, yes/no"}
    figure = Figure((11, 3.3), layout="constrained")
    panels = figure.subplots(1, len(names))
    for ax, name in zip(panels, names):
        for method, colour in zip([*titles, "default"], (drawing.GREY, drawing.ORANGE, drawing.BLUE, drawing.GREEN)):
            label = titles.get(method, "default, trajectories")
            ax.loglog(*zip(*curves[name, method].items()), "o-", color=colour, label=label, markersize=4)
        ax.set(title=name, xlabel="oracle calls", ylabel="set error")
        ax.set_xticks([100, 200, 400, 1000], ["100", "200", "400", "1000"])
        ax.set_xticks([], minor=True)
    drawing.legend(panels)
    figure.savefig(FIGURES / "learning-curves.png", dpi=100)


def misleading(quick: bool) -> None:
    """Trajectories with a hidden state or with noise; and `pin`, whose set is tiny."""
    budgets = {"hidden-state": (400,), "noise": (400,), "pin": (500,)}
    keys = [
        (name, method, budgets[name]) for name in list(budgets)[: 1 if quick else 3] for method in ("yes/no", "default")
    ]
    errors = {key[:2]: curve[key[2][0]] for key, curve in _medians(_errors, keys, quick).items()}
    rows = []
    for name in dict.fromkeys(key[0] for key in keys):
        plain, default = errors[name, "yes/no"], errors[name, "default"]
        target = ("yes/no at most 0.005", plain <= 0.005) if name == "pin" else ("at most 1.2×", default <= 1.2 * plain)
        rows.append([name, budgets[name][0], plain, default, target[0], verdict(target[1])])
    show("misleading", ["problem", "calls", "yes/no", "default", "target", ""], rows)


def _certify(name: str, method: str, seed: int) -> tuple[float, ...]:
    truth, (points, labels) = Truth(name), reference(name)
    config = truth.config if method == "trajectories" else truth.yes_no()
    result = _run(config | {"guarantee": {"risk": 0.01}}, 1000, seed)
    inside, honesty = (
        result.inner.contains(points),
        result.summary["estimated_error"] / truth.error(result.set.contains),
    )
    return inside[labels].mean(), 1 - labels[inside].mean(), honesty, result.summary["status"] == "done"


def inner(quick: bool) -> None:
    """Risk 1% at confidence 0.99, with 1,000 calls in all."""
    rows, seeds = [], 1 if quick else 5
    for method in ("trajectories", "yes/no"):
        for name in ["cartpole"] if quick else problems.STANDARD:
            runs = np.array(side_by_side(_certify, [(name, method, seed) for seed in range(seeds)]))
            fill, goal = float(np.median(runs[:, 0])), 0.97 if Truth(name).domain.size <= 3 else 0.9
            figures = [float(runs[:, 1].max()), f"{runs[:, 3].sum():.0f} of {seeds}", float(np.median(runs[:, 2]))]
            rows.append([name, method, fill, goal, verdict(fill >= goal), *figures])
    header = ["problem", "oracle", "fill", "target", "", "worst true risk", "certified", "estimated / true error"]
    show("inner", header, rows)


def _paired_error(both: bool, budget: int, seed: int) -> float:
    from matplotlib.path import Path

    config = yaml.safe_load((problems.CONFIGS / "double-integrator.yaml").read_text())
    oracles = {side: config["oracle"][side] for side in ("weak", "strong")}
    result = _run(
        problems.shipped("double-integrator") | {"oracle": oracles if both else oracles["strong"]}, budget, seed
    )
    corners = np.array([(5, 0.5), (4, 1.5), (2, 2.5), (-1, 3.5), (-5, 4.5)])
    points = np.random.default_rng(0).uniform(-5, 5, (200_000, 2))
    inside = Path(np.vstack([corners, -corners])).contains_points(points)
    return float((result.set.contains(points) != inside).sum() / inside.sum())


def two_oracles(quick: bool) -> None:
    rows, seeds = [], range(1 if quick else 5)
    for budget in (100,) if quick else (100, 200, 400):
        runs = [(False, budget), (True, budget // 2), (False, budget // 2)]
        alone, paired, half = (
            float(np.median(side_by_side(_paired_error, [(*run, s) for s in seeds]))) for run in runs
        )
        rows.append([budget, alone, paired, half, verdict(paired <= alone)])
    show("two-oracles", ["N", "strong alone, N calls", "both, N/2 strong calls", "strong alone, N/2", ""], rows)


PARTS = [learning, misleading, inner, two_oracles]
