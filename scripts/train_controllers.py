"""Train the networks of the built-in `tora` and `quadrotor` to imitate saturated LQR laws. Run: make controllers"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from scipy.linalg import expm, solve_discrete_are

from reachlearn.arrays import Array
from reachlearn.backward.estimators.training import Trainee
from reachlearn.config.files import BUILTIN_FOLDER
from reachlearn.sets.classifiers import layers

PERIOD = 0.1
MASS, GRAVITY = 0.033, 9.81


def lqr(a: Array, b: Array, state_costs: list[float], input_costs: list[float]) -> tuple[Array, Array]:
    """The gain for inputs held over a period, and the closed loop's matrix."""
    size, q, r = len(a), np.diag(state_costs), np.diag(input_costs)
    held = expm(PERIOD * np.block([[a, b], [np.zeros((b.shape[1], size + b.shape[1]))]]))
    a, b = held[:size, :size], held[:size, size:]
    p = solve_discrete_are(a, b, q, r)
    gain = np.linalg.solve(r + b.T @ p @ b, b.T @ p @ a)
    return gain, a - b @ gain


def tora() -> tuple[Array, Array, Array, Array, Array]:
    """The gain, the closed loop, the range of the states, the inputs' limits and their values at rest."""
    a = np.array([[0, 1, 0, 0], [-1, 0, 0.1, 0], [0, 0, 0, 1], [0, 0, 0, 0]])
    return *lqr(a, np.eye(4)[:, 3:], [2, 2, 1, 0.5], [0.5]), np.full(4, 2.0), np.array([2.0]), np.zeros(1)


def quadrotor() -> tuple[Array, Array, Array, Array, Array]:
    a, b = np.zeros((12, 12)), np.zeros((12, 4))
    a[0:3, 3:6] = a[6:9, 9:12] = np.eye(3)
    a[3, 7], a[4, 6], b[5, 0] = GRAVITY, -GRAVITY, 1 / MASS
    loops = np.diag([2.79 / 1.395, 2.8 / 1.436, 4.35 / 2.173])
    a[9:, 6:9], a[9:, 9:], b[9:, 1:] = -loops, -loops, loops
    reach, limits = np.repeat([1.5, 1.5, 0.4, 0.8], 3), np.array([0.15, 0.5, 0.5, 0.5])
    return *lqr(a, b, [1] * 12, [400, 30, 30, 3]), reach, limits, np.array([MASS * GRAVITY, 0, 0, 0])


def imitate(gain: Array, loop: Array, reach: Array, limits: Array, rest: Array) -> list[tuple[Array, Array]]:
    """Weights and biases, in the system's units. The lessons follow the closed loop, so many lie near rest."""
    rng = np.random.default_rng(0)
    visited = [rng.uniform(-reach, reach, (4000, len(reach)))]
    for _ in range(9):
        visited.append(visited[-1] @ np.linalg.matrix_power(loop, 5).T)
    states = np.vstack(visited)
    wanted = np.tanh(-states @ gain.T / limits).astype(np.float32)
    network = Trainee([len(reach), 32, 32, len(limits)], rng)
    network.train(states / reach, lambda outputs, rows: outputs - wanted[rows], 6000, 1e-2, rng)
    scorer = network.scorer(1.0)
    first, middle, last = layers(scorer.sizes, scorer.parameters)
    at_rest = network(np.zeros((1, len(reach))))
    return [(first[0] / reach[:, None], first[1]), middle, (last[0] * limits, (last[1] - at_rest) * limits + rest)]


def save(dense: list[tuple[Array, Array]], path: Path) -> None:
    nodes, constants, value = [], [], "x"
    for index, parts in enumerate(dense):
        names, last = [f"weights{index}", f"biases{index}"], index == len(dense) - 1
        constants += [numpy_helper.from_array(part.astype(np.float32), name) for part, name in zip(parts, names)]
        nodes.append(helper.make_node("Gemm", [value, *names], ["u" if last else f"sum{index}"]))
        if not last:
            nodes.append(helper.make_node("Tanh", [f"sum{index}"], [value := f"layer{index}"]))
    sizes = {"x": len(dense[0][0]), "u": dense[-1][0].shape[1]}
    x, u = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", size]) for name, size in sizes.items())
    graph = helper.make_graph(nodes, path.stem, [x], [u], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else BUILTIN_FOLDER
    for design in (tora, quadrotor):
        save(imitate(*design()), folder / f"{design.__name__}.onnx")
