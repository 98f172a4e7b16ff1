"""The default: learn from labels, from margins and from trajectories, and let fresh answers say which to trust.

Of two models, the one that is right more often at random points where they disagree has the smaller set error. So a
few points of each batch are such points, and the lead changes hands on their answers alone.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reachlearn.arrays import Array, Rng
from reachlearn.backward.estimators.base import Estimator
from reachlearn.backward.model import Model, Samples
from reachlearn.backward.refits import SMALL_SAMPLE_COUNT

_TAKES_OVER = 2.5  # net wins
_BENCHED = -3.5
_MEMORY = 0.8
_MIN_PROBES, _MAX_PROBES = 4, 64  # per rival and fit
_SAMPLES_PER_PROBE = 16


@dataclass(eq=False)
class _Rival:
    estimator: Estimator
    applies: Any
    model: Model | None = None
    lead: float = 0.0  # recent wins less losses against the champion
    rests_until: int = 0  # samples
    losses: int = 0
    probes: Array | None = None


class Auto(Estimator):
    def __init__(self, *args: Any) -> None:
        from reachlearn.backward.estimators.distilled import DistilledFlow
        from reachlearn.backward.estimators.gp import Gp
        from reachlearn.backward.estimators.margins import MarginRegression

        super().__init__(*args)
        self._champion = self._labels = _Rival(Gp(*args), lambda samples: True)
        kinds: list[Any] = [MarginRegression] if self.motion is None else [DistilledFlow, MarginRegression]
        self._rivals = [_Rival(kind(*args), kind.applies) for kind in kinds]
        self._seen = 0

    def fit(self, samples: Samples, rng: Rng) -> Model:
        self._settle(samples)
        probe_count = _MIN_PROBES
        if len(samples) > SMALL_SAMPLE_COUNT:
            probe_count = int(np.clip((len(samples) - self._seen) // _SAMPLES_PER_PROBE, _MIN_PROBES, _MAX_PROBES))
        self._seen = len(samples)
        model = self._champion.model = self._champion.estimator.fit(samples, rng)
        for rival in self._rivals:
            rival.model = rival.probes = None
            if len(samples) >= rival.rests_until and rival.applies(samples):
                rival.model = rival.estimator.fit(samples, rng)
                rival.probes = self._disagreements(model, rival, samples, probe_count, rng)
        probes = [rival.probes for rival in self._rivals if rival.probes is not None]
        return replace(model, probes=np.vstack(probes)) if probes else model

    def fit_final(self, model: Model, samples: Samples, rng: Rng) -> Model:
        return self._champion.estimator.fit_final(model, samples, rng)

    def _disagreements(self, champion: Model, rival: _Rival, samples: Samples, probe_count: int, rng: Rng) -> Array:
        from reachlearn.backward.survey import focus

        assert rival.model
        box = focus(champion, samples, rng)
        found = np.empty((0, self.domain.size))
        for count in (2000, 10_000, 40_000):
            points = box.uniform(rng, count)
            found = np.vstack([found, points[(champion.score(points) >= 0) != (rival.model.score(points) >= 0)]])
            if len(found) >= probe_count:
                break
        return found[:probe_count]

    def _settle(self, samples: Samples) -> None:
        """Score the last fits on the answers that have come since."""
        champion = self._champion
        points, inside = samples.points[self._seen :], samples.inside[self._seen :]
        for rival in self._rivals:
            if rival.model is None or champion.model is None or rival.probes is None:
                continue
            asked = (points[:, None] == rival.probes).all(2).any(1)
            # A strategy that takes no probes leaves only its own points to judge by.
            rows = asked if asked.any() else np.ones(len(points), bool)
            right = [(model.score(points[rows]) >= 0) == inside[rows] for model in (rival.model, champion.model)]
            net_wins = float(right[0].sum() - right[1].sum())
            if len(samples) > SMALL_SAMPLE_COUNT:
                net_wins = _discount_sampling_noise(net_wins, int((right[0] != right[1]).sum()))
            rival.lead = _MEMORY * rival.lead + net_wins
            if rival.lead <= _BENCHED:
                # Labels alone win in the end, as every other model has a floor, so their rests do not grow.
                rival.losses = 1 if rival is self._labels else rival.losses + 1
                rival.rests_until, rival.lead = int(len(samples) * 1.5**rival.losses), -1.0
        best = max(self._rivals, key=lambda rival: rival.lead)
        if best.lead >= _TAKES_OVER:
            self._rivals[self._rivals.index(best)] = champion
            for rival in self._rivals:
                rival.lead = min(rival.lead, 0.0)
            champion.lead, champion.rests_until, self._champion = -best.lead / 2, 0, best


def _discount_sampling_noise(net_wins: float, disagreement_count: int) -> float:
    """Shrink `net_wins` by two standard deviations of the noise that `_TAKES_OVER` does not allow for."""
    noise = 2 * math.sqrt(max(disagreement_count - _MIN_PROBES, 0))
    return math.copysign(max(abs(net_wins) - noise, 0), net_wins)
