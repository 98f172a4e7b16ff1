"""Precision-recall curves, learning curves, and a comparison's variants side by side."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from reachlearn.errors import InputError
from reachlearn.report.drawing import BLUE, CYCLE, GREY
from reachlearn.results.result import Result
from reachlearn.results.store import read_result


def _metric(result: Result, name: str) -> Any:
    if name not in result.metrics:
        _ = result.set  # a run that has none says why
        forward = result.summary["question"] == "forward"
        raise InputError("this figure needs a backward run" + ("" if forward else " with an 'evaluation'"))
    return result.metrics[name]


def precision_recall(ax: Any, result: Result, name: str = "", **style: Any) -> None:
    curve = _metric(result, "recall"), result.metrics["precision"]
    ax.step(*curve, where="post", label=f"{name} AUC {result.summary['auc']:.4f}".strip(), **{"color": BLUE, **style})
    ax.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))


def learning(ax: Any, result: Result) -> None:
    calls = _metric(result, "batches/calls")
    ax.plot(calls, result.metrics["batches/estimated_error"], ".--", color=GREY, label="its own estimate")
    if "batches/set_error" in result.metrics:
        ax.plot(calls, result.metrics["batches/set_error"], ".-", color=BLUE, label="against the reference")
    _as_learning_curve(ax)


def _as_learning_curve(ax: Any) -> None:
    ax.set(xlabel="oracle calls", ylabel="set error")
    if any((np.asarray(line.get_ydata()) > 0).any() for line in ax.lines):
        ax.set_yscale("log")
    ax.grid(alpha=0.25)


def balance(ax: Any, result: Result, name: str | None = None, **style: Any) -> None:
    curve = _metric(result, "batches/calls"), result.metrics["batches/inside_share"]
    ax.plot(*curve, ".-", label=name, **{"color": BLUE, **style})
    ax.set(xlabel="oracle calls", ylabel="share of the samples that are inside", ylim=(0, 1))


def variants(ax: Any, path: Path, table: dict[str, Any], kind: str) -> None:
    """Learning curves have the median and the range over seeds; the other kinds show the first seed."""
    for index, (row, colour) in enumerate(zip(table["variants"], itertools.cycle(CYCLE))):
        name = row["name"].replace("$", r"\$").lstrip("_")  # Matplotlib reads both as markup
        results = [read_result(path, run["output"]) for run in row["runs"] if run["volume"] is not None]
        if table["question"] == "forward":
            ax.plot([result.summary["volume"] for result in results], [index] * len(results), "o", color=colour)
            ax.set_yticks([*ax.get_yticks()[:index], index], [*ax.get_yticklabels()[:index], name])
            ax.set(
                xlabel="volume at the last step", xscale="log" if row["volume"] and row["volume"]["min"] else "linear"
            )
        elif results and kind == "learning":
            _spread(ax, results, name, colour)
        elif results:
            (precision_recall if kind == "pr" else balance)(ax, results[0], name, color=colour)
    if table["question"] == "backward" and kind == "learning":
        _as_learning_curve(ax)


def _spread(ax: Any, results: list[Result], name: str, colour: str) -> None:
    calls = results[0].metrics["batches/calls"]
    curves = [(result.metrics["batches/calls"], _metric(result, "batches/set_error")) for result in results]
    # Before both classes are seen the set is empty, which misplaces all of it.
    errors = np.array([np.interp(calls, x, np.nan_to_num(y, nan=1.0)) for x, y in curves])
    ax.plot(calls, np.median(errors, 0), ".-", color=colour, label=name)
    ax.fill_between(calls, errors.min(0), errors.max(0), color=colour, alpha=0.15, linewidth=0)
