"""Recorded runs in place of a simulator. A point is the number of a run."""

import re
from pathlib import Path

import numpy as np

from reachlearn import limits
from reachlearn.answers import INSIDE, Answers, Request
from reachlearn.arrays import Array
from reachlearn.config import Config
from reachlearn.config.document import under
from reachlearn.errors import InputError, suggest
from reachlearn.expressions import RESERVED
from reachlearn.systems.whole_runs import WholeRuns
from reachlearn.tables import Table, list_recordings, read_table

_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_CLOCKS = ("step", "t", "time")


class Recorded(WholeRuns):
    def __init__(self, config: Config) -> None:
        settings = config.system
        assert settings and settings.recorded
        if config.backward:
            cure = "ask a forward question, or give the outcomes as 'oracle: {table: ...}'"
            raise InputError(f"recorded runs cannot be started from chosen points; {cure}", ("system", "recorded"))
        self.config, self.settings = config, settings
        self.run_names: list[str] = []  # as the recording has them, in the order of their numbers
        with under("system", "recorded"):
            runs = self._read(config.located.path(settings.recorded))
        for name in settings.angles:
            if name not in settings.states:
                raise InputError(f"'{name}' is not a state. {suggest(name, settings.states)}", ("system", "angles"))
        self._resample(runs)
        super().__init__(config)
        self.starts.names = ["run"]

    def horizon(self) -> tuple[int, float]:
        return self.runs.shape[1] - 1, self.settings.period or 1.0

    def run(self, request: Request) -> Answers:
        chosen = request.points[:, 0].astype(int)
        # The sets are made of the resampled runs, but a violation counts in any row that was logged.
        logs = [self._logs[index] for index in chosen]
        lengths = np.array([len(log) for log in logs])
        padded = np.array([np.pad(log, [(0, int(lengths.max()) - len(log)), (0, 0)], "edge") for log in logs])
        answers = self.judge(padded[:, :, 1:], {}, lengths, padded[:, :, 0].T)
        answers.trajectories = self.judge(self.runs[chosen], {}, self.lengths[chosen]).trajectories
        return answers

    @property
    def requested_horizon(self) -> float | None:
        """The config's horizon in seconds, or None if each run counts until it ends."""
        question = self.config.question
        return question.time or (question.steps * self.period if question.steps else None)

    def find_short_runs(self, points: Array, answers: Answers) -> Array:
        """Return, for each run, whether it ends before `requested_horizon` with its conditions still undecided."""
        is_short = self.lengths[points[:, 0].astype(int)] <= round((self.requested_horizon or 0) / self.period)
        # With `reach: any`, a run that has succeeded has reached its target, and stops there in any case.
        return is_short & (answers.labels == INSIDE) & (not self.specification.stop_at_target)

    @property
    def chunk(self) -> int:
        return int(np.clip(2e6 // max(log.size for log in self._logs), 1, super().chunk))

    def _read(self, path: Path) -> list[tuple[Array, Array]]:
        """Each run's clock and states."""
        if not path.is_dir():
            table = read_table(path, ["run", "|".join(_CLOCKS), *self.settings.states])
            return self._runs_in(table, table.cells("run"))
        if not (files := list_recordings(path)):
            raise InputError(f"{path} holds no CSV file")
        tables = ((file.name, read_table(file, ["|".join(_CLOCKS), *self.settings.states])) for file in files)
        return [run for name, table in tables for run in self._runs_in(table, [name] * len(table))]

    def _runs_in(self, table: Table, names: list[str]) -> list[tuple[Array, Array]]:
        clock = table.find(*_CLOCKS[1:], "step") or "step"
        if self.run_names and self._in_seconds != (clock != "step"):
            raise InputError(f"{table.source} has the column '{clock}', and earlier files another kind of clock")
        self._in_seconds: bool = clock != "step"
        if not self.settings.states:
            taken = ("run", "step", "time", "t" if clock == "t" and "t" not in table.header else "")
            others = [name for name in table.header if name not in ("", "t") and name.casefold() not in taken]
            others = [name for name in others if any(map(_NUMBER.fullmatch, table.cells(name, optional=True)))]
            for name in others:
                if not name.isidentifier() or name in RESERVED:
                    raise InputError(f"the column '{name}' cannot be a state's name; choose columns with 'states'")
            self.settings.states = others
        if not 0 < len(self.settings.states) <= limits.STATES:
            raise InputError(f"{table.source} must have between 1 and {limits.STATES} columns of states")
        ticks, states = table.numbers([clock])[:, 0], table.numbers(self.settings.states)
        rows_of: dict[str, list[int]] = {}
        for row, name in enumerate(names):
            rows_of.setdefault(name, []).append(row)
        self.run_names += rows_of
        runs = []
        for listed in rows_of.values():
            rows = np.array(listed)[np.argsort(ticks[listed], kind="stable")]
            repeats = np.flatnonzero(np.diff(ticks[rows]) == 0)
            for index in repeats[(states[rows[repeats]] != states[rows[repeats + 1]]).any(1)][:1]:
                raise table.error(rows[index + 1], clock, "this run already has other states for that instant")
            rows = np.delete(rows, repeats)
            runs.append((ticks[rows] - ticks[rows[0]], states[rows]))
        return runs

    def _resample(self, runs: list[tuple[Array, Array]]) -> None:
        settings, question = self.settings, self.config.question
        gaps = np.concatenate([np.diff(ticks) for ticks, _ in runs])
        if not len(gaps):
            raise InputError("each run has one row only", ("system", "recorded"))
        if self._in_seconds and settings.period is None:
            usual = np.median(gaps)
            settings.period = float(f"{gaps[gaps < 1.5 * usual].mean():.{6 if np.ptp(gaps) < 1e-3 * usual else 3}g}")
        spacing = (settings.period or 1.0) if self._in_seconds else 1.0
        # A last stamp that is a little early still counts for its step.
        self.lengths = np.array([min(ticks[-1] / spacing + 1.25, 1e15) for ticks, _ in runs]).astype(int)
        wanted = limits.STEPS
        if question.steps or question.time:
            wanted = question.steps or round((question.time or 0) / (settings.period or 1.0))
            self.lengths = np.minimum(self.lengths, wanted + 1)
        instants = max(2, self.lengths.max())
        if instants > limits.STEPS or 8 * len(runs) * instants * len(settings.states) > limits.RUN_BYTES / 3:
            raise InputError(
                f"{instants:,} steps a run is past the limit; give a longer 'period'", ("system", "recorded")
            )
        self.runs = np.full((len(runs), instants, len(settings.states)), np.nan)
        self._logs: list[Array] = []  # the time, then the states
        for target, length, (ticks, states) in zip(self.runs, self.lengths, runs):
            at = np.arange(length) * spacing
            for index, name in enumerate(settings.states):
                column = np.unwrap(states[:, index]) if name in settings.angles else states[:, index]
                target[:length, index] = np.interp(at, ticks, column)
            log = np.column_stack([ticks / spacing, states])
            if log[-1, 0] > wanted:
                log = np.vstack([log[log[:, 0] < wanted], np.r_[wanted, target[wanted]]])
            log[:, 0] = np.round(log[:, 0] * (settings.period or 1.0), 12)
            self._logs.append(log)
