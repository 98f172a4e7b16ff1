"""The HDF5 file: plain datasets, written beside their place and moved into it."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from reachlearn.answers import Answers
from reachlearn.arrays import Array
from reachlearn.errors import InputError
from reachlearn.files import writing
from reachlearn.results.checksum import reserve_checksum, verify_checksum, write_checksum
from reachlearn.results.ledger import REFERENCE, SAMPLES, WEAK, Batch, Ledger
from reachlearn.results.result import Result, encode_infinities
from reachlearn.sets.base import Stored

FORMAT_VERSION = 1
_RUNS = ("trajectories", "inputs")


class DamagedFileError(InputError):
    """A result file does not hold what was written to it."""


@contextmanager
def replacing(path: Path, kind: str = "run") -> Iterator[h5py.File]:
    """A new file that takes the place of `path` only once it is whole. A reader of the old one is unharmed."""
    # Through a Python file, since the HDF5 library itself does not survive a full disk.
    with writing(path) as scratch, open(scratch, "w+b") as raw:
        guard = _Guarded(raw)
        with h5py.File(guard, "w") as file:
            file.attrs.update(format_version=FORMAT_VERSION, creator="reachlearn", kind=kind)
            reserve_checksum(file)
            yield file
        if guard.error:
            raise guard.error
        write_checksum(raw)
        raw.flush()
        os.fsync(raw.fileno())
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


class _Guarded:
    """A file that keeps its first error for later."""

    def __init__(self, raw: Any) -> None:
        self._raw = raw
        self.error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        def call(*args: Any) -> Any:
            try:
                return 0 if self.error else getattr(self._raw, name)(*args)
            except OSError as error:
                self.error = error
                return 0

        return call


def write(path: Path, ledger: Ledger, result: Result) -> None:
    with replacing(path) as file:
        about = {key: value for key, value in ledger.about.items() if key not in ("config", "replaces")}
        for name, value in (("config", result.config), ("summary", result.summary), ("about", about)):
            file[name] = json.dumps(value, indent=1)
        for table in (SAMPLES, WEAK, REFERENCE):
            if table == SAMPLES or ledger.size(table):
                _write_table(file.create_group(table), ledger, table, compress=result.summary["question"] == "backward")
        for number, batch in enumerate(ledger.batches.values()):
            group = file.create_group(f"batches/{number}")
            group.attrs.update(batch.header, size=len(batch))
            put_arrays(group, {f"frozen/{name}": array for name, array in batch.frozen.items()})
            if not batch.answered.all():
                group["pending"] = batch.points[~batch.answered]
        for name, found in result.sets.items():
            put_arrays(file.create_group(f"sets/{name}"), found.to_arrays())
        put_arrays(file.create_group("metrics"), result.metrics)
        if result.counterexample:
            put_arrays(file.create_group("counterexample"), result.counterexample)


def table_of(ledger: Ledger, table: str, runs: int | None = 0) -> dict[str, Array]:
    """A table's answered rows, with the trajectories and inputs of the first `runs` (None for all)."""
    batches = list(ledger.of(table))
    columns = {name: ledger.column(table, name) for name in ("points", "labels", "margins", "reasons")}
    columns["points"] = columns["points"].reshape(len(columns["labels"]), len(ledger.about["names"]))
    counts = [int(batch.answered.sum()) for batch in batches]
    columns["index"] = np.concatenate([np.empty(0, int), *(b.start + np.flatnonzero(b.answered) for b in batches)])
    columns["retried"] = np.concatenate([np.empty(0, np.int8), *(b.retried[b.answered] for b in batches)])
    columns["task"] = np.concatenate([np.empty(0, int), *(b.tasks[b.answered] for b in batches)])
    columns["batch"] = np.repeat(np.arange(len(batches)), counts)
    columns["role"] = np.repeat(np.array([batch.role for batch in batches], object), counts)
    for name in _RUNS if runs != 0 else ():
        if layout := _layout(batches, name):
            columns[name] = np.full((len(columns["labels"][:runs]), *layout[0]), np.nan, layout[1])
            _fill(columns[name], batches, name)
    return columns


def _layout(batches: list[Batch], name: str) -> tuple[tuple[int, ...], Any] | None:
    arrays = (getattr(batch.answers, name) for batch in batches)
    return next(((array.shape[1:], array.dtype) for array in arrays if array is not None), None)


def _fill(target: Any, batches: list[Batch], name: str) -> None:
    start = 0
    for batch in batches:
        rows = np.flatnonzero(batch.answered)[: max(0, len(target) - start)]
        if (array := getattr(batch.answers, name)) is not None:
            for at in range(0, len(rows), 1024):  # in pieces, so that a large run is never copied whole
                target[start + at : start + at + len(rows[at : at + 1024])] = array[rows[at : at + 1024]]
        start += len(rows)


def _write_table(group: h5py.Group, ledger: Ledger, table: str, compress: bool) -> None:
    columns, batches = table_of(ledger, table), list(ledger.of(table))
    put_arrays(group, {**columns, "names": np.array(ledger.about["names"])})
    for name in _RUNS:
        if (layout := _layout(batches, name)) and len(columns["labels"]):
            packing = (
                {"chunks": (1, *layout[0]), "compression": 1, "shuffle": True}
                if compress and np.prod(layout[0]) > 500
                else {}
            )
            shape = (len(columns["labels"]), *layout[0])
            _fill(group.create_dataset(name, shape, layout[1], fillvalue=np.nan, **packing), batches, name)


def put_arrays(group: h5py.Group, arrays: Mapping[str, Array]) -> None:
    for name, value in arrays.items():
        array = np.asarray(value)
        if array.dtype.kind in "UO":
            group.create_dataset(name, data=array.astype(object), dtype=h5py.string_dtype())
        else:
            group[name] = array


def get_arrays(group: h5py.Group | None, skip: tuple[str, ...] = ()) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for name, item in group.items() if group else ():
        if isinstance(item, h5py.Group):
            arrays |= {f"{name}/{key}": array for key, array in get_arrays(item).items()}
        elif name not in skip:
            arrays[name] = np.array(item.asstr()[()], object) if item.dtype.kind == "O" else np.asarray(item[()])
    return arrays


@contextmanager
def opened(path: Path, kind: str | None = "run") -> Iterator[h5py.File]:
    if not path.is_file():
        raise InputError(f"there is no result file {path}")
    try:
        with open(path, "rb") as raw:
            is_intact = verify_checksum(raw)  # first, since the HDF5 library can crash on damaged data
            if is_intact is False:
                with suppress(OSError, KeyError, RuntimeError, TypeError), h5py.File(raw, "r") as file:
                    _check_version(path, file.attrs["format_version"])  # a later format may compute it differently
                raise _create_damage_error(path, "its checksum does not match, so it may also have been edited")
            if not h5py.is_hdf5(path):
                raise DamagedFileError(
                    f"{path} is not an HDF5 file, so it is no reachlearn result; 'reachlearn run' makes one"
                )
            with h5py.File(raw, "r") as file:  # takes no lock, so it meets none
                _validate_header(path, file, kind)
                if "checksum" in file.attrs and not is_intact:
                    raise _create_damage_error(path, "its checksum is missing")
                yield file
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (OSError, LookupError, ValueError, TypeError, RuntimeError, AttributeError, OverflowError) as error:
        raise _create_damage_error(path, str(error)) from None


def _create_damage_error(path: Path, cause: str) -> DamagedFileError:
    return DamagedFileError(f"{path} is truncated or damaged ({cause}); restore it from a copy")


def _check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, newer than this reachlearn's {FORMAT_VERSION}; upgrade it")


def _validate_header(path: Path, file: h5py.File, kind: str | None) -> None:
    version = file.attrs.get("format_version")
    if file.attrs.get("creator") != "reachlearn" or version is None:
        raise InputError(f"{path} is an HDF5 file, but not a reachlearn result")
    _check_version(path, version)
    if kind and file.attrs["kind"] != kind:
        raise InputError(f"{path} holds a {file.attrs['kind']}, and this needs a {kind}")


def _read_config(root: h5py.Group) -> dict[str, Any]:
    """Version 0.1.0 wrote an infinite bound as `Infinity`, which is not JSON."""
    return encode_infinities(json.loads(root["config"][()]))


def read_summary(path: Path) -> dict[str, Any]:
    with opened(path, None) as file:
        return {**json.loads(file["summary"][()]), "output": str(path)}


def read_result(path: Path, run: str = "/") -> Result:
    """`run` is the group of one run within a comparison."""
    with opened(path, "run" if run == "/" else "comparison") as file:
        root = file[run]
        return Result(
            {**json.loads(root["summary"][()]), "output": str(path)},
            _read_config(root),
            {name: Stored.from_arrays(get_arrays(group)) for name, group in root.get("sets", {}).items()},
            get_arrays(root["metrics"]),
            get_arrays(root.get("counterexample")),
            partial(_read_table, path.absolute(), run, root["summary"][()]),
        )


def _read_table(path: Path, run: str, expected_summary: bytes, table: str, runs: int | None) -> dict[str, Array]:
    """A table is read on first use. By its summary, which holds exact times, the file must still be the same."""
    with opened(path, None) as file:
        if run not in file or file[run]["summary"][()] != expected_summary:
            raise InputError(f"{path} was replaced after this result was loaded; load it again to read its samples")
        group = file[run].get(table)
        columns = get_arrays(group, skip=(*_RUNS, "names"))
        return columns | {name: group[name][:runs] for name in _RUNS if group and name in group and runs != 0}


def read_ledger(path: Path) -> Ledger:
    with opened(path) as file:
        ledger = Ledger({**json.loads(file["about"][()]), "config": _read_config(file)})
        tables = {table: get_arrays(file.get(table), skip=_RUNS) for table in (SAMPLES, WEAK, REFERENCE)}
        for number in range(len(file.get("batches", ()))):
            group = file[f"batches/{number}"]
            header: dict[str, Any] = {
                key: value if isinstance(value, str) else int(value) for key, value in group.attrs.items()
            }
            size, columns = header.pop("size"), tables[header["table"]]
            first, last = np.searchsorted(columns["index"], [header["start"], header["start"] + size])
            stored, rows = slice(first, last), columns["index"][first:last] - header["start"]
            batch = Batch(
                **header, points=np.empty((size, columns["points"].shape[1])), frozen=get_arrays(group.get("frozen"))
            )
            answers = Answers(*(columns[name][stored] for name in ("labels", "margins", "reasons")))
            for name in _RUNS:
                if name in file[batch.table] and len(rows):
                    setattr(answers, name, file[batch.table][name][stored])
            batch.put(rows, answers)
            batch.retried[rows] = columns["retried"][stored] > 0
            batch.tasks[rows] = columns.get("task", columns["index"])[stored]
            batch.points[rows] = columns["points"][stored]
            if "pending" in group:
                batch.points[~batch.answered] = group["pending"][()]
            ledger.batches[batch.key] = batch
        return ledger
