"""hj_reachability on the TORA under a saturated linear law: the states that stay within 2 for the whole time."""

import time
from typing import Any

import hj_reachability as hj
import jax
import jax.numpy as jnp
import numpy as np


class Tora(hj.ControlAndDisturbanceAffineDynamics):
    def __init__(self, gain: list[float]) -> None:
        nothing = hj.sets.Box(jnp.zeros(1), jnp.zeros(1))
        super().__init__("max", "min", nothing, nothing)
        self.gain = jnp.array(gain)

    def open_loop_dynamics(self, x: Any, t: Any) -> Any:
        return jnp.array([x[1], -x[0] + 0.1 * jnp.sin(x[2]), x[3], jnp.clip(self.gain @ x, -1, 1)])

    def control_jacobian(self, x: Any, t: Any) -> Any:
        return jnp.zeros((4, 1))

    disturbance_jacobian = control_jacobian


def run(gain: list[float], horizon: float, points: Any) -> tuple[Any, float]:
    grid = hj.Grid.from_lattice_parameters_and_boundary_conditions(
        hj.sets.Box(*np.outer([-2.3, 2.3], [1] * 4)), (31,) * 4
    )
    settings = hj.SolverSettings.with_accuracy("high", hamiltonian_postprocessor=hj.solver.backwards_reachable_tube)
    dynamics, values = Tora(gain), 2 - jnp.abs(grid.states).max(-1)
    hj.step(settings, dynamics, grid, 0.0, values, -1e-3, progress_bar=False).block_until_ready()  # compiles
    start = time.perf_counter()
    values = hj.step(settings, dynamics, grid, 0.0, values, -horizon, progress_bar=False).block_until_ready()
    seconds = time.perf_counter() - start
    return np.array(jax.vmap(lambda x: grid.interpolate(values, x))(points)) >= 0, seconds
