"""A backward question: learn in batches, freeze, check."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from reachlearn.answers import UNKNOWN, Answers
from reachlearn.arrays import Array, Rng, stream
from reachlearn.backward import inner
from reachlearn.backward.model import Model
from reachlearn.backward.strategies.base import Setting, unasked
from reachlearn.backward.survey import focus
from reachlearn.errors import RunError
from reachlearn.experiment import budget
from reachlearn.experiment.assisted import AssistedLearner
from reachlearn.experiment.certification import InnerSetVerifier, split_labelled_points
from reachlearn.experiment.disagreement import learn_by_disagreement
from reachlearn.experiment.learner import Learner, in_target, motion_of
from reachlearn.experiment.outcome import Outcome
from reachlearn.experiment.plan import Plan
from reachlearn.experiment.session import Session
from reachlearn.results.ledger import CHECK, GIVEN, SAMPLES, Batch
from reachlearn.sets import BackwardSet, Domain
from reachlearn.sets.classifiers import Constant

Labeller = Callable[[Batch], tuple[Array, Answers]]
_HELD_OUT_ROWS = 0.4
_MAX_REFERENCE_FRACTION = 1 / 3
_SUBSET_SAMPLE_COUNT = 50_000
_POPULATION = 10_000


def domain_of(plan: Plan) -> Domain:
    assert plan.config.backward
    low, high = np.array(list(plan.config.backward.ranged.values())).T
    angles = plan.config.system.angles if plan.config.system else []
    return Domain(plan.names, low, high, np.isin(plan.names, angles))


def get_evaluation_domain(plan: Plan) -> Domain:
    assert plan.config.evaluation
    domain, ranges = domain_of(plan), plan.config.evaluation.domain
    low, high = np.array([ranges.get(name, bounds) for name, *bounds in zip(domain.names, domain.low, domain.high)]).T
    return replace(domain, low=low, high=high)


def split_table_rows(plan: Plan) -> tuple[Array, Array] | tuple[None, Array | None]:
    """Return the rows of a table oracle that are held out for the evaluation, and those that the run may use.

    The split does not depend on `seed`, since all runs of a comparison share one reference.
    """
    rows, evaluation = plan.oracle.rows, plan.config.evaluation
    if rows is None or evaluation is None or evaluation.within:
        return None, rows
    candidates = stream(0, "reference rows").permutation(np.flatnonzero(get_evaluation_domain(plan).covers(rows)))
    held_out = candidates[: int(_MAX_REFERENCE_FRACTION * len(candidates))][: evaluation.samples]
    return rows[held_out], np.delete(rows, held_out, 0)


def _is_subset(inner_set: BackwardSet, estimate: BackwardSet, rng: Rng) -> bool:
    """Return True if both are level sets of one scorer, or else if `estimate` holds many points of `inner_set`."""
    inner_arrays, arrays = inner_set.scorer.to_arrays(), estimate.scorer.to_arrays()
    if all(np.array_equal(array, arrays.get(name, ())) for name, array in inner_arrays.items()):
        return True
    return bool(estimate.contains(inner_set.sample(_SUBSET_SAMPLE_COUNT, rng)).all())


class BackwardRun:
    def __init__(self, session: Session, outcome: Outcome) -> None:
        self.session, self.outcome, self.ledger = session, outcome, session.ledger
        self.plan = plan = session.plan
        self.domain, self.seed = domain_of(plan), plan.seed
        rows, self.held_rows = split_table_rows(plan)[1], None
        if rows is not None and plan.check:
            cut = int(_HELD_OUT_ROWS * len(rows))
            self.held_rows, rows = np.split(stream(plan.config.seed, "held out").permutation(rows), [cut])
        hints = None
        if plan.system and plan.system.specification.target:
            hints = cache(partial(in_target, plan.system, self.domain, self.seed))
        self.setting = Setting(self.domain, self.seed, rows, hints, session.spread)
        motion = motion_of(plan.system) if plan.system and plan.oracle.closed_loop else None
        kind = AssistedLearner if plan.pairing and plan.pairing.method == "correct" else Learner
        self.learner = kind(session, "main", self.setting, motion)
        earlier = [batch for batch in self.ledger.of(SAMPLES) if batch.budget != plan.budget and batch.role != GIVEN]
        self.check = budget.plan_check(plan.config, plan.budget, sum(map(len, earlier)))

    @property
    def spent(self) -> int:
        return sum(len(batch) for batch in self.ledger.of(SAMPLES) if batch.role != GIVEN)

    def spent_through(self, last: Batch) -> int:
        """The strong calls up to and including a batch, or up to the same round's if it is the weak oracle's."""
        last = self.ledger.batches.get((SAMPLES, last.role, last.round), last)
        batches = list(self.ledger.batches.values())
        before = batches[: next(index for index, batch in enumerate(batches) if batch is last) + 1]
        return sum(len(batch) for batch in before if batch.table == SAMPLES and batch.role != GIVEN)

    def __call__(self) -> None:
        if self.plan.given is not None:
            points, answers = self.plan.given.points, self.plan.given.answers
            batch = self.ledger.batches.get((SAMPLES, GIVEN, 0)) or self.session.add(
                Batch(SAMPLES, GIVEN, 0, 0, 0, points)
            )
            if not batch.answered.all():
                self.session.store(batch, np.arange(len(points)), answers)
            self.learner.absorb(batch.points, batch.answers, 0)
        if isinstance(self.learner, AssistedLearner):
            last_round = self.learn(self.learner, SAMPLES, "learn", self.room, self.learner.with_weak)
        elif self.plan.pairing:
            last_round = learn_by_disagreement(self)
        else:
            last_round = self.learn(self.learner, SAMPLES, "learn", self.room)
        model, estimate = self._estimate()
        self._inner_set(model, estimate, last_round)

    def learn(
        self, learner: Learner, table: str, role: str, room: Callable[[], int], label: Labeller | None = None
    ) -> int:
        """The loop: propose, ask, store, fit, until there is no room. Returns the number of the next round."""
        for number in itertools.count():
            batch = self.ledger.batches.get((SAMPLES, CHECK, number)) if learner is self.learner else None
            if batch is not None and batch.budget == self.plan.budget:
                break
            if batch:  # an extension has voided this check, so its answers are free to learn from
                self.session.complete(batch)
                if self.held_rows is None:  # a table has no other rows to verify on, so these stay held out
                    learner.absorb(batch.points, batch.answers, self.spent_through(batch))
                continue
            size = 0 if (table, role, number) in self.ledger.batches else min(learner.next_size(room()), room())
            batch = self.session.batch(table, role, number, partial(learner.propose, size) if size > 0 else list)
            if batch is None:
                break
            points, answers = label(batch) if label else (batch.points, batch.answers)
            learner.absorb(points, answers, self.spent_through(batch))
        return number

    def room(self) -> int:
        """How many more strong calls learning may make."""
        left, stop, stages = self.plan.budget - self.spent, self.plan.config.stop, self.learner.stages
        if not self.learner.samples.inside.any():  # a check would have nothing to check
            reserve = 0 if len(self.learner.samples) else self._reserve(0)
        else:
            reserve = self._reserve(next(stage.calls for stage in stages if stage.inside_share > 0))
        if (
            stop
            and stop.set_error
            and len(stages) > 3
            and all(s.estimated_error <= stop.set_error for s in stages[-3:])
        ):
            self.outcome.figures["stopped"] = "set_error"
            return 0
        if stop and stop.seconds and self.spent:
            pace = self.session.seconds["oracle"] / self.spent
            affordable = int((stop.seconds - self.session.elapsed) / max(pace, 1e-9)) - reserve
            if affordable <= 0:
                self.outcome.figures["stopped"] = "seconds"
            return min(left - reserve, affordable)
        return left - reserve

    def _reserve(self, first_inside: int) -> int:
        """The check's share. After a long search for the first inside point, it is half of what that left."""
        left = self.plan.budget - first_inside
        return 0 if self.check is None else self.check.samples if self.check.samples <= left else left // 2

    def _estimate(self) -> tuple[Model, BackwardSet]:
        learner, outcome, rng = self.learner, self.outcome, stream(self.seed, "estimate", len(self.learner.samples))
        samples, model = learner.samples, learner.known.model
        if not samples.inside.any():
            margins = samples.margins[np.isfinite(samples.margins)]
            tried = "filling the domain" + ", trying the target" * bool(self.setting.hints)
            raise RunError(
                f"no inside point was found in {self.ledger.calls()} calls "
                f"({(samples.labels == UNKNOWN).sum()} unknown), "
                + (
                    f"by {tried} and following the margins (best {margins.max():.3g})"
                    if len(margins)
                    else f"by {tried}"
                )
                + ". Narrow the domain, check the question, or give a known inside point in selection.initial"
            )
        self.session.progress("fitting", 0, 1)
        with self.session.timing("fit"):
            if model is None:
                model = Model("constant", self.domain, Constant(1.0), spread=0.1)
                outcome.notes.append("Every answer was inside, so the set is the whole domain.")
            else:
                model = learner.estimator.polish(model, samples, rng)
            learner.stages[-1].model = model
            estimate = inner.as_set(model, samples, focus(model, samples, rng))
            self._record_estimate(estimate)
        outcome.figures.update(model=model.name, estimated_error=learner.stages[-1].estimated_error)
        if edges := estimate.edges_touched():
            outcome.notes.append(f"The set touches the edge of the domain at {', '.join(edges)}, and may go on beyond.")
        outcome.figures["touches_edge"] = edges
        return model, estimate

    def _record_estimate(self, estimate: BackwardSet) -> None:
        self.outcome.sets["estimate"], volume = estimate, estimate.volume()
        self.outcome.figures.update(volume=float(volume), volume_error=volume.error)

    def _inner_set(self, model: Model, estimate: BackwardSet, number: int) -> None:
        learner, outcome = self.learner, self.outcome
        rng = stream(self.seed, "check", number)
        with self.session.timing("fit"):
            loosest = estimate
            if learner.estimator.options.inner == "cost" and learner.known.model:
                scorer, threshold = learner.estimator.cautious(model, learner.samples, rng)
                loosest = replace(estimate, scorer=scorer, threshold=threshold)
            elif self.check is None:
                loosest = inner.level_set(estimate, learner.samples)
        if self.check is None:
            outcome.sets["inner"] = self._exclude_known_failures(loosest)
        elif batch := self.session.batch(SAMPLES, CHECK, number, partial(self._freeze, model, loosest, number)):
            with self.session.timing("fit"):
                self._certify(batch, estimate)
        else:
            outcome.withhold_guarantee(
                "There is no inner set: no budget was left to check one, or it had no room for a point."
            )
        if "inner" in outcome.sets:
            with self.session.timing("fit"):
                outcome.figures["inner_volume"] = float(outcome.sets["inner"].volume())

    def _split_training_points(self) -> tuple[Array, Array]:
        """Return the successes and the failures that a set may depend on before it is verified."""
        return split_labelled_points(b for b in self.ledger.of(SAMPLES) if b.role != CHECK or self.held_rows is None)

    def _exclude_known_failures(self, candidate: BackwardSet) -> BackwardSet:
        if not self.plan.oracle.is_deterministic:
            return candidate
        successes, failures = self._split_training_points()
        return inner.exclude_points(candidate, failures, successes)

    def _certify(self, batch: Batch, estimate: BackwardSet) -> None:
        assert self.check
        outcome, oracle, rng = self.outcome, self.plan.oracle, stream(self.seed, "certificate", batch.round)
        if len(unasked(batch.points, self.learner.samples)) < len(batch):
            outcome.withhold_guarantee(
                "There is no inner set: the verification samples repeat training points. Extend the run for new ones."
            )
            return
        verifier = InnerSetVerifier(self.ledger, self.check.significance_level, oracle.is_deterministic, oracle.rows)
        certificate = verifier.compute_certificate(batch, rng)
        inner_set = outcome.sets["inner"] = certificate.inner_set
        outcome.figures.update(check_samples=certificate.sample_count, check_failures=certificate.failure_count)
        outcome.figures["population"] = "volume" if oracle.rows is None else "rows"
        outcome.claim(self.plan, self.ledger, certificate.risk)
        if self.learner.estimator.options.inner == "level" and not _is_subset(inner_set, estimate, rng):
            # A label that was corrected or retried after the set was frozen changes the model, not the verified set.
            self._record_estimate(replace(inner_set, threshold=min(0.0, inner_set.threshold)))

    def _freeze(self, model: Model, loosest: BackwardSet, number: int) -> tuple[Array, dict[str, Array]]:
        """Fix the nested sets and the number of samples, and only then draw the samples."""
        assert self.check
        rng, rows = stream(self.seed, "ladder", number), self.setting.rows
        size, nothing = min(self.check.samples, self.plan.budget - self.spent), np.empty((0, self.domain.size))
        with self.session.timing("fit"):
            if rows is not None and self.held_rows is not None:
                held = unasked(self.held_rows, self.learner.samples)
                population, size = rows[loosest.contains(rows)], min(size, int(loosest.contains(held).sum()))
            else:
                population = loosest.sample(_POPULATION, rng) if size > 0 and loosest.volume() > 0 else nothing
            if size <= 0 or not len(population):
                return nothing, {}
            check = budget.sized(self.plan.config, size)
            tested = check.reserve_exclusion_margin() if self.plan.oracle.is_deterministic else check
            # A risk that was asked for is worth most of the set. Otherwise a failure only raises the risk.
            floor, share = 0.05 if self.plan.config.guarantee.risk else 0.6, tested.strictest_share
            if (self.learner.samples.labels == UNKNOWN).any():
                # Crashes occur at any depth, so the strictest set needs enough samples to absorb some.
                share = max(share, budget.STRICTEST_SHARE)
            if self.plan.oracle.is_deterministic and self.held_rows is None:
                loosest = inner.shrink_past_shallow_points(loosest, self._split_training_points()[1], population)
                population = population[loosest.contains(population)]
            thresholds = inner.ladder(loosest, model, population, size, share, floor)
            loosest = self._exclude_known_failures(replace(loosest, threshold=float(thresholds[-1])))
            if self.held_rows is None:
                points = loosest.sample(size, stream(self.seed, "check points", number))
            else:
                points = held[loosest.contains(held)][:size]
        frozen = {f"set/{name}": array for name, array in loosest.to_arrays().items()}
        return points, frozen | {
            "thresholds": thresholds,
            "risk": np.array(check.risk),
            "tested_risk": np.array(tested.risk),
        }
