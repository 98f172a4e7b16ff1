"""Where outputs go. No command overwrites a file unless it is told to."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from reachlearn.errors import InputError


def free_names(wanted: Path) -> Iterator[Path]:
    """`wanted`, then the same with -2, -3 and so on."""
    yield wanted
    for number in itertools.count(2):
        yield wanted.with_stem(f"{wanted.stem}-{number}")


def choose_output(
    given: Path | None,
    default: Path,
    force: bool,
    taken: Callable[[Path], bool] = os.path.lexists,
    needed: Iterable[str | Path | None] = (),
) -> Path:
    """`needed` are the command's inputs and other outputs, which not even `force` may replace."""
    others = [Path(name) for name in needed if name]

    def clashes(path: Path) -> bool:
        return any(
            path.samefile(other) if path.exists() and other.exists() else path.resolve() == other.resolve()
            for other in others
        )

    if given is None:
        return next(name for name in free_names(default) if not taken(name) and not clashes(name))
    if clashes(given):
        raise InputError(f"{given} is an input of this run, or another of its outputs; choose another name")
    if given.is_dir():
        raise InputError(f"{given} is a folder; name a file")
    if not given.parent.is_dir():
        raise InputError(f"the folder {given.parent} does not exist")
    if taken(given) and not force:
        raise InputError(f"{given} exists; choose another name, or replace it with --force")
    return given


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once it is whole."""
    scratch = path.with_name(f".partial-{path.name}")
    try:
        yield scratch
        os.replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)
