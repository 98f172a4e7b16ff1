"""An upright pendulum. Each function names the arguments that it wants, of x, u, p, t and rng."""

import numpy as np


def derivative(x, u, p):
    angle, speed = x.T
    return np.column_stack([speed, 9.81 * np.sin(angle) - p["friction"] * speed + u[:, 0]])


def control(x):
    return -x @ [20.0, 6.0]
