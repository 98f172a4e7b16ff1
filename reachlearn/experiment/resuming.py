"""Opening a stored run, and continuing or extending it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reachlearn.config import document
from reachlearn.config.files import Files
from reachlearn.errors import InputError
from reachlearn.experiment import running
from reachlearn.experiment.budget import plan_check
from reachlearn.experiment.outcome import Outcome
from reachlearn.experiment.plan import Plan, Source, prepare
from reachlearn.experiment.session import Progress, Session
from reachlearn.results import store
from reachlearn.results.journal import Journal, journal_path, replay, starts_run
from reachlearn.results.ledger import CHECK, GIVEN, SAMPLES, Ledger
from reachlearn.results.result import Result


@dataclass(frozen=True)
class StoredRun:
    ledger: Ledger  # with the journal's records
    journal_length: int  # bytes up to the end of the last whole record
    saved_result: Result | None  # what the result file itself holds of this run


def read_run(path: Path) -> StoredRun:
    """Read a result file and its journal. A journal that holds the whole run replaces a damaged file."""
    saved_ledger = None
    try:
        if path.exists():
            saved_ledger = store.read_ledger(path)
    except store.DamagedFileError:
        if not starts_run(path):
            raise
    ledger, length = replay(path, saved_ledger)
    if ledger is None:
        raise InputError(f"there is no result file {path}")
    ledger.recall_retries()
    return StoredRun(ledger, length, store.read_result(path) if ledger is saved_ledger else None)


def load(path: Path) -> Result:
    """The stored result; or, while a journal holds newer answers, the state of that run."""
    if journal_path(path).exists() and (run := read_run(path)).journal_length:
        outcome = Outcome(notes=["This run is under way, or was killed; if so, resume it."])
        return running.create_result(run.ledger, outcome, path, run.saved_result)
    return store.read_result(path)


def _check_extension(plan: Plan, ledger: Ledger) -> None:
    """An extension voids the last check, so it must pay for one that is as good."""
    spent = sum(len(batch) for batch in ledger.of(SAMPLES) if batch.role != GIVEN)
    check, earlier = plan_check(plan.config, plan.budget, spent), list(ledger.of(SAMPLES, CHECK))
    if check and earlier and not plan.config.guarantee.risk and check.samples < len(earlier[-1]):
        raise InputError(
            f"a budget of {plan.budget:,} would replace the check of {len(earlier[-1]):,} samples by one of "
            f"{check.samples:,}, and weaken the guarantee; extend it to {spent + len(earlier[-1]):,} or more"
        )


def _locate_files(candidates: list[Files], metadata: dict[str, Any]) -> Files:
    """Return the first candidate that has all of the run's files unchanged, or raise the first candidate's error."""
    errors = []
    for files in candidates:
        try:
            files.check_unchanged(metadata["files"], metadata["config"])
        except InputError as error:
            errors.append(error)
        else:
            return files
    raise InputError(f"{errors[0]}. If the config has moved with its files, name it with --config")


def _restore_plan(path: Path, metadata: dict[str, Any], changes: dict[str, Any], source: Source | Plan | None) -> Plan:
    """Return the run's plan with `changes`, from the stored config or from a `source` that must agree with it."""
    config = metadata["config"]
    if source is None:
        # The config's directory may have moved with the result, or its files to the result's side.
        result_directory = path.resolve().parent
        recorded = (result_directory / metadata["folder"]).resolve()
        directories = dict.fromkeys([recorded, result_directory, result_directory / recorded.name, Path.cwd()])
        files = _locate_files(list(map(Files, directories)), metadata)
        return Plan(document.from_python(config | changes), files, str(path))
    overrides = {"budget": config["budget"], "workers": config["workers"]} | changes
    plan = source if isinstance(source, Plan) else prepare(source, overrides)
    plan.config.located.check_unchanged(metadata["files"], config)
    current = running.stored_config(plan)
    if keys := [key for key in current | config if key not in changes and current.get(key) != config.get(key)]:
        raise InputError(f"'{keys[0]}' differs from the config that the run began with")
    return plan


def reopen_run(
    path: Path, changes: dict[str, Any], source: Source | Plan | None, progress: Progress | None
) -> tuple[Session, Result | None]:
    """Lock a stored run, and return a session that continues it, with the result that was saved last."""
    if not path.exists() and not journal_path(path).exists():
        raise InputError(f"there is no result file {path}")
    journal = Journal(path)
    try:
        run = read_run(path)
        metadata, budget = run.ledger.about, run.ledger.about["config"]["budget"]
        if changes.get("budget", budget) < budget:
            raise InputError(f"the budget is {budget} already, and can only grow")
        plan = _restore_plan(path, metadata, changes, source)
        if plan.budget != budget:
            with plan.locating():
                _check_extension(plan, run.ledger)
        metadata["config"] = running.stored_config(plan)
        metadata["folder"] = os.path.relpath(plan.config.located.folder.resolve(), path.resolve().parent)
        metadata.pop("replaces", None)  # it marks the record that starts a run
        journal.cut(run.journal_length)
        journal.note_about(metadata)
    except BaseException:
        journal.close(remove=False)
        raise
    return Session(plan, run.ledger, journal, progress), run.saved_result


def resume(
    path: Path,
    budget: int | None = None,
    retry: bool = False,
    workers: int | str | None = None,
    source: Source | Plan | None = None,
    progress: Progress | None = None,
    work: running.Work = running.answer_question,
) -> Result:
    if path.exists() and not journal_path(path).exists():
        result = store.read_result(path)
        if result.summary["status"] in running.FINISHED and budget in (None, result.config["budget"]) and not retry:
            return result
    changes = {key: value for key, value in (("budget", budget), ("workers", workers)) if value is not None}
    session, saved_result = reopen_run(path, changes, source, progress)

    def continue_run(session: Session, outcome: Outcome) -> None:
        if retry:
            assert session.journal
            with session.interrupts.delayed():
                session.ledger.reopen_unknowns()
                store.write(path, session.ledger, running.create_result(session.ledger, outcome, path, saved_result))
                session.journal.cut(0)
                session.journal.note_about(session.ledger.about)
        work(session, outcome)

    return running.execute_run(session, path, continue_run, saved_result)
