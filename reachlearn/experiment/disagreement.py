"""The paper's method for two oracles: learn where they disagree, and ask the strong one only where that is unsure."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from reachlearn.answers import INSIDE, OUTSIDE, UNKNOWN, Answers
from reachlearn.arrays import Array
from reachlearn.backward import inner
from reachlearn.backward.model import Model
from reachlearn.experiment.learner import Learner
from reachlearn.results.ledger import SAMPLES, WEAK, Batch
from reachlearn.sets.classifiers import Constant

if TYPE_CHECKING:
    from reachlearn.experiment.backward_run import BackwardRun


def _size(run: BackwardRun, table: str, role: str) -> int:
    return sum(map(len, run.ledger.of(table, role)))


def _strong_for(run: BackwardRun, batch: Batch, wanted: Array) -> tuple[Array, Answers]:
    """The weak batch's answers with the strong oracle's in their place where `wanted`, and which rows those are."""
    answers = Answers.unknown(len(batch))
    answers.labels[:] = batch.answers.labels
    strong = run.session.batch(SAMPLES, batch.role, batch.round, lambda: batch.points[wanted])
    if strong is None:
        return np.zeros(len(batch), bool), answers
    asked = (batch.points[:, None] == strong.points).all(2).any(1)
    answers.put(asked, strong.answers)
    return asked, answers


def learn_by_disagreement(run: BackwardRun) -> int:
    """Algorithm 4 of Chakrabarty et al. (2020), with the oracle of their equation (19)."""
    options, session = run.plan.pairing, run.session
    learner = Learner(session, "disagreement", replace(run.setting, hints=None))
    learner.strategy.options = learner.strategy.options.model_copy(
        update={"initial": options.initial, "batch": options.batch}
    )
    allowed = run.plan.budget - (run.check.samples if run.check else 0)
    quota = min(options.initial + options.active, allowed * 4 // 5)
    labelled: list[tuple[Batch, Answers]] = []

    def compare(batch: Batch) -> tuple[Array, Answers]:
        labelled.append((batch, _strong_for(run, batch, np.ones(len(batch), bool))[1]))
        verdicts = Answers.unknown(len(batch))
        verdicts.labels[:] = np.where(labelled[-1][1].labels != batch.answers.labels, INSIDE, OUTSIDE)
        return batch.points, verdicts

    def first_room() -> int:
        return 0 if _size(run, WEAK, "learn") else quota - _size(run, WEAK, "disagreement")

    run.learn(learner, WEAK, "disagreement", first_room, compare)
    samples = learner.samples
    model = learner.known.model or Model("constant", run.domain, Constant(1.0 if samples.inside.any() else -1.0), 0.1)
    region = inner.as_set(model, samples, run.domain)
    scores, gap = model.score(samples.points), 0.0
    if learner.known.model:
        gap = learner.estimator.cautious_gap(model)
    # No disagreement that was seen lies outside the outer set, and no agreement inside the inner one.
    outer = replace(region, threshold=float(scores[samples.inside].min(initial=-gap)))
    certain = replace(region, threshold=max(gap, inner.level_set(region, samples).threshold))
    run.outcome.sets.update(disagreement_outer=outer, disagreement_inner=certain)
    points = np.vstack([batch.points for batch, _ in labelled])
    run.learner.absorb(points, Answers.join([answers for _, answers in labelled]), len(points))

    def combine(batch: Batch) -> tuple[Array, Answers]:
        wrong = certain.contains(batch.points)
        unsure = (outer.contains(batch.points) & ~wrong) | (batch.answers.labels == UNKNOWN)
        asked, answers = _strong_for(run, batch, unsure)
        answers.labels[wrong & ~asked] *= -1
        return batch.points, answers

    return run.learn(
        run.learner, WEAK, "learn", lambda: min(run.room(), options.labels - _size(run, WEAK, "learn")), combine
    )
