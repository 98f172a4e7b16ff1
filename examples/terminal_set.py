"""An MPC with a learned terminal set: a short plan must end where a simple backup law is known to succeed.

The cart is told to race toward a wall. With a horizon of half a second it would see the wall too late; the learned set
makes it brake in time.
"""

import casadi
import numpy as np

import reachlearn

PERIOD, HORIZON, WALL = 0.1, 5, 4.0
BACKUP = {
    "system": {
        "inputs": {"u": [-1, 1]},
        "period": PERIOD,
        "next": {"p": "p + period*v + period^2/2*u", "v": "v + period*u"},
        "controller": {"u": "-10*v"},
    },
    "backward": {"domain": {"p": [-1, 5], "v": [-1, 3]}, "steps": 40, "constraints": f"p <= {WALL - 0.1}"},
    "budget": 700,
    "guarantee": {"risk": 0.01},
}


def step(x: casadi.MX | np.ndarray, u: casadi.MX | float) -> casadi.MX:
    return casadi.vertcat(x[0] + PERIOD * x[1] + PERIOD**2 / 2 * u, x[1] + PERIOD * u)


def compute_backup_plan(state: np.ndarray) -> list[float]:
    """Return the backup law's inputs, and zero slack. IPOPT starts here, as the score is flat far outside."""
    inputs = []
    for _ in range(HORIZON):
        inputs.append(float(np.clip(-10 * state[1], -1, 1)))
        state = step(state, inputs[-1]).full().ravel()
    return [*inputs, 0.0]


def farthest_position(terminal: casadi.Function | None) -> float:
    start, inputs, slack = casadi.MX.sym("x", 2), casadi.MX.sym("u", HORIZON), casadi.MX.sym("slack")
    x, cost, margins = start, 1e3 * slack, []
    for u in casadi.vertsplit(inputs):
        x = step(x, u)
        cost += (x[1] - 2.5) ** 2 + 0.01 * u**2
        margins.append(WALL - x[0])
    if terminal:
        margins.append(terminal(x))
    problem = {"x": casadi.vertcat(inputs, slack), "p": start, "f": cost, "g": casadi.vertcat(*margins) + slack}
    solver = casadi.nlpsol("mpc", "ipopt", problem, {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes"}})
    state, positions = np.zeros(2), []
    for _ in range(50):
        plan = solver(
            x0=compute_backup_plan(state), p=state, lbx=[-1] * HORIZON + [0], ubx=[1] * HORIZON + [np.inf], lbg=0
        )["x"]
        state = step(state, float(plan[0])).full().ravel()
        positions.append(state[0])
    return max(positions)


if __name__ == "__main__":
    result = reachlearn.run(BACKUP, "backup.h5", force=True)
    (file,) = reachlearn.export(result, "casadi", "backup.casadi", force=True)
    print(f"The wall is at {WALL}.")
    print(f"Without the set, the cart gets to {farthest_position(None):.2f}")
    print(f"With the set, the cart gets to {farthest_position(casadi.Function.load(str(file))):.2f}")
