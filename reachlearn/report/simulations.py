"""The oracle's own answers, as data, as text and as a table of trajectories."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from reachlearn.answers import WORDS, Answers
from reachlearn.arrays import Array
from reachlearn.expressions.conditions import CERTAIN
from reachlearn.report.sheets import save_rows
from reachlearn.report.text import columns_text, point_text

_SHOWN_STEPS = 12


def _finite(values: Array) -> Any:
    """As lists, with None where JSON has no number."""
    return np.where(np.isfinite(values), values.astype(object), np.array(None)).tolist()


def as_data(names: list[str], points: Array, answers: Answers, system: Any) -> dict[str, Any]:
    runs, times = [], system.times if system else None
    for row, point in enumerate(points):
        run = {
            "point": dict(zip(names, point.tolist())),
            "answer": WORDS[int(answers.labels[row])],
            "reason": answers.reasons[row],
            "margin": float(margin) if abs(margin := answers.margins[row]) < CERTAIN else None,
            **dict.fromkeys(("times", "trajectory", "inputs")),
        }
        if answers.trajectories is not None and times is not None:
            end = np.flatnonzero(np.isfinite(answers.trajectories[row]).all(1)).max(initial=-1) + 1
            run["times"] = times[:end].tolist()
            run["trajectory"] = dict(zip(system.states, _finite(answers.trajectories[row, :end].T)))
            if answers.inputs is not None:
                run["inputs"] = dict(zip(system.inputs, _finite(answers.inputs[row, : max(end - 1, 0)].T)))
        runs.append(run)
    return {"runs": runs}


def _steps(run: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    """A header, then one row per step."""
    columns = {"t": run["times"] or [], **(run["trajectory"] or {}), **(run["inputs"] or {})}
    yield tuple(columns)
    yield from itertools.zip_longest(*columns.values())


def as_text(data: dict[str, Any]) -> str:
    """One line per point; a lone point also gets an excerpt of its run."""
    lines = []
    for run in data["runs"]:
        details = [run["reason"], "" if run["margin"] is None else f"margin {run['margin']:.4g}"]
        lines.append("; ".join(filter(None, [f"{point_text(run['point'])}: {run['answer']}", *details])))
    if len(data["runs"]) == 1 and data["runs"][0]["times"]:
        header, *rows = _steps(data["runs"][0])
        shown = np.unique(np.linspace(0, len(rows) - 1, _SHOWN_STEPS).round().astype(int))
        cells = [["" if value is None else f"{value:.6g}" for value in rows[row]] for row in shown]
        lines += ["", columns_text([list(header), *cells])]
        if len(shown) < len(rows):
            lines.append(f"({len(shown)} of {len(rows)} steps; -o FILE.csv writes them all)")
    return "\n".join(lines)


def write_csv(data: dict[str, Any], output: Path) -> None:
    def rows() -> Iterator[list[Any]]:
        yield ["run", "answer", "reason", *max((next(_steps(run)) for run in data["runs"]), key=len)]
        for number, run in enumerate(data["runs"]):
            for step in list(_steps(run))[1:] or [()]:
                yield [number, run["answer"], run["reason"].partition("\n")[0], *step]

    save_rows(output, rows())
