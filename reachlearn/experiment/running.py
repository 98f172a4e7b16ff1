"""Starting and saving runs, so that no stop loses an answer."""

import os
import platform
import uuid
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from reachlearn.answers import UNKNOWN
from reachlearn.config.contents import compute_stored_digest
from reachlearn.config.fields import CALLABLE
from reachlearn.errors import InputError, ReachlearnError, RunError
from reachlearn.experiment import evaluation
from reachlearn.experiment.backward_run import BackwardRun
from reachlearn.experiment.forward_run import ForwardRun
from reachlearn.experiment.outcome import CLOCKS, Outcome, summarise
from reachlearn.experiment.plan import Plan
from reachlearn.experiment.session import Progress, Session, Waiting
from reachlearn.files import choose_output
from reachlearn.oracles.manual import Manual
from reachlearn.results import store
from reachlearn.results.journal import Busy, Journal, has_records
from reachlearn.results.ledger import SAMPLES, Batch, Ledger
from reachlearn.results.result import Result, encode_infinities
from reachlearn.version import __version__

Work = Callable[[Session, Outcome], None]
FINISHED = ("done", "uncertified")


class Interrupted(KeyboardInterrupt):
    """The run was stopped by a signal, and `result` was saved."""

    def __init__(self, result: Result) -> None:
        super().__init__(f"everything is saved in {result.summary['output']}" if result.summary["output"] else "")
        self.result = result


def answer_question(session: Session, outcome: Outcome, reference: Batch | None = None) -> None:
    """The whole job. `reference` is one that was labelled elsewhere."""
    config = session.plan.config
    if session.plan.oracle.isolated and not session.ledger.batches:
        session.get_executor(SAMPLES).prestart_workers()
    outcome.notes += session.plan.list_input_notes()
    question = BackwardRun(session, outcome) if config.backward else ForwardRun(session, outcome)
    question()
    outcome.is_complete = True
    session.ledger.about["set_notes"] = list(outcome.notes)
    if isinstance(question, BackwardRun):
        evaluation.record_learning(outcome, question.learner.stages)
    if reference := reference or evaluation.label_reference(session):
        with session.timing("evaluation"):
            if not isinstance(question, BackwardRun):
                evaluation.evaluate_forward(outcome, reference)
            elif config.evaluation and config.evaluation.within:
                evaluation.evaluate_gate(outcome, reference, config.guarantee.confidence if config.guarantee else 0.99)
            else:
                evaluation.evaluate_backward(
                    outcome, reference, question.learner.stages, question.learner.samples.points
                )


def stored_config(plan: Plan) -> dict[str, Any]:
    def without_code(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_code(item) for key, item in value.items()}
        return (
            [without_code(item) for item in value]
            if isinstance(value, list)
            else CALLABLE
            if callable(value)
            else value
        )

    return encode_infinities(without_code(plan.config.resolved() | {"budget": plan.budget}))


def _new_ledger(plan: Plan, output: Path | None) -> Ledger:
    libraries = {name: metadata.version(name) for name in ("numpy", "scipy", "scikit-learn", "casadi", "h5py")}
    about = {
        "id": uuid.uuid4().hex,
        "config": stored_config(plan),
        "names": plan.names,
        "folder": os.path.relpath(plan.config.located.folder.resolve(), output.resolve().parent) if output else ".",
        "files": {name: compute_stored_digest(path) for name, path in plan.files.items()},
        "versions": {"reachlearn": __version__, "python": platform.python_version(), **libraries},
        "seconds": dict.fromkeys(CLOCKS, 0.0),
    }
    return Ledger(about)


def create_result(ledger: Ledger, outcome: Outcome, output: Path | None, saved: Result | None = None) -> Result:
    """Return the run's present state. Until `outcome` has sets of its own, those of the `saved` result stand."""
    if saved and saved.sets and not outcome.is_complete and (saved.summary["risk"] is not None or not outcome.sets):
        outcome = _carry_over_sets(saved, outcome, ledger)
    summary = summarise(ledger.about, ledger, outcome, str(output) if output else None)
    table = partial(store.table_of, ledger)
    return Result(summary, ledger.about["config"], outcome.sets, outcome.metrics, outcome.counterexample, table)


def _carry_over_sets(saved: Result, outcome: Outcome, ledger: Ledger) -> Outcome:
    """Return an outcome with the status of `outcome`, and the sets of `saved` with all that describes them."""
    ledger_summary = summarise(ledger.about, ledger, Outcome(), None)
    figures = {
        key: value for key, value in saved.summary.items() if ledger_summary.get(key) is None and key != "output"
    }
    notes = [
        "The sets and their guarantee are from before the run was resumed, and do not use the later results.",
        *ledger.about.get("set_notes", ()),
        *outcome.notes,
    ]
    return Outcome(outcome.status, figures, list(dict.fromkeys(notes)), saved.sets, saved.metrics, saved.counterexample)


def run_in_memory(plan: Plan, progress: Progress | None = None) -> Result:
    if isinstance(plan.oracle, Manual):
        raise InputError("a manual run needs an output file")
    return execute_run(Session(plan, _new_ledger(plan, None), None, progress), None, answer_question)


def run(
    plan: Plan, output: Path | None, force: bool = False, progress: Progress | None = None, work: Work = answer_question
) -> Result:
    def taken(path: Path) -> bool:
        return os.path.lexists(path) or has_records(path)

    while True:
        path = choose_output(output, Path(f"{plan.stem}.h5"), force, taken, plan.inputs)
        try:
            journal = Journal(path)
        except Busy:
            if output is None:
                continue  # another run took the name at the same moment
            raise
        if force or not taken(path):
            break
        journal.close(remove=False)
    ledger, replaces = _new_ledger(plan, path), path.exists()

    def begin(session: Session, outcome: Outcome) -> None:
        journal.cut(0)
        journal.note_about({**ledger.about, "replaces": replaces})
        if not replaces:  # a file that is to be replaced stays until there is something to replace it with
            store.write(path, ledger, create_result(ledger, outcome, path))
        work(session, outcome)

    return execute_run(
        Session(plan, ledger, journal, progress), path, begin, discard=(lambda: None) if replaces else path.unlink
    )


def execute_run(
    session: Session,
    output: Path | None,
    work: Work,
    saved_result: Result | None = None,
    discard: Callable[[], None] | None = None,
) -> Result:
    """Do the work, and save what there is however it ends.

    The sets of `saved_result` are kept if the work ends without new ones. `discard` undoes a new run without results.
    """
    plan, ledger, journal, outcome = session.plan, session.ledger, session.journal, Outcome()
    stopped: BaseException | None = None
    with session.interrupts:
        try:
            # One thread: it is as quick at these sizes, and results must not depend on the cores that are free.
            with session, plan.locating(), threadpool_limits(1) if plan.config.backward else nullcontext():
                work(session, outcome)
            outcome.status = "done" if outcome.status == "running" else outcome.status
        except Waiting:
            outcome.status = "waiting"
        except BaseException as error:
            interrupted = isinstance(error, KeyboardInterrupt) or session.interrupts.requested
            outcome.status, stopped = "interrupted" if interrupted else "failed", error
            outcome.notes += [str(error).partition("\n")[0]] if isinstance(error, ReachlearnError) else []
        with session.interrupts.held():
            _ = session.elapsed
            result = create_result(ledger, outcome, output, saved_result)
            if outcome.status in FINISHED:
                result.summary["unmet"] = plan.requirements.unmet(result.summary)
            if output and journal:
                worthless = stopped and not any(
                    (batch.answers.labels != UNKNOWN).any() for batch in ledger.batches.values()
                )
                _save(output, ledger, result, journal, discard if worthless and outcome.status == "failed" else None)
    if outcome.status == "interrupted":
        raise Interrupted(result) from None
    if isinstance(stopped, OSError):
        cure = f". The answers are safe; when that is mended, run: reachlearn resume {output}"
        raise RunError(f"the run cannot go on: {stopped}{cure if output and output.exists() else ''}")
    if stopped:
        raise stopped
    return result


def _save(output: Path, ledger: Ledger, result: Result, journal: Journal, discard: Callable[[], None] | None) -> None:
    try:
        if discard is None:
            store.write(output, ledger, result)
        elif output.exists():
            discard()
    except OSError as error:
        journal.close(remove=False)
        raise RunError(
            f"cannot write {output}: {error.strerror}. The answers are safe in {journal.path.name}; "
            f"when that is mended, run: reachlearn resume {output}"
        ) from None
    journal.close(remove=True)
