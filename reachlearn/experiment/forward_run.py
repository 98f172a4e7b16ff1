"""A forward question: draw runs, fit a set per step, calibrate one threshold on fresh runs, hunt for violations."""

import itertools
import math
from dataclasses import replace
from functools import partial

import numpy as np

from reachlearn import guarantee
from reachlearn.answers import INSIDE, OUTSIDE, UNKNOWN
from reachlearn.arrays import Array, in_blocks, stream
from reachlearn.errors import RunError
from reachlearn.evolution import toward_least
from reachlearn.experiment.budget import plan_check
from reachlearn.experiment.independence import has_replayed_trajectories
from reachlearn.experiment.outcome import Outcome
from reachlearn.experiment.plan import Plan
from reachlearn.experiment.session import Session
from reachlearn.forward.tube import FEWEST_RUNS, TubeFitter, worst_scores
from reachlearn.results.ledger import CHECK, SAMPLES, Batch
from reachlearn.sets import ForwardSet
from reachlearn.systems.recorded import Recorded


def draw_starts(plan: Plan, purpose: str, start: int, count: int) -> Array:
    assert plan.system
    if (runs := getattr(plan.system, "runs", None)) is not None:
        return stream(plan.config.seed, "order").permutation(len(runs))[start : start + count, None].astype(float)
    rng, starts = stream(plan.config.seed, f"{purpose} starts", start), plan.system.starts
    return np.column_stack([starts.distributions[name].draw(rng, count) for name in starts.names])


def run_scores(sets: dict[int, ForwardSet], batch: Batch) -> Array:
    """The threshold that each run needs. One that crashed or diverged needs infinity.

    One that ended before the first set has minus infinity.
    """
    if batch.answers.trajectories is None:
        return np.full(len(batch), np.inf)
    scores = in_blocks(partial(worst_scores, sets), batch.answers.trajectories, 8192)
    return np.where(_lost(batch), np.inf, scores)


class ForwardRun:
    def __init__(self, session: Session, outcome: Outcome) -> None:
        self.session, self.outcome, self.ledger, self.plan = session, outcome, session.ledger, session.plan
        assert self.plan.system
        self.system = self.plan.system
        self.earlier = [batch for batch in self.ledger.of(SAMPLES) if batch.budget != self.plan.budget]
        self.generation = len({batch.budget for batch in self.earlier})
        self.check = plan_check(self.plan.config, self.plan.budget, sum(map(len, self.earlier)))

    def __call__(self) -> None:
        plan, checked = self.plan, self.check.samples if self.check else 0
        for batch in self.earlier:
            self.session.complete(batch)
        free = plan.budget - sum(map(len, self.earlier)) - checked
        searched = min(free, max(0, plan.search_size - sum(len(b) for b in self.earlier if b.role == "search")))
        fresh = self._draw("fit", free - searched)
        training = [batch for batch in self.earlier if batch.role != "search"] + ([fresh] if fresh else [])
        with self.session.timing("fit"):
            sets, allowed = self._fit(training)
        check = self._draw(CHECK, checked)
        is_independent = not (self.system.isolated and has_replayed_trajectories(self.ledger.of(SAMPLES, "fit", CHECK)))
        if check:
            with self.session.timing("fit"):
                sets = self._calibrate(sets, check, allowed, is_independent)
        if not is_independent:
            self.outcome.withhold_guarantee(
                "Nothing is certified: the trajectories repeat in a fixed order, so a random generator restarts from "
                "the same seed in each process. Seed it from the 'rng' argument or the {seed} placeholder."
            )
        self._search(searched)
        with self.session.timing("fit"):
            self._describe(sets)
        self._judge(is_independent)

    def _draw(self, role: str, count: int) -> Batch | None:
        return self.session.batch(
            SAMPLES, role, self.generation, lambda: draw_starts(self.plan, SAMPLES, self.ledger.size(SAMPLES), count)
        )

    def _fit(self, training: list[Batch]) -> tuple[dict[int, ForwardSet], int]:
        """The sets, and how many runs of the check may lie outside them. Both are fixed before the check is drawn."""
        plan, steps = self.plan, self.plan.steps_with_sets
        arrays = [batch.answers.trajectories for batch in training if batch.answers.trajectories is not None]

        def states_at(step: int, most: int) -> Array:
            states = np.concatenate(
                [np.empty((0, len(self.system.states))), *(runs[: 2 * most, step] for runs in arrays)]
            )
            return states[(np.abs(states) < 1e100).all(1)][:most]

        allowed = 0
        if self.check:
            lost = sum(int(_lost(batch).sum()) for batch in training)
            allowed = guarantee.failures_allowed(self.check.samples, self.check.risk, self.check.significance_level)
            if lost and not plan.config.guarantee.risk:  # leave room for the runs that will be lost again
                rate = guarantee.risk_bound(lost, sum(map(len, training)), 0.05)
                allowed = min(guarantee.quantile(self.check.samples, rate, 0.99), self.check.samples - 1)
        miss_rate = (allowed + 1) / (self.check.samples + 1) if self.check else 0.0
        angles = np.isin(np.arange(len(self.system.states)), self.system.angles)
        fitter = TubeFitter(
            plan.forward_estimator(), self.system.states, angles, miss_rate, plan.config.seed, not self.check
        )
        done = itertools.count(1)
        sets = fitter.fit(states_at, steps, lambda: self.session.progress("sets", next(done), len(steps)))
        if not sets:
            raise RunError(f"too few runs reach the steps that were asked for, so there is no set. {_why(training)}")
        if missing := [step for step in steps if step not in sets and (step or self.system.settings.network is None)]:
            self.outcome.notes.append(f"{len(missing)} steps, from step {missing[0]}, have too few runs and so no set.")
        return sets, max(allowed, 0)

    def _calibrate(
        self, sets: dict[int, ForwardSet], batch: Batch, allowed: int, is_independent: bool
    ) -> dict[int, ForwardSet]:
        """The threshold is an order statistic of the fresh runs' scores, whose miss rate has an exact beta law.

        A run that ends before the first set tests nothing, so the bound is conditional on reaching that step.
        """
        assert self.check
        scores, significance_level = np.sort(run_scores(sets, batch))[::-1], self.check.significance_level
        scores, asked_risk = scores[scores > -np.inf], self.plan.config.guarantee.risk
        count, crash_count = len(scores), int((scores == np.inf).sum())
        if asked_risk:
            allowed = max(guarantee.failures_allowed(count, asked_risk, significance_level), 0)
        risk = guarantee.risk_bound(allowed, count, significance_level)
        if asked_risk and guarantee.shows(allowed, count, asked_risk, significance_level):
            risk = asked_risk
        if (
            crash_count > allowed
        ):  # this rank depends on the runs, so the significance level is shared among all that it might have been
            allowed, reserved_level = crash_count, significance_level * guarantee.RESERVED_SIGNIFICANCE
            risk = max(
                risk, guarantee.risk_bound(crash_count, count, reserved_level / (crash_count * (crash_count + 1)))
            )
        threshold = float(scores[allowed]) if allowed < count and math.isfinite(scores[allowed]) else 1.0
        threshold += 1e-9 * (1 + abs(threshold))
        if not count:
            self.outcome.withhold_guarantee(f"Nothing is certified: no verification run reaches step {min(sets)}.")
        elif is_independent:
            self._record_certificate(sets, batch, risk, int((scores > threshold).sum()), count)
        return {step: replace(found, threshold=threshold) for step, found in sets.items()}

    def _record_certificate(
        self, sets: dict[int, ForwardSet], batch: Batch, risk: float, failure_count: int, sample_count: int
    ) -> None:
        trajectories, last_step = batch.answers.trajectories, max(sets)
        ended_count = 0 if trajectories is None else int(np.isnan(trajectories[~_lost(batch), last_step, 0]).sum())
        self.outcome.figures.update(
            check_samples=sample_count,
            check_failures=failure_count,
            check_samples_at_last_step=len(batch) - ended_count,
            check_samples_skipped=len(batch) - sample_count,
            first_step=min(sets),
            last_step=last_step,
        )
        self.outcome.claim(self.plan, self.ledger, risk)
        if self.system.settings.recorded:
            self.outcome.notes.append(
                "The risk assumes that the recorded runs are independent, and that new ones are like them."
            )

    def _search(self, count: int) -> None:
        size, first = max(10, count // 20), sum(batch.role == "search" for batch in self.earlier)
        for number, left in enumerate(range(count, 0, -size), first):
            self.session.batch(SAMPLES, "search", number, partial(self._toward_violations, min(size, left), number))

    def _toward_violations(self, count: int, number: int) -> Array:
        low, high = np.array([self.system.starts.distributions[name].span for name in self.plan.names]).T
        points, margins = (self.ledger.column(SAMPLES, name) for name in ("points", "margins"))
        with self.session.timing("selection"):
            found = toward_least(points, margins, low, high, count, stream(self.plan.config.seed, "search", number))
        for column, name in enumerate(self.plan.names):
            if choices := self.system.starts.distributions[name].choice:
                found[:, column] = np.array(choices)[np.abs(found[:, column, None] - choices).argmin(1)]
        return found

    def _describe(self, sets: dict[int, ForwardSet]) -> None:
        outcome, system, last = self.outcome, self.system, sets[max(sets)]
        outcome.sets.update({str(step): found for step, found in sets.items()})
        volume = last.volume()
        volumes = [found.measure(stream(0, "volume"), 1500) if found is not last else volume for found in sets.values()]
        arrays = [b.answers.trajectories for b in self.ledger.of(SAMPLES) if b.answers.trajectories is not None]
        outcome.metrics.update(
            states=np.array(system.states),
            times=system.times,
            lower=np.fmin.reduce([np.fmin.reduce(runs, where=runs < np.inf, initial=np.nan) for runs in arrays]),
            upper=np.fmax.reduce([np.fmax.reduce(runs, where=runs < np.inf, initial=np.nan) for runs in arrays]),
            steps=np.array(list(sets)),
            volumes=np.array(volumes),
            volume_errors=np.array([0.0 if item == 0 else item.error for item in volumes]),
            dimensions=np.array([item.dimensions for item in volumes]),
        )
        outcome.figures.update(volume=float(volume), volume_error=volume.error * (volume > 0), model=last.shape.kind)
        outcome.figures.update(volume_dimensions=volume.dimensions, sets=len(sets), last_step=max(sets))
        if volume.dimensions < len(system.states):
            outcome.notes.append(
                f"The last set is flat: it spans {volume.dimensions} of {len(system.states)} dimensions"
                + (f", and measures {volume.own:.4g} in those." if volume.dimensions else ", a single point.")
            )

    def _bound_violation_risk(self) -> None:
        """Only the random runs enter the bound, not the searched ones."""
        config, system, outcome = self.plan.config, self.system, self.outcome
        batches = list(self.ledger.of(SAMPLES, "fit", CHECK))
        has_failed = np.concatenate([(batch.answers.labels != INSIDE) | batch.retried for batch in batches])
        horizon: float | None = system.time(system.steps)
        if isinstance(system, Recorded):
            is_short = np.concatenate([system.find_short_runs(batch.points, batch.answers) for batch in batches])
            horizon = system.requested_horizon
            if is_short.any():
                outcome.notes.append(
                    f"{is_short.sum()} of {len(is_short)} recorded runs end before {horizon:g} s, so they do not show "
                    "that the conditions hold for that long. Without 'time' or 'steps', each run counts until it ends."
                )
            if (is_short | has_failed).all() and is_short.any():
                return
            has_failed |= is_short
        confidence = config.guarantee.confidence if config.guarantee else 0.99
        outcome.figures.update(
            violation_risk=guarantee.risk_bound(int(has_failed.sum()), len(has_failed), 1 - confidence),
            violation_confidence=confidence,
            violation_samples=len(has_failed),
            violation_horizon=None if system.settings.network else horizon,
        )

    def _judge(self, is_independent: bool) -> None:
        spec, outcome = self.system.specification, self.outcome
        if not (spec.constraints or spec.target):
            return
        outcome.figures.update(
            violations=int((self.ledger.column(SAMPLES, "labels") == OUTSIDE).sum()),
            searched_violations=int((self.ledger.column(SAMPLES, "labels", "search") == OUTSIDE).sum()),
        )
        if is_independent:
            self._bound_violation_risk()
        batch = min(self.ledger.of(SAMPLES), key=lambda item: np.fmin.reduce(item.answers.margins, initial=np.inf))
        if np.isfinite(batch.answers.margins).any() and batch.answers.trajectories is not None:
            row = int(np.nanargmin(batch.answers.margins))
            found = {
                "point": batch.points[row],
                "index": batch.start + row,
                "trajectory": batch.answers.trajectories[row],
            }
            found |= {"margin": batch.answers.margins[row], "reason": batch.answers.reasons[row]}
            if self.system.user_functions and (in_task := batch.tasks == batch.tasks[row]).sum() > 1:
                found |= {"task_points": batch.points[in_task], "task_indexes": batch.start + np.flatnonzero(in_task)}
            outcome.counterexample = {name: np.asarray(value) for name, value in found.items()}
            outcome.figures["worst_run"] = {
                "point": dict(zip(self.plan.names, batch.points[row].tolist())),
                **{name: outcome.counterexample[name].item() for name in ("index", "margin", "reason")},
            }
            if names := getattr(self.system, "run_names", None):
                outcome.notes.append(f"In the recording, the worst run is '{names[int(batch.points[row, 0])]}'.")


def _why(training: list[Batch]) -> str:
    """What became of the runs that did not reach a step."""
    if reasons := [reason for batch in training for reason in batch.answers.reasons[_lost(batch)]]:
        return f"One said: {reasons[-1]}"
    arrays = [batch.answers.trajectories for batch in training if batch.answers.trajectories is not None]
    enough = np.flatnonzero(np.sum([np.isfinite(runs[:, :, 0]).sum(0) for runs in arrays], 0) >= FEWEST_RUNS)
    return f"There are enough up to step {enough[-1]}" if len(enough) else f"A set takes {FEWEST_RUNS} runs to fit"


def _lost(batch: Batch) -> Array:
    lost = (batch.answers.labels == UNKNOWN) | batch.retried
    return lost if batch.answers.trajectories is None else lost | np.isinf(batch.answers.trajectories[:, -1, 0])
