"""The counterpart of every table and figure in both papers."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from scipy.stats import chi2

import reachlearn
from benchmarks.harness import FIGURES, OUTPUT, show, verdict
from benchmarks.problems import CONFIGS
from reachlearn.answers import INSIDE
from reachlearn.report import curves, drawing
from reachlearn.report.drawing import BLUE, CYCLE, GREEN, RED
from reachlearn.report.geometry import view
from reachlearn.results.store import read_result

TABLE_ONE = {"margin": 0.772, "uncertainty": 0.924, "batchrank": 0.955, "batchrand": 0.953, "submodular": 0.957}
BATCHES = (10, 20, 50, 100, 250, 500)
CLASSIFIERS = ("forest", "svm", "mlp")
OPTIMISERS = ("greedy", "stochastic", "distributed")


def _run(name: str, **overrides: Any) -> reachlearn.Result:
    return reachlearn.run(CONFIGS / f"{name}.yaml", False, overrides=overrides)


def _compare(name: str, variants: dict[str, Any], seeds: int) -> tuple[dict[str, Any], dict[str, reachlearn.Result]]:
    """Each variant's row, and its first run."""
    path = OUTPUT / f"{name}.h5"
    table = reachlearn.compare(CONFIGS / f"{name}.yaml", path, seeds=seeds, overrides={"compare": variants}, force=True)
    rows = {row["name"]: row for row in table["variants"]}
    return rows, {key: read_result(path, row["runs"][0]["output"]) for key, row in rows.items()}


def _panels(count: int) -> tuple[Figure, Any]:
    figure = Figure((4.2 * count, 4.2), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]


def _save(figure: Figure, name: str) -> None:
    figure.savefig(FIGURES / f"{name}.png", dpi=90)


def _middle(row: dict[str, Any], *columns: str) -> list[float]:
    return [row[column]["median"] for column in columns]


def example_a(quick: bool) -> None:
    passive = {"selection": {"name": "random", "initial": 10_000}, "budget": 10_000}
    variants: dict[str, Any] = {name: {"selection": name} for name in TABLE_ONE}
    variants |= {"default": {"selection": {"name": "boundary", "initial": None, "batch": None}, "estimator": "auto"}}
    variants |= {"random": {"selection": "random"}, "large pool": {"selection.pool": 200_000}}
    variants |= {f"B = {size}": {"selection.batch": size} for size in BATCHES}
    variants |= {f"{name}, active": {"estimator": name} for name in CLASSIFIERS}
    variants |= {f"{name}, passive": {"estimator": name, **passive} for name in CLASSIFIERS}
    rows, first = _compare("pin", variants, 1 if quick else 3)

    table = []
    for name in (*TABLE_ONE, "large pool", "random", "default"):
        auc, *rest = _middle(rows[name], "auc", "set_error", "volume", "selection_seconds", "fit_seconds")
        published = [TABLE_ONE[name], verdict(auc >= TABLE_ONE[name])] if name in TABLE_ONE else ["", ""]
        table.append([name, f"{auc:.4f}", *published, *rest, float(first[name].metrics["batches/inside_share"][-1])])
    show(
        "table-one",
        ["selection", "AUC", "published", "", "set error", "area", "selection (s)", "fit (s)", "inside"],
        table,
    )
    aucs = {name: f"{row['auc']['median']:.4f}" for name, row in rows.items()}
    show("batch-sizes", ["B", *map(str, BATCHES)], [["AUC", *(aucs[f"B = {size}"] for size in BATCHES)]])
    pairs = [[name, aucs[f"{name}, active"], aucs[f"{name}, passive"]] for name in CLASSIFIERS]
    show("classifiers", ["classifier", "AUC, 1,105 active", "AUC, 10,000 passive"], pairs)
    _figure_one(first, rows)

    figure, panels = _panels(3)
    for ax, name in zip(panels, CLASSIFIERS):
        curves.precision_recall(ax, first[f"{name}, active"], "active,")
        curves.precision_recall(ax, first[f"{name}, passive"], "passive,", color=RED, linestyle=":")
        ax.set_title(name)
        ax.legend(loc="lower left")
    _save(figure, "backward-2")


def _figure_one(first: dict[str, reachlearn.Result], rows: dict[str, Any]) -> None:
    figure, (samples, sets, balance, times) = _panels(4)
    first["submodular"].plot(samples, kind="batches")
    for name, colour in (("submodular", BLUE), ("random", RED), ("default", "k")):
        drawing.region(sets, view(first[name].set, [0, 1], None, 900), colour, 0.0, name)
    _ellipse(sets, np.zeros(2), 0.5 * np.linalg.inv([[13.675, -0.149], [-0.149, 16.41]]), label="analytic ellipse")
    sets.set(xlabel="x1", ylabel="x2", xlim=(-1.2, 1.2), ylim=(-2.3, 0.5))
    for name, colour in zip(("submodular", "large pool", "random", "default"), CYCLE):
        curves.balance(balance, first[name], name, color=colour)
    for part, bottom in (("fit", None), ("selection", "fit")):
        seconds = {
            key: [_middle(rows[name], f"{key}_seconds")[0] for name in TABLE_ONE] for key in ("fit", "selection")
        }
        times.barh(list(TABLE_ONE), seconds[part], left=seconds[bottom] if bottom else 0, label=part)
    times.set_xlabel("seconds over all batches")
    for ax in (sets, balance, times):
        ax.legend(fontsize="small")
    _save(figure, "backward-1")


def _ellipse(ax: Any, centre: Any, shape: Any, **style: Any) -> None:
    squares, axes = np.linalg.eigh(shape)
    angle = np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
    ax.add_patch(Ellipse(centre, *2 * np.sqrt(squares), angle=angle, fill=False, color=GREEN, zorder=6, **style))


def example_b(quick: bool) -> None:
    result = _run("oscillator")
    starts = result.inner.sample(1000, np.random.default_rng(0))
    runs = reachlearn.simulate(CONFIGS / "oscillator.yaml", starts, overrides={"backward.time": 200})
    figures = [result.summary[key] for key in ("volume", "inner_volume", "auc")]
    show(
        "example-b",
        ["area", "inner area", "AUC", "of 1,000 runs of 200 s, settle"],
        [[*figures, (runs.labels == INSIDE).sum()]],
    )
    figure, (ax,) = _panels(1)
    figure.set_size_inches(5.6, 5)
    result.plot(ax)
    _save(figure, "backward-3")


def example_c(quick: bool) -> None:
    variants = {name: {"selection.optimizer": name} for name in OPTIMISERS}
    rows, first = _compare("nonpolynomial", variants, 1 if quick else 3)
    table = []
    for name, row in rows.items():
        auc, volume, inner, seconds = _middle(row, "auc", "volume", "inner_volume", "selection_seconds")
        shares = first[name].metrics["batches/inside_share"]
        table.append(
            [
                name,
                f"{auc:.5f}",
                volume,
                inner,
                first[name].summary["inner_fill"],
                f"{shares[0]:.2f} to {shares[-1]:.2f}",
                seconds / 20,
            ]
        )
    show("example-c", ["optimizer", "AUC", "volume", "inner volume", "fill", "inside share", "a batch (s)"], table)
    figure = Figure((9, 4.6), layout="constrained")
    first["greedy"].plot(figure.add_subplot(121, projection="3d"), kind="surface")
    ax = figure.add_subplot(122, ylabel="seconds to choose a batch of 100")
    ax.bar(OPTIMISERS, [row[-1] for row in table], color=BLUE)
    _save(figure, "backward-4")


def example_d(quick: bool) -> None:
    alone = {"oracle": {"name": "active-set"}, "selection.name": "uncertainty", "budget": 500}
    default = {
        "oracle.method": "correct",
        "selection": {"name": "boundary", "batch": None},
        "estimator": "auto",
        "budget": 100,
    }
    rows, first = _compare(
        "double-integrator", {"Algorithm 4": {}, "strong alone": alone, "default": default}, 1 if quick else 3
    )
    table = []
    for name, row in rows.items():
        phases = "; ".join(
            f"{role} {n['calls']} / {n['weak_calls']}" for role, n in first[name].summary["phases"].items()
        )
        table.append([name, phases, *_middle(row, "set_error", "volume")])
    show("example-d", ["method", "strong / weak calls", "set error", "area"], table)
    figure, panels = _panels(2)
    figure.set_size_inches(11, 5)
    for ax, kind in zip(panels, ("disagreement", "set")):
        first["Algorithm 4"].plot(ax, kind=kind)
    _save(figure, "backward-5")


def forward_figures(quick: bool) -> None:
    table, published = [], {"cwh": "1.6", "tora": "52.9", "quadrotor": "12.8"}
    for number, name in enumerate(published, 1):
        figure, panels = _panels(2)
        figure.set_size_inches(11, 4.8)
        for ax, config in zip(panels, (name, name if name == "cwh" else f"{name}-noisy")):
            result = _run(config, evaluation={"samples": 2000})
            result.plot(ax, slice={})
            ax.set_title(f"{config}; {ax.get_title()}")
            seconds = result.summary["seconds"]["total"] - result.summary["evaluation_seconds"]
            table.append([config, seconds, published.get(config, ""), result.summary["miss_rate"]])
        if name == "cwh":  # its law is Gaussian, and many runs give it
            table.pop()
            runs = _run(name, budget=20_000, estimator="ellipsoid").samples["trajectories"][:, 1:, :2]
            for states in runs.swapaxes(0, 1):
                _ellipse(panels[1], states.mean(0), chi2.ppf(0.99, 2) * np.cov(states.T))
            panels[1].set_title("with the Gaussian ellipses that hold 99%")
        _save(figure, f"forward-{number}")
    show("forward-paper", ["config", "seconds", "published", "share of fresh runs that leave the sets"], table)


def front_page(quick: bool) -> None:
    figure = Figure((5.6, 4.6), layout="constrained")
    _run("van-der-pol").plot(figure.subplots())
    _save(figure, "van-der-pol")


PARTS = [example_a, example_b, example_c, example_d, forward_figures, front_page]
