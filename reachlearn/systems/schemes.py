"""One step of two embedded Runge-Kutta schemes, on a batch in which each column has its own time and step size."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from reachlearn.arrays import Array

Rate = Callable[[Array, Array], Array]


@dataclass
class Step:
    t: Array
    h: Array
    x: Array  # at the end
    slope: Array  # at the end
    error: Array
    polynomial: Callable[[Array], Array]  # of the given columns, for `interpolate`
    stiffness: Callable[[Array], Array]  # step size times the fastest rate, given a scale for the states


def interpolate(polynomial: Array, fraction: Array) -> Array:
    start, change, second, third, fourth = polynomial
    rest = 1 - fraction
    return start + fraction * (change + rest * (second + fraction * (third + rest * fourth)))


def _combine(weights: Array, stages: Array) -> Array:
    return (weights @ stages[: len(weights)].reshape(len(weights), -1)).reshape(stages.shape[1:])


_NODES = (1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1)
_STAGES = [
    np.array(row)
    for row in (
        [1 / 5],
        [3 / 40, 9 / 40],
        [44 / 45, -56 / 15, 32 / 9],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    )
]
_ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
_DENSE = np.array([-12715105075, 0, 87487479700, -10690763975, 701980252875, -1453857185, 69997945]) / np.array(
    [11282082432, 1, 32700410799, 1880347072, 199316789632, 822651844, 29380423]
)


def dormand_prince(rate: Rate, t: Array, h: Array, x: Array, slope: Array, scale: Array) -> Step:
    """The explicit 5(4) pair of Dormand and Prince, with its fourth-order interpolant."""
    k = np.empty((7, *x.shape))
    k[0] = slope
    end = before_end = x
    for stage, (node, weights) in enumerate(zip(_NODES, _STAGES), 1):
        before_end, end = end, _combine(weights, k)
        end *= h
        end += x
        k[stage] = rate(t + node * h, end)

    def polynomial(columns: Array) -> Array:
        start, stages = x.take(columns, 1), k.take(columns, 2)
        stages *= h[columns]
        change = end.take(columns, 1) - start
        second = stages[0] - change
        return np.array([start, change, second, change - stages[6] - second, _combine(_DENSE, stages)])

    def stiffness(unit: Array) -> Array:
        return h * np.abs((k[6] - k[5]) / unit).max(0) / np.abs((end - before_end) / unit).max(0)

    return Step(t, h, end, k[6], h * _combine(_ERROR, k), polynomial, stiffness)


_FIFTH = [1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950]
# Per stage: node, weight of the time derivative, weights for the state, weights for the right side.
_RODAS = [
    (node, drift, np.array(state), np.array(side))
    for node, drift, state, side in (
        (0.386, -0.1043, [1.544], [-5.6688]),
        (0.21, 0.1035, [0.9466785280815826, 0.2557011698983284], [-2.430093356833875, -0.2063599157091915]),
        (
            *(0.63, -0.0362, [3.314825187068521, 2.896124015972201, 0.9986419139977817]),
            [-0.1073529058151375, -9.594562251023355, -20.47028614809616],
        ),
        (1.0, 0.0, _FIFTH, [7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160]),
        (
            *(1.0, 0.0, [*_FIFTH, 1.0]),
            [8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054],
        ),
    )
]
_RODAS_DENSE = np.array(
    [
        [10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823, 1.025137723295662],
        [-0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386, -6.594389125716872],
    ]
)


def rodas(rate: Rate, t: Array, h: Array, x: Array, slope: Array, scale: Array) -> Step:
    """Hairer and Wanner's L-stable Rosenbrock 4(3) pair, with the Jacobian by differences."""
    size, count = x.shape
    matrix = np.empty((count, size, size))
    for state in range(size):
        nudged = x.copy()
        nudged[state] += 1e-8 * scale[state]
        matrix[:, :, state] = ((slope - rate(t, nudged)) / (nudged[state] - x[state])).T
    matrix += np.eye(size) * (4 / h)[:, None, None]
    # A NaN for one run must reject that run's step, not stop the batch.
    unusable = ~np.isfinite(matrix).all((1, 2)) | (np.linalg.slogdet(np.nan_to_num(matrix))[0] == 0)
    matrix[unusable] = np.eye(size)
    inverse = np.linalg.inv(matrix)
    inverse[unusable] = np.nan
    tick = 1e-8 * (np.abs(t) + h)
    drift = (rate(t + tick, x) - slope) * (h / tick)
    k = np.empty((6, size, count))
    k[0] = np.einsum("nij,jn->in", inverse, slope + 0.25 * drift)
    for stage, (node, drift_weight, state_weights, side_weights) in enumerate(_RODAS, 1):
        end = x + _combine(state_weights, k)
        side = rate(t + node * h, end) + _combine(side_weights, k) / h + drift_weight * drift
        k[stage] = np.einsum("nij,jn->in", inverse, side)
    end = end + k[5]
    curve = np.array([x, end - x, *(_combine(weights, k) for weights in _RODAS_DENSE), np.zeros_like(x)])
    # A stiff state can be right at both ends and wrong between them, so the interpolant's defect counts too.
    defect = rate(t + h / 4, interpolate(curve, np.array(0.25))) - (curve[1] + curve[2] / 2 + curve[3] * 5 / 16) / h
    error = np.maximum(np.abs(k[5]), np.abs(np.einsum("nij,jn->in", inverse, defect)))
    return Step(t, h, end, rate(t + h, end), error, lambda columns: curve.take(columns, 2), lambda _: np.zeros(count))
