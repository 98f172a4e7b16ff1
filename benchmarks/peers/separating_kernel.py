"""The paper's estimator as its authors ship it, in gym-socks."""

import time
from functools import partial
from typing import Any

import numpy as np
from gym_socks.algorithms.reach.separating_kernel import SeparatingKernelClassifier
from gym_socks.kernel.metrics import abel_kernel


def run(samples: Any, queries: Any, sigma: float) -> tuple[Any, float]:
    start = time.perf_counter()
    classifier = SeparatingKernelClassifier(partial(abel_kernel, sigma=sigma), 1 / len(samples)).fit(samples)
    # It forms a square matrix of the queries, so it is far quicker in pieces.
    inside = np.concatenate([classifier.predict(piece) for piece in np.array_split(queries, len(queries) // 250)])
    return inside, time.perf_counter() - start
