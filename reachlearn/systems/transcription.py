"""A system's equations and conditions over a horizon, as dimensionless CasADi expressions for an optimiser."""

import math
from dataclasses import dataclass, field

import casadi
import numpy as np

from reachlearn.arrays import Array
from reachlearn.expressions import Condition, Node, Program
from reachlearn.expressions.conditions import CERTAIN, CLOCK
from reachlearn.systems.scaling import Scaling, scale_condition
from reachlearn.systems.symbolic import MIN_SUBSTEPS, Context, SymbolicDynamics

SOLVED = ("Solve_Succeeded", "Solved_To_Acceptable_Level")
GATE_MARGIN = 1e6  # replaces CERTAIN, which is too large for a solver, in a term that time alone decides


def create_ipopt_options(**overrides: object) -> dict[str, object]:
    """Return nlpsol options that suppress output and ignore any ipopt.opt in the working directory."""
    settings = {"print_level": 0, "sb": "yes", "option_file_name": "", "max_iter": 500, "bound_relax_factor": 0.0}
    return {"print_time": False, "show_eval_warnings": False, "calc_lam_p": False, "ipopt": settings | overrides}


def get_ipopt_status(solver: casadi.Function) -> str:
    status = solver.stats()["return_status"]
    if status == "NonIpopt_Exception_Thrown":  # IPOPT catches KeyboardInterrupt and reports this status
        raise KeyboardInterrupt
    return status


@dataclass
class Horizon:
    """An optimal control problem. Everything but `parameters` is scaled, and times are in periods."""

    parameters: casadi.SX  # laid out by `Transcription.pack_parameters`
    inputs: casadi.SX  # one column per step
    states: casadi.SX  # with multiple shooting, one column per step of displacement from the initial state
    defects: casadi.SX
    cost: casadi.SX
    has_free_end_time: bool  # the target may be reached between two steps
    predicted_states: list[casadi.SX] = field(default_factory=list)  # after each step, scaled like `states`
    initial_terms: list[casadi.SX] = field(default_factory=list)  # constraints at t = 0 that no input affects
    terms: list[casadi.SX] = field(default_factory=list)  # each is zero or more where its condition holds
    term_times: list[float] = field(default_factory=list)
    is_terminal: list[bool] = field(default_factory=list)  # per term: whether it applies only at the end time

    def select_terms(self, end_time: float) -> Array:
        """Return the mask of the terms that must hold for the target to be reached at `end_time`."""
        times = np.array(self.term_times)
        on_path = times < end_time if self.has_free_end_time else times <= end_time
        return np.where(self.is_terminal, times == split_end_time(end_time)[0], on_path)


def split_end_time(end_time: float) -> tuple[int, float]:
    """Return the number, from 1, of the period that contains `end_time`, and the elapsed fraction of that period."""
    step = max(math.ceil(end_time), 1)
    return step, end_time - (step - 1)


def stack_terms(terms: list[casadi.SX]) -> casadi.SX:
    return casadi.densify(casadi.vertcat(casadi.SX(0, 1), *terms))


class Transcription:
    """Builds horizons whose variables, terms and cost are independent of the config's units.

    `constraints` and `target` are the scaled conditions, and the two bounds are those of one step's scaled inputs.
    """

    def __init__(
        self,
        dynamics: SymbolicDynamics,
        constraints: list[Condition],
        target: list[Condition],
        costs: tuple[Node, Node] | None,
    ) -> None:
        self.dynamics, self.system, self._costs = dynamics, dynamics.system, costs
        self.scaling = scaling = Scaling(dynamics, [*constraints, *target], costs or ())
        self.lower_bounds = (dynamics.lower_bounds - dynamics.nominal_inputs) / scaling.input_scales
        self.upper_bounds = (dynamics.upper_bounds - dynamics.nominal_inputs) / scaling.input_scales
        self._cost_scale = scaling.measure_expressions(costs or ())[0].sum() or 1.0
        scales = {condition: scaling.measure_comparisons(condition) for condition in (*target, *constraints)}
        self.margin_scale = float(np.concatenate([*scales.values(), [1.0]])[0])  # that of the first comparison
        self.constraints, self.target = (
            [scale_condition(condition, scales[condition]) for condition in group] for group in (constraints, target)
        )
        smooth_constraints, smooth_target = (
            [scale_condition(condition.smoothed(), scales[condition]) for condition in group]
            for group in (constraints, target)
        )
        self._path_terms = Program([term for condition in smooth_constraints for term in condition.terms])
        self._target_terms = Program([term for condition in smooth_target for term in condition.terms])
        # In discrete time no input goes with the last state.
        absent = [] if self.system.integrates else dynamics.planned_inputs
        self._last_path_terms = Program(
            [term for condition in smooth_constraints for term in condition.without(absent)]
        )

    def pack_parameters(self, x: Array, values: dict[str, Array], step: int = 0) -> Array:
        """Return one row per column of `x`: the state, the varying parameters, `step` and the end fraction, 1."""
        varying = [values[name] for name in self.system.starts.varying]
        return np.vstack([x, *varying, np.full(x.shape[1], step), np.ones(x.shape[1])]).T

    def unpack_varying(self, parameters: Array) -> Array:
        """Return the system's varying parameters from one row of `pack_parameters`."""
        return parameters[len(self.system.states) : -2]

    def unscale_inputs(self, inputs: Array) -> Array:
        """Convert scaled inputs, along the last axis, to the config's units and clip them to their bounds."""
        dynamics = self.dynamics
        unscaled = dynamics.nominal_inputs + inputs * self.scaling.input_scales
        return np.clip(unscaled, dynamics.lower_bounds, dynamics.upper_bounds)

    def build_horizon(
        self,
        steps: int,
        substeps: int = MIN_SUBSTEPS,
        multiple_shooting: bool = False,
        reach_any: bool = False,
        receding: bool = False,
    ) -> Horizon:
        """Unroll `steps` periods. A `receding` horizon starts at the step in its parameters, any other at step 0."""
        system, dynamics, state_count = self.system, self.dynamics, len(self.system.states)
        initial_state, _, varying = dynamics.create_symbols()
        first_step, end_fraction = casadi.SX.sym("first_step"), casadi.SX.sym("end_fraction")
        horizon = Horizon(
            parameters=casadi.vertcat(initial_state, varying, first_step, end_fraction),
            inputs=casadi.SX.sym("u", len(dynamics.planned_inputs), steps),
            states=casadi.SX.sym("x", state_count, steps if multiple_shooting else 0),
            defects=casadi.SX(0, 1),
            cost=casadi.SX(0),
            has_free_end_time=reach_any and system.integrates,
        )
        collector = _TermCollector(horizon)
        state_scales, x = casadi.DM(self.scaling.state_scales), initial_state
        for step in range(steps + 1):
            if step < steps:
                inputs = casadi.DM(dynamics.nominal_inputs) + horizon.inputs[:, step] * self.scaling.input_scales
            t = (first_step + step) * system.period if receding else system.time(step)
            context = dynamics.create_context(inputs, varying, first_step + step if receding else step)
            values = dynamics.bind_values(context, x, t)
            collector.add_terms(self._path_terms if step < steps else self._last_path_terms, values, step)
            if not horizon.has_free_end_time and (step == steps or (reach_any and step)):
                collector.add_terms(self._target_terms, values, step, is_terminal=True)
            if self._costs:
                horizon.cost += Program([self._costs[step == steps]]).symbolic(values)[0] / self._cost_scale
            if step == steps:
                break
            context = dynamics.hold_inputs(context, x, t)
            grid = np.linspace(0, 1, substeps + 1).tolist() if receding else dynamics.divide_period(step, substeps)
            *grid_states, x = dynamics.simulate_period(context, x, t, grid)
            for fraction, state in zip(grid[1:], grid_states[1:]):
                values = dynamics.bind_values(context, state, t + fraction * system.period)
                collector.add_terms(self._path_terms, values, step + fraction)
            if horizon.has_free_end_time:
                values = self._bind_end_values(context, grid, grid_states, step, end_fraction)
                for program in (self._path_terms, self._target_terms):
                    collector.add_terms(program, values, step + 1, is_terminal=True)
            horizon.predicted_states.append((x - initial_state) / state_scales)
            if multiple_shooting:
                defect = horizon.states[:, step] - horizon.predicted_states[-1]
                horizon.defects = casadi.vertcat(horizon.defects, defect)
                x = initial_state + horizon.states[:, step] * state_scales
        return horizon

    def _bind_end_values(
        self, context: Context, grid: list[float], grid_states: list[casadi.SX], step: int, fraction: casadi.SX
    ) -> Context:
        """Return the values at `fraction` of the period `step`, by a partial RK4 step from the preceding substep."""
        system, start, x = self.system, 0.0, grid_states[0]
        for node, state in zip(grid[1:], grid_states[1:]):
            start, x = casadi.if_else(fraction > node, node, start), casadi.if_else(fraction > node, state, x)
        step_size = (fraction - start) * system.period
        x = self.dynamics.integrate_rk4(context, x, system.time(step) + start * system.period, step_size)
        t = casadi.if_else(fraction < 1, system.time(step) + fraction * system.period, system.time(step + 1))
        return self.dynamics.bind_values(context | {"step": step + casadi.floor(fraction)}, x, t)


class _TermCollector:
    """Appends terms to a horizon, without duplicates and without terms that always hold."""

    def __init__(self, horizon: Horizon) -> None:
        self._horizon = horizon
        self._seen_terms: dict[tuple[int, float | None], casadi.SX] = {}  # the reference keeps each hash unique

    def add_terms(self, program: Program, values: Context, time: float, is_terminal: bool = False) -> None:
        horizon = self._horizon
        for term in map(casadi.SX, program.symbolic(values)):
            if program.names & CLOCK:
                term = _simplify_gates(term)
            key = (term.element_hash(), time if is_terminal else None)
            if _always_holds(term) or key in self._seen_terms:
                continue
            if time == 0 and not casadi.depends_on(term, horizon.inputs[:, 0]):
                horizon.initial_terms.append(term)
                continue
            self._seen_terms[key] = term
            horizon.terms.append(_limit_gate_margin(term) if program.names & CLOCK else term)
            horizon.term_times.append(time)
            horizon.is_terminal.append(is_terminal)


def _always_holds(term: casadi.SX) -> bool:
    """Return True for a nonnegative constant or the distance to an infinite bound."""
    if term.is_constant():
        return float(term) >= 0
    sides = [term.dep(index) for index in (0, 1)] if term.is_op(casadi.OP_SUB) or term.is_op(casadi.OP_ADD) else []
    return any(side.is_constant() and np.isinf(float(side)) for side in sides)


def _simplify_gates(term: casadi.SX) -> casadi.SX:
    """Resolve each `or` that has a constant comparison of times as an operand, so that the rest is smooth."""
    if not term.is_op(casadi.OP_FMAX):
        return term
    sides = [_simplify_gates(term.dep(index)) for index in (0, 1)]
    for side, other in (sides, sides[::-1]):
        if side.is_constant() and abs(float(side)) >= CERTAIN:
            return side if float(side) > 0 else other
    return casadi.fmax(*sides)


def _limit_gate_margin(term: casadi.SX) -> casadi.SX:
    return casadi.if_else(casadi.fabs(term) == CERTAIN, GATE_MARGIN * casadi.sign(term), term)
