"""The separating-kernel estimator of Thorpe, Ortiz and Oishi (L4DC 2021)."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from reachlearn.arrays import Array, Rng
from reachlearn.config import Options
from reachlearn.config.fields import Count, Positive, either
from reachlearn.forward.base import Estimator, Fit
from reachlearn.sets.forward import Frame
from reachlearn.sets.shapes import SeparatingKernel, gram, inverse_factor

_EXACT_UP_TO = 10_000
_DEFAULT_RANK = 2000


class KernelOptions(Options):
    sigma: Annotated[Any, either(lambda value: str if value == "cv" else Positive, float | str)] = "cv"
    function: Literal["abel", "gaussian"] = "abel"
    regularization: Positive | None = Field(None, alias="lambda")
    rank: Count | None = Field(None, le=_EXACT_UP_TO)


class Kernel(Estimator):
    """With a number for sigma it works in the states' own units, as the paper does."""

    Options = KernelOptions
    most_samples = 1_000_000

    def __init__(self, options: Any, states: int, steps: int) -> None:
        super().__init__(options, states, steps)
        self.raw_units = options.sigma != "cv"

    def candidates(self, samples: int, size: int) -> Iterator[list[Fit]]:
        sigmas = [self.options.sigma] if self.raw_units else np.sqrt(size) * np.array([3, 1, 0.3, 0.1, 0.03])
        yield [partial(self.fit, sigma=float(sigma)) for sigma in sigmas]

    def fit(self, z: Array, frame: Frame, rng: Rng, sigma: float) -> SeparatingKernel:
        options, centres = self.options, z / sigma
        gaussian = options.function == "gaussian"
        ridge = len(z) * options.regularization if options.regularization else 1.0
        rank = options.rank or (len(z) if len(z) <= _EXACT_UP_TO else _DEFAULT_RANK)
        if rank >= len(z):
            return SeparatingKernel(centres, sigma, gaussian, ridge, np.empty((0, 0)))
        landmarks = centres[np.sort(rng.choice(len(z), rank, replace=False))]
        return SeparatingKernel(landmarks, sigma, gaussian, ridge, _nystroem(centres, landmarks, gaussian, ridge))


def _nystroem(centres: Array, landmarks: Array, gaussian: bool, ridge: float) -> Array:
    """Equation (8) for the kernel projected on the landmarks, where it is f' C (C + ridge I)^-1 f for features f."""
    from scipy.linalg import eigh, rq

    to_features = inverse_factor(gram(landmarks, landmarks, gaussian) + 1e-8 * np.eye(len(landmarks)))
    moments = np.zeros_like(to_features)
    for start in range(0, len(centres), 4096):
        block = gram(centres[start : start + 4096], landmarks, gaussian)
        moments += block.T @ block
    values, vectors = eigh(to_features.T @ moments @ to_features, driver="evd")
    values = np.maximum(values, 0)
    return np.ascontiguousarray(rq(to_features @ vectors * np.sqrt(values / (values + ridge)), mode="r"))
