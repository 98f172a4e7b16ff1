"""Characteristic magnitudes of states, inputs, conditions and costs, by which an optimiser divides them.

A change of units multiplies each magnitude by the same factor as its quantity, so the scaled problem does not change.
"""

import copy
from collections.abc import Sequence

import casadi
import numpy as np

from reachlearn.arrays import Array
from reachlearn.expressions import Condition, Node, Program, number
from reachlearn.expressions.syntax import fold, walk
from reachlearn.systems.symbolic import SAMPLE_COUNT, SymbolicDynamics

_MAX_PROBE_STEPS = 20
_MAX_RATIO = 1e3  # between a variable's declared range and the magnitude that the dynamics imply
_MAX_AUTHORITY_RATIO = 100  # of a comparison's scale to the change in it that the inputs cause
_MIN_RELATIVE_SCALE = 1e-4  # of a comparison's dispersion; a smaller scale needs more precision than solvers have
_MAX_STRICT_OFFSET = 1e-200  # a smaller subtrahend only marks a comparison as strict


class Scaling:
    """`state_scales` and `input_scales` are positive, in the config's units.

    `conditions` and `costs` determine the scale of an unbounded input that affects no ranged state.
    """

    def __init__(self, dynamics: SymbolicDynamics, conditions: Sequence[Condition], costs: Sequence[Node]) -> None:
        self._dynamics, system = dynamics, dynamics.system
        self._rng = np.random.default_rng(1)
        self._initial_states, self._parameters = dynamics.samples
        self._nominal_inputs = np.tile(dynamics.nominal_inputs[:, None], SAMPLE_COUNT)
        # An input needs at most one step per state to affect every state that it can.
        self._probe_steps = min(system.steps, len(system.states), _MAX_PROBE_STEPS)
        self._extrapolation = system.steps / self._probe_steps
        self._step_function = self._build_step_function()
        half_ranges = np.ptp(self._initial_states, axis=1) / 2
        for name, distribution in system.settings.noise.items():
            half_ranges[system.states.index(name)] += np.ptp(distribution.draw(self._rng, SAMPLE_COUNT)) / 2
        comparisons = [node for condition in conditions for node in _list_comparisons(condition)]
        with np.errstate(all="ignore"):
            self.input_scales = self._estimate_input_scales(half_ranges, [*comparisons, *costs])
            self._inputs = self._sample_inputs()
            forced_response = self._probe_response([], self._inputs)[0]
            self.state_scales = self._estimate_state_scales(half_ranges, forced_response)
            free_response = self._probe_response([], self._nominal_inputs)[0]
            self._input_effects = (forced_response - free_response)[-1] * self._extrapolation
        jitter = self._rng.uniform(-1, 1, self._initial_states.shape)
        self._states = self._initial_states + (self.state_scales - half_ranges)[:, None] * jitter

    def measure_expressions(self, nodes: Sequence[Node]) -> tuple[Array, Array]:
        """Return each expression's dispersion, and the change in it that the inputs cause. Either may be 0.

        The dispersion is the median absolute deviation over typical states, inputs and times.
        """
        steps = np.linspace(0, self._dynamics.system.steps, SAMPLE_COUNT).round()[None]
        function = self._build_expression_function(nodes).map(SAMPLE_COUNT)
        with np.errstate(all="ignore"):
            values = function(self._states, self._inputs, self._parameters, steps).full()
            unforced = function(self._states - self._input_effects, self._nominal_inputs, self._parameters, steps)
            deviations = np.abs([values - _compute_medians(values)[:, None], values - unforced.full()])
        return _compute_medians(deviations[0]), _compute_medians(deviations[1])

    def measure_comparisons(self, condition: Condition) -> Array:
        """Return a positive scale per comparison: its dispersion, limited by its bound and by the inputs' effect."""
        comparisons = _list_comparisons(condition)
        dispersions, input_effects = self.measure_expressions(comparisons)
        bounds = [_get_bound_magnitude(node) for node in comparisons]
        candidates = np.array([dispersions, bounds, _MAX_AUTHORITY_RATIO * input_effects])
        scales = candidates.min(0, where=candidates > 0, initial=np.inf)
        scales = np.maximum(scales, _MIN_RELATIVE_SCALE * dispersions)
        return np.where(np.isfinite(scales), scales, 1.0)

    def _build_step_function(self) -> casadi.Function:
        dynamics = self._dynamics
        (x, inputs, parameters), step = dynamics.create_symbols(), casadi.SX.sym("step")
        t = step * dynamics.system.period
        context = dynamics.hold_inputs(dynamics.create_context(inputs, parameters, step), x, t)
        grid = np.linspace(0, 1, dynamics.count_substeps() + 1).tolist()
        next_state = dynamics.simulate_period(context, x, t, grid)[-1]
        return casadi.Function("advance", [x, inputs, parameters, step], [casadi.SX(next_state)])

    def _build_expression_function(self, nodes: Sequence[Node]) -> casadi.Function:
        dynamics = self._dynamics
        (x, inputs, parameters), step = dynamics.create_symbols(), casadi.SX.sym("step")
        context = dynamics.create_context(inputs, parameters, step)
        outputs = Program(nodes).symbolic(dynamics.bind_values(context, x, step * dynamics.system.period))
        return casadi.Function("evaluate", [x, inputs, parameters, step], [casadi.vertcat(casadi.SX(0, 1), *outputs)])

    def _probe_response(self, nodes: Sequence[Node], inputs: Array) -> tuple[Array, Array]:
        """Simulate the samples for the first steps with constant `inputs`, of shape (input, sample).

        Return the states followed by the values of `nodes`, as (step, output, sample), and their derivatives with
        respect to the inputs, as (step, output, input, sample).
        """
        arguments = self._step_function.mx_in()[:3]
        x, evaluate, outputs = arguments[0], self._build_expression_function(nodes), []
        for step in range(self._probe_steps):
            x = self._step_function(x, *arguments[1:], step)
            outputs += [x, evaluate(x, *arguments[1:], step + 1)]
        response = casadi.vertcat(*outputs)
        function = casadi.Function("probe", arguments, [response, casadi.jacobian(response, arguments[1])])
        values, jacobians = function.map(SAMPLE_COUNT)(self._initial_states, inputs, self._parameters)
        return (
            values.full().reshape(self._probe_steps, -1, SAMPLE_COUNT),
            jacobians.full().reshape(self._probe_steps, -1, SAMPLE_COUNT, len(inputs)).swapaxes(2, 3),
        )

    def _estimate_input_scales(self, half_ranges: Array, nodes: Sequence[Node]) -> Array:
        """Return half of each input's range, or the magnitude that moves a state across its range in the horizon."""
        dynamics, state_count = self._dynamics, len(half_ranges)
        values, jacobians = self._probe_response(nodes, self._nominal_inputs)
        gains = _compute_medians(np.abs(jacobians)).max(0) * self._extrapolation
        distances = np.r_[half_ranges, _compute_medians(np.abs(values[:, state_count:])).max(0)]
        ratios = distances[:, None] / gains
        ratios[~(ratios > 0)] = np.inf
        from_states, from_nodes = (part.min(0, initial=np.inf) for part in np.split(ratios, [state_count]))
        implied = np.where(np.isfinite(from_states), from_states, from_nodes)
        declared = (dynamics.upper_bounds - dynamics.lower_bounds) / 2
        limited: Array = np.minimum(declared, _MAX_RATIO * from_states)
        scales = np.where(np.isfinite(declared), limited, implied)
        return np.where((scales > 0) & np.isfinite(scales), scales, 1.0)

    def _sample_inputs(self) -> Array:
        dynamics, nominal = self._dynamics, self._dynamics.nominal_inputs
        lower = np.maximum(dynamics.lower_bounds, nominal - 2 * self.input_scales)
        upper = np.minimum(dynamics.upper_bounds, nominal + 2 * self.input_scales)
        return self._rng.uniform(lower, upper, (SAMPLE_COUNT, len(nominal))).T

    def _estimate_state_scales(self, half_ranges: Array, states: Array) -> Array:
        """Return half of each state's initial range, or the displacement of a state that starts from one value."""
        displacements = _compute_medians(np.abs(states - self._initial_states)).max(0)
        scales = np.where(
            half_ranges > 0, np.maximum(half_ranges, displacements / _MAX_RATIO), displacements * self._extrapolation
        )
        magnitudes = np.abs(self._initial_states[:, 0])
        return np.where(scales > 0, scales, np.where(magnitudes > 0, magnitudes, 1.0))


def scale_condition(condition: Condition, scales: Array) -> Condition:
    """Return an equivalent condition in which each comparison's margin is divided by its entry of `scales`."""
    replacements = {
        node: Node("*", node, number(1 / scale))
        for node, scale in zip(_list_comparisons(condition), scales, strict=True)
        if _get_bound_magnitude(node) != np.inf
    }
    for node in walk(condition.terms):
        if node.op in ("all", "any") and any(argument in replacements for argument in node.args):
            replacements[node] = Node(node.op, *(replacements.get(argument, argument) for argument in node.args))
    scaled = copy.copy(condition)
    scaled.terms = [replacements.get(term, term) for term in condition.terms]
    scaled.margin = fold("all", scaled.terms)
    return scaled


def _list_comparisons(condition: Condition) -> list[Node]:
    """Return the margins that `and` (all) and `or` (any) combine, without the gates (where) on time alone."""
    comparisons, stack = [], condition.terms[::-1]
    while stack:
        node = stack.pop()
        if node.op in ("all", "any"):
            stack.extend(reversed(node.args))
        elif node.op != "where":
            comparisons.append(node)
    return comparisons


def _get_bound_magnitude(comparison: Node) -> float:
    """Return the absolute value of the comparison's constant side, or 0 if it has none."""
    if comparison.op != "-":
        return 0.0
    left, right = comparison.args
    if right.op == "number" and 0 < right.value < _MAX_STRICT_OFFSET:
        return _get_bound_magnitude(left)
    return max((abs(Program([side])({})[0]) for side in (left, right) if not side.names), default=0.0)


def _compute_medians(values: Array) -> Array:
    """Return the median of the finite values along the last axis, or 0 where there are none."""
    return np.ma.median(np.ma.masked_invalid(values), axis=-1).filled(0.0)
