"""scikit-activeml's uncertainty sampling, with an RBF SVM that is cross-validated again as the labels grow."""

import time
import warnings
from typing import Any

import numpy as np
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import UncertaintySampling
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import SVC

Grid = dict[str, list[float]]


class Machine(SVC):
    """Chances that keep the order of the scores. Platt scaling would take six fits a batch, and choose no better."""

    def predict_proba(self, X: Any) -> Any:
        chance = 0.5 + np.arctan(self.decision_function(X)) / np.pi
        return np.column_stack([1 - chance, chance])


def _around(best: dict[str, float], grid: Grid) -> Grid:
    """After the first search, the neighbours of the last best setting are enough."""
    places = {key: grid[key].index(value) for key, value in best.items()}
    return {key: grid[key][max(place - 1, 0) : place + 2] for key, place in places.items()} or grid


def run(pool: Any, truth: Any, reference: Any, budget: int, seed: int, largest_c: float) -> tuple[Any, float]:
    """Its verdicts on the reference after 200, 400 and `budget` labels. Scoring those is not timed."""
    warnings.simplefilter("ignore")
    labels, verdicts, seconds, tuned_at = np.full(len(pool), np.nan), {}, 0.0, 0
    strategy, chosen = UncertaintySampling(method="margin_sampling", random_state=seed), np.arange(100)
    best: dict[str, float] = {}
    grid = {"C": [largest_c / 10**power for power in (3, 2, 1, 0)], "gamma": [0.1, 0.3, 1, 3, 10]}
    while True:
        start = time.perf_counter()
        labels[chosen] = truth[chosen]
        known = ~np.isnan(labels)
        count, x, y = int(known.sum()), pool[known], labels[known]
        if min(y.sum(), count - y.sum()) < 2:
            chosen = np.flatnonzero(~known)[:50]
            continue
        if count >= 1.3 * tuned_at or count >= budget:
            folds = StratifiedKFold(int(min(5, y.sum())), shuffle=True, random_state=seed)
            search = GridSearchCV(SVC(max_iter=200_000), _around(best, grid), cv=folds, refit=False)
            best, tuned_at = search.fit(x, y).best_params_, count
        machine = Machine(max_iter=3_000_000, **best)
        classifier = SklearnClassifier(machine, classes=[0, 1], random_state=seed).fit(pool, labels)
        if count < budget:
            chosen = strategy.query(pool, labels, classifier, fit_clf=False, batch_size=50)
        seconds += time.perf_counter() - start
        if count in (200, 400) or count >= budget:
            verdicts[count] = classifier.estimator_.decision_function(reference) >= 0
        if count >= budget:
            return verdicts, seconds
