"""Each problem's oracle as a plain function, and a large reference that is labelled once and kept."""

import hashlib
from functools import cache

import numpy as np

from benchmarks.harness import OUTPUT
from benchmarks.problems import ALL
from reachlearn.answers import INSIDE, Request
from reachlearn.arrays import in_blocks
from reachlearn.experiment.backward_run import domain_of
from reachlearn.experiment.plan import prepare


class Truth:
    def __init__(self, name, overrides=()):
        self.name, self.config = name, ALL[name]
        self.plan = prepare(self.config, overrides)
        self.domain = domain_of(self.plan)

    def inside(self, points, seed=0):
        request = Request.of(points, detail=False, seed=seed)
        return in_blocks(lambda rows: self.plan.oracle.ask(request.take(rows)).labels == INSIDE, request.indexes, 4096)

    def yes_no(self):
        """The same problem with an oracle that returns nothing but its verdict."""
        return {
            "oracle": {"python": lambda x, rng: self.inside(x, int(rng.integers(2**31))), "batch": True},
            "backward": {"domain": self.config["backward"]["domain"]},
            "workers": 0,
        }

    def error(self, contains):
        points, labels = reference(self.name)
        return float((contains(points) != labels).sum() / labels.sum())


@cache
def reference(name):
    text = repr([ALL[name]["backward"], {k: v for k, v in dict(ALL[name]).items() if "function" not in repr(v)}])
    file = OUTPUT / f"reference-{name}-{hashlib.sha256(text.encode()).hexdigest()[:8]}.npz"
    if not file.exists():
        # The noise is symmetric, so success is likelier than not where the noiseless run succeeds.
        truth = Truth(name, {"system.noise": "none"} if name == "noise" else ())
        box = truth.domain.within(np.array([-0.8, -2.2]), np.array([1.0, 0.3])) if name == "pin" else truth.domain
        points = box.sobol(np.random.default_rng(12345), 2**17 - 1 if name != "pin" else 2**16 - 1)
        OUTPUT.mkdir(parents=True, exist_ok=True)
        np.savez(file, points=points, labels=truth.inside(points))
    with np.load(file) as stored:
        return stored["points"], stored["labels"]
