"""The plain ways to do the same work, written without reachlearn."""

import casadi
import numpy as np
import onnxruntime
from scipy.integrate import solve_ivp
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial.distance import cdist

from reachlearn.arrays import Array
from reachlearn.config.files import BUILTIN_FOLDER


def ipopt_feasibility(points: Array) -> Array:
    """Example A: one IPOPT problem, built once, asked for a feasible point."""
    start, inputs, limits = casadi.SX.sym("x", 2), casadi.SX.sym("u", 8), []
    a, b = start[0], start[1]
    for u in casadi.vertsplit(inputs):
        a, b = a + 0.05 * (-b + 0.5 * (1 + a) * u), b + 0.05 * (a + 0.5 * (1 - 4 * b) * u)
        limits += [a, b]
    problem = {
        "x": inputs,
        "p": start,
        "f": 0,
        "g": casadi.vertcat(*limits, 13.675 * a**2 - 0.298 * a * b + 16.41 * b**2),
    }
    solver = casadi.nlpsol("plain", "ipopt", problem, {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes"}})
    found = []
    for point in points:
        solver(p=point, lbx=-2, ubx=2, lbg=[-4] * 16 + [-np.inf], ubg=[4] * 16 + [0.5])
        found.append(solver.stats()["return_status"] == "Solve_Succeeded")
    return np.array(found)


def cholesky_kernel(samples: Array, queries: Array, sigma: float) -> Array:
    """Equations (8) and (11) of the forward paper, with the queries in pieces."""
    factor = cholesky(np.exp(-cdist(samples, samples) / sigma) + np.eye(len(samples)), lower=True)

    def scores(points: Array) -> Array:
        pieces = np.array_split(points, -(-len(points) // 1000))
        solved = (
            solve_triangular(factor, np.exp(-cdist(piece, samples) / sigma).T, lower=True, check_finite=False)
            for piece in pieces
        )
        return np.concatenate([np.einsum("ij,ij->j", part, part) for part in solved])

    return scores(queries) >= scores(samples).min()


def tora_by_solve_ivp(starts: Array) -> Array:
    """End states after 200 periods, with one call of the network and one of the integrator in each."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    network, ends = onnxruntime.InferenceSession(BUILTIN_FOLDER / "tora.onnx", options), []

    def rate(t: float, x: Array, u: float) -> list[float]:
        return [x[1], -x[0] + 0.1 * np.sin(x[2]), x[3], u]

    for x in starts:
        for _ in range(200):
            u = network.run(None, {"x": x[None].astype(np.float32)})[0].item()
            x = solve_ivp(rate, (0, 0.1), x, args=(u,), rtol=1e-6, atol=1e-9, first_step=0.1).y[:, -1]
        ends.append(x)
    return np.array(ends)
