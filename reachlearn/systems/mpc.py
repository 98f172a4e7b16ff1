"""A nonlinear MPC in the loop. Its constraints are soft, so it has an input for every state."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import casadi
import numpy as np

from reachlearn.arrays import Array
from reachlearn.systems.controllers import PATH, Controller
from reachlearn.systems.symbolic import SymbolicDynamics
from reachlearn.systems.transcription import SOLVED, Transcription, create_ipopt_options, get_ipopt_status, stack_terms

if TYPE_CHECKING:
    from reachlearn.systems.stepping import Runs, SteppedSystem

_PENALTY = 1e4  # per unit of scaled violation, relative to the scaled cost of the cold start
_BACK_OFF = 1e-6  # of a constraint's scale, so that rounding does not violate an active constraint


class Mpc(Controller):
    isolated = True
    keeps_state = True

    def __init__(self, system: SteppedSystem) -> None:
        super().__init__(system)
        assert self.settings.nmpc
        self.options, path = self.settings.nmpc, (*PATH, "nmpc")
        self.dynamics = SymbolicDynamics(system, system.inputs, path)
        self.costs = (
            system.parse(self.options.cost, (*path, "cost")),
            system.parse(self.options.terminal_cost, (*path, "terminal_cost")),
        )
        self.constraints = system.conditions(self.options.constraints, (*path, "constraints"))
        self.target = system.conditions(self.options.target, (*path, "target"))

    @cached_property
    def _transcription(self) -> Transcription:
        return Transcription(self.dynamics, self.constraints, self.target, self.costs)

    @cached_property
    def _problem(self) -> tuple[casadi.Function, casadi.Function, dict[str, Array]]:
        steps, transcription = self.options.steps, self._transcription
        horizon = transcription.build_horizon(steps, multiple_shooting=True, receding=True)
        slack, weight = casadi.SX.sym("slack", len(horizon.terms)), casadi.SX.sym("weight")
        variables = casadi.vertcat(casadi.vec(horizon.inputs), casadi.vec(horizon.states), slack)
        problem = {
            "x": variables,
            "p": casadi.vertcat(horizon.parameters, weight),
            "f": horizon.cost + weight * casadi.sum1(slack),
            "g": casadi.vertcat(horizon.defects, stack_terms(horizon.terms) + slack),
        }
        free, defects, terms = np.full(horizon.states.numel(), np.inf), horizon.defects.numel(), len(horizon.terms)
        bounds = {
            "lbx": np.r_[np.tile(transcription.lower_bounds, steps), -free, np.zeros(terms)],
            "ubx": np.r_[np.tile(transcription.upper_bounds, steps), free, np.full(terms, np.inf)],
            "lbg": np.r_[np.zeros(defects), np.full(terms, _BACK_OFF)],
            "ubg": np.r_[np.zeros(defects), np.full(terms, np.inf)],
        }
        cost = casadi.Function("cost", [variables, horizon.parameters], [horizon.cost])
        return casadi.nlpsol("mpc", "ipopt", problem, create_ipopt_options()), cost, bounds

    def warm_up(self) -> None:
        _ = self._problem

    def __call__(self, runs: Runs, rows: Array, values: dict[str, Any]) -> Array:
        solver, cost, bounds = self._problem
        x = np.array([values[name] for name in self.system.states])
        inputs = np.full((len(self.system.inputs), len(rows)), np.nan)
        cold_start = np.zeros(len(bounds["lbx"]))  # the nominal inputs, and the current state at every step
        for column, (row, parameters) in enumerate(
            zip(rows, self._transcription.pack_parameters(x, values, runs.step))
        ):
            weight = _PENALTY * (1 + abs(np.nan_to_num(float(cost(cold_start, parameters)))) / self.options.steps)
            for guess in (runs.memory.get(("plan", row), cold_start), cold_start):
                plan = solver(x0=guess, p=np.r_[parameters, weight], **bounds)["x"].full().ravel()
                if (status := get_ipopt_status(solver)) in SOLVED:
                    runs.memory["plan", row] = plan
                    inputs[:, column] = self._transcription.unscale_inputs(plan[: len(inputs)])
                    break
            else:
                runs.faults[row] = f"the MPC stops with {status} at t = {values['t']:.4g}"
        return inputs
