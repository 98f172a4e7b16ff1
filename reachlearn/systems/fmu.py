"""A Functional Mock-up Unit for co-simulation, through FMPy."""

import atexit
import math
import os
import re
import shutil
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from reachlearn.answers import Answers, Request
from reachlearn.arrays import Array
from reachlearn.config import Config
from reachlearn.errors import InputError, describe, import_extra, suggest
from reachlearn.systems.fmu_probe import StepProbe
from reachlearn.systems.fmu_steps import StepSizes, find_unresolved_intervals
from reachlearn.systems.stepping import DIVERGED, Runs, SteppedSystem
from reachlearn.systems.switch_times import compile_switches, find_switch_times

_PATH = ("system", "fmu")
_MAX_REFINEMENTS = 4
_MAX_PROBES = 10  # initial states at which the FMU may be at rest before probing stops
_SWITCH_OFFSETS = np.array([-1e-8, 1e-8])  # of the horizon, from a time at which a condition jumps
_REFINEMENT_FRACTIONS = np.arange(1, 16) / 16  # the points that are added to an unresolved interval


class FmuSystem(SteppedSystem):
    """Inputs are held over each period, and the conditions are monitored at each communication point within it."""

    isolated = True
    keeps_state = True

    def __init__(self, config: Config) -> None:
        assert config.system and config.system.fmu
        self.fmpy = import_extra("fmpy", "fmu")
        self.unit = config.system.fmu
        file = str(config.located.path(self.unit.file))
        try:
            self.description = self.fmpy.read_model_description(file, validate=False)
        except Exception as error:  # FMPy raises plain Exception
            raise InputError(f"cannot read '{self.unit.file}' as an FMU: {describe(error)}", _PATH) from None
        if self.description.coSimulation is None or self.description.fmiVersion.startswith("1"):
            raise InputError(f"'{self.unit.file}' must be exported for co-simulation, as FMI 2 or 3", _PATH)
        experiment, interface = self.description.defaultExperiment, self.description.coSimulation
        self.start_time = _read_number(experiment, "startTime") or 0.0  # on the FMU's clock, at t = 0
        self.tolerance = _read_number(experiment, "tolerance")
        self.step_sizes = _read_step_sizes(interface, experiment)
        super().__init__(config)
        self.substep_count = self.step_sizes.count_substeps(self.period, self.steps, self.specification.watches_path)
        self._is_refinable = self.step_sizes.is_refinable
        has_undeclared_steps = self._is_refinable or not (self.step_sizes.fixed or self.step_sizes.suggested)
        self._remaining_probes = _MAX_PROBES if self.specification.watches_path and has_undeclared_steps else 0
        self._switches = compile_switches(self.specification.nodes, self.starts.varying)
        self._extra_times = np.empty(0)  # communication points of the current trajectory, beside the regular ones
        self._samples: list[tuple[Array, Array]] = []  # its times and path margins, by period
        self.variables = {variable.name: variable for variable in self.description.modelVariables}
        self.reads = [self._variable(name).valueReference for name in self.states]
        self.writes = [self._variable(name).valueReference for name in self.inputs]
        self.settable = {name: self._variable(name, self.unit.start) for name in self.states}
        # A parameter that the FMU does not know may be meant for expressions alone.
        for name in self.settings.parameters:
            if self.unit.variables.get(name, name) in self.variables or not self._is_read_here(name):
                self.settable[name] = self._variable(name)
        for name in self.settable:
            if self._is_bounded(name):
                for value in self.starts.distributions[name].span:
                    if message := self._describe_range_error(name, value):
                        raise InputError(message, self._locate_start_value(name))

    def horizon(self) -> tuple[int, float]:
        return self.step_sizes.choose_horizon(self.config)

    def _is_bounded(self, name: str) -> bool:
        distribution = self.starts.distributions[name]
        return distribution.is_fixed or not (distribution.normal or distribution.lognormal)

    def _locate_start_value(self, name: str) -> tuple[str, ...]:
        section = "domain" if self.config.backward else "initial"
        is_in_question = name in getattr(self.config.question, section)
        return (self.config.kind, section, name) if is_in_question else ("system", "parameters", name)

    def _describe_range_error(self, name: str, value: float) -> str | None:
        """Return a message if `value` is beyond the min or max of the variable `name`, or of the one that sets it."""
        for variable in (self.settable[name], self._variable(name)):
            low, high = _read_limit(variable, "min", -math.inf), _read_limit(variable, "max", math.inf)
            if value < low or value > high:
                return f"'{name}' starts at {value:g}, but the FMU limits '{variable.name}' to [{low:g}, {high:g}]"
        return None

    def _is_read_here(self, name: str) -> bool:
        question, controller = self.config.question, self.settings.controller
        texts = [*self.settings.define.values(), *controller.expressions.values(), *controller.observe]
        words = re.findall(r"\w+", " ".join([*texts, *question.target, *question.constraints]))
        return name in words or controller.kind == "python"

    @cached_property
    def folder(self) -> str:
        """Unpacked by the worker, whose scratch folder is cleared however the run ends."""
        folder = self.fmpy.extract(str(self.config.located.path(self.unit.file)))
        atexit.register(_remove, folder, os.getpid())
        return folder

    def warm_up(self) -> None:
        super().warm_up()
        _ = self.folder

    def _variable(self, name: str, first: dict[str, str] | None = None) -> Any:
        theirs = (first or {}).get(name) or self.unit.variables.get(name, name)
        if theirs not in self.variables:
            raise InputError(f"the FMU has no variable '{theirs}'. {suggest(theirs, self.variables)}", _PATH)
        if self.variables[theirs].type not in ("Real", "Float64"):
            raise InputError(f"the FMU's variable '{theirs}' is of type {self.variables[theirs].type}, not real", _PATH)
        return self.variables[theirs]

    def run(self, request: Request, plan: Array | None = None, slack: float = 0.0) -> Answers:
        """Simulate one trajectory, and again with finer steps wherever an event may lie between two of them."""
        if self._remaining_probes:
            self._probe_step_sizes(request)
        self._extra_times = self._find_switch_times(request)
        for _ in range(_MAX_REFINEMENTS + 1):
            self._samples = []
            answers = super().run(replace(request), plan, slack)  # the copy has new generators
            if not len(new_times := self._choose_extra_times()):
                break
            self._extra_times = np.union1d(self._extra_times, new_times)
        return answers

    def _probe_step_sizes(self, request: Request) -> None:
        """Restrict the communication steps to those that the FMU follows, if it rounds or ignores their size."""
        values = self._collect_start_values(*self.starts.split(replace(request)))
        if any(self._describe_range_error(name, values[name]) for name in self.settable):
            return
        probe = StepProbe(partial(self._measure_displacement, values), self.period)
        is_rounding = probe.detect_rounding(self.substep_count)
        if is_rounding:
            if not self.step_sizes.suggested:
                self.substep_count = probe.find_consistent_count(self.substep_count)
            self._is_refinable = self._is_refinable and probe.allows_refinement(self.substep_count)
        self._remaining_probes = self._remaining_probes - 1 if is_rounding is None else 0

    def _measure_displacement(self, values: dict[str, float], step_size: float, step_count: int) -> Array:
        """Return the change of the states of a new instance under constant inputs, or NaN if a step fails."""
        fmu = self._instantiate_fmu()
        try:
            self._initialise_fmu(fmu, values)
            if self.writes:
                self._set(self.writes, [_choose_probe_input(*self.settings.inputs[name]) for name in self.inputs])
            initial_state = self._get(self.reads)
            if any(self._step_fmu(fmu, index * step_size, step_size) for index in range(step_count)):
                return np.full(len(self.reads), np.nan)
            return np.subtract(self._get(self.reads), initial_state)
        except self.fmpy.fmi1.FMICallException:
            return np.full(len(self.reads), np.nan)
        finally:
            fmu.freeInstance()

    def _find_switch_times(self, request: Request) -> Array:
        """Return a time on each side of every jump of a condition that is not at a regular communication point."""
        if not (self._is_refinable and self.specification.watches_path and self._switches.names):
            return np.empty(0)
        end_time = self.time(self.steps)
        with np.errstate(all="ignore"):
            times = find_switch_times(self._switches, self.starts.split(replace(request))[1], end_time)[:, 0]
        positions = times * self.substep_count / self.period
        times = times[np.abs(positions - np.round(positions)) > 1e-6]
        return np.unique(times[:, None] + end_time * _SWITCH_OFFSETS)

    def _choose_extra_times(self) -> Array:
        if not self._samples or not self._is_refinable:
            return np.empty(0)
        times, margins = (np.concatenate(parts, -1) for parts in zip(*self._samples))
        if (margins < 0).any() and not self.specification.stop_at_target:
            return np.empty(0)
        intervals = find_unresolved_intervals(times, margins)
        return np.ravel(times[intervals, None] + np.diff(times)[intervals, None] * _REFINEMENT_FRACTIONS)

    def start(self, runs: Runs) -> None:
        super().start(runs)
        values = self._collect_start_values(runs.x, runs.parameters)
        for name in self.settable:
            if message := self._describe_range_error(name, values[name]):
                if self._is_bounded(name):
                    raise InputError(message, _PATH)
                runs.monitor.fail(0, message)  # a draw from the tail of a distribution
                return
        runs.memory["fmu"] = self._instantiate_fmu()
        self._initialise_fmu(runs.memory["fmu"], values)

    def _collect_start_values(self, x: Array, parameters: dict[str, Array]) -> dict[str, float]:
        values = self.starts.constants | {name: column[0] for name, column in parameters.items()}
        return values | dict(zip(self.states, x[:, 0]))

    def _instantiate_fmu(self) -> Any:
        return self.fmpy.instantiate_fmu(self.folder, self.description, "CoSimulation")

    def _initialise_fmu(self, fmu: Any, values: dict[str, float]) -> None:
        """Set the start values, and direct `_get` and `_set` to `fmu`."""
        older = self.description.fmiVersion.startswith("2")
        self._get, self._set = (fmu.getReal, fmu.setReal) if older else (fmu.getFloat64, fmu.setFloat64)
        for name, variable in self.settable.items():
            if variable.start is not None:  # the standard forbids setting the others
                self._set([variable.valueReference], [values[name]])
        if older:
            fmu.setupExperiment(tolerance=self.tolerance, startTime=self.start_time)
            fmu.enterInitializationMode()
        else:
            fmu.enterInitializationMode(tolerance=self.tolerance, startTime=self.start_time)
        fmu.exitInitializationMode()
        references = [
            *self.reads,
            *(variable.valueReference for variable in list(self.settable.values())[len(self.states) :]),
        ]
        for name, found in zip(self.settable, self._get(references)):
            if not np.isclose(found, values[name], rtol=1e-9, atol=1e-300):
                raise InputError(
                    f"'{name}' was set to {values[name]:g}, but the FMU starts from {found:g}. "
                    f"Name the parameter that sets it, as in 'start: {{{name}: {name}0}}'",
                    _PATH,
                )

    def advance(self, runs: Runs, rows: Array) -> None:
        values = runs.now(rows, clipped=True)
        if self.writes:
            self._set(self.writes, [float(np.ravel(values[name])[0]) for name in self.inputs])
        times, step_sizes = self._plan_period(runs.step)
        states, failure = [runs.x[:, 0].tolist()], None
        for time, step_size in zip(times.tolist(), step_sizes.tolist()):
            if failure := self._step_fmu(runs.memory["fmu"], time, step_size):
                break
            state = self._get(self.reads)
            if not all(abs(value) < DIVERGED for value in state):
                runs.x[:, 0] = state
                break
            states.append(state)
        else:
            runs.x[:, 0] = states[-1]
        if self.specification.watches_path:
            self._monitor_period(runs, rows, times, np.array(states).T)
        if failure and runs.monitor.running[0]:
            runs.monitor.fail(0, failure)

    def _plan_period(self, step: int) -> tuple[Array, Array]:
        """Return the communication points of a period, both ends included, and the step sizes between them."""
        start, end = self.time(step), self.time(step + 1)
        times = np.linspace(start, end, self.substep_count + 1)
        extra_times = self._extra_times[(self._extra_times > start) & (self._extra_times < end)]
        if not len(extra_times):  # some FMUs need exactly equal sizes
            return times, np.full(self.substep_count, self.period / self.substep_count)
        times = np.union1d(times, extra_times)
        return times, np.diff(times)

    def _step_fmu(self, fmu: Any, time: float, step_size: float) -> str | None:
        """Take one communication step from `time`. Return the reason if the FMU does not complete it."""
        try:
            outcome = fmu.doStep(self.start_time + time, step_size)
        except self.fmpy.fmi1.FMICallException as error:
            return f"{describe(error)} (at t = {time:.4g})"
        is_stopped = isinstance(outcome, tuple) and any(outcome[1:3])
        return f"the FMU ends the simulation at t = {time:.4g}" if is_stopped else None

    def _monitor_period(self, runs: Runs, rows: Array, times: Array, states: Array) -> None:
        """Monitor `states`, one column for each of the first `times`. The stepping loop monitors the period's ends."""
        interior, times = slice(1, len(times) - 1), times[: states.shape[1]]
        held = runs.now(rows)
        values = runs.values(runs.context(rows), states[:, :, None], times[:, None])
        values |= {name: held[name] for name in self.inputs}
        margins = self.specification.path_margins(values, (len(times), 1))
        if len(times[interior]):
            runs.monitor.observe(rows, {"t": times[interior, None]}, margins[:, interior])
        first = 1 if runs.step else 0
        self._samples.append((times[first:], margins[:, first:, 0]))

    def finish(self, runs: Runs) -> None:
        if "fmu" in runs.memory:
            runs.memory["fmu"].freeInstance()
        super().finish(runs)


def _choose_probe_input(low: float, high: float) -> float:
    """Return an input within the bounds that is unlikely to leave the FMU at rest."""
    return low + 0.7 * (high - low) if math.isfinite(high - low) else min(max(1.0, low), high)


def _read_number(element: object, attribute: str) -> float | None:
    """Return a numeric attribute of an element of the model description; None if either is absent."""
    text = getattr(element, attribute, None)
    return None if text is None else float(text)


def _read_limit(variable: Any, attribute: str, default: float) -> float:
    """Return the variable's min or max, or else that of its declared type."""
    limits = (_read_number(element, attribute) for element in (variable, variable.declaredType))
    return next((limit for limit in limits if limit is not None), default)


def _read_step_sizes(interface: Any, experiment: object) -> StepSizes:
    fixed, suggested = _read_number(interface, "fixedInternalStepSize"), _read_number(experiment, "stepSize")
    return StepSizes(fixed or None, suggested or None, bool(interface.canHandleVariableCommunicationStepSize))


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
