"""Continuous time: integration over each period, with the conditions watched between the integrator's steps."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from reachlearn.arrays import Array
from reachlearn.config import Config
from reachlearn.errors import InputError
from reachlearn.expressions import Program
from reachlearn.systems.dynamics import DynamicalSystem
from reachlearn.systems.integrator import Integrator
from reachlearn.systems.schemes import Step, interpolate
from reachlearn.systems.stepping import Runs
from reachlearn.systems.switch_times import compile_switches, find_switch_times

_FRACTIONS = np.array([0, 0.2361, 0.5279, 0.7812, 1])[:, None]  # uneven, so that no oscillation keeps step with them
_ZOOM = np.linspace(-1, 1, 9)[:, None]
_GRACE_STEPS = 10  # recorded past a violation, since a flow must be learned on both sides of a constraint
_LEAST_STEPS = 50  # over the horizon, so that a quiet stretch cannot hide what follows it


class Continuous(DynamicalSystem):
    integrates = True

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        controller, question = self.controller, config.question
        self.seamless = (
            self.settings.period is None
            and question.steps is None
            and not self.settings.noise
            and not self.settings.free_inputs
            and not (self.inputs and controller.held)
        )
        self.counts_steps = "step" in self._program.names | controller.names | self.specification.names
        if self.settings.period is None and question.steps is None and not self.seamless:
            raise InputError("noise and held inputs need a 'period': the seconds between two updates", ("system",))

    @property
    def chunk(self) -> int:
        return min(super().chunk, 8) if self._function and not self.settings.batch else super().chunk

    @cached_property
    def _switches(self) -> Program:
        nodes = [*(self.equations or []), *self.controller.nodes, *self.specification.nodes]
        return compile_switches(nodes, self.starts.varying)

    def start(self, runs: Runs) -> None:
        if self.seamless and runs.request.detail and not self.isolated:
            runs.monitor.grace = _GRACE_STEPS * self.period

    def advance(self, runs: Runs, rows: Array) -> None:
        if "integrator" not in runs.memory:
            longest = self.period * self.steps / _LEAST_STEPS if self.seamless else self.period
            runs.memory["integrator"] = Integrator(runs.x, self.settings.tolerance, longest, self.period * self.steps)
            runs.memory["switches"] = find_switch_times(self._switches, runs.parameters, self.time(self.steps))
        start = runs.t[rows[0]]
        end = self.time(self.steps if self.seamless else runs.step + 1)
        slack = max(1e-12 * end, 1e-8 * self.period * self.counts_steps)
        times = runs.memory["switches"]
        within = (times > start + slack) & (times < end - slack)
        for stop in (*np.sort(np.where(within, times, end)[within.any(1)], 0), end):
            stops = np.full(len(runs.t), stop)
            motion = _Motion(self, runs, (runs.t + slack, stops - slack))
            runs.memory["integrator"].advance(motion, runs.x, runs.t, rows, stops)


class _Motion:
    """What the integrator sees of a batch of runs."""

    def __init__(self, system: Continuous, runs: Runs, window: tuple[Array, Array]) -> None:
        self.system, self.runs, self.window = system, runs, window
        self.running = runs.monitor.running
        self.records = system.seamless and runs.trajectories is not None
        self.observes = self.records or system.specification.watches_path
        names = system.specification.path_names
        self.monitored_angles = [index for index in system.angles if system.states[index] in names]

    def rate(self, rows: Array) -> Callable[[Array, Array], Array]:
        system, runs = self.system, self.runs
        context = runs.context(rows)
        earliest, latest = (bound[rows] for bound in self.window)
        jumps = system._switches.names or system.counts_steps or (system.isolated and not system.seamless)

        def rate(t: Array, x: Array) -> Array:
            # At either end, the value that holds within the interval is the one to use.
            within = np.clip(t, earliest, latest) if jumps else t
            values = runs.values(context, x, within, clipped=True)
            derivative = system.right_side(runs, rows, values)
            if system._function and runs.continuous_control:  # the user's function may turn NaN into a number
                for name in system.inputs:
                    derivative = np.where(np.isnan(values[name]), np.nan, derivative)
            return derivative

        return rate

    def give_up(self, row: int, reason: str | None) -> None:
        if reason is None:
            self.runs.monitor.diverge(row, self.runs.t[row])
        else:
            self.runs.fail(row, reason)

    def accept(self, rows: Array, step: Step, columns: Array) -> None:
        """These `columns` of `step` were taken by the runs `rows`."""
        if self.system.specification.watches_path:
            self._watch(rows, step.t[columns], step.h[columns], step.polynomial(columns))
        if self.records:
            self._record(rows, step, columns)

    def _record(self, rows: Array, step: Step, columns: Array) -> None:
        runs, period = self.runs, self.system.period
        t, h = step.t[columns], step.h[columns]
        done = (t / period + 1e-7).astype(int)
        counts = ((t + h) / period + 1e-7).astype(int) - done
        crossing = np.flatnonzero(counts)
        counts = counts[crossing]
        which = np.repeat(np.arange(len(crossing)), counts)
        source = crossing[which]
        indexes = done[source] + 1 + np.arange(len(which)) - (np.cumsum(counts) - counts)[which]
        x = interpolate(step.polynomial(columns[source]), (indexes * period - t[source]) / h[source])
        assert runs.trajectories is not None
        runs.trajectories[indexes, :, rows[source]] = x.T
        if runs.inputs is not None:
            values = runs.values(runs.context(rows[source]), x, indexes * period, clipped=True)
            kept = indexes < self.system.steps
            for index, name in enumerate(self.system.inputs):
                runs.inputs[indexes[kept], index, rows[source][kept]] = np.broadcast_to(values[name], kept.shape)[kept]

    def _margins(self, rows: Array, t: Array, h: Array, polynomial: Array, at: Array) -> tuple[Any, Array]:
        runs = self.runs
        values = runs.values(runs.context(rows), interpolate(polynomial[:, :, None], at), t + h * at)
        return values, self.system.specification.path_margins(values, (len(at), len(rows)))

    def _watch(self, rows: Array, t: Array, h: Array, polynomial: Array) -> None:
        values, margins = self._margins(rows, t, h, polynomial, _FRACTIONS)
        watched, columns = np.nonzero(_may_dip(margins))
        centres, width = _FRACTIONS[margins[watched, :, columns].argmin(1), 0], 0.3
        lowest = None
        while len(columns) and width > 1e-6:  # close in on each dip until it is seen, or is clearly no crossing
            at = np.clip(centres + width * _ZOOM, 0, 1)
            finer = self._margins(rows[columns], t[columns], h[columns], polynomial[..., columns], at)[1]
            finer = finer[watched, :, np.arange(len(columns))].T
            centres = at[finer.argmin(0), np.arange(len(columns))]
            if lowest is None:
                lowest = np.zeros((len(margins), len(rows)))
            lowest[watched, columns] = centres
            still = _may_dip(finer[None])[0]
            watched, columns, centres, width = watched[still], columns[still], centres[still], width / 4
        at = np.broadcast_to(_FRACTIONS, margins.shape[1:])
        if lowest is not None:
            at = np.sort(np.vstack([at, lowest[lowest.any(1)]]), 0)
            values, margins = self._margins(rows, t, h, polynomial, at)
        if self.system.specification.stop_at_target and (margins < 0).any() and len(margins) > 1:
            at = np.sort(np.vstack([at, self._first_event(rows, t, h, polynomial, at, margins)]), 0)
            values, margins = self._margins(rows, t, h, polynomial, at)
        self.runs.monitor.observe(rows, values, margins)

    def _first_event(self, rows: Array, t: Array, h: Array, polynomial: Array, at: Array, margins: Array) -> Array:
        """Where in each step something first happens, since it matters whether that is the target or a violation."""
        first, columns = (margins < 0).any(0).argmax(0), np.arange(len(rows))
        after = at[first, columns]
        close = np.flatnonzero(first)
        low, high = at[first[close] - 1, close], after[close]
        for _ in range(8 if len(close) else 0):
            between = low + (high - low) * (_ZOOM + 1) / 2
            finer = self._margins(rows[close], t[close], h[close], polynomial[..., close], between)[1]
            index = np.maximum((finer < 0).any(0).argmax(0), 1)
            low, high = between[[index - 1, index], columns[: len(close)]]
        after[close] = high
        return after


def _may_dip(margins: Array) -> Array:
    """Where samples along axis 1 are all safe, yet change so fast that a value between them may not be."""
    least = margins.min(1)
    return (least >= 0) & (least < np.abs(margins[:, 1:] - margins[:, :-1]).max(1))
