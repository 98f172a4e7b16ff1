"""Scoring against a reference that the learner never sees."""

import numpy as np

from reachlearn import guarantee
from reachlearn.answers import INSIDE, UNKNOWN
from reachlearn.arrays import Array, grid, stream
from reachlearn.experiment.backward_run import get_evaluation_domain, split_table_rows
from reachlearn.experiment.forward_run import draw_starts, run_scores
from reachlearn.experiment.learner import Stage
from reachlearn.experiment.outcome import Outcome
from reachlearn.experiment.plan import Plan
from reachlearn.experiment.session import Session
from reachlearn.results.ledger import REFERENCE, Batch
from reachlearn.sets import ForwardSet

_PER_BATCH = 20_000  # reference points that each earlier batch's model is scored on
_CURVE_POINTS = 1000


def label_reference(session: Session) -> Batch | None:
    return (
        session.batch(REFERENCE, "evaluation", 0, lambda: _points(session.plan))
        if session.plan.config.evaluation
        else None
    )


def _points(plan: Plan) -> Array:
    evaluation = plan.config.evaluation
    assert evaluation
    rng = stream(plan.config.seed, "reference")
    if plan.config.forward:
        return draw_starts(plan, REFERENCE, 0, evaluation.samples or 0)
    if evaluation.within:
        return plan.earlier_set.sample(evaluation.samples or 0, rng)
    if (rows := split_table_rows(plan)[0]) is not None:
        return rows
    box = get_evaluation_domain(plan)
    return grid(box.low, box.high, evaluation.grid) if evaluation.grid else box.uniform(rng, evaluation.samples or 0)


def record_learning(outcome: Outcome, stages: list[Stage]) -> None:
    for name in ("calls", "inside_share", "estimated_error"):
        outcome.metrics[f"batches/{name}"] = np.array([getattr(stage, name) for stage in stages])
    outcome.metrics["batches/model"] = np.array([stage.model.name if stage.model else "none" for stage in stages])


def evaluate_forward(outcome: Outcome, reference: Batch) -> None:
    sets = {int(name): found for name, found in outcome.sets.items() if isinstance(found, ForwardSet)}
    scores = run_scores(sets, reference)
    if len(scores := scores[scores > -np.inf]):
        outcome.figures["miss_rate"] = float(np.mean(scores > sets[max(sets)].threshold))


def evaluate_gate(outcome: Outcome, reference: Batch, confidence: float) -> None:
    failures = int(((reference.answers.labels != INSIDE) | reference.retried).sum())
    risk = guarantee.risk_bound(failures, len(reference), 1 - confidence)
    outcome.figures.update(
        violations=failures, violation_risk=risk, violation_confidence=confidence, gate_samples=len(reference)
    )


def evaluate_backward(outcome: Outcome, reference: Batch, stages: list[Stage], training_points: Array) -> None:
    from sklearn.metrics import precision_recall_curve

    known = reference.answers.labels != UNKNOWN
    seen = set(map(tuple, training_points.tolist()))
    is_held_out = np.array([point not in seen for point in map(tuple, reference.points)])
    points, truth = reference.points[known & is_held_out], reference.answers.labels[known & is_held_out] == INSIDE
    if not is_held_out.all():
        outcome.notes.append(
            f"{(~is_held_out).sum()} reference points were learned from, and are left out of the evaluation."
        )
    if not known.all():
        outcome.notes.append(f"{(~known).sum()} reference points are unknown, and are left out of the evaluation.")
    if not truth.any():
        outcome.notes.append("No reference point is inside, so there is no AUC and no set error.")
        return

    def measure(scores: Array, truth: Array) -> tuple[Array, Array, float, float]:
        precision, recall, _ = precision_recall_curve(truth, np.nan_to_num(scores))
        return precision, recall, -np.diff(recall) @ precision[:-1], ((scores >= 0) != truth).sum() / truth.sum()

    precision, recall, auc, error = measure(outcome.sets["estimate"].score(points), truth)
    kept = np.unique(np.linspace(0, len(recall) - 1, _CURVE_POINTS).astype(int))
    changes = np.flatnonzero(np.diff(recall))
    kept = np.union1d(kept, changes[:: len(changes) // _CURVE_POINTS + 1])
    outcome.metrics.update(precision=precision[kept], recall=recall[kept], auc=np.array(auc), set_error=np.array(error))
    outcome.figures.update(auc=auc, set_error=error)
    if "inner" in outcome.sets:
        inside = outcome.sets["inner"].contains(points)
        outcome.figures.update(
            inner_fill=inside[truth].mean(), inner_failure_rate=(~truth[inside]).sum() / max(inside.sum(), 1)
        )
    rows = np.union1d(np.random.default_rng(0).permutation(len(points))[:_PER_BATCH], [truth.argmax()])
    earlier = [
        measure(stage.model.score(points[rows]), truth[rows])[2:] if stage.model else (np.nan, np.nan)
        for stage in stages[:-1]
    ]
    outcome.metrics["batches/auc"], outcome.metrics["batches/set_error"] = np.array([*earlier, (auc, error)]).T
