"""Feasibility of a nonlinear optimal control problem, by making the least margin as large as it can be.

That problem always has a solution, is quicker than asking for feasibility, and gives the margin.
"""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

import casadi
import numpy as np

from reachlearn.arrays import Array
from reachlearn.config.fields import Count
from reachlearn.oracles.optimising import OptimisingOptions, OptimisingOracle, SolverResult
from reachlearn.systems.transcription import (
    GATE_MARGIN,
    SOLVED,
    Horizon,
    create_ipopt_options,
    get_ipopt_status,
    stack_terms,
)

_GUESS_COUNT = 32
_MAX_SQP_VARIABLES = 32  # inputs over the horizon, up to which the dense SQP is worth trying
_UNSTABLE_REPLAY = "IPOPT's inputs fail when replayed; the system may be too unstable for this horizon"
_SQP = {
    **dict.fromkeys(("print_time", "print_header", "print_iteration", "print_status", "show_eval_warnings"), False),
    **{"error_on_fail": False, "calc_lam_p": False, "max_iter": 25, "tol_pr": 1e-7, "tol_du": 1e-5},
    **{"convexify_strategy": "eigen-clip", "convexify_margin": 1e-4, "max_iter_eig": 1000, "max_iter_ls": 0},
    **{"qpsol": "daqp", "qpsol_options": {"error_on_fail": False}},
}
_WARM = {
    "warm_start_init_point": "yes",
    **dict.fromkeys(("warm_start_bound_push", "warm_start_slack_bound_push", "warm_start_mult_bound_push"), 1e-9),
    **{"mu_init": 1e-9, "tol": 1e-6},
}


class NmpcOptions(OptimisingOptions):
    starts: Count = 4
    iterations: Count = 500


class Nmpc(OptimisingOracle["_Problem"]):
    Options = NmpcOptions

    def build_problem(self, substeps: int) -> _Problem:
        return _Problem(self, substeps)

    def solve_problem(
        self, problem: _Problem, parameters: Array, end_time: float, detail: bool, back_off: float
    ) -> SolverResult:
        """Solve from several starts. With `detail` IPOPT refines the first; otherwise SQP solves alone may decide."""
        tolerance = self.options.tolerance
        active = problem.select_terms(end_time)
        margins = problem.compute_guess_margins(parameters, active)
        order = np.argsort(-margins, kind="stable")
        best = SolverResult(problem.guesses[order[0]], margins[order[0]])
        if best.margin == -GATE_MARGIN:
            return SolverResult(best.inputs, -np.inf)
        if not active.any() or (best.margin >= 0 and not detail):
            return best
        optima: list[float] = []
        failure_reasons: list[str] = []
        for count, start in enumerate(islice(problem.select_starts(order), self.options.starts)):
            result = problem.solve_by_sqp(parameters, problem.guesses[start], margins[start], active)
            if result is None or (detail and count == 0):
                guess = result.inputs if result else problem.guesses[start]
                result = problem.solve_by_ipopt(parameters, guess, end_time, warm=result is not None)
            best = max(best, result, key=lambda item: item.margin)
            if best.margin >= -tolerance:
                return (
                    problem.minimise_cost(parameters, best, end_time)
                    if detail and self.costs
                    else SolverResult(best.inputs, best.margin)
                )
            failure_reasons += [result.failure_reason] if result.failure_reason else []
            optima += [] if result.failure_reason else [result.margin]
            if len(optima) == 2 and abs(optima[0] - optima[1]) <= 1e-4 * abs(optima[0]):
                break
        if _UNSTABLE_REPLAY in failure_reasons:  # the model has a feasible solution, whatever other starts found
            return SolverResult(best.inputs, best.margin, _UNSTABLE_REPLAY)
        return SolverResult(best.inputs, best.margin, "" if optima else failure_reasons[-1])


class _Buffered:
    """A CasADi function on fixed NumPy buffers, which skips the cost of converting arguments."""

    def __init__(self, function: Any) -> None:
        self.buffer, self.evaluate = function.buffer()
        self.args = {name: np.zeros(function.nnz_in(name)) for name in function.name_in()}
        self.results = {name: np.zeros(function.nnz_out(name)) for name in function.name_out()}
        for index, array in enumerate(self.args.values()):
            self.buffer.set_arg(index, array.data)
        for index, array in enumerate(self.results.values()):
            self.buffer.set_res(index, array.data)

    def __call__(self, **arguments: Any) -> dict[str, Array]:
        for name, value in arguments.items():
            self.args[name][:] = value
        self.evaluate()
        return self.results


class _Problem:
    def __init__(self, oracle: Nmpc, substeps: int) -> None:
        self.oracle, self.substeps = oracle, substeps
        self.shooting = shooting = oracle.build_horizon(substeps)
        self.plan, self.terms = casadi.vec(shooting.inputs), stack_terms(shooting.terms)
        self.size = self.plan.numel()
        constants = oracle.constant_inputs
        rng, steps = np.random.default_rng(0), oracle.system.steps
        knots = rng.uniform(-0.5, 1.5, (_GUESS_COUNT - len(constants), 4, self.size // steps)).clip(0, 1)
        fractions = knots[:, np.arange(steps) * 4 // steps].reshape(len(knots), -1)
        self.guesses = np.vstack([constants, constants[2] + fractions * (constants[3] - constants[2])])
        scaled = self.guesses / np.maximum(constants[3] - constants[2], 1e-300)
        self.distances = np.abs(scaled[:, None] - scaled).mean(2)
        evaluate = casadi.Function(
            "terms", [self.plan, shooting.parameters], [self.terms], ["u", "parameters"], ["terms"]
        )
        self.evaluate = _Buffered(evaluate)
        self.evaluate_guesses = _Buffered(evaluate.map(_GUESS_COUNT))
        self.evaluate_guesses.args["u"][:] = self.guesses.ravel()
        self._solvers: dict[bool, tuple[Horizon, _Buffered]] = {}
        self.select_terms = lru_cache(maxsize=64)(shooting.select_terms)

    def compute_guess_margins(self, parameters: Array, active: Array) -> Array:
        self.evaluate_guesses.args["parameters"].reshape(_GUESS_COUNT, -1)[:] = parameters
        margins = self.evaluate_guesses()["terms"].reshape(_GUESS_COUNT, -1)[:, active].min(1, initial=np.inf)
        return np.fmax(margins, -np.inf)

    def select_starts(self, order: Array) -> Iterator[int]:
        """Yield the index of the best guess, then of the better half of the guesses in farthest-point order."""
        better, distance = order[: _GUESS_COUNT // 2], np.full(_GUESS_COUNT // 2, np.inf)
        for _ in better:
            yield (chosen := better[distance.argmax()])
            distance = np.minimum(distance, self.distances[chosen, better])

    def evaluate_inputs(self, parameters: Array, inputs: Array, active: Array) -> SolverResult:
        inputs = np.fmin(np.fmax(inputs, self.oracle.lower_bounds), self.oracle.upper_bounds)
        return SolverResult(
            inputs, np.fmax(self.evaluate(u=inputs, parameters=parameters)["terms"][active].min(), -np.inf)
        )

    @cached_property
    def _sqp(self) -> _Buffered:
        least = casadi.SX.sym("least")
        problem = {
            "x": casadi.vertcat(self.plan, least),
            "p": self.shooting.parameters,
            "f": -least,
            "g": self.terms - least,
        }
        solver = _Buffered(casadi.nlpsol("sqp", "sqpmethod", problem, _SQP))
        solver.args["lbx"][:], solver.args["ubx"][:] = (
            np.r_[self.oracle.lower_bounds, -np.inf],
            np.r_[self.oracle.upper_bounds, 1e6],
        )
        solver.args["ubg"][:] = np.inf
        return solver

    def solve_by_sqp(self, parameters: Array, guess: Array, margin: float, active: Array) -> SolverResult | None:
        """None unless it finds feasible inputs or a stationary point."""
        if self.size > _MAX_SQP_VARIABLES or not np.isfinite(margin):
            return None
        solver = self._sqp
        solver.args["x0"][:-1], solver.args["x0"][-1] = guess, min(margin, 1e6)
        terms = np.where(active, self.evaluate(u=guess, parameters=parameters)["terms"], np.inf)
        if np.isnan(terms).any():
            return None
        solver.args["lam_g0"][:] = 0
        solver.args["lam_g0"][terms.argmin()] = -1  # so that the first Hessian is that of the worst term
        try:
            solution = solver(p=parameters, lbg=np.where(active, 0, -np.inf))["x"]
        except RuntimeError:
            return None
        result = self.evaluate_inputs(parameters, solution[:-1], active)
        stationary = solver.buffer.stats()["return_status"] == "Solve_Succeeded" and result.margin >= margin - 1e-7 * (
            1 + abs(margin)
        )
        return result if stationary or result.margin >= 0 else None

    def _get_ipopt(self, warm: bool) -> tuple[Horizon, _Buffered]:
        """Return the solver. A cold start uses multiple shooting, which is well conditioned for an unstable system."""
        if warm not in self._solvers:
            horizon = self.shooting if warm else self.oracle.build_horizon(self.substeps, multiple_shooting=True)
            least, weights = casadi.SX.sym("least"), casadi.SX.sym("weights", 2)
            problem = {
                "x": casadi.vertcat(casadi.vec(horizon.inputs), casadi.vec(horizon.states), least),
                "p": casadi.vertcat(horizon.parameters, weights),
                "f": weights[0] * horizon.cost - weights[1] * least,
                "g": casadi.densify(casadi.vertcat(horizon.defects, stack_terms(horizon.terms) - least)),
            }
            options = create_ipopt_options(max_iter=self.oracle.options.iterations, **(_WARM if warm else {}))
            self._solvers[warm] = horizon, _Buffered(casadi.nlpsol("nmpc", "ipopt", problem, options))
        return self._solvers[warm]

    @cached_property
    def _predict_states(self) -> _Buffered:
        states = stack_terms(self.shooting.predicted_states)
        return _Buffered(
            casadi.Function("states", [self.plan, self.shooting.parameters], [states], ["u", "parameters"], ["x"])
        )

    def solve_by_ipopt(
        self, parameters: Array, guess: Array, end_time: float, warm: bool = False, at_least: float | None = None
    ) -> SolverResult:
        """Maximise the least margin, or with `at_least` minimise the cost. `warm` starts from the SQP's solution."""
        (horizon, solver), active = self._get_ipopt(warm), self.select_terms(end_time)
        start = self.evaluate_inputs(parameters, guess, active).margin
        states = np.empty(0) if warm else self._predict_states(u=guess, parameters=parameters)["x"]
        if not (np.abs(states) < 1e6).all():
            states, start = np.zeros(len(states)), 0.0
        free, defects = np.full(len(states), np.inf), np.zeros(len(states))
        counted = active if warm else horizon.select_terms(end_time)
        if warm:
            solver.args["lam_x0"][:], solver.args["lam_g0"][:] = self._sqp.results["lam_x"], self._sqp.results["lam_g"]
        join = np.concatenate
        solution = solver(
            x0=join([guess, states, [min(max(start, -1e12), 1e6) if np.isfinite(start) else 0.0]]),
            p=join([parameters, [at_least is not None, at_least is None]]),
            lbx=join([self.oracle.lower_bounds, -free, [-np.inf if at_least is None else at_least]]),
            ubx=join([self.oracle.upper_bounds, free, [1e6 if at_least is None else at_least]]),
            lbg=join([defects, np.where(counted, 0, -np.inf)]),
            ubg=join([defects, np.full(len(counted), np.inf)]),
        )["x"]
        result = self.evaluate_inputs(parameters, solution[: self.size], active)
        if (status := get_ipopt_status(solver.buffer)) not in SOLVED:
            result.failure_reason = f"IPOPT stops with {status}"
        elif solution[-1] >= -self.oracle.options.tolerance > result.margin:
            result.failure_reason = _UNSTABLE_REPLAY
        return result

    def minimise_cost(self, parameters: Array, feasible: SolverResult, end_time: float) -> SolverResult:
        """The inputs of least cost, for the stored run. The margin stays that of the most robust ones."""
        optimal = self.solve_by_ipopt(parameters, feasible.inputs, end_time, at_least=min(0.0, feasible.margin))
        usable = optimal.margin >= -self.oracle.options.tolerance
        return SolverResult(feasible.inputs, feasible.margin, min_cost_inputs=optimal.inputs if usable else None)
