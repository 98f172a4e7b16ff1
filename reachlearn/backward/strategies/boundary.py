"""The default: ask where the model is least sure, among points drawn afresh for each batch."""

import math

import numpy as np

from reachlearn.arrays import Array, Rng, in_blocks, squared_distances
from reachlearn.backward.model import Model, Samples
from reachlearn.backward.strategies.base import Knowledge, Strategy
from reachlearn.backward.survey import Survey, survey

_BESIDE = 0.02  # of half the domain
_MAX_POINTS_PER_SURVEY = 400  # more would cluster around the survey's few points near the boundary
_MIN_RESCORED_ROWS = 2000  # the newest samples, which are searched for mispredicted labels


class Boundary(Strategy):
    def batch_size(self, samples: int) -> int:
        return self.options.batch or max(10, samples // 12 if samples < 1000 else samples // 6)

    def first_size(self, budget: int) -> int:
        usual = min(max(30, 5 * self.domain.size), max(budget // 3, 1))
        return super().first_size(budget) if isinstance(self.options.initial, int) else usual

    def rank(self, pool: Array, samples: Samples, model: Model, count: int, rng: Rng) -> Array:
        scores = model.score(pool)
        near = np.argsort(np.abs(scores), kind="stable")[: 2000 + count]
        return near[np.argsort(np.abs(model.probit(pool[near], scores[near])), kind="stable")[:count]]

    def choose(self, known: Knowledge, model: Model, count: int, rng: Rng) -> Array:
        """A large batch is chosen in parts, each from a survey of its own, so the cost is linear in `count`."""
        samples = known.samples
        if self.setting.rows is not None or known.survey is None:
            return super().choose(known, model, count, rng)
        chosen = np.empty((0, self.domain.size))
        for part in np.array_split(np.arange(count), max(1, math.ceil(count / _MAX_POINTS_PER_SURVEY))):
            part_survey = survey(model, samples, rng) if len(chosen) else known.survey
            taken = np.vstack([samples.points, chosen])
            chosen = np.vstack([chosen, self._choose_from_survey(part_survey, taken, model, len(part), rng)])
        repeats = self._beside_surprises(samples, max(_MIN_RESCORED_ROWS, 12 * count), model, rng)
        return np.vstack([repeats[: count // 4 + 1], chosen])[:count]

    def _choose_from_survey(self, survey: Survey, taken: Array, model: Model, count: int, rng: Rng) -> Array:
        """Return `count` points: first those that fill the gaps between `taken`, then those on the boundary."""
        # Once the boundary that we know is sharp, most of the remaining error may be a part that we have not found.
        # In few dimensions, filling the gaps finds such a part soonest.
        few = self.domain.size <= 2
        share = np.interp(np.log10(survey.error + 1e-9) - 0.7 * few, [-3.3, -2.3, -1.5], [0.5, 0.1, 0.05])
        exploring = int(share * count + rng.random()) if count > 1 else int(rng.random() < share)
        points, doubt = survey.points, np.abs(survey.probits)
        while (doubt < 0.3).sum() < 3 * count and len(points) < len(survey.points) + 3000 + 20 * count:
            closer = self._closer(points[np.argsort(doubt)[: 300 + 3 * count]], model, survey.box.half, rng)
            points, doubt = np.vstack([points, closer]), np.r_[doubt, np.abs(model.probit(closer))]
        shortlist = np.argsort(doubt, kind="stable")[: 12 * count]
        if model.deviation and not few:  # a surface is too large to cover evenly, so its least known parts go first
            worth = model.deviation(self.domain.features(points[shortlist])) * np.exp(-(doubt[shortlist] ** 2))
            shortlist = shortlist[np.argsort(-worth, kind="stable")]
        chosen = self._apart(points[shortlist[: 3 * count]], taken[:0], count - exploring)
        if model.scatter:
            chosen = self._closer(chosen, model, survey.box.half, rng, rng.normal(0, model.scatter, len(chosen)))
        gaps = self._apart(self.domain.uniform(rng, (100 if few else 8) * exploring), taken, exploring)
        return np.vstack([gaps, chosen])

    def _beside_surprises(self, samples: Samples, row_count: int, model: Model, rng: Rng) -> Array:
        """An answer that the model dismisses is a mistake or a new part of the set. Two more beside it tell which.

        Only the newest `row_count` samples are considered.
        """
        points, signs = samples.points[-row_count:], samples.signs[-row_count:]
        wrong = np.flatnonzero(model.score(points) * signs < 0)[::-1][:200]
        wrong = wrong[np.abs(model.probit(points[wrong])) > 2] if len(wrong) else wrong
        x = self.domain.features(points)
        beside = in_blocks(lambda block: squared_distances(block, x) < (3 * _BESIDE) ** 2, x[wrong], 20)
        unsettled = (beside.sum(1) < 3) & ~(beside & (signs != signs[wrong, None])).any(1)
        points = points[wrong[unsettled]]
        steps = rng.uniform(-1, 1, points.shape) * _BESIDE / np.sqrt(self.domain.size) * self.domain.half
        return np.clip(points + steps, self.domain.low, self.domain.high)

    def _closer(self, points: Array, model: Model, half: Array, rng: Rng, levels: Array | float = 0.0) -> Array:
        """Secant steps toward a level of the score, for when the boundary is thinner than the candidates' spacing."""
        other = points + 1e-3 * half * rng.standard_normal(points.shape)
        here, there = model.score(points) - levels, model.score(other) - levels
        for _ in range(2):
            with np.errstate(all="ignore"):
                step = np.nan_to_num(here / (here - there))[:, None] * (other - points)
            step /= np.maximum(1, np.abs(step / half).max(1, keepdims=True) / 0.05)
            other, there, points = points, here, np.clip(points + step, self.domain.low, self.domain.high)
            here = model.score(points) - levels
        return points

    def _apart(self, points: Array, taken: Array, count: int) -> Array:
        """Repeatedly the point that is farthest from those taken, beginning with the first."""
        from scipy.spatial import KDTree

        x = self.domain.features(points)
        gaps = np.full(len(x), np.inf)
        if len(taken) and count:
            gaps = KDTree(self.domain.features(taken), balanced_tree=False).query(x)[0] ** 2
        rows = []
        for _ in range(min(count, len(x))):
            rows.append(int(gaps.argmax()))
            gaps = np.minimum(gaps, np.square(x - x[rows[-1]]).sum(1))
        return points[rows]
