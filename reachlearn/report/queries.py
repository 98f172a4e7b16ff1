"""Answers about given points, from the stored sets alone."""

import json
import shutil
import tempfile
from collections.abc import Iterable
from typing import TextIO

import numpy as np

from reachlearn.arrays import Array
from reachlearn.report.sheets import header
from reachlearn.results.result import Result
from reachlearn.sets import BackwardSet, LearnedSet
from reachlearn.tables import write_rows


def chosen_set(result: Result, estimate: bool, at: int | None) -> LearnedSet:
    """A forward step's set; or a backward run's inner set, unless the `estimate` is asked for."""
    if at is not None:
        return result.at(at)
    return result.set if estimate or result.summary["question"] == "forward" else result.inner


def verdicts(result: Result, at: int | None, points: Array) -> dict[str, Array]:
    found = chosen_set(result, True, at)
    scores = found.score(points)
    columns = {"score": scores, "in_set": scores >= 0}
    if isinstance(found, BackwardSet):
        inner = result.sets.get("inner")
        columns["in_inner"] = inner.contains(points) if inner else np.zeros(len(points), bool)
        columns["beyond_domain"] = ~found.domain.covers(points)
    return columns


def print_answers(result: Result, at: int | None, blocks: Iterable[Array], as_json: bool, out: TextIO) -> None:
    """One block at a time, so that memory does not grow with the number of points."""
    names = chosen_set(result, True, at).names
    answers = ((points, verdicts(result, at, points)) for points in blocks)
    if not as_json:
        return _print_csv(names, answers, out)
    # Held back until the last row has been read, so that a bad one leaves no half of an object.
    with tempfile.TemporaryFile("w+") as held:
        for number, (points, columns) in enumerate(answers):
            rows = zip(points.tolist(), *(np.nan_to_num(column).tolist() for column in columns.values()))
            entries = [{"point": dict(zip(names, point)), **dict(zip(columns, rest))} for point, *rest in rows]
            held.write((", " if number else '{"points": [') + json.dumps(entries)[1:-1])
        held.seek(0)
        shutil.copyfileobj(held, out)
    out.write("]}\n")


def _print_csv(names: list[str], answers: Iterable[tuple[Array, dict[str, Array]]], out: TextIO) -> None:
    for number, (points, columns) in enumerate(answers):
        if not number:
            write_rows(out, [header(names, columns)])
        line = ",".join(["%r"] * len(names) + ["%.9g"] + ["%d"] * (len(columns) - 1)) + "\n"
        out.write(line * len(points) % tuple(np.column_stack([points, *columns.values()]).ravel().tolist()))
