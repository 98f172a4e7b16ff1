"""Samples of trajectories in, sets out."""

from reachlearn.registry import Registry

ESTIMATORS = Registry(
    __name__,
    "an estimator of forward sets",
    {
        "auto": "auto:Auto",
        "kernel": "kernel:Kernel",
        "christoffel": "christoffel:ChristoffelEstimator",
        "ellipsoid": "convex:EllipsoidEstimator",
        "hull": "convex:Hull",
        "box": "convex:Box",
        "neighbors": "neighbors:NeighborsEstimator",
        "mixture": "mixture:MixtureEstimator",
    },
)
