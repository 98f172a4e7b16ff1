"""The loop that all stepped systems share: control, advance one period, add noise, watch."""

from typing import Any

import numpy as np

from reachlearn.answers import Answers, Request
from reachlearn.arrays import Array, wrap
from reachlearn.config import Config
from reachlearn.systems.base import System
from reachlearn.systems.controllers import build_controller
from reachlearn.systems.specification import Monitor

DIVERGED = 1e100


class Runs:
    """A batch of runs under way. Arrays have one column per run."""

    def __init__(self, system: SteppedSystem, request: Request, slack: float | None) -> None:
        count = len(request)
        self.system, self.request = system, request
        self.x, self.parameters = system.starts.split(request)
        self.t = np.zeros(count)
        self.step = 0
        self.ended = False  # by the plant, before the horizon
        self.held = np.zeros((len(system.inputs), count))  # before clipping
        self.continuous_control = False
        self.noise: Array | None = None  # (step, state, run)
        self.extras: dict[str, Array] = {}
        self.monitor = Monitor(system.specification, count, slack)
        self.faults: dict[int, str] = {}  # why a user's function gave NaN, should that end the run
        self.memory: dict[Any, Any] = {}  # for plants and controllers, between steps
        self.trajectories = self.inputs = None
        if request.detail:
            self.trajectories = np.full((system.steps + 1, len(system.states), count), np.nan)
            if system.inputs and (slack is not None or request.inputs):
                self.inputs = np.full((system.steps, len(system.inputs), count), np.nan)

    def context(self, rows: Array) -> dict[str, Any]:
        """The values that stay the same over a period."""
        values: dict[str, Any] = {name: column[rows] for name, column in (self.parameters | self.extras).items()}
        values.update(zip(self.system.inputs, self.held.take(rows, 1)), step=self.step)
        return values

    def values(self, context: dict[str, Any], x: Array, t: Any, clipped: bool = False) -> dict[str, Any]:
        """Everything that an expression can name."""
        system = self.system
        values = dict(context, t=t)
        values.update(zip(system.states, x))
        for index in system.angles:
            values[system.states[index]] = wrap(x[index])
        if system.counts_steps:
            values["step"] = np.floor(t / system.period + 1e-9)
        if self.continuous_control:
            values.update(zip(system.inputs, system.controller.laws(values)))
        if clipped:
            for name, (low, high) in system.limits:
                values[name] = np.minimum(np.maximum(values[name], low), high)
        return values

    def now(self, rows: Array, clipped: bool = False) -> dict[str, Any]:
        return self.values(self.context(rows), self.x.take(rows, 1), self.t[rows], clipped)

    def fail(self, row: int, otherwise: str) -> None:
        self.monitor.fail(row, self.faults.get(row) or f"{otherwise} at t = {self.t[row]:.4g}")


class SteppedSystem(System):
    seamless = False  # nothing happens between steps, so one integration covers them all
    counts_steps = False  # `step` is named, and must follow the time between two steps
    integrates = False
    applies_noise = False  # `advance` adds `runs.noise` itself
    choices = 0  # how many discrete actions a policy picks from, if the input is one of those

    def __init__(self, config: Config, **names: Any) -> None:
        super().__init__(config, **names)
        self.limits = [(name, bounds) for name, bounds in self.settings.inputs.items() if np.isfinite(bounds).any()]
        self.controller = build_controller(self)
        self.isolated |= self.controller.isolated
        self.keeps_state |= self.controller.keeps_state

    def advance(self, runs: Runs, rows: Array) -> None:
        """Move these runs on by one period, setting `runs.x`."""
        raise NotImplementedError

    def observation(self, runs: Runs, rows: Array, values: dict[str, Any]) -> Array:
        """What a policy sees, one column per run."""
        return np.array([values[name] for name in self.states])

    @property
    def observation_size(self) -> int:
        return len(self.states)

    def warm_up(self) -> None:
        self.controller.warm_up()

    @property
    def chunk(self) -> int:
        return 1 if self.keeps_state else min(super().chunk, 256) if self.isolated else super().chunk

    def run(self, request: Request, plan: Array | None = None, slack: float = 0.0) -> Answers:
        """`plan` gives the inputs as (run, step, input) in place of the controller, and may miss by `slack`."""
        runs = Runs(self, request, None if plan is None else slack)
        with np.errstate(all="ignore"):
            try:
                self.start(runs)
                self._march(runs, plan)
            finally:
                self.finish(runs)
            answers = runs.monitor.verdicts(runs.now(np.arange(len(request))))
        if runs.trajectories is not None:
            runs.trajectories[:, self.angles] = wrap(runs.trajectories[:, self.angles])
            # A densely recorded backward run is only learned from, and is no more exact than single precision.
            kind = np.float32 if self.seamless and self.config.backward else np.float64
            with np.errstate(over="ignore"):
                answers.trajectories = np.ascontiguousarray(runs.trajectories.transpose(2, 0, 1), kind)
            for row in np.flatnonzero(runs.monitor.diverged):
                answers.trajectories[row][np.isnan(answers.trajectories[row])] = np.inf
        if runs.inputs is not None:
            answers.inputs = runs.inputs.transpose(2, 0, 1)
        return answers

    def start(self, runs: Runs) -> None:
        """Prepare the plant."""

    def finish(self, runs: Runs) -> None:
        """Release the plant."""

    def _march(self, runs: Runs, plan: Array | None) -> None:
        runs.noise = self._noise(runs)
        last = 1 if self.seamless and plan is None else self.steps
        for step in range(last + 1):
            rows = np.flatnonzero(runs.monitor.running)
            if not len(rows):
                break
            runs.step = step
            if runs.trajectories is not None and not (step and last == 1 and self.seamless):
                runs.trajectories[step][:, rows] = runs.x[:, rows]
            final = step == last or runs.ended
            rows = self._control(runs, rows, plan, final)
            self._watch(runs, rows, self._spent_inputs(runs, plan) if final else [])
            rows = rows[runs.monitor.running[rows]]
            if final or not len(rows):
                break
            if runs.inputs is not None:
                values = runs.now(rows, clipped=True)
                runs.inputs[step][:, rows] = np.broadcast_arrays(*(values[name] for name in self.inputs), rows)[:-1]
            self.advance(runs, rows)
            rows = rows[runs.monitor.running[rows]]
            runs.t[rows] = self.time(self.steps if last == 1 else step + 1)
            if runs.noise is not None and not self.applies_noise:
                runs.x[:, rows] += runs.noise[step][:, rows]
            self._check_finite(runs, rows)

    def _control(self, runs: Runs, rows: Array, plan: Array | None, final: bool) -> Array:
        controller = self.controller
        if plan is not None:
            planned = [index for index, name in enumerate(self.inputs) if name in self.planned_inputs]
            runs.held[planned] = plan[:, min(runs.step, self.steps - 1)].T
        if plan is not None and len(self.planned_inputs) == len(self.inputs):
            return rows
        if controller.is_law and not (self.integrates and controller.held):
            runs.continuous_control = True
            if self.isolated and self.inputs and not final:  # the user's plant may turn NaN into a number
                values = runs.now(rows)
                self._reject_nan_inputs(
                    runs, rows, np.array([values[name] + np.zeros(len(rows)) for name in self.inputs])
                )
        elif self.inputs and not final:
            values = runs.now(rows)
            values["t"] = self.time(runs.step)
            runs.held[:, rows] = controller(runs, rows, values)
            self._reject_nan_inputs(runs, rows, runs.held[:, rows])
        return rows[runs.monitor.running[rows]]

    def _reject_nan_inputs(self, runs: Runs, rows: Array, inputs: Array) -> None:
        for row in rows[np.isnan(inputs).any(0)]:
            runs.fail(row, "the controller gives NaN")

    @property
    def planned_inputs(self) -> list[str]:
        """What an optimiser chooses: the inputs without a controller, or else all of them."""
        return self.settings.free_inputs or self.inputs

    def _spent_inputs(self, runs: Runs, plan: Array | None) -> list[str]:
        """In discrete time the last input belongs to the state before the last, and the last state has none."""
        if self.integrates:
            return []
        return self.planned_inputs if plan is not None else [] if runs.continuous_control else self.inputs

    def _watch(self, runs: Runs, rows: Array, absent: list[str]) -> None:
        if self.specification.watches_path:
            values = runs.now(rows)
            runs.monitor.observe(rows, values, self.specification.path_margins(values, (1, len(rows)), absent))

    def _noise(self, runs: Runs) -> Array | None:
        if not self.settings.noise:
            return None
        noise = np.zeros((len(runs.request), len(self.states), self.steps))
        laws = [(self.states.index(name), law) for name, law in self.settings.noise.items()]
        for row, rng in enumerate(runs.request.rngs):
            for index, law in laws:
                noise[row, index] = law.draw(rng, self.steps)
        return noise.transpose(2, 1, 0)

    def _check_finite(self, runs: Runs, rows: Array) -> None:
        size = np.abs(runs.x.take(rows, 1)).max(0)
        for column in np.flatnonzero(~(size < DIVERGED)):
            if np.isnan(size[column]):
                runs.fail(rows[column], "the state is NaN")
            else:
                runs.monitor.diverge(rows[column], runs.t[rows[column]])
