"""One strategy and one estimator, with all that they have learned so far."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reachlearn.answers import Answers
from reachlearn.arrays import Array, Rng, stream, wrap
from reachlearn.backward.model import Model, Motion, Samples
from reachlearn.backward.refits import is_refit_due, select_model
from reachlearn.backward.strategies.base import Knowledge, Setting, unasked
from reachlearn.backward.survey import survey
from reachlearn.experiment.session import Session
from reachlearn.expressions import Program
from reachlearn.sets import Domain
from reachlearn.systems.base import System


@dataclass
class Stage:
    """The state of learning after a batch."""

    calls: int
    inside_share: float
    model: Model | None
    estimated_error: float


class Learner:
    def __init__(self, session: Session, name: str, setting: Setting, motion: Motion | None = None) -> None:
        self.session, self.name, self.seed = session, name, setting.seed
        (strategy, selection), (estimator, options) = session.plan.selection, session.plan.estimator
        self.strategy, self.estimator = strategy(selection, setting), estimator(options, setting.domain, motion)
        self.known = Knowledge(Samples.none(setting.domain.size))
        self.stages: list[Stage] = []
        self._fitted_at = (0, 0)  # the sample count and the batch count of the last fit

    @property
    def samples(self) -> Samples:
        return self.known.samples

    def next_size(self, budget: int) -> int:
        return self.strategy.batch_size(len(self.samples)) if len(self.samples) else self.strategy.first_size(budget)

    def propose(self, count: int) -> Array:
        with self.session.timing("selection"):
            return self.strategy.propose(
                self.known, count, stream(self.seed, f"{self.name} proposal", len(self.samples))
            )

    def absorb(self, points: Array, answers: Answers, calls: int) -> None:
        samples = self.samples.plus(points, answers)
        known = Knowledge(samples)
        if 0 < samples.inside.sum() < len(samples):
            rng = stream(self.seed, f"{self.name} fit", len(samples))
            with self.session.timing("fit"):
                known.model = self._update_model(samples, rng)
                known.survey = survey(known.model, samples, rng)
        self.known = known
        kept = replace(known.model, deviation=None) if known.model else None
        self.stages.append(
            Stage(calls, float(samples.inside.mean()), kept, known.survey.error if known.survey else np.nan)
        )

    def _update_model(self, samples: Samples, rng: Rng) -> Model:
        """Return the model for `samples`: a new fit if one is due and is no worse, and else the present model."""
        previous, counts = self.known.model, (len(samples), len(self.stages) + 1)
        if previous is not None and not is_refit_due(*counts, *self._fitted_at):
            return replace(previous, probes=unasked(previous.probes.reshape(-1, previous.domain.size), samples))
        self._fitted_at = counts
        refit = self.estimator.fit(samples, rng)
        return replace(select_model(previous, refit, samples), probes=refit.probes)


def _values(system: System, states: Array, parameters: Array, step: int) -> dict[str, Any]:
    values: dict[str, Any] = dict(zip(system.states, states.T), t=system.time(step), step=step)
    for index in system.angles:
        values[system.states[index]] = wrap(states[:, index])
    return values | dict(zip((name for name in system.starts.varying if name in system.starts.names), parameters.T))


def motion_of(system: System) -> Motion:
    """The question's conditions on states, without those that need an input or a hidden parameter."""
    starts, spec = system.starts, system.specification
    ranged = [name for name in starts.varying if name in starts.names]
    visible = {*system.states, *ranged, "t", "step"}
    path, goal = (
        Program([term for part in parts for term in part.terms if term.names <= visible])
        for parts in (spec.constraints, spec.target)
    )

    def start(points: Array) -> tuple[Array, Array]:
        fixed = np.array([starts.fixed.get(name, 0.0) for name in system.states])
        states = np.tile(fixed, (len(points), 1))
        for column, name in enumerate(starts.names):
            if name in system.states:
                states[:, system.states.index(name)] = points[:, column]
        return states, points[:, [starts.names.index(name) for name in ranged]]

    return Motion(
        start,
        lambda x, p, step: path.stacked(_values(system, x, p, step), (len(x),)),
        lambda x, p, step: goal.stacked(_values(system, x, p, step), (len(x),)).min(0, initial=1e30),
        system.angles,
        getattr(system, "integrates", False),
        spec.stop_at_target,
    )


def in_target(system: System, domain: Domain, seed: int) -> Array:
    """Points of the domain that meet the target, or come nearest. This costs no oracle call."""
    from reachlearn.evolution import toward_least

    motion, rng = motion_of(system), stream(seed, "hints")
    points, misses = np.empty((0, domain.size)), np.empty(0)
    fresh = np.vstack([np.clip(0.0, domain.low, domain.high), domain.centre, domain.uniform(rng, 200)])
    with np.errstate(all="ignore"):
        for _ in range(30):
            points, misses = (
                np.vstack([points, fresh]),
                np.r_[misses, -motion.target(*motion.start(fresh), system.steps)],
            )
            fresh = toward_least(points, misses, domain.low, domain.high, 60, rng)
    best = np.argsort(misses, kind="stable")
    return points[np.r_[best[0], rng.permutation(best[: max(1, (misses <= 0).sum())])[:5]]]
