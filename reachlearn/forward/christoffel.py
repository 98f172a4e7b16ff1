"""Level sets of the inverse Christoffel function: the samples' moment matrix as a sum of squares."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from reachlearn.arrays import Array, Rng
from reachlearn.config import Options
from reachlearn.config.fields import Count
from reachlearn.errors import InputError
from reachlearn.forward.base import Estimator, Fit
from reachlearn.sets.forward import Frame
from reachlearn.sets.shapes import Christoffel, monomial_values

_MOST_MONOMIALS = 2000


class ChristoffelOptions(Options):
    degree: Count | None = None


class ChristoffelEstimator(Estimator):
    Options = ChristoffelOptions
    most_samples = 30_000

    def __init__(self, options: Any, states: int, steps: int) -> None:
        super().__init__(options, states, steps)
        if options.degree and (options.degree > 30 or math.comb(states + options.degree, states) > _MOST_MONOMIALS):
            raise InputError(f"this is past the limit of degree 30 or {_MOST_MONOMIALS:,} monomials", ("degree",))

    def candidates(self, samples: int, size: int) -> Iterator[list[Fit]]:
        room = min(samples / 4, 300 if self.steps == 1 else 100)
        degrees = [d for d in (2, 3, 4, 6, 8, 11, 14) if math.comb(size + d, size) <= room] or [1]
        yield [
            partial(christoffel, degree=degree)
            for degree in ([self.options.degree] if self.options.degree else degrees)
        ]


def christoffel(z: Array, frame: Frame, rng: Rng, degree: int) -> Christoffel:
    from scipy.linalg import solve_triangular

    monomials = np.array(list(itertools.combinations_with_replacement(range(z.shape[1] + 1), degree)))
    values = monomial_values(z[: ChristoffelEstimator.most_samples], monomials)
    norms = np.maximum(np.linalg.norm(values, axis=0), 1e-100)
    # QR, since the moment matrix itself would square the condition number.
    upper = np.linalg.qr(np.vstack([values / norms, 1e-9 * np.eye(len(norms))]), "r")
    factor = solve_triangular(upper, np.eye(len(norms))) / norms[:, None] * np.sqrt(len(values))
    return Christoffel(monomials, factor)
