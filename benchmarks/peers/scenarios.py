"""DaDRA on the Duffing oscillator: its sampler, and its two sets at the sample sizes that its own bounds ask for."""

import time
from typing import Any

import numpy as np
from dadra import SimpleSystem
from dadra.utils import christoffel_utils, p_utils


def _duffing(state: Any, t: float) -> list[float]:
    x, y = state
    return [y, -0.05 * y + x - x**3 + 0.4 * np.cos(1.3 * t)]


def _areas(ends: Any) -> dict[str, tuple[int, float]]:
    count = p_utils.p_num_samples(0.05, 1e-9, n_x=2)
    matrix = p_utils.solve_p_norm(ends[:count], n_x=2)[0]
    areas = {"ellipsoid": (count, np.pi / np.linalg.det(matrix))}
    if len(ends) >= (count := christoffel_utils.c_num_samples(0.05, 1e-9, n_x=2, k=10)):
        score, low, high = (
            christoffel_utils.construct_inv_christoffel(ends[:count], 10),
            ends.min(0) - 1,
            ends.max(0) + 1,
        )
        share = np.mean(score(np.random.default_rng(0).uniform(low, high, (200_000, 2))) <= score(ends[:count]).max())
        areas["Christoffel"] = (count, share * np.prod(high - low))
    return areas


def run(ends: Any = None, runs: int = 0) -> tuple[Any, float]:
    system, start = SimpleSystem(_duffing, [(0.95, 1.05), (-0.05, 0.05)], 2, 100, 101), time.perf_counter()
    return _areas(ends) if ends is not None else [
        system.system_sampler() for _ in range(runs)
    ], time.perf_counter() - start
