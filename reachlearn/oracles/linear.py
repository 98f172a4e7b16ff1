"""Linear MPC as a quadratic program in the inputs alone, for any linear system in the config."""

from dataclasses import dataclass, replace
from typing import Any

import casadi
import numpy as np

from reachlearn.arrays import Array
from reachlearn.errors import InputError, KeyPath
from reachlearn.expressions import Node, nonlinear_term
from reachlearn.oracles.feasibility import Inequalities
from reachlearn.oracles.optimising import OptimisingOracle, SolverResult
from reachlearn.systems.transcription import GATE_MARGIN, Horizon, stack_terms

SOLVER_INFINITY = 1e30
_ILL_CONDITIONED = "the problem is too ill-conditioned to find inputs or prove infeasibility; shorten the horizon"

type CondensedProblem = tuple[Horizon, casadi.Function]


@dataclass
class QuadraticProgram:
    """Minimise u'Hu/2 + g'u, subject to bounds on u and on `matrix @ u`."""

    hessian: Array
    gradient: Array
    matrix: Array
    row_lower_bounds: Array
    row_upper_bounds: Array
    lower_bounds: Array
    upper_bounds: Array


class LinearOracle(OptimisingOracle[CondensedProblem]):
    gives_margin = False

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        system, specification = self.system, self.system.specification
        expressions: list[tuple[Node, KeyPath]] = [
            (node, ("system", system.settings.source, state))
            for node, state in zip(self.dynamics.equations, system.states)
        ]
        for key in ("constraints", "target"):
            for index, condition in enumerate(getattr(specification, key)):
                expressions += [(term, (self.config.kind, key, index)) for term in condition.terms]
        for node, path in expressions:
            if term := nonlinear_term(node, {*system.states, *system.inputs}):
                raise InputError(f"the term '{term}' is not linear, which this oracle needs; use 'oracle: nmpc'", path)
        if system.angles or len(self.dynamics.planned_inputs) < len(system.inputs):
            raise InputError("angles and clipped controllers are not linear; use 'oracle: nmpc'", self.path)

    def solve_quadratic_program(self, program: QuadraticProgram) -> tuple[Array | None, str]:
        """Return the solution, or None. A failure reason with None makes the label unknown."""
        raise NotImplementedError

    @property
    def requires_certificate(self) -> bool:
        """False if a point is outside whenever the QP solver returns no feasible inputs."""
        return True

    def build_problem(self, substeps: int) -> CondensedProblem:
        horizon = self.build_horizon(substeps)
        plan, terms = casadi.vec(horizon.inputs), stack_terms(horizon.terms)
        hessian, gradient = casadi.hessian(horizon.cost if self.costs else casadi.sumsqr(plan), plan)
        if casadi.depends_on(hessian, plan):
            raise InputError("the cost must be quadratic for this oracle", (*self.path, "cost"))
        outputs = [hessian, gradient, casadi.jacobian(terms, plan), terms]
        return horizon, casadi.Function("qp", [plan, horizon.parameters], list(map(casadi.densify, outputs)))

    def solve_problem(
        self, problem: CondensedProblem, parameters: Array, end_time: float, detail: bool, back_off: float
    ) -> SolverResult:
        (horizon, function), tolerance = problem, self.options.tolerance
        hessian, gradient, matrix, offset = (output.full() for output in function(0, parameters))
        active = horizon.select_terms(end_time) & (offset.ravel() != np.inf)
        rows = Inequalities(matrix[active], offset.ravel()[active], self.lower_bounds, self.upper_bounds)
        margins = rows.compute_margin(self.constant_inputs)
        fallback = SolverResult(self.constant_inputs[margins.argmax()], margins.max())
        if ((rows.offset == -GATE_MARGIN) & ~rows.matrix.any(1)).any():
            return replace(fallback, margin=-np.inf)
        # In continuous time the replay of the most robust inputs has to confirm the model, so there is no shortcut.
        if not self.system.integrates and rows.has_infeasible_row(tolerance):
            return fallback
        if not all((np.abs(data) < SOLVER_INFINITY).all() for data in (hessian, gradient, rows.matrix, rows.offset)):
            return SolverResult(fallback.inputs, -np.inf, "the problem's data is too large for a solver, or not finite")
        # The search for the end time needs the largest margin, and so does a point whose replay has already failed.
        if horizon.has_free_end_time or (back_off and self.requires_certificate):
            result = self._maximise_margin(rows, fallback)
            if detail and result.margin >= -tolerance:
                result.min_cost_inputs = self._minimise_cost(rows, hessian, gradient.ravel(), back_off)[0]
            return result
        inputs, failure_reason = self._minimise_cost(rows, hessian, gradient.ravel(), back_off)
        if inputs is not None:
            return SolverResult(inputs, float(rows.compute_margin(inputs)))
        if fallback.margin >= 0:
            return fallback
        if failure_reason or not self.requires_certificate:
            return replace(fallback, failure_reason=failure_reason)
        return self._maximise_margin(rows, fallback)

    def _minimise_cost(
        self, rows: Inequalities, hessian: Array, gradient: Array, back_off: float
    ) -> tuple[Array | None, str]:
        """Return inputs that satisfy `rows` within the tolerance, or None and the solver's failure reason, if any."""
        matrix, lower, upper = _merge_opposite_rows(rows.matrix, -rows.offset, 2 * back_off)
        if (lower > upper).any():
            return None, ""
        # Feasibility does not depend on the cost, so a well-conditioned one replaces a cost on which the solver fails.
        costs = [(hessian, gradient), (np.eye(len(hessian)), np.zeros(len(hessian)))]
        for cost in costs[: 2 if self.costs else 1]:
            program = QuadraticProgram(*cost, matrix, lower, upper, self.lower_bounds, self.upper_bounds)
            inputs, failure_reason = self.solve_quadratic_program(program)
            if inputs is not None:
                inputs = np.clip(inputs, self.lower_bounds, self.upper_bounds)
                if rows.compute_margin(inputs) >= -self.options.tolerance:
                    return inputs, ""
            if not failure_reason:
                break
        return None, failure_reason

    def _maximise_margin(self, rows: Inequalities, fallback: SolverResult) -> SolverResult:
        """Decide feasibility by a linear program, since a QP solver's report of infeasibility can be wrong."""
        if (solution := rows.maximise_margin()) is None:
            return replace(fallback, failure_reason=_ILL_CONDITIONED)
        inputs, is_infeasible = solution
        margin = float(rows.compute_margin(inputs))
        is_decided = is_infeasible or margin >= -self.options.tolerance
        return SolverResult(inputs, margin, "" if is_decided else _ILL_CONDITIONED)


def _merge_opposite_rows(matrix: Array, lower_bounds: Array, back_off: float) -> tuple[Array, Array, Array]:
    """Merge each row with its negative into a range or an equality, and narrow each range by `back_off`."""
    ranges: dict[bytes, list[Any]] = {}
    for row, bound in zip(matrix, lower_bounds):
        sign = -1.0 if row[np.argmax(row != 0)] < 0 else 1.0
        entry = ranges.setdefault((sign * row + 0.0).tobytes(), [sign * row, -np.inf, np.inf])
        entry[1:] = (max(entry[1], bound), entry[2]) if sign > 0 else (entry[1], min(entry[2], -bound))
    rows = np.array([entry[0] for entry in ranges.values()]).reshape(-1, matrix.shape[1])
    lower, upper = np.array([entry[1:] for entry in ranges.values()]).reshape(-1, 2).T
    inset = np.where((lower < upper) & rows.any(1), back_off, 0.0)
    return rows, lower + inset, upper - inset
