"""Systems that hand over a whole run at a time: a Python function or an external command."""

import re

import numpy as np

from reachlearn.answers import Answers, Request
from reachlearn.arrays import Array, wrap
from reachlearn.config import Config
from reachlearn.errors import InputError, RunError
from reachlearn.systems.base import System
from reachlearn.systems.command import Command
from reachlearn.systems.specification import Monitor
from reachlearn.systems.user_code import UserFunction, shaped
from reachlearn.tables import parse_table


class WholeRuns(System):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        if self.inputs:
            raise InputError(f"a '{self.settings.source}' system sets its own inputs", ("system", "inputs"))

    def judge(
        self,
        trajectories: Array,
        parameters: dict[str, Array],
        lengths: Array | None = None,
        times: Array | None = None,
    ) -> Answers:
        """Verdicts on (run, step, state). Rows past a run's length are not part of it. `times` is (step, run)."""
        count, instants = trajectories.shape[:2]
        rows, steps = np.arange(count), np.arange(instants)[:, None]
        times = np.broadcast_to(self.times[:, None], (instants, count)) if times is None else times
        numbers = np.round(times / self.period)
        lengths = np.full(count, instants) if lengths is None else lengths
        monitor = Monitor(self.specification, count)
        with np.errstate(all="ignore"):
            finite = np.asarray(np.isfinite(trajectories).all(2))
            usable = np.minimum(lengths, np.where(finite.all(1), instants, finite.argmin(1)))
            angles = trajectories[:, :, self.angles]
            trajectories[:, :, self.angles] = np.where(np.isfinite(angles), wrap(angles), angles)
            values = {**parameters, **dict(zip(self.states, trajectories.T)), "t": times, "step": numbers}
            margins = self.specification.path_margins(values, (instants, count))
            monitor.observe(rows, values, np.where(steps < usable, margins, np.inf))
            if self.specification.stop_at_target:
                hit = (margins[-1] < 0) & (steps < usable)
                lengths = np.where(hit.any(0), hit.argmax(0) + 1, lengths)
                usable = np.minimum(usable, lengths)
            for row in rows[usable < lengths]:
                if np.isnan(trajectories[row, usable[row]]).any():
                    monitor.fail(row, f"the state is NaN at t = {times[usable[row], row]:.4g}")
                else:
                    monitor.diverge(row, times[usable[row], row])
            trajectories[(steps >= usable).T] = np.nan
            trajectories[(steps >= usable).T & monitor.diverged[:, None]] = np.inf
            last = np.maximum(usable - 1, 0)
            clock = {"t": times[last, rows], "step": numbers[last, rows]}
            answers = monitor.verdicts({**parameters, **dict(zip(self.states, trajectories[rows, last].T)), **clock})
        answers.trajectories = trajectories
        return answers


class TrajectoryFunction(WholeRuns):
    isolated = True

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        offered = ("x", "p", "t", "rng")
        self.function = UserFunction(self.settings.trajectory, config.located, ("system", "trajectory"), offered)
        self.user_functions.append(self.function)

    @property
    def chunk(self) -> int:
        return min(super().chunk, 256) if self.settings.batch else 1

    def warm_up(self) -> None:
        self.function.load()

    def run(self, request: Request) -> Answers:
        x, parameters = self.starts.split(request)
        which = slice(None) if self.settings.batch else 0
        result = self.function(
            x=lambda: x.T[which].copy(),
            p=lambda: self.starts.constants | {name: column[which] for name, column in parameters.items()},
            t=lambda: self.times,
            rng=lambda: request.rngs[0],
        )
        shape = (len(request), self.steps + 1, len(self.states))
        trajectories = shaped(result, shape if self.settings.batch else shape[1:], self.function.name)
        return self.judge(trajectories.reshape(shape).copy(), parameters)


class TrajectoryCommand(WholeRuns):
    isolated = True
    chunk = 1

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        names = [*self.states, *self.settings.parameters, "steps", "period", "time"]
        self.command = Command(self.settings.command or [], names, config.located, ("system", "command"))

    def run(self, request: Request) -> Answers:
        x, parameters = self.starts.split(request)
        values = {"steps": self.steps, "period": self.period, "time": self.time(self.steps), **self.starts.constants}
        values |= {name: column[0] for name, column in (dict(zip(self.states, x)) | parameters).items()}
        lines = self.command(values, int(request.rngs[0].integers(2**31)))
        table = shaped(self._states_in(lines), (self.steps + 1, len(self.states)), "the command")
        return self.judge(table[None], parameters)

    def _states_in(self, lines: list[str]) -> Array:
        """A table under a header with the states' names, or bare rows of the states in order."""
        try:
            return np.array([re.split(r"[,;\s]+", line.strip()) for line in lines], float)
        except ValueError:
            pass
        try:
            return next(parse_table(lines, "the command's output", self.states)).numbers(self.states)
        except InputError as error:  # about this call alone
            raise RunError(str(error)) from None
