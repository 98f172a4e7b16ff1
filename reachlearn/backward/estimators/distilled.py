"""A smooth classifier that imitates the learned flow's verdicts, so that what is stored is quick to query."""

from typing import Any

import numpy as np
from scipy.special import expit

from reachlearn.arrays import Array, Rng
from reachlearn.backward.estimators.base import Estimator, calibrate
from reachlearn.backward.estimators.flow import Flow
from reachlearn.backward.estimators.training import Trainee
from reachlearn.backward.model import Model, Samples
from reachlearn.backward.survey import focus

_GROWTH = 1.25  # in the samples, between two fits
_GAIN = 10.0  # logits per unit of the network's output, so that a sharp boundary needs no large weights


class DistilledFlow(Estimator):
    applies = staticmethod(Flow.applies)

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._flow: Flow | None = None
        self._lessons: list[tuple[Array, Array]] = []
        self._model: Model | None = None

    def fit(self, samples: Samples, rng: Rng) -> Model:
        assert self.motion
        first = self._flow is None
        if self._flow and self._model and len(samples) < _GROWTH * self._flow.seen:
            return self._model
        if self._flow is None:
            self._flow = Flow(self.motion, samples, rng)
            self._student = Trainee([self.domain.features(samples.points).shape[1], 64, 64, 64, 1], rng, gain=2.0)
        self._flow.learn(samples, 1200 if first else 400, 2e-2 if first else 1e-2, rng)
        for _ in range(2 if first else 1):
            model = self._teach(samples, 2000, 400 if first else 300, 1e-2, 4, rng)
        return model

    def fit_final(self, model: Model, samples: Samples, rng: Rng) -> Model:
        assert self._flow
        self._flow.learn(samples, 5000, 2e-2, rng)
        self._lessons.clear()
        spread, size = model.spread, self.domain.size
        for rate in [1e-2] * (2 + size // 10) + [5e-3] * (size > 2):
            model = self._teach(samples, min(5000 * size, 60_000), min(1000 * size, 5000), rate, 3, rng)
        model.spread = spread
        return model

    def _teach(self, samples: Samples, count: int, steps: int, rate: float, remembered: int, rng: Rng) -> Model:
        assert self._flow
        points = self._lesson_points(samples, count, rng)
        logits = self._flow.logits(points)
        self._lessons = [*self._lessons, (points, expit(2 * logits))][-remembered:]
        # How often the newer flow overrules the older student stands in for how often the system would.
        spread = calibrate(self._model.score(points), np.where(logits >= 0, 1.0, -1.0))[0] if self._model else 2.0
        points, chances = map(np.concatenate, zip(*self._lessons))
        wanted = chances[:, None].astype(np.float32)
        self._student.train(
            self.domain.features(points), lambda out, rows: expit(_GAIN * out) - wanted.take(rows, 0), steps, rate, rng
        )
        # Answers on both sides of the true boundary are as good for the flow, and let the labels' model catch up.
        self._model = Model("flow", self.domain, self._student.scorer(_GAIN), spread, scatter=spread)
        return self._model

    def _lesson_points(self, samples: Samples, count: int, rng: Rng) -> Array:
        """A fifth anywhere, and the rest near the student's boundary."""
        if self._model is None:
            near = samples.points[rng.choice(np.flatnonzero(samples.inside), count // 2)]
            near = near + self.domain.half * rng.normal(size=near.shape) * 10 ** rng.uniform(-2, -0.5, (len(near), 1))
            return np.vstack([self.domain.uniform(rng, count), np.clip(near, self.domain.low, self.domain.high)])
        pool = focus(self._model, samples, rng).uniform(rng, 12 * count)
        ranks = np.argsort(np.argsort(np.abs(self._student(self.domain.features(pool))[:, 0])))
        near = np.argsort((ranks + count / 4) ** 1.5 * rng.exponential(size=len(pool)))[: count * 4 // 5]
        return np.vstack([self.domain.uniform(rng, count // 5), pool[near]])
