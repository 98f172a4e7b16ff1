"""Answers in, proposals and classifiers out. Nothing here calls an oracle."""

from reachlearn.registry import Registry

STRATEGIES = Registry(
    f"{__name__}.strategies",
    "a selection strategy",
    {
        "boundary": "boundary:Boundary",
        "submodular": "submodular:Submodular",
        "uncertainty": "simple:Uncertainty",
        "margin": "simple:Margin",
        "batchrank": "quadratic:BatchRank",
        "batchrand": "quadratic:BatchRand",
        "random": "simple:Random",
    },
)
ESTIMATORS = Registry(
    f"{__name__}.estimators",
    "an estimator of backward sets",
    {
        "auto": "auto:Auto",
        "gp": "gp:Gp",
        "svm": "svm:Svm",
        "forest": "forest:RandomForest",
        "mlp": "mlp:Mlp",
    },
)
