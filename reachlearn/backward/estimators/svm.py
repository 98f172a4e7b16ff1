"""A support vector machine whose kernel and settings are tuned by cross-validation."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from reachlearn.arrays import Array, Rng
from reachlearn.backward.estimators.base import Estimator, EstimatorOptions, calibrate, folds
from reachlearn.backward.model import Model, Samples
from reachlearn.backward.subsets import select_training_rows
from reachlearn.config.fields import Count, Positive
from reachlearn.sets.base import Scorer
from reachlearn.sets.classifiers import KernelExpansion

_TUNED_ON = 1500  # samples at most
_MAX_TRAINING_ROWS = 4000  # the time of libsvm is at least quadratic in them


class SvmOptions(EstimatorOptions):
    kernel: Literal["auto", "rbf", "polynomial"] = "auto"
    C: Positive | None = None
    gamma: Positive | None = None
    degree: Count | None = None


@dataclass(frozen=True)
class _Setting:
    degree: int  # 0 for the RBF kernel
    penalty: float
    gamma: float
    whitened: bool  # by the spread of the inside points, which suits a long, thin set


class Svm(Estimator):
    Options = SvmOptions
    _best: _Setting | None = None
    _tuned_at = 0
    _scorer: Scorer | None = None

    def fit(self, samples: Samples, rng: Rng) -> Model:
        if self._scorer is None and len(samples) > _MAX_TRAINING_ROWS:
            self._fit_subset(samples, rng)  # a first boundary, by which the next subset is chosen
            self._tuned_at = 0
        return Model("svm", self.domain, self._fit_subset(samples, rng), *self._calibration)

    def cautious(self, model: Model, samples: Samples, rng: Rng) -> tuple[Scorer, float]:
        assert self._best
        rows = self._select_rows(samples, rng)
        x = self.domain.features(samples.points[rows])
        return _train(self._best, x, samples.signs[rows], self.costs(samples)[rows]), 0.0

    def _select_rows(self, samples: Samples, rng: Rng) -> Array:
        if len(samples) <= _MAX_TRAINING_ROWS:
            return np.arange(len(samples))
        scores = self._scorer(self.domain.features(samples.points)) if self._scorer else rng.random(len(samples))
        return select_training_rows(samples.inside, scores, _MAX_TRAINING_ROWS, rng)

    def _fit_subset(self, samples: Samples, rng: Rng) -> Scorer:
        training_rows = self._select_rows(samples, rng)
        x, signs = self.domain.features(samples.points[training_rows]), samples.signs[training_rows]
        if len(samples) >= 1.2 * self._tuned_at:
            rows = np.sort(rng.permutation(len(x))[:_TUNED_ON]) if min(np.bincount(signs > 0)) > 100 else slice(None)
            self._tune(x[rows], signs[rows], rng)
            self._tuned_at = len(samples)
        assert self._best
        self._scorer = _train(self._best, x, signs)
        return self._scorer

    def _tune(self, x: Array, signs: Array, rng: Rng) -> None:
        """Walk downhill in the held-out log loss, from the last best setting and from each kind of kernel."""
        masks, results = folds(signs, 5, rng), {}

        def loss(setting: _Setting) -> float:
            if setting not in results:
                scores = np.zeros(len(x)) if all(np.bincount(signs > 0) > 1) else _train(setting, x, signs)(x)
                for held in masks:
                    scores[held] = _train(setting, x[~held], signs[~held])(x[held])
                results[setting] = calibrate(scores, signs, shifted=True)
            return results[setting][2]

        options = self.options
        degrees = {"auto": (0, options.degree or 2, options.degree or 4), "rbf": (0,)}.get(
            options.kernel, (options.degree or 2, options.degree or 4)
        )
        starts = [_Setting(d, options.C or 1e3, options.gamma or 1.0, w) for d in degrees for w in (False, True)]
        if (signs > 0).sum() < 5:  # too few to tune on: fit them closely
            starts = [_Setting(degrees[0], options.C or 1e3, options.gamma or 4.0, False)]
        best = min([*([self._best] if self._best else []), *starts], key=loss)
        for _ in range(4 if (signs > 0).sum() >= 5 else 0):
            previous, best = best, min([best, *self._neighbours(best)], key=loss)
            if best == previous:
                break
        self._best, self._calibration = best, results[best][:2]

    def _neighbours(self, setting: _Setting) -> list[_Setting]:
        options = self.options
        found = [replace(setting, penalty=setting.penalty * f) for f in (0.1, 10) if not options.C]
        found += [replace(setting, gamma=setting.gamma * f) for f in (1 / 3, 3) if not options.gamma]
        if setting.degree and not options.degree:
            found += [
                replace(setting, degree=degree) for degree in (setting.degree - 1, setting.degree + 1) if 1 < degree < 7
            ]
        return [item for item in found if options.C or 10 <= item.penalty <= 1e6]


def _train(setting: _Setting, x: Array, signs: Array, weights: Any = None) -> KernelExpansion:
    from sklearn.svm import SVC

    size, inside = x.shape[1], x[signs > 0]
    metric = np.eye(size)
    if setting.whitened and len(inside) > 2 * size:
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(inside.T)))
        metric = axes / np.sqrt(3 * size * (variances + 1e-3 * variances.max() + 1e-12))
    metric = metric * np.sqrt(setting.gamma)
    z = x @ metric
    # libsvm can take minutes to settle the last digits under a large C, so its work is capped.
    machine = SVC(
        C=setting.penalty, kernel="poly" if setting.degree else "rbf", degree=setting.degree, gamma=1, coef0=1
    )
    scale = float(np.median(1 + np.square(z).sum(1))) ** setting.degree
    machine.set_params(max_iter=20_000 + 30 * len(x), C=setting.penalty / scale)
    with warnings.catch_warnings(action="ignore"):
        machine.fit(z, signs, weights)
    kernel = "polynomial" if setting.degree else "gaussian"
    flat = (np.zeros(size), np.zeros((size, size)))
    return KernelExpansion(
        kernel, setting.degree, metric, machine.support_vectors_, machine.dual_coef_[0], machine.intercept_[0], *flat
    )
