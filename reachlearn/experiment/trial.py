"""Oracle calls outside a run: the trial call of `check`, and `simulate`."""

import time
from typing import Any

import numpy as np

from reachlearn.answers import UNKNOWN, WORDS, Answers, Request
from reachlearn.arrays import Array
from reachlearn.errors import InputError, RunError
from reachlearn.experiment.budget import least_risk
from reachlearn.experiment.plan import Plan
from reachlearn.oracles.manual import Manual
from reachlearn.results.ledger import SAMPLES, Ledger
from reachlearn.results.result import Result


def simulate(plan: Plan, points: Any, indexes: Any = None) -> Answers:
    """With `indexes`, each point gets the random draws of that sample of a run."""
    return _evaluate_points(plan, points, indexes)[0]


def replay_counterexample(plan: Plan, result: Result) -> tuple[Array, Answers]:
    """Simulate the worst run of `result` again with its random draws. Return its point, as one row, and its results."""
    stored, names = result.counterexample, result.summary["names"]
    if not stored:
        raise InputError(f"{result.summary['output']} holds no counterexample")
    if set(names) != set(plan.names):
        raise InputError(
            f"the runs of {result.summary['output']} start from {', '.join(names)}, "
            f"and this config's from {', '.join(plan.names)}"
        )
    # The rows of a batched function share one generator, so the whole call is repeated.
    indexes = stored.get("task_indexes", stored["index"][None])
    points = stored.get("task_points", stored["point"][None])[:, [names.index(name) for name in plan.names]]
    answers = _evaluate_points(plan, points, indexes, seed=result.config["seed"])[0]
    is_worst = indexes == stored["index"]
    return points[is_worst], answers.take(is_worst)


def _evaluate_points(
    plan: Plan, points: Any, indexes: Any = None, table: str = SAMPLES, seed: int | None = None
) -> tuple[Answers, float]:
    """Return the results, and the seconds that the last task took without the start of its worker."""
    from reachlearn.experiment.session import Session

    rows = np.atleast_2d(np.asarray(points, float))
    if rows.ndim != 2 or rows.shape[1] != len(plan.names) or not np.isfinite(rows).all():
        raise InputError(f"each point needs one finite number for each of: {', '.join(plan.names)}")
    runs = getattr(plan.system, "runs", None)
    if runs is not None and not np.isin(rows, range(len(runs))).all():
        raise InputError(f"the recorded runs are numbered from 0 to {len(runs) - 1}")
    numbers = np.arange(len(rows)) if indexes is None else np.asarray(indexes, int)
    if len(set(numbers)) < len(numbers) or (numbers < 0).any():
        raise InputError("each 'index' must be a different sample's, and so zero or more")
    answers, order = Answers.unknown(len(rows)), np.argsort(numbers)
    request = Request(rows, numbers, plan.seed if seed is None else seed, inputs=True).take(order)
    with Session(plan, Ledger({"seconds": {"total": 0.0}})) as session, session.interrupts, plan.locating():
        start = time.perf_counter()
        for part, found in session.ask(table, request, int(request.indexes[0]) if len(rows) else 0):
            answers.put(order[np.searchsorted(request.indexes, part.indexes)], found)
        return answers, session.get_executor(table).last_task_seconds or time.perf_counter() - start


def check(plan: Plan, call: bool) -> dict[str, Any]:
    config, checked = plan.config, plan.check.samples if plan.check else 0
    evaluation, asked = config.evaluation, config.guarantee
    reference = (evaluation.samples or (evaluation.grid or 0) ** len(plan.names)) if evaluation else 0
    description = {
        "question": config.kind,
        "names": plan.names,
        "steps": plan.system.steps if plan.system else None,
        "period": plan.system.period if plan.system else None,
        "oracle": config.oracle.name if config.oracle else None,
        "selection": config.selection.name if config.selection else None,
        "estimator": config.estimator.name,
        "budget": plan.budget,
        "check_samples": checked,
        "risk": plan.check.risk if plan.check else None,
        "best_risk": least_risk(config, checked) if asked else None,
        "confidence": asked.confidence if asked else None,
        "evaluation_calls": reference,
        "notes": plan.list_input_notes(),
        "trial": None,
        "oracle_seconds": None,
    }
    if call and not isinstance(plan.oracle, Manual):
        description |= _trial(plan, plan.budget + reference)
    return description


def _trial(plan: Plan, calls: int) -> dict[str, Any]:
    if plan.config.backward:
        low, high = np.array(list(plan.config.backward.ranged.values())).T
        # Off the centre, which is so often an equilibrium or a singularity.
        point = low + 0.55 * (high - low) if plan.oracle.rows is None else plan.oracle.rows[0]
    else:
        from reachlearn.experiment.forward_run import draw_starts

        point = draw_starts(plan, "trial", 0, 1)[0]
    for table in reversed(plan.oracles):
        answers, seconds = _evaluate_points(plan, [point], table=table)
        where = dict(zip(plan.names, point.tolist()))
        if answers.labels[0] == UNKNOWN:
            place = ", ".join(f"{name} = {value:.6g}" for name, value in where.items())
            raise RunError(f"the trial call at {place} failed:\n{answers.reasons[0]}")
    workers = plan.config.workers if isinstance(plan.config.workers, int) else 1
    # A batch of runs costs little more than one, up to a few hundred.
    tasks = calls / min(plan.oracle.chunk(True), 25 if plan.config.backward else 250)
    trial = {"point": where, "answer": WORDS[int(answers.labels[0])], "reason": answers.reasons[0], "seconds": seconds}
    return {"trial": trial, "oracle_seconds": seconds * max(tasks, 1) / max(workers, 1)}
