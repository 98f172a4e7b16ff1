"""A random forest."""

import warnings
from typing import Any

import numpy as np

from reachlearn.arrays import Rng
from reachlearn.backward.estimators.base import Estimator, EstimatorOptions, calibrate
from reachlearn.backward.model import Model, Samples
from reachlearn.config.fields import Count
from reachlearn.sets.classifiers import Forest


class ForestOptions(EstimatorOptions):
    trees: Count = 100


class RandomForest(Estimator):
    """Its score is the share of votes less one half, so a cost moves the threshold on the votes."""

    Options = ForestOptions

    def fit(self, samples: Samples, rng: Rng) -> Model:
        from sklearn.ensemble import ExtraTreesClassifier

        # Random split points average to a smoother boundary than the best ones do.
        forest = ExtraTreesClassifier(
            self.options.trees, max_features=None, bootstrap=True, oob_score=True, random_state=int(rng.integers(2**31))
        )
        with warnings.catch_warnings(action="ignore"):  # a point may have been in every tree's sample
            forest.fit(self.domain.features(samples.points), samples.signs)
        spread = calibrate(np.nan_to_num(forest.oob_decision_function_[:, 1] - 0.5), samples.signs)[0]
        return Model("forest", self.domain, _as_arrays([tree.tree_ for tree in forest.estimators_]), spread)

    def cautious(self, model: Model, samples: Samples, rng: Rng) -> tuple[Any, float]:
        return model.scorer, self.options.cost / (1 + self.options.cost) - 0.5


def _as_arrays(trees: list[Any]) -> Forest:
    roots = np.cumsum([0, *(tree.node_count for tree in trees)])[:-1]
    children = []
    for root, tree in zip(roots, trees):
        own = np.arange(tree.node_count)[:, None]
        pairs = np.column_stack([tree.children_left, tree.children_right])
        children.append(root + np.where(pairs < 0, own, pairs))
    return Forest(
        roots,
        np.concatenate([np.maximum(tree.feature, 0) for tree in trees]),
        np.concatenate([tree.threshold for tree in trees]),
        np.concatenate(children),
        np.concatenate([tree.value[:, 0, 1] / tree.value[:, 0].sum(1) - 0.5 for tree in trees]),
    )
