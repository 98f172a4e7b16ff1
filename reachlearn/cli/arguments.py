"""Arguments that need more than a type: points, lists of values, and tables of answers."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from reachlearn.arrays import Array
from reachlearn.errors import InputError, suggest
from reachlearn.expressions import constant
from reachlearn.tables import LABEL_COLUMNS, Table, read_table, stream_table

_BLOCK_ROWS = 20_000


def _split(text: str) -> list[str]:
    """At the commas that no bracket encloses."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]


def varied(texts: list[str]) -> dict[str, list[str]]:
    found = {}
    for text in texts:
        key, _, values = text.partition("=")
        if not key or "" in _split(values) or key in found:
            raise InputError(f"--vary {text}: write each key once, as key=a,b,c")
        found[key] = _split(values)
    return found


def assignments(text: str) -> dict[str, float]:
    pairs = [part.partition("=") for part in _split(text) if part]
    if not all(equals for _, equals, _ in pairs) or len({name.strip() for name, _, _ in pairs}) < len(pairs):
        raise InputError(f"'{text}' should read name=value,name=value, with each name once")
    return {name.strip(): constant(value) for name, _, value in pairs}


def _point(text: str, names: list[str]) -> list[float]:
    if "=" not in text:
        values = [constant(part) for part in _split(text)]
    else:
        given = assignments(text)
        for name in given.keys() - set(names):
            raise InputError(f"'{name}' is not a column of a point. {suggest(name, names)}")
        values = [given[name] for name in names if name in given]
    if len(values) != len(names) or not np.isfinite(values).all():
        raise InputError(f"the point '{text}' needs one finite number for each of: {', '.join(names)}")
    return values


def point_blocks(names: list[str], table: Path | None, texts: list[str]) -> Iterator[tuple[Array, Table | None]]:
    if table is None and not texts and sys.stdin.isatty():
        raise InputError(f"give a CSV file with the columns {', '.join(names)}, or --point")
    if texts:
        yield np.array([_point(text, names) for text in texts]), None
    if table or not texts:
        for block in stream_table(table or Path("-"), names, _BLOCK_ROWS):
            yield block.numbers(names), block


def read_points_to_simulate(names: list[str], table: Path | None, texts: list[str]) -> tuple[Array, Array | None]:
    """Return the points, and the indexes of the samples whose random draws they take if the table has those."""
    blocks = list(point_blocks(names, table, texts))
    tables = [block for _, block in blocks if block and block.find("index") and "index" not in names]
    indexes = (
        np.concatenate([block.numbers(["index"])[:, 0] for block in tables]) if len(tables) == len(blocks) else None
    )
    return np.vstack([points for points, _ in blocks]), indexes


def read_told_labels(path: Path, names: list[str]) -> tuple[dict[int, int], dict[str, dict[int, float]]]:
    """Return the labels by id, and the coordinates beside them by name and id. Rows without a label are skipped."""
    from reachlearn.report.sheets import get_unused_name

    id_column, titles = get_unused_name("id", names), [get_unused_name(title, names) for title in LABEL_COLUMNS]
    table = read_table(path, [id_column, "|".join(titles)])
    ids = table.numbers([id_column])[:, 0]
    rows, labels = table.labels(optional=True, titles=titles)
    found: dict[int, int] = {}
    for row, label in zip(rows, labels):
        if ids[row] != int(ids[row]):
            raise table.error(row, id_column, "an id is a whole number")
        if found.setdefault(int(ids[row]), int(label)) != label:
            raise table.error(row, id_column, f"the id {int(ids[row])} has two different answers")
    if not found:
        raise InputError(f"{table.source} holds no answer; fill in the last column with inside or outside")
    columns = {name: table.numbers([name], optional=True)[:, 0] for name in names if table.find(name)}
    return found, {name: {int(ids[row]): column[row] for row in rows} for name, column in columns.items()}
