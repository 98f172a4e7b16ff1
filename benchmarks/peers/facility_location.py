"""Lazy greedy facility location by submodlib or apricot, on Gaussian similarities. Making those is timed too."""

import time
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel


def _submodlib(pool: Any, clients: Any, count: int) -> list[int]:
    from submodlib import FacilityLocationFunction

    similarities = rbf_kernel(clients.astype(np.float32), pool.astype(np.float32), gamma=1)
    function = FacilityLocationFunction(len(pool), "dense", separate_rep=True, n_rep=len(clients), sijs=similarities)
    return [row for row, _ in function.maximize(count, optimizer="LazyGreedy", show_progress=False)]


def _apricot(pool: Any, clients: Any, count: int) -> list[int]:
    from apricot import FacilityLocationSelection
    from apricot.functions.base import BaseSelection

    selection = FacilityLocationSelection(count, metric="precomputed", optimizer="lazy")
    BaseSelection.fit(selection, rbf_kernel(pool, clients, gamma=1))  # its own fit insists on a square matrix
    return selection.ranking.tolist()


def run(library: str, pool: Any, clients: Any, count: int) -> tuple[list[int], float]:
    select = {"submodlib": _submodlib, "apricot": _apricot}[library]
    select(pool[:1000], clients, 2)  # imports, and compiles what can be kept
    start = time.perf_counter()
    return select(pool, clients, count), time.perf_counter() - start
