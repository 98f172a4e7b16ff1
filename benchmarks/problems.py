"""Backward problems, as configs. Those in `UNSEEN` were never used to tune a default."""

from pathlib import Path

import numpy as np
import yaml

CONFIGS = Path(__file__).parents[1] / "configs"


def shipped(name):
    config = yaml.safe_load((CONFIGS / f"{name}.yaml").read_text())
    return {key: config[key] for key in ("system", "backward", "forward") if key in config}


def _problem(derivative, domain, time, radius, constraints=(), **system):
    target = f"norm({', '.join(derivative)}) <= {radius}"
    backward = {"domain": dict(zip(derivative, domain)), "time": time, "target": target}
    return {"system": {"derivative": derivative, **system}, "backward": {**backward, "constraints": list(constraints)}}


STANDARD = {name: shipped(name) for name in ("van-der-pol", "nonpolynomial", "cartpole", "planar-quadrotor")}

TUNED = {
    # A generator's swing equation about a loaded operating point.
    "generator": _problem(
        {"d": "w", "w": "-0.5*w - sin(d + 0.7) + sin(0.7)"}, [[-4, 3], [-3, 3.5]], 25, 0.1, ["abs(d) <= 6"]
    ),
    # A chain of integrators under a saturated law, with an offset wall.
    "triple-integrator": _problem(
        {"p": "v", "v": "a", "a": "clip(-p - 2.4*v - 2.4*a, -1, 0.7)"},
        [[-4, 3], [-2, 2], [-1.5, 1.5]], 25, 0.1, ["-5 <= p <= 3"],
    ),
    # A ball on a beam whose drive lags and saturates.
    "ball-beam": _problem(
        {
            "r": "v", "v": "0.71*(r*w^2 - 9.81*sin(q))", "q": "w", "w": "m",
            "m": "12*(clip(2.3*r + 4*v - 22*q - 7*w, -4, 3) - m)",
        },
        [[-1, 1], [-2, 2], [-0.5, 0.5], [-2, 2], [-3, 3]], 10, 0.1, ["abs(r) <= 1"],
    ),
}  # fmt: skip

UNSEEN = {
    # A compressor's surge model about a stable operating point.
    "surge": _problem(
        {"f": "-p - 0.4*f + 1.2*f^2 + 0.3*f^3", "p": "f - 0.3*p"}, [[-2.5, 1.5], [-2, 2]], 25, 0.05, ["abs(f) <= 6"]
    ),
    # A spinning body with weak, unequal thrusters.
    "rigid-body": _problem(
        {
            "a": "0.8*b*c + 0.3*a + clip(-2*a, -0.4, 0.5)",
            "b": "-1.1*a*c + clip(-2*b, -0.5, 0.3)",
            "c": "0.4*a*b + 0.2*c + clip(-2*c, -0.3, 0.3)",
        },
        [[-2, 2], [-2, 2], [-2, 2]], 20, 0.05, ["max(abs(a), abs(b), abs(c)) <= 2.2"],
    ),
    # Two coupled generators.
    "two-machines": _problem(
        {
            "d1": "w1", "w1": "-0.6*w1 - sin(d1 + 0.3) + sin(0.3) - 0.5*sin(d1 - d2)",
            "d2": "w2", "w2": "-0.7*w2 - 0.8*sin(d2 + 0.5) + 0.8*sin(0.5) - 0.5*sin(d2 - d1)",
        },
        [[-3, 3], [-3, 3], [-3, 3], [-3, 3]], 25, 0.1, ["max(abs(d1), abs(d2)) <= 5"],
    ),
    # Four masses on softening springs, the first near a stop.
    "mass-chain": _problem(
        {
            "x1": "v1", "v1": "-2*tanh(x1) + tanh(x2 - x1) - 0.9*v1",
            "x2": "v2", "v2": "tanh(x1 - x2) + tanh(x3 - x2) - 0.9*v2",
            "x3": "v3", "v3": "tanh(x2 - x3) + tanh(x4 - x3) - 0.9*v3",
            "x4": "v4", "v4": "tanh(x3 - x4) + clip(-2*x4 - 2*v4, -1, 1)",
        },
        [[-1, 0.8], [-2, 2], [-1, 1], [-2, 2], [-1, 1], [-2, 2], [-1, 1], [-2, 2]], 15, 0.2,
        ["x1 <= 0.8", "x3 - x2 >= -1.3", "abs(x4) <= 1.3"],
    ),
}  # fmt: skip


def _hidden_state(x, t):
    """Van der Pol's oscillator behind a lag that the trajectory does not show."""
    z, h = np.column_stack([x, x[:, 0] * x[:, 1]]), (t[1] - t[0]) / 2

    def rate(z):
        a, b, c = np.clip(z, -12, 12).T
        return (
            np.column_stack([-b, a + (a * a - 1) * b + 1.5 * c, 0.5 * (0.3 * a - c)])
            * (np.abs(z[:, :2]).max(1) < 11)[:, None]
        )

    states = [z[:, :2]]
    for step in range(2 * len(t) - 2):
        z = z + h * rate(z + h / 2 * rate(z))
        states += [z[:, :2]] * (step % 2)
    return np.stack(states, 1)


MISLEADING = {
    "hidden-state": {
        "system": {"states": ["x1", "x2"], "trajectory": _hidden_state, "batch": True, "period": 0.05},
        "backward": STANDARD["van-der-pol"]["backward"],
    },
    "noise": {
        "system": {"name": "van-der-pol", "period": 0.1, "noise": {"normal": {"std": 0.01}}},
        "backward": {**STANDARD["van-der-pol"]["backward"], "time": 20, "target": "norm(x1, x2) <= 0.3"},
    },
}

ALL = STANDARD | TUNED | UNSEEN | MISLEADING | {"pin": shipped("pin")}
