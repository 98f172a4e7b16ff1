"""The base of the optimising oracles: a solver proposes inputs, and a replay in the simulator validates them.

Inputs, margins and tolerances are in the scaled units of `Transcription` unless stated otherwise.
"""

import copy
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import casadi
import numpy as np

from reachlearn import limits
from reachlearn.answers import INSIDE, OUTSIDE, UNKNOWN, Answers, Request
from reachlearn.arrays import Array
from reachlearn.config.fields import Positive, Text
from reachlearn.errors import InputError
from reachlearn.expressions import Node, number
from reachlearn.expressions.conditions import CERTAIN
from reachlearn.oracles.base import Oracle, OracleOptions
from reachlearn.oracles.end_time import create_time_grid, search_end_time
from reachlearn.systems.forcing import estimate_forcing_frequency
from reachlearn.systems.specification import Specification
from reachlearn.systems.stepping import SteppedSystem
from reachlearn.systems.symbolic import MAX_SUBSTEPS, SymbolicDynamics
from reachlearn.systems.transcription import Horizon, Transcription, split_end_time, stack_terms

_MODEL_MISMATCH = "the optimiser's RK4 model disagrees with the simulation; decrease system.period"
_END_TIME_UNDECIDED = "the search for the time at which the target is reached did not converge; decrease system.period"
_FORCING_UNRESOLVED = "an expression varies too fast in time for the optimiser's grid; shorten the period or horizon"


class OptimisingOptions(OracleOptions):
    cost: Text | None = None
    terminal_cost: Text | None = None
    tolerance: Positive = 1e-6


@dataclass
class SolverResult:
    """A solver's best inputs and their predicted margin. With a `failure_reason`, a negative margin proves nothing."""

    inputs: Array
    margin: float
    failure_reason: str = ""
    min_cost_inputs: Array | None = None  # stored instead of `inputs` if they pass the replay


class OptimisingOracle[Problem](Oracle):
    """Labels a point inside if some input sequence meets the conditions."""

    isolated = True
    gives_margin = True
    system: SteppedSystem

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        system, specification = self.system, self.system.specification
        self.needs_conditions()
        self.dynamics = SymbolicDynamics(system, getattr(system, "planned_inputs", []), self.path)
        self._validate_system()
        self.costs = self._parse_costs()
        self._max_substeps = min(MAX_SUBSTEPS, limits.OPTIMISER_SUBSTEPS // system.steps)
        frequency = estimate_forcing_frequency(self.dynamics) if system.integrates else 0.0
        self._resolves_forcing = 2 * frequency <= self._max_substeps
        self._forcing_frequency = frequency if self._resolves_forcing else 0.0  # in radians per period
        self.substep_counts = self._list_substep_counts() if system.integrates else [1]
        self.transcription = Transcription(self.dynamics, specification.constraints, specification.target, self.costs)
        self.lower_bounds = np.tile(self.transcription.lower_bounds, system.steps)
        self.upper_bounds = np.tile(self.transcription.upper_bounds, system.steps)
        self._problems: dict[int, Problem] = {}

    def build_problem(self, substeps: int) -> Problem:
        raise NotImplementedError

    def solve_problem(
        self, problem: Problem, parameters: Array, end_time: float, detail: bool, back_off: float
    ) -> SolverResult:
        """Search for inputs that reach the target at `end_time` periods, if possible with a margin of `back_off`."""
        raise NotImplementedError

    def build_horizon(self, substeps: int, multiple_shooting: bool = False) -> Horizon:
        reach_any = self.system.specification.stop_at_target
        return self.transcription.build_horizon(self.system.steps, substeps, multiple_shooting, reach_any)

    @cached_property
    def constant_inputs(self) -> Array:
        """Four constant input sequences: nominal, mid-range, and at the lower and the upper bounds."""
        lower = np.where(np.isfinite(self.lower_bounds), self.lower_bounds, -1.0)
        upper = np.where(np.isfinite(self.upper_bounds), self.upper_bounds, 1.0)
        return np.array([np.zeros(len(lower)), (lower + upper) / 2, lower, upper])

    def warm_up(self) -> None:
        self._get_problem(self.substep_counts[0])

    def chunk(self, detail: bool) -> int:
        is_fast = len(self.lower_bounds) <= 32 and not self.system.integrates and self.timeout is None
        return 1 if not is_fast else 16 if detail else 512

    def ask(self, request: Request) -> Answers:
        answers = Answers.unknown(len(request), "the point is not finite")
        rows = np.flatnonzero(np.isfinite(request.points).all(1))
        back_offs = np.zeros(len(request))
        # A point is solved again with more substeps while the replay contradicts the optimiser's model.
        for substeps in self.substep_counts:
            if len(rows):
                labelled, model_errors = self._label_points(request.take(rows), substeps, back_offs[rows])
                answers.put(rows, labelled)
                back_offs[rows] = model_errors / 8  # the next model's error is smaller by at least this factor
                rows = rows[model_errors > 0]
        answers.margins[(answers.labels == UNKNOWN) | (not self.gives_margin)] = np.nan
        answers.margins[np.abs(answers.margins) < CERTAIN] *= self.transcription.margin_scale
        return answers

    def _validate_system(self) -> None:
        system = self.system
        if system.settings.noise or system.starts.drawn:
            key = "noise" if system.settings.noise else "parameters"
            hint = "set 'noise: none'" if system.settings.noise else "fix them, or range over them in the domain"
            raise InputError(f"an optimiser is deterministic and cannot take random {key}; {hint}", ("system", key))
        if system.seamless:
            raise InputError("an optimiser holds its inputs over a 'period'; give the system one", ("system",))
        if system.steps > limits.OPTIMISER_STEPS:
            raise InputError(
                f"the horizon is past an optimiser's limit of {limits.OPTIMISER_STEPS:,} steps", ("backward",)
            )

    def _parse_costs(self) -> tuple[Node, Node] | None:
        if not (self.options.cost or self.options.terminal_cost):
            return None
        stage, terminal = (
            self.system.parse(text, (*self.path, key)) if (text := getattr(self.options, key)) else number(0)
            for key in ("cost", "terminal_cost")
        )
        return stage, terminal

    def _list_substep_counts(self) -> list[int]:
        """Return increasing numbers of RK4 steps per period, all of which are stable for the fastest mode."""
        required, limit = self.dynamics.modal_rates[0] / 2, self._max_substeps
        if required > limit:
            raise InputError(
                f"the plant's fastest mode needs {required:.3g} integration steps in each period, past an optimiser's "
                f"limit of {limit} at this horizon; shorten the period or the horizon, or model that mode as instant",
                ("system", "derivative"),
            )
        count = max(self.dynamics.count_substeps(), math.ceil(2 * self._forcing_frequency))
        return sorted({min(count * factor, limit) for factor in (1, 4, 16)})

    def _get_problem(self, substeps: int) -> Problem:
        if substeps not in self._problems:
            self._problems[substeps] = self.build_problem(substeps)
        return self._problems[substeps]

    def _label_points(self, request: Request, substeps: int, back_offs: Array) -> tuple[Answers, Array]:
        """Return the labels, and per point the model error that the replay shows, or 0 if the label is final."""
        tolerance = self.options.tolerance
        parameters = self.transcription.pack_parameters(*self.system.starts.split(request))
        results = [self._solve_point(row, substeps, request.detail, gap) for row, gap in zip(parameters, back_offs)]
        answers = self._replay_results(request, results)
        model_errors = np.zeros(len(request))
        for row, result in enumerate(results):
            label, reason = answers.labels[row], answers.reasons[row]
            is_undecided = result.failure_reason or result.margin >= -tolerance or label == UNKNOWN
            if label == INSIDE:
                answers.reasons[row] = "feasible"
            elif is_undecided:
                if label == OUTSIDE and self._violates_initially(parameters[row]):
                    continue
                answers.labels[row] = UNKNOWN
                answers.reasons[row] = result.failure_reason or f"the solver's inputs fail when replayed: {reason}"
                error = result.margin - answers.margins[row]
                model_errors[row] = error if 0 < error < 1 else tolerance
            elif not self._resolves_forcing and not self._violates_initially(parameters[row]):
                answers.labels[row], answers.reasons[row] = UNKNOWN, _FORCING_UNRESOLVED
            elif self._is_model_inaccurate(parameters[row], substeps, result.margin, answers.margins[row]):
                answers.labels[row], answers.reasons[row], model_errors[row] = UNKNOWN, _MODEL_MISMATCH, tolerance
            else:
                answers.reasons[row] = f"infeasible: the best run found {reason}"
        return answers, model_errors

    def _is_model_inaccurate(self, parameters: Array, substeps: int, predicted: float, replayed: float) -> bool:
        """Return True if the RK4 model's negative margin, `predicted`, is no evidence that the point is outside."""
        if not self.system.integrates:
            return False
        if replayed - 2 * self.options.tolerance > 0.9 * max(predicted, -CERTAIN):
            return True
        return self.dynamics.has_unresolved_pulse(self.transcription.unpack_varying(parameters), substeps)

    def _solve_point(self, parameters: Array, substeps: int, detail: bool, back_off: float) -> SolverResult:
        """Return the result at the best end time. If none is feasible, its margin is an upper bound over all."""
        system, problem, tolerance = self.system, self._get_problem(substeps), self.options.tolerance
        if not system.specification.stop_at_target:
            return self.solve_problem(problem, parameters, system.steps, detail, back_off)
        results: list[SolverResult] = []

        def evaluate_margin(end_time: float) -> float:
            with_fraction = np.r_[parameters[:-1], split_end_time(end_time)[1]]
            results.append(self.solve_problem(problem, with_fraction, end_time, detail, back_off))
            return results[-1].margin

        if system.integrates:
            margin = search_end_time(evaluate_margin, self._create_time_grid(parameters, substeps), tolerance)
        else:
            for step in range(system.steps, 0, -1):
                if evaluate_margin(step) >= -tolerance:
                    break
            margin = max(result.margin for result in results)
        best = max(results, key=lambda result: result.margin)
        if best.margin >= -tolerance:
            return best
        if margin == np.inf:
            return replace(best, failure_reason=_END_TIME_UNDECIDED)
        failure_reason = next((result.failure_reason for result in results if result.failure_reason), "")
        return replace(best, margin=min(margin, -2 * tolerance), failure_reason=failure_reason)

    def _create_time_grid(self, parameters: Array, substeps: int) -> Array:
        """Return the first end times to try: two per period, or per 1.5 radians of the fastest mode or forcing."""
        system, varying = self.system, self.transcription.unpack_varying(parameters)
        discontinuities = self.dynamics.find_switch_times(varying[:, None]).ravel()
        if not system.specification.names.isdisjoint([*system.inputs, "step"]):
            discontinuities = np.r_[discontinuities, np.arange(system.steps)]
        refinement = substeps // self.substep_counts[0]
        frequency = max(self.dynamics.modal_rates[1], self._forcing_frequency)
        density = 2 * math.ceil(max(1, frequency / 1.5)) * refinement
        return create_time_grid(system.steps, density, discontinuities)

    @cached_property
    def _scaled_system(self) -> SteppedSystem:
        """The system with scaled conditions, so that the replay's slack is relative to each comparison's scale."""
        system, specification = copy.copy(self.system), self.system.specification
        system.specification = Specification(
            self.transcription.constraints,
            self.transcription.target,
            specification.stop_at_target,
            specification.stop_at_violation,
        )
        return system

    def _replay_results(self, request: Request, results: list[SolverResult]) -> Answers:
        answers = self._replay_inputs(request, [result.inputs for result in results])
        plans = {row: plan for row, result in enumerate(results) if (plan := result.min_cost_inputs) is not None}
        if plans:
            rows = np.array(list(plans))
            optimal = self._replay_inputs(request.take(rows), list(plans.values()))
            optimal.margins = np.fmax(optimal.margins, answers.margins[rows])
            answers.put(rows[optimal.labels == INSIDE], optimal.take(optimal.labels == INSIDE))
        return answers

    def _replay_inputs(self, request: Request, plans: list[Array]) -> Answers:
        inputs = self.transcription.unscale_inputs(np.reshape(plans, (len(request), self.system.steps, -1)))
        return self._scaled_system.run(request, inputs, self.options.tolerance)

    @cached_property
    def _initial_margins(self) -> casadi.Function:
        horizon = self.transcription.build_horizon(steps=1, substeps=1)
        return casadi.Function("initial_margins", [horizon.parameters], [stack_terms(horizon.initial_terms)])

    def _violates_initially(self, parameters: Array) -> bool:
        """Return True if the initial state violates a constraint that no input affects."""
        return bool((self._initial_margins(parameters).full() < -self.options.tolerance).any())
