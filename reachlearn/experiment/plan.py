"""From a config to everything that a run needs, with every refusal made before the first call."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from reachlearn import backward, forward, limits
from reachlearn.config import Choice, Config, document
from reachlearn.config.document import Section, under
from reachlearn.config.experiment import DEFAULT_BUDGET, OracleChoice
from reachlearn.config.files import Files
from reachlearn.config.overrides import Overrides, apply, check_added_parameters, expand_system
from reachlearn.errors import InputError, KeyPath
from reachlearn.experiment.budget import plan_check
from reachlearn.experiment.requirements import Requirements
from reachlearn.oracles import ORACLES
from reachlearn.oracles.base import Oracle
from reachlearn.outcomes import Outcomes
from reachlearn.registry import Registry
from reachlearn.results.ledger import SAMPLES, WEAK
from reachlearn.systems import SYSTEMS
from reachlearn.systems.base import System

Source = str | os.PathLike[str] | Mapping[str, Any]


def prepare(source: Source, *layers: Overrides) -> Plan:
    if isinstance(source, Mapping):
        data, files, name = document.from_python(source), Files(), ""
    else:
        data, files, name = document.read(Path(source)), Files(Path(source).absolute().parent), os.fspath(source)
    for overrides in layers:
        apply(data, overrides)
    return Plan(data, files, name)


class Plan:
    def __init__(self, data: Section, files: Files, source: str = "", whole: bool = True) -> None:
        """Unless `whole`, only the oracles are made, which is all that a worker needs."""
        self.data, self.source = data, source
        with self.locating():
            expand_system(data, files)
            self.config = config = Config.read(data).locate(files)
            check_added_parameters(data)
            self.files = files.named_in(data)
            self.system: System | None = None
            if config.system:
                self.system = SYSTEMS[config.system.source](config)
            self.pairing: Any = None
            self.oracles = self._oracles()
            if whole:
                self._check_learners()
                self.requirements = Requirements(config.require)
                self.budget = self._budget()
                self.check = plan_check(config, self.budget)
                self._check_sizes()

    @contextmanager
    def locating(self) -> Iterator[None]:
        with document.pointing_into(self.data, self.source):
            yield

    @property
    def oracle(self) -> Oracle:
        return self.oracles[SAMPLES]

    @property
    def names(self) -> list[str]:
        """The columns of a point."""
        return self.system.starts.names if self.system else self.oracle.names

    @property
    def inputs(self) -> list[str | Path]:
        """The files that the run reads."""
        return [self.source, *self.files.values()]

    @property
    def stem(self) -> str:
        return Path(self.source).stem or "reachlearn"

    def options(self, choice: Choice, kind: Any, path: KeyPath) -> Any:
        """A choice's options as its component declares them, less any that an override of its name left behind."""
        written: Any = self.data
        for key in path:
            written = written.get(key) if isinstance(written, dict) else None
        for key in getattr(written, "stale", set()) - set(kind.keys()):
            choice.options.pop(key, None)
            written.pop(key, None)
        with under(*path):
            return kind.read(choice.options)

    def _oracles(self) -> dict[str, Oracle]:
        choice = self.config.oracle or OracleChoice.read("simulation")
        if choice.name != "pair":
            return {SAMPLES: self._oracle(choice, ("oracle",))}
        from reachlearn.experiment.pairing import Pairing

        self.pairing = self.options(choice, Pairing, ("oracle",))
        sides = {SAMPLES: ("strong", self.pairing.strong), WEAK: ("weak", self.pairing.weak)}
        oracles = {table: self._oracle(side, ("oracle", key)) for table, (key, side) in sides.items()}
        for oracle in oracles.values():
            oracle.options.timeout = oracle.options.timeout or self.pairing.timeout
        if self.pairing.weak.name == "manual" or any(oracle.rows is not None for oracle in oracles.values()):
            raise InputError(
                "both must answer any point, and the weak one at once: no table, no manual weak", ("oracle",)
            )
        return oracles

    def _oracle(self, choice: Choice, path: KeyPath) -> Oracle:
        ORACLES.check(choice.name, (*path, "name"))
        kind, question = ORACLES[choice.name], self.config.question
        oracle = kind(self.options(choice, kind.Options, path), self.config, self.system, path)
        if self.system is None:
            for key in ("target", "constraints", "steps", "time"):
                if getattr(question, key):
                    raise InputError(
                        f"without a 'system', '{key}' has no effect: the oracle alone decides", ("backward", key)
                    )
        if oracle.timeout and self.config.workers == 0:
            raise InputError("a time-out needs a worker process, so 'workers' cannot be 0", ("workers",))
        return oracle

    def _component(self, registry: Registry, key: str) -> tuple[Any, Any]:
        choice = getattr(self.config, key)
        kind = registry[choice.name]
        return kind, self.options(choice, kind.Options, (key,))

    @cached_property
    def selection(self) -> tuple[Any, Any]:
        """The strategy's class and options."""
        return self._component(backward.STRATEGIES, "selection")

    @cached_property
    def estimator(self) -> tuple[Any, Any]:
        """The estimator's class and options."""
        return self._component((backward if self.config.backward else forward).ESTIMATORS, "estimator")

    def _check_learners(self) -> None:
        """A learner is imported here only if it has options to check."""
        config = self.config
        (backward if config.backward else forward).ESTIMATORS.check(config.estimator.name, ("estimator", "name"))
        if config.selection:
            backward.STRATEGIES.check(config.selection.name, ("selection", "name"))
            if config.selection.options:
                _ = self.selection, self.given
        if config.forward and (config.estimator.name != "auto" or config.estimator.options):
            self.forward_estimator()
        elif config.estimator.options:
            _ = self.estimator
        if config.forward:
            _ = self.steps_with_sets
        if (
            config.evaluation
            and config.oracle
            and "manual" in (config.oracle.name, self.pairing and self.pairing.strong.name)
        ):
            raise InputError("a manual oracle cannot label a reference", ("evaluation",))
        if config.evaluation and config.evaluation.within:
            _ = self.earlier_set

    def forward_estimator(self) -> Any:
        assert self.system
        kind, options = self.estimator
        with under("estimator"):
            return kind(options, len(self.system.states), len(self.steps_with_sets))

    @cached_property
    def steps_with_sets(self) -> list[int]:
        assert self.config.forward and self.system
        at, last = self.config.forward.at, self.system.steps
        if isinstance(at, str):
            return list(range(last + 1)) if at == "all" else [last]
        if max(at) > last:
            raise InputError(f"step {max(at)} is past the last step, {last}", ("forward", "at"))
        return sorted(set(at))

    @cached_property
    def given(self) -> Outcomes | None:
        """The points and answers of `selection.initial`, if that is a file."""
        question, selection = self.config.backward, self.config.selection
        if not (question and selection and selection.options and isinstance(name := self.selection[1].initial, str)):
            return None
        from reachlearn.experiment.earlier import read_earlier_outcomes

        with under("selection", "initial"):
            return read_earlier_outcomes(self.config.located.path(name), question)

    def list_input_notes(self) -> list[str]:
        """Return a sentence for each table that has rows outside the domain."""
        tables = [self.given, getattr(self.oracle, "outcomes", None)]
        return [table.exclusion_note for table in tables if table is not None and table.exclusion_note]

    @property
    def seed(self) -> int:
        """The seed of the samples and their noise.

        The results in `selection.initial` may come from a run with the same `seed`. Hashing them in keeps this run's
        verification samples independent of them.
        """
        if self.given is None:
            return self.config.seed
        points = self.given.points.astype("<f8")
        return int.from_bytes(hashlib.sha256(b"%d " % self.config.seed + points.tobytes()).digest()[:8])

    @cached_property
    def earlier_set(self) -> Any:
        from reachlearn.experiment.earlier import earlier_set

        assert self.config.evaluation and self.config.evaluation.within
        with under("evaluation", "within"):
            return earlier_set(self.config.located.path(self.config.evaluation.within), self.names)

    def _budget(self) -> int:
        rows: Any = getattr(self.system, "runs", self.oracle.rows)
        if rows is None:
            return self.config.budget or DEFAULT_BUDGET
        return min(len(rows), self.config.budget or (len(rows) if self.config.forward else DEFAULT_BUDGET))

    @property
    def search_size(self) -> int:
        """How many runs go to the search for violations."""
        assert self.config.forward
        search = self.config.forward.search
        return self.budget // 5 if search is True else int(search)

    def _check_sizes(self) -> None:
        config, system = self.config, self.system
        if config.forward and self.search_size:
            if not (config.forward.target or config.forward.constraints):
                raise InputError("a search needs a 'target' or 'constraints' to break", ("forward", "search"))
            if self.search_size + (self.check.samples if self.check else 0) + 10 > self.budget:
                raise InputError("the search and the check leave no runs to learn from", ("forward", "search"))
        if system is None:
            return
        runs = self.budget + (config.evaluation.samples or 0 if config.forward and config.evaluation else 0)
        needed = 8.0 * runs * (system.steps + 1) * len(system.states)
        if config.forward:  # the sets themselves
            needed += len(self.steps_with_sets) * 2000.0 * (len(system.states) + 8) * np.sqrt(len(system.states))
        if needed > (limit := limits.run_bytes()):
            raise InputError(
                f"{runs:,} runs of {system.steps:,} steps need {needed / 1e9:.3g} GB, past the limit of "
                f"{limit / 1e9:.3g} GB on this machine; lower the budget or the steps",
                ("budget",) if config.budget else (config.kind,),
            )
