"""The default for two oracles: the weak one is asked first, and the strong one corrects and audits it.

A kind of weak answer (inside, or outside) is taken for free while the strong oracle has never contradicted it. If
only one kind is, points lean to that side of the boundary, where most answers are free and still teach nearly a bit.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from reachlearn.answers import INSIDE, OUTSIDE, UNKNOWN, Answers
from reachlearn.arrays import Array, stream
from reachlearn.backward.model import Model
from reachlearn.backward.strategies.base import Knowledge, unasked
from reachlearn.experiment.learner import Learner
from reachlearn.results.ledger import SAMPLES, WEAK, Batch

# In standard deviations of the boundary's place. Several tries, since a solver may fail at one point and not the next.
_LEANS = np.array([0.7, 0.9, 1.1])
_AUDITS_TO_TRUST = 8
_AUDIT_SHARE = 0.05
_WEAK_PER_STRONG = 12


class AssistedLearner(Learner):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._audits = {INSIDE: 0, OUTSIDE: 0}  # a kind that was contradicted is dropped
        self._paid = self.samples
        self._free: list[tuple[Array, int]] = []
        self._absorbed = 0  # of the free answers

    @property
    def _trusted(self) -> list[int]:
        return [kind for kind, count in self._audits.items() if count >= _AUDITS_TO_TRUST]

    @property
    def _tries(self) -> int:
        return len(_LEANS) if self.known.model and len(self._trusted) == len(self._audits) == 1 else 1

    def propose(self, count: int) -> Array:
        """The points that the strong oracle is needed for."""
        points, model, session = super().propose(count), self.known.model, self.session
        tries = self._leaning(points, model) if model and self._tries > 1 else points[:, None]
        allowed = session.plan.pairing.weak_budget or _WEAK_PER_STRONG * session.plan.budget
        # Margins and trajectories teach more than a weak label does, and only the strong oracle's can be used.
        useful = self._audits and (model is None or model.name not in ("margin", "flow"))
        flat = tries.reshape(-1, points.shape[1])
        asks = useful and session.ledger.size(WEAK) + len(flat) <= allowed
        weak = session.batch(WEAK, "learn", session.ledger.size(SAMPLES), lambda: flat if asks else [])
        if weak is None or not np.array_equal(weak.points, flat):
            return points
        draws = stream(self.seed, "audits", len(self._paid)).random(len(points))
        trusted = np.isin(weak.answers.labels.reshape(len(points), -1), self._trusted)
        needed = ~trusted.any(1) | (draws < _AUDIT_SHARE)
        needed[: len(model.probes) if model else 0] = True
        needed[draws.argmin()] |= needed.sum() == 0
        chosen = unasked(tries[np.arange(len(points)), trusted.argmax(1)][needed], self._paid)
        return chosen if len(chosen) else points

    def _leaning(self, points: Array, model: Model) -> Array:
        domain, scores = model.domain, model.score(points)
        slopes = np.array([model.score(points + step) - scores for step in np.diag(1e-5 * domain.half)]).T / 1e-5
        steepness = np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300
        deviations = model.deviation(domain.features(points))[:, None] if model.deviation else model.spread
        steps = np.minimum(deviations, 0.2 * steepness) / steepness * (slopes / steepness) * domain.half
        steps[: len(model.probes)] = 0
        return np.clip(points[:, None] + self._trusted[0] * _LEANS[:, None] * steps[:, None], domain.low, domain.high)

    def with_weak(self, batch: Batch) -> tuple[Array, Answers]:
        """Audit the weak answers that led to this batch, and take those that are still trusted."""
        weak, trusted = self.session.ledger.batches.get((WEAK, "learn", batch.start)), self._trusted
        if weak is None:
            return batch.points, batch.answers
        said = self.session.complete(weak).answers.labels
        truths = dict(zip(map(tuple, batch.points), batch.answers.labels))
        for rows in np.array_split(np.arange(len(weak)), max(1, len(weak) // self._tries)):
            row = rows[np.isin(said[rows], trusted).argmax()]
            kind, truth = int(said[row]), truths.get(tuple(weak.points[row]))
            if truth is None and kind in trusted:
                self._free.append((weak.points[row], kind))
            elif truth not in (None, UNKNOWN) and kind in self._audits:
                self._audits[kind] += 1
                if kind != truth:
                    del self._audits[kind]
        if doubted := set(trusted) - set(self._audits):
            # It starts again. The older half of those answers is kept: later audits, nearer the boundary, bore it out.
            older = len(self._free) // 2
            self._free = [entry for age, entry in enumerate(self._free) if age < older or entry[1] not in doubted]
            self.estimator = type(self.estimator)(self.estimator.options, self.estimator.domain, self.estimator.motion)
            self.known, self._absorbed = Knowledge(self._paid), 0
        return batch.points, batch.answers

    def absorb(self, points: Array, answers: Answers, calls: int) -> None:
        self._paid = self._paid.plus(points, answers)
        if fresh := self._free[self._absorbed :]:
            places, kinds = zip(*fresh)
            free = replace(Answers.unknown(len(kinds)), labels=np.array(kinds, np.int8))
            points, answers, self._absorbed = (
                np.vstack([points, places]),
                Answers.join([answers, free]),
                len(self._free),
            )
        super().absorb(points, answers, calls)
