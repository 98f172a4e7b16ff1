"""A result as CSV tables that a spreadsheet opens safely."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from reachlearn.answers import WORDS
from reachlearn.files import writing
from reachlearn.results.result import Result
from reachlearn.sets import LearnedSet
from reachlearn.tables import write_rows


def save_rows(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    with writing(path) as scratch, open(scratch, "w", encoding="utf-8", newline="") as file:
        write_rows(file, rows)


def get_unused_name(name: str, user_names: Iterable[str]) -> str:
    """Return the name of one of our columns, with underscores appended while one of `user_names` has it."""
    taken = {user_name.casefold() for user_name in user_names}
    while name in taken:
        name += "_"
    return name


def header(names: list[str], ours: Iterable[str]) -> list[str]:
    """The user's columns, then ours."""
    return [*names, *(get_unused_name(name, names) for name in ours)]


def sample_rows(result: Result) -> Iterator[list[Any]]:
    """Readable again as earlier answers, and by `simulate`."""
    samples = result.read_table("samples", 0)
    yield header(result.summary["names"], ("answer", "margin", "reason", "index", "batch", "role"))
    columns = (samples[name].tolist() for name in ("points", "labels", "margins", "reasons", "index", "batch", "role"))
    for point, label, margin, reason, *rest in zip(*columns):
        yield [*point, WORDS[label], margin, reason.partition("\n")[0], *rest]


def boundary_rows(found: LearnedSet) -> Iterator[list[Any]]:
    """Points just inside the boundary. In two dimensions they follow each closed curve in order."""
    from reachlearn.report.geometry import boundary

    yield header(found.names, ["curve"])
    for number, curve in enumerate(boundary(found)):
        yield from ([*point, number] for point in curve.tolist())
