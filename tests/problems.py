"""Questions whose answers are known in closed form."""

import numpy as np

import reachlearn


def yes_no(inside, domain, **settings):
    """A config whose oracle is `inside(rows)` and says nothing else."""
    domain = domain if isinstance(domain, dict) else {f"x{index + 1}": [-1, 1] for index in range(domain)}
    oracle = {"python": inside, "batch": True}
    return {"oracle": oracle, "backward": {"domain": domain}, "workers": 0, "guarantee": "none", **settings}


def learn(inside, domain=2, **settings):
    return reachlearn.run(yes_no(inside, domain, **settings), output=False)


def ball(x):
    return np.linalg.norm(x - 0.1, axis=1) <= 0.7


def anywhere(found, count=50_000):
    return np.random.default_rng(99).uniform(found.domain.low, found.domain.high, (count, len(found.names)))


def set_error(found, inside, count=50_000):
    points = anywhere(found, count)
    return (found.contains(points) != inside(points)).sum() / inside(points).sum()


def drift(size=2, **settings):
    """Each state halves and gains a little noise."""
    states = [f"x{index + 1}" for index in range(size)]
    system = {"next": {name: f"0.5*{name}" for name in states}, "noise": {"normal": {"std": 0.05}}}
    forward = {"initial": {name: [1, 2] for name in states}, "steps": 3, "constraints": "x1 >= 0.05"}
    return {"system": system, "forward": forward, "budget": 300, **settings}
