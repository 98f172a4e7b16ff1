"""The Python interface. Bad input raises `InputError`; a system that does not work raises `RunError`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from reachlearn.answers import Answers
from reachlearn.arrays import Array
from reachlearn.config.overrides import Overrides
from reachlearn.experiment import comparison, manual, resuming, running, trial
from reachlearn.experiment.plan import Source, prepare
from reachlearn.labels import parse_label
from reachlearn.results import store
from reachlearn.results.result import Result

FileName = str | os.PathLike[str]


def run(
    config: Source, output: FileName | Literal[False] | None = None, *, overrides: Overrides = (), force: bool = False
) -> Result:
    """Run the experiment of a YAML file, or of a mapping that may hold callables.

    Without `output` the result takes the next free name in the working directory; with `output=False` nothing is
    written. `overrides` maps dotted keys to values. An existing file is replaced only with `force`.
    """
    plan = prepare(config, overrides)
    if output is False:
        return running.run_in_memory(plan)
    return running.run(plan, None if output is None else Path(output), force)


def load(file: FileName) -> Result:
    """Open a result file. This runs none of the user's code, and needs none of their files."""
    return resuming.load(Path(file))


def resume(
    file: FileName,
    *,
    budget: int | None = None,
    retry: bool = False,
    workers: int | str | None = None,
    config: Source | None = None,
) -> Result:
    """Go on with a stopped run, or extend a finished one to `budget`. `retry` asks the unknowns again.

    A run that was given callables needs its `config` again, since code is never stored.
    """
    return resuming.resume(Path(file), budget, retry, workers, config)


def check(config: Source, *, overrides: Overrides = (), call: bool = True) -> dict[str, Any]:
    """Validate a config and return its plan, with the time of one trial call unless `call` is false."""
    return trial.check(prepare(config, overrides), call)


def simulate(config: Source, points: Any, *, overrides: Overrides = ()) -> Answers:
    """The oracle's own answers for rows of `points`: labels, margins, reasons, trajectories and inputs."""
    return trial.simulate(prepare(config, overrides), points)


def compare(
    config: Source,
    output: FileName | None = None,
    *,
    vary: Mapping[str, Sequence[Any]] | None = None,
    seeds: int = 3,
    overrides: Overrides = (),
    force: bool = False,
) -> dict[str, Any]:
    """Run each variant with each seed against one reference, and return the table as `--json` prints it."""
    return comparison.compare(config, overrides, vary or {}, seeds, None if output is None else Path(output), force)


def ask(file: FileName) -> dict[int, Array]:
    """The points that a manual run is waiting for, by id."""
    return manual.get_pending_points(Path(file))[1]


def tell(file: FileName, answers: Mapping[int, bool | str | None]) -> Result:
    """Give a manual run outcomes by id: True or "inside", False or "outside", and None or NaN for unknown."""
    return manual.tell(Path(file), {index: parse_label(answer) for index, answer in answers.items()})


def export(
    result: Result | FileName,
    to: Literal["casadi", "c", "csv"],
    output: FileName,
    *,
    estimate: bool = False,
    at: int | None = None,
    force: bool = False,
) -> list[Path]:
    """Write the inner set (the estimate, or a forward step) as a function or as tables. Returns the files."""
    from reachlearn.report.exports import export as write

    found = result if isinstance(result, Result) else store.read_result(Path(result))
    return write(found, to, Path(output), estimate, at, force)
