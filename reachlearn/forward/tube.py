"""One set per step, all on one scale of score, so that a single threshold covers whole runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from reachlearn.arrays import Array, Rng, stream
from reachlearn.forward.base import Estimator, Fit
from reachlearn.forward.convex import ellipsoid
from reachlearn.forward.whitening import whiten
from reachlearn.sets import ForwardSet

_CONTESTS = 12  # steps at which the candidates compete; the others take the nearest winner
_HELD_OUT = 0.3
_MOST_HELD_OUT = 10_000
_FEWEST_TO_SPLIT = 100
_FEWEST_TO_COMPARE = 16
_FOLDS = 5
_NOISE, _TUBE_NOISE, _SPARSE_TUBE_NOISE = 0.05, 0.2, 0.8  # in a log volume, for each dimension and one tail score
_ROUNDING = 1e-6  # scores that differ by less are those of one value, repeated
_MOST_IN_A_TUBE = 4000
FEWEST_RUNS = 3


class _Winner(NamedTuple):
    position: int
    size: int
    samples: int
    fit: Fit


@dataclass
class TubeFitter:
    estimator: Estimator
    names: list[str]
    angles: Array
    miss_rate: float  # about the share of runs that the final threshold will leave out
    seed: int
    own_threshold: bool = False  # keep every fitted sample, by the paper's rule, with no runs held out

    def fit(
        self, states_at: Callable[[int, int], Array], steps: Sequence[int], done: Callable[[], None]
    ) -> dict[int, ForwardSet]:
        """`states_at(step, most)` gives the finite samples of a step. Steps with too few get no set."""
        tube = len(steps) > 1
        most = _MOST_IN_A_TUBE if tube and not self.own_threshold else self.estimator.most_samples
        anchors = np.unique(np.round(np.linspace(0, 1, _CONTESTS) ** 1.5 * (len(steps) - 1)).astype(int))
        winners: list[_Winner] = []
        sets, plenty = {}, 0
        for position in [*anchors, *sorted(set(range(len(steps))) - set(anchors))]:
            step, rng = steps[position], stream(self.seed, "fit", steps[position])
            samples = states_at(step, most)
            plenty = max(plenty, len(samples))
            # The set of a step that only a few long runs reach would be wild, and the shared threshold with it.
            fewest = 1 if self.own_threshold else max(FEWEST_RUNS, min(plenty // 2, 10 + 3 * len(self.names)))
            if len(samples) >= fewest:
                size = whiten(samples, self.angles, self.estimator.raw_units).size
                # A step can differ from its neighbours in dimensions, as at a fixed initial state, or in runs.
                alike = [item for item in winners if item.size == size and 0.5 < item.samples / len(samples) < 2]
                if position in anchors or not alike:
                    alike = [_Winner(position, size, len(samples), self._contest(samples, size, len(steps), rng))]
                    winners += alike
                sets[step] = self._set(min(alike, key=lambda w: abs(w.position - position)).fit, samples, tube, rng)
            done()
        return dict(sorted(sets.items()))

    def _set(self, fit: Fit, samples: Array, tube: bool, rng: Rng) -> ForwardSet:
        if tube and not self.own_threshold:
            return _scaled(*self._tried(fit, samples, rng))
        found = self._fitted(fit, samples, rng)  # with no scale to share between steps, nothing need be held out
        if not self.own_threshold:
            return _scaled(found, _shape_scores(found, samples[:_MOST_HELD_OUT]))
        level = found.shape.own_level(found.frame.whiten(samples)) if found.frame.size else 0.0
        return replace(found, offset=level + 1e-9 * (1 + abs(level)) * bool(found.frame.size))

    def _fitted(self, fit: Fit, samples: Array, rng: Rng) -> ForwardSet:
        frame = whiten(samples, self.angles, self.estimator.raw_units)
        return ForwardSet(self.names, frame, (fit if frame.size else ellipsoid)(frame.whiten(samples), frame, rng))

    def _tried(self, fit: Fit, samples: Array, rng: Rng) -> tuple[ForwardSet, Array]:
        """A set, and its shape's scores of samples that it has not seen. Few samples take turns at being held out."""
        if cut := _cut(len(samples)):
            found = self._fitted(fit, samples[:cut], rng)
            return found, _shape_scores(found, samples[cut:])
        folds = np.arange(len(samples)) % _FOLDS
        scores = [_shape_scores(self._fitted(fit, samples[folds != n], rng), samples[folds == n]) for n in set(folds)]
        return self._fitted(fit, samples, rng), np.concatenate(scores)

    def _contest(self, samples: Array, size: int, steps: int, rng: Rng) -> Fit:
        cut = _cut(len(samples))
        families = list(self.estimator.candidates(cut or len(samples), size)) if size else [[ellipsoid]]
        best, least = families[0][0], np.inf
        if len(samples) < _FEWEST_TO_COMPARE or sum(map(len, families)) == 1:
            return best
        # The plainest fit starts ahead by the noise in a trial volume, which grows with the dimension and in a tube.
        noise = _NOISE if steps == 1 else _TUBE_NOISE if cut else _SPARSE_TUBE_NOISE
        lead = np.exp(noise * size / np.sqrt(_tail_size(len(samples) - cut)))
        for family in families:
            volumes = []
            for fit in family:
                volumes.append(self._trial_volume(*self._tried(fit, samples, rng), steps, rng))
                if volumes[-1] < least:
                    best, least = fit, volumes[-1] / (lead if fit is families[0][0] else 1)
                if volumes[-1] > 1.3 * min(volumes):  # more flexible ones would only overfit more
                    break
        return best

    def _trial_volume(self, found: ForwardSet, scores: Array, steps: int, rng: Rng) -> float:
        candidate, count = _scaled(found, scores), len(scores)
        scores = (np.sort(scores)[::-1] - candidate.offset) / candidate.scale
        rank = self.miss_rate * count
        threshold = scores[int(rank / 2) : max(int(1.5 * rank) + 1, 4)].mean()
        if steps > 1 and self.miss_rate:
            # A run is judged by its worst step, which puts the threshold past the held-out scores. This is where
            # it would fall, were the steps independent and the scores' tail to go on as it began.
            few = _tail_size(count)
            slope = (scores[:few].mean() - scores[: 4 * few].mean()) / np.log(4)
            threshold = scores[:few].mean() + slope * (np.log(steps * few / count / self.miss_rate) - 1)
        volume = replace(candidate, threshold=float(threshold)).measure(rng, 1500 if steps > 1 else 6000)
        return volume.own + volume.error if volume.own > 0 else np.inf


def _tail_size(scores: int) -> int:
    return max(3, scores // 20)


def _cut(samples: int) -> int:
    """How many samples to fit on, when the others are held out; zero if they are too few to split."""
    return samples - min(int(_HELD_OUT * samples), _MOST_HELD_OUT) if samples >= _FEWEST_TO_SPLIT else 0


def _shape_scores(found: ForwardSet, samples: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.fmin(found.shape(found.frame.whiten(samples)), 1e100)


def _scaled(found: ForwardSet, scores: Array) -> ForwardSet:
    """The same set, on a scale where the typical one of these scores is zero and a high one is one."""
    scores = np.sort(scores)
    middle = float(np.median(scores))
    tail = float(scores[-_tail_size(len(scores)) :].mean()) - middle
    return replace(found, offset=middle, scale=tail if tail > _ROUNDING * (1 + abs(middle)) else 1.0)


def worst_scores(sets: dict[int, ForwardSet], trajectories: Array) -> Array:
    """For each run, the threshold that would just keep it in every set. Steps after its end do not count."""
    worst = np.full(len(trajectories), -np.inf)
    for step, found in sets.items():
        states = np.ascontiguousarray(trajectories[:, step])
        rows = ~np.isnan(states[:, 0])
        worst[rows] = np.maximum(worst[rows], found.threshold - found.score(states[rows]))
    return worst
