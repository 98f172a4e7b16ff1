"""A Gaussian process classifier: probit likelihood, by parallel expectation propagation."""

import copy
import itertools
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from reachlearn.arrays import Array, Rng, squared_distances
from reachlearn.backward.estimators.base import Estimator
from reachlearn.backward.estimators.covariance import AXES, LENGTH, STRENGTH, Covariance
from reachlearn.backward.estimators.probit import (
    DAMPING,
    FLIP_RATES,
    IMPLIED_PROBIT,
    NEIGHBOUR_DISTANCE,
    estimate_flip_rate,
    match_moments,
)
from reachlearn.backward.estimators.process import Climber, Posterior
from reachlearn.backward.estimators.sparse import SparsePosterior
from reachlearn.backward.estimators.sparse_classifier import SparseClassifier
from reachlearn.backward.model import Model, Samples
from reachlearn.backward.subsets import shuffle_stratified
from reachlearn.sets import Domain

MOST_SITES = 1500  # of the exact posterior, whose cost is cubic in them
MAX_INDUCING_POINTS = 1200
_LOPSIDED = 8  # a metric's longest axis over its shortest
_MAX_GROWTH = 1.4  # in the sample count, in one update past MOST_SITES samples


class Gp(Estimator):
    """Exact while at most `MOST_SITES` labels are informative, and sparse from then on."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._state = Classifier(self.domain.features(self.domain.centre[None]).shape[1])
        self._sparse: SparseClassifier | None = None
        self._order = np.empty(0, int)  # the samples' indexes, in the order that the classifiers receive them
        self._mirrors_tried_at = self._restarted_at = 0

    def fit(self, samples: Samples, rng: Rng) -> Model:
        """A large batch is added in random parts, so that the kernel is learned before the sites run out."""
        count, new_rows = len(self._order), np.arange(len(self._order), len(samples))
        in_parts = len(samples) > max(MOST_SITES, _MAX_GROWTH * count)
        first_count = MOST_SITES // 5
        if in_parts:
            new_rows = new_rows[shuffle_stratified(samples.inside[new_rows], first_count // 3, rng)]
        self._order = np.r_[self._order, new_rows]
        x, signs = self._get_training_data(samples)
        while in_parts and (count := max(int(_MAX_GROWTH * count), first_count)) < len(x):
            self._update_classifier(x[:count], signs[:count], rng)
        self._update_classifier(x, signs, rng)
        return self._create_model()

    def fit_final(self, model: Model, samples: Samples, rng: Rng) -> Model:
        if self._sparse is None:
            return model
        self._order = np.r_[self._order, len(self._order) : len(samples)]
        self._sparse.update(*self._get_training_data(samples), rng, rebuild=True)
        return self._create_model()

    def _get_training_data(self, samples: Samples) -> tuple[Array, Array]:
        return self.domain.features(samples.points)[self._order], samples.signs[self._order]

    def _update_classifier(self, x: Array, signs: Array, rng: Rng) -> None:
        state = self._state
        if self._sparse is None and not state.update(x, signs):
            self._sparse = SparseClassifier(state.posterior, state.rows, state.flip_rate, MAX_INDUCING_POINTS)
        if self._sparse is not None:
            self._sparse.update(x, signs, rng)
            return
        if np.linalg.cond(state.covariance.metric) > _LOPSIDED and 1.3 * self._restarted_at <= len(x) <= MOST_SITES:
            self._restarted_at = len(x)
            self._state = state = _with_round_metric(state, x, signs)
        if state.covariance.mirror is not None and state.covariance.weight < 0.5:
            state.covariance = Covariance(state.covariance.parameters)
        elif state.covariance.mirror is None and 1.3 * self._mirrors_tried_at <= len(x) <= MOST_SITES:
            self._mirrors_tried_at = len(x)
            self._state = _with_best_mirror(state, x, signs)

    def _create_model(self) -> Model:
        if self._sparse is not None:
            return create_model("gp", self.domain, self._sparse.posterior, *self._sparse.get_cavities())
        posterior = self._state.posterior
        return create_model("gp", self.domain, posterior, posterior.left_out_mean, posterior.left_out_variance)


def create_model(
    name: str, domain: Domain, posterior: Posterior | SparsePosterior, mean: Array, variance: Array
) -> Model:
    """Return the model of `posterior`. Its spread comes from the latent `mean` and `variance` at held-out points."""
    scorer = posterior.covariance.expansion(posterior.x, posterior.weights)
    near = np.argsort(abs(mean))[: len(mean) // 2 + 1]
    median_variance = np.median(variance[near])
    return Model(name, domain, scorer, float(np.sqrt(median_variance)), 0.0, posterior.deviation)


class Classifier:
    """The sites and hyperparameters, which each batch starts from."""

    posterior: Posterior

    def __init__(self, size: int) -> None:
        self.covariance = Covariance.initial(size, 4.0)
        self.climber = Climber(self.covariance)
        self.precisions, self.pulls, self.rows = np.empty(0), np.empty(0), np.empty(0, int)
        self.flip_rate = float(FLIP_RATES[0])  # the share of labels that are plain wrong
        self.fit_to_left_out = 0.0

    def update(self, x: Array, signs: Array) -> bool:
        """Add the rows of `x` that are new. Return False, with the posterior unchanged, if it cannot hold them.

        No subset of the informative labels will do. The least predictable ones crowd along the boundary, or are
        noise, and leave the sign of the latent function undetermined everywhere else.
        """
        new = len(x) - len(self.pulls)
        self.precisions, self.pulls = np.r_[self.precisions, np.zeros(new)], np.r_[self.pulls, np.zeros(new)]
        rows = self._informative(x, signs)
        if len(rows) > MOST_SITES:
            return False
        self.rows = rows
        share = new / len(x)
        steps = 20 if share > 0.3 else 6 if len(self.rows) < 400 else 3 if len(self.rows) < 1000 else 2
        self.refine(x, signs, steps, sweeps=6 if share > 0.3 else 2)
        return True

    def _informative(self, x: Array, signs: Array) -> Array:
        """Leave out answers that the others already imply, since the cost is cubic in those kept."""
        if len(x) <= 100 or not len(self.rows):
            return np.arange(len(x))
        posterior, rest = self.posterior, np.setdiff1d(np.arange(len(x)), self.rows)
        mean, deviation = np.empty((2, len(x)))
        mean[self.rows], deviation[self.rows] = posterior.left_out_mean, np.sqrt(posterior.left_out_variance)
        mean[rest] = posterior.covariance.expansion(posterior.x, posterior.weights)(x[rest])
        deviation[rest] = posterior.deviation(x[rest])
        sureness = signs * mean / np.hypot(1, deviation)
        count = max(int((sureness < IMPLIED_PROBIT).sum()), 100)
        rows = np.sort(np.argsort(sureness, kind="stable")[:count])
        entering = np.intersect1d(rows, rest)
        precisions, pulls, _ = match_moments(mean[entering], deviation[entering] ** 2, signs[entering], self.flip_rate)
        self.precisions[entering], self.pulls[entering] = precisions / 2, pulls / 2
        return rows

    def refine(self, x: Array, signs: Array, steps: int, sweeps: int) -> None:
        """One sweep follows each step: fitting on frozen sites stalls, and leaves the process overconfident."""
        x, signs = x[self.rows], signs[self.rows]
        gram, flip_rates = self.covariance(x, x), np.full(len(x), self.flip_rate)
        if self.flip_rate > FLIP_RATES[0]:
            flip_rates[_seconded(x, signs)] = 0
        for turn in range(sweeps + steps + 1):
            floor = 1e-5 / gram.diagonal()
            precisions, pulls = np.maximum(self.precisions[self.rows], floor), self.pulls[self.rows]
            self.posterior = posterior = Posterior.of(self.covariance, x, precisions, pulls, gram)
            mean, variance = posterior.left_out_mean, posterior.left_out_variance
            wanted_precisions, wanted_pulls, fits = match_moments(mean, variance, signs, flip_rates, floor)
            self.precisions[self.rows] = precisions + DAMPING * (wanted_precisions - precisions)
            self.pulls[self.rows] = pulls + DAMPING * (wanted_pulls - pulls)
            if sweeps - 1 <= turn < sweeps + steps - 1:
                self.covariance = self.climber.step(posterior)
                gram = self.covariance(x, x)
        self.fit_to_left_out = float(fits.sum())
        self.flip_rate = estimate_flip_rate(signs * mean / np.sqrt(1 + variance), len(self.pulls) - len(x))[0]


def _seconded(x: Array, signs: Array) -> Array:
    """Answers whose two nearest neighbours are close by and agree, and so are no mistakes."""
    squares = squared_distances(x, x)
    nearest = np.argpartition(squares, 2)[:, :3]
    is_close = np.take_along_axis(squares, nearest, 1) < NEIGHBOUR_DISTANCE**2
    return ((signs[nearest] == signs[:, None]) & is_close).all(1)


def _with_round_metric(state: Classifier, x: Array, signs: Array) -> Classifier:
    """A metric that has collapsed onto a few directions cannot bend along the others, and no gradient leads back."""
    trial = copy.deepcopy(state)
    parameters = trial.covariance.parameters
    parameters[LENGTH], parameters[AXES:] = np.log(np.linalg.norm(state.covariance.metric, 2) / 2), 0
    trial.refine(x, signs, steps=6, sweeps=4)
    return trial if trial.fit_to_left_out > state.fit_to_left_out + 2 else state


def _with_best_mirror(state: Classifier, x: Array, signs: Array) -> Classifier:
    """Try the reflection that best agrees with the answers, and keep it if it predicts left-out answers better."""
    size, posterior = x.shape[1], state.posterior
    every = (
        list(itertools.product((1.0, -1.0), repeat=size))[1:]
        if size <= 8
        else [-np.ones(size), *(1 - 2 * np.eye(size))]
    )
    scorer, recent = posterior.covariance.expansion(posterior.x, posterior.weights), slice(-200, None)

    def compute_mismatch(mirror: Array) -> float:
        predictions = np.tanh(scorer(x[recent] * mirror))
        return -float((predictions * signs[recent]).sum())

    mirrors = sorted(np.array(every), key=compute_mismatch)

    def agreement(mirror: Array) -> float:
        images = x[recent] * mirror
        probits = signs[recent] * scorer(images) / np.hypot(1, posterior.deviation(images))
        probabilities = np.exp(log_ndtr(probits))
        return float(np.log(0.02 + probabilities).mean())

    mirror = max(mirrors[:4], key=agreement)
    if agreement(mirror) < np.log(0.45):
        return state
    trial = copy.deepcopy(state)
    trial.covariance = Covariance(trial.covariance.parameters, mirror)
    trial.covariance.parameters[STRENGTH] = trial.climber.prior_mean[STRENGTH] = 6.0
    trial.refine(x, signs, steps=6, sweeps=4)
    return trial if trial.fit_to_left_out > state.fit_to_left_out + 4 and trial.covariance.weight > 0.9 else state
