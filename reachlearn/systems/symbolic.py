"""A system's equations as CasADi expressions, in the config's units."""

from functools import cached_property, reduce
from itertools import pairwise

import casadi
import numpy as np

from reachlearn import limits
from reachlearn.arrays import Array
from reachlearn.errors import InputError, KeyPath
from reachlearn.expressions import Program
from reachlearn.expressions.operations import casadi_table
from reachlearn.systems.continuous import Continuous
from reachlearn.systems.stepping import SteppedSystem
from reachlearn.systems.switch_times import find_switch_times

type Scalar = casadi.SX | float
type Context = dict[str, Scalar]

MIN_SUBSTEPS, MAX_SUBSTEPS = 4, 512  # RK4 steps per period
SAMPLE_COUNT = 33
_TIME_DECIMALS = 11  # of a time in periods; switch times that round alike are one


class SymbolicDynamics:
    """The dynamics as a function of `planned_inputs`. Every other input follows its controller expression."""

    def __init__(self, system: SteppedSystem, planned_inputs: list[str], path: KeyPath) -> None:
        equations = getattr(system, "equations", None)
        if equations is None:
            raise InputError("an optimiser needs the system's equations in the config, as 'next' or 'derivative'", path)
        if not planned_inputs:
            raise InputError("the system has no inputs to optimise", path)
        self.system, self.planned_inputs, self.equations = system, planned_inputs, equations
        self._right_hand_side = Program(equations)
        self.lower_bounds, self.upper_bounds = np.array([system.settings.inputs[name] for name in planned_inputs]).T
        self.nominal_inputs = np.clip(0.0, self.lower_bounds, self.upper_bounds)

    @cached_property
    def samples(self) -> tuple[Array, Array]:
        """Seeded samples of the initial states and of the varying parameters, one column per sample."""
        rng, starts = np.random.default_rng(0), self.system.starts
        rows = np.empty((len(starts.states) + len(starts.varying), SAMPLE_COUNT))
        for index, name in enumerate([*starts.states, *starts.varying]):
            rows[index] = starts.distributions[name].draw(rng, SAMPLE_COUNT)
        return rows[: len(starts.states)], rows[len(starts.states) :]

    @cached_property
    def modal_rates(self) -> tuple[float, float]:
        """The largest modulus and the largest imaginary part among the Jacobian's eigenvalues, times the period.

        Each is the median over `samples`, at the nominal inputs.
        """
        x, inputs, parameters = self.create_symbols()
        derivative = self.evaluate_right_hand_side(self.create_context(inputs, parameters, 0), x, 0.0)
        jacobian = casadi.Function("jacobian", [x, parameters, inputs], [casadi.jacobian(casadi.SX(derivative), x)])
        columns = zip(*(rows.T for rows in self.samples))
        matrices = np.array([jacobian(*column, self.nominal_inputs).full() for column in columns])
        matrices = matrices[np.isfinite(matrices).all((1, 2))]
        if not len(matrices):
            return 1.0, 0.0
        eigenvalues = np.linalg.eigvals(matrices) * self.system.period
        return float(np.median(np.abs(eigenvalues).max(1))), float(np.median(eigenvalues.imag.max(1)))

    def count_substeps(self) -> int:
        """Return the RK4 steps per period that keep the fastest mode stable and resolve the fastest oscillation."""
        if not self.system.integrates:
            return 1
        modulus, frequency = self.modal_rates
        return int(np.clip(np.ceil(max(modulus / 2, 2 * frequency)), MIN_SUBSTEPS, MAX_SUBSTEPS))

    @cached_property
    def fixed_switch_times(self) -> Array:
        """The switch times that no varying parameter affects, in periods; none if they exceed the substep limit."""
        times = reduce(np.intersect1d, self.find_switch_times(self.samples[1]).T.round(_TIME_DECIMALS))
        times = np.unique(times[np.isfinite(times)])
        return times if len(times) <= limits.OPTIMISER_SUBSTEPS else np.empty(0)

    def find_switch_times(self, parameters: Array) -> Array:
        """Return the times, in periods, at which an equation or a condition is discontinuous, padded with infinity.

        `parameters` and the result have one column per point. The result has one column if no parameter affects it.
        """
        system = self.system
        if not isinstance(system, Continuous):
            return np.empty((0, 1))
        varying = dict(zip(system.starts.varying, parameters))
        return find_switch_times(system._switches, varying, system.time(system.steps)) / system.period

    def divide_period(self, step: int, substeps: int) -> list[float]:
        """Return the RK4 grid of the period `step` on [0, 1]: `substeps` equal parts, split at fixed switch times."""
        uniform, switches = np.arange(substeps + 1) / substeps, self.fixed_switch_times - step
        switches = switches[(switches > 0) & (switches < 1)]
        is_new = np.abs(switches[:, None] - uniform).min(1) > 10.0**-_TIME_DECIMALS
        return np.sort(np.r_[uniform, switches[is_new]]).tolist()

    def has_unresolved_pulse(self, parameters: Array, substeps: int) -> bool:
        """Return True if two switch times of one point are within a substep, and one is not on the RK4 grid."""
        times = np.unique(self.find_switch_times(parameters[:, None]).round(_TIME_DECIMALS))
        times = times[np.isfinite(times)]
        is_fixed = np.isin(times, self.fixed_switch_times)
        return bool(((np.diff(times) < 1 / substeps) & ~(is_fixed[:-1] & is_fixed[1:])).any())

    def create_symbols(self) -> tuple[casadi.SX, casadi.SX, casadi.SX]:
        """Return new column vectors for the states, the planned inputs and the varying parameters."""
        return (
            casadi.SX.sym("x", len(self.system.states)),
            casadi.SX.sym("u", len(self.planned_inputs)),
            casadi.SX.sym("p", len(self.system.starts.varying)),
        )

    def create_context(self, inputs: casadi.SX, parameters: casadi.SX, step: Scalar) -> Context:
        """Return the planned inputs, the varying parameters and `step` by name."""
        context = dict(zip(self.system.starts.varying, casadi.vertsplit(parameters)), step=step)
        return context | dict(zip(self.planned_inputs, casadi.vertsplit(inputs)))

    def hold_inputs(self, context: Context, x: casadi.SX, t: Scalar) -> Context:
        """Return `context` for the period that starts at `x` and `t`, with the outputs of a held controller."""
        system = self.system
        if len(self.planned_inputs) == len(system.inputs) or not system.controller.held:
            return context
        values = self.bind_values(context, x, t)
        return context | {name: values[name] for name in system.inputs}

    def bind_values(self, context: Context, x: casadi.SX, t: Scalar) -> Context:
        """Return the value of every name that an expression can use."""
        system = self.system
        values = dict(context, t=t) | dict(zip(system.states, casadi.vertsplit(x)))
        for name in system.settings.angles:
            values[name] = casadi_table()["wrap"](values[name])
        if not all(name in context for name in system.inputs):
            values |= dict(zip(system.inputs, system.controller.laws.symbolic(values)))
        return values

    def evaluate_right_hand_side(self, context: Context, x: casadi.SX, t: Scalar) -> casadi.SX:
        values = self.bind_values(context, x, t)
        for name, bounds in self.system.limits:
            if name not in self.planned_inputs:
                values[name] = casadi_table()["clip"](values[name], *bounds)
        return casadi.vertcat(*self._right_hand_side.symbolic(values))

    def simulate_period(self, context: Context, x: casadi.SX, t: Scalar, grid: list[float]) -> list[casadi.SX]:
        """Return the state at each fraction in `grid` of the period from `t`. In discrete time `grid` is [0, 1]."""
        if not self.system.integrates:
            return [x, self.evaluate_right_hand_side(context, x, t)]
        states, period = [x], self.system.period
        for start, end in pairwise(grid):
            states.append(self.integrate_rk4(context, states[-1], t + start * period, (end - start) * period))
        return states

    def integrate_rk4(self, context: Context, x: casadi.SX, t: Scalar, step_size: Scalar) -> casadi.SX:
        inset = 1e-9 * self.system.period  # equations that switch at an endpoint take their value from within the step
        first = self.evaluate_right_hand_side(context, x, t + inset)
        second = self.evaluate_right_hand_side(context, x + step_size / 2 * first, t + step_size / 2)
        third = self.evaluate_right_hand_side(context, x + step_size / 2 * second, t + step_size / 2)
        fourth = self.evaluate_right_hand_side(context, x + step_size * third, t + step_size - inset)
        return x + step_size / 6 * (first + 2 * second + 2 * third + fourth)
