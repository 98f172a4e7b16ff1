"""Variants of one config, each over several seeds, scored on a shared reference."""

import hashlib
import itertools
import json
import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from reachlearn import limits
from reachlearn.config import document
from reachlearn.config.contents import digest
from reachlearn.config.overrides import Overrides
from reachlearn.errors import InputError, RunError
from reachlearn.executor import Failure, Job, open_executor
from reachlearn.executor.pickling import find_callables, find_project_modules
from reachlearn.experiment import evaluation, resuming, running
from reachlearn.experiment.jobs import PlanRecipe
from reachlearn.experiment.plan import Plan, Source, prepare
from reachlearn.experiment.session import Progress, Session
from reachlearn.files import choose_output
from reachlearn.oracles.manual import Manual
from reachlearn.results import store
from reachlearn.results.journal import journal_path
from reachlearn.results.ledger import REFERENCE, Batch
from reachlearn.results.result import STATISTICS
from reachlearn.systems.user_state import capture_state

COLUMNS = {
    "backward": (
        "auc",
        "set_error",
        "volume",
        "inner_volume",
        "risk",
        "calls",
        "weak_calls",
        "selection_seconds",
        "fit_seconds",
    ),
    "forward": ("volume", "risk", "miss_rate", "calls", "fit_seconds"),
}
_FREE_REFERENCE = {"evaluation": {"samples": 20_000}}


def _name_value(value: object, alternatives: Sequence[object]) -> str:
    """Return a varied value as text. Callables that share a name, as lambdas do, are numbered."""
    if not callable(value):
        return str(value)
    name = getattr(value, "__name__", type(value).__name__)
    namesakes = [other for other in alternatives if getattr(other, "__name__", type(other).__name__) == name]
    return name if len(namesakes) == 1 else f"{name} {namesakes.index(value) + 1}"


def _variants(base: Plan, vary: Mapping[str, Sequence[Any]]) -> dict[str, list[Overrides]]:
    listed: list[tuple[str, Overrides]] = []
    written = base.data.get("compare") or []
    entries = written.items() if isinstance(written, dict) else [(entry.get("name"), entry) for entry in written]
    for index, (name, entry) in enumerate(entries):
        changes = document.from_python(entry or {})
        changes.pop("name", None)
        listed.append((str(name or ", ".join(f"{key}={value}" for key, value in changes.items()) or index), changes))
    variants: dict[str, list[Overrides]] = {}
    for (name, changes), *values in itertools.product(listed or [("", {})], *vary.values()):
        value_names = {key: _name_value(value, vary[key]) for key, value in zip(vary, values)}
        texts = [
            f"{key}={text}" if len(vary) > 1 or name or not text[:1].isalpha() else text
            for key, text in value_names.items()
        ]
        label = ", ".join(filter(None, [name, *texts])) or "as written"
        if label in variants:
            raise InputError(f"two variants are both called '{label}'")
        varied = [[f"{key}={value}"] if isinstance(value, str) else {key: value} for key, value in zip(vary, values)]
        variants[label] = [changes, *varied]
    return variants


class _Fingerprints:
    """Names for the files of a comparison's runs, equal only where the configs and their callables are."""

    def __init__(self) -> None:
        self._callables: list[object] = []
        self._digests: list[str] = []

    def compute_fingerprint(self, plan: Plan, *keys: str) -> str:
        """Hash the given top-level `keys` of the config; by default, all of it with its files."""
        stored, resolved = running.stored_config(plan), plan.config.resolved()
        chosen = [key for key in keys or stored if key != "workers"]
        parts = [{key: stored.get(key) for key in chosen}, sorted(map(digest, plan.files.values())) * (not keys)]
        identities = [
            self._identify_callable(function) for key in chosen for function in find_callables(resolved.get(key))
        ]
        return hashlib.sha256(json.dumps([*parts, *identities]).encode()).hexdigest()[:16]

    def _identify_callable(self, function: object) -> str:
        """Return its number in order of appearance, with a digest of its code and data as they were first seen."""
        if function not in self._callables:
            self._callables.append(function)
            self._digests.append(
                hashlib.sha256(capture_state(function, find_project_modules().values()).data).hexdigest()
            )
        index = self._callables.index(function)
        return f"{index} {self._digests[index]}"


def _finish(plan: Plan, path: Path, work: running.Work, progress: Progress | None = None) -> None:
    """Run, or go on from where an earlier comparison stopped."""
    if path.exists() or journal_path(path).exists():
        resuming.resume(path, workers=plan.config.workers, source=plan, progress=progress, work=work)
    else:
        running.run(plan, path, progress=progress, work=work)


def _label_reference(session: Session, _: object) -> None:
    evaluation.label_reference(session)


class _Runs(Job):
    def __init__(self, runs: list[tuple[Plan, Path, Batch | None]]) -> None:
        self.runs = [(PlanRecipe(plan), path, reference) for plan, path, reference in runs]

    def __call__(self, index: int) -> None:
        recipe, path, reference = self.runs[index]
        plan = recipe.build_plan()
        try:
            _finish(plan, path, partial(running.answer_question, reference=reference))
        except RunError:
            if not path.exists():  # else it is a variant that learned nothing, which the table shows
                raise


def compare(
    source: Source,
    overrides: Overrides,
    vary: Mapping[str, Sequence[Any]],
    seeds: int,
    output: Path | None,
    force: bool = False,
    progress: Progress | None = None,
    extras: Sequence[Path] = (),
) -> dict[str, Any]:
    """`extras` are the files that the caller will write from the table."""
    base, layers = prepare(source, overrides), [overrides]
    if isinstance(base.oracle, Manual):
        raise InputError("a manual oracle cannot be used in a comparison")
    if base.config.backward and not base.config.evaluation:
        if base.oracle.isolated:
            raise InputError(
                "a comparison needs a reference, which costs oracle calls; add 'evaluation: {samples: 10000}'"
            )
        layers.append(_FREE_REFERENCE)
    if (
        not 1
        <= seeds * np.prod([len(values) for values in vary.values()]) * max(1, len(base.config.compare))
        <= limits.COMPARE_RUNS
    ):
        raise InputError(f"a comparison takes from 1 run up to the limit of {limits.COMPARE_RUNS:,}")
    workers, variants = base.config.workers, _variants(base, vary)
    parallel = isinstance(workers, int) and workers > 1  # whole runs side by side; a cluster gets each run's calls
    plans = {}
    for name, changes in variants.items():
        first = prepare(source, *layers, *changes)
        for seed in range(first.config.seed, first.config.seed + seeds):
            plans[name, seed] = prepare(
                source, *layers, *changes, {"seed": seed, "workers": 1 if parallel else workers}
            )
        if first.config.kind != base.config.kind:
            raise InputError(f"the variant '{name}' asks another kind of question")
    inputs = {file for plan in plans.values() for file in plan.inputs}
    for index, extra in enumerate(extras):
        choose_output(extra, extra, force, needed=[*inputs, *extras[:index]])
    path = choose_output(output, Path(f"{base.stem}-compare.h5"), force, needed=[*inputs, *extras])
    folder = path.with_name(f"{path.name}.runs")
    folder.mkdir(exist_ok=True)
    try:
        references: dict[str, Batch | None] = {}
        runs, fingerprint = [], _Fingerprints().compute_fingerprint
        for (name, _), plan in plans.items():
            key = fingerprint(plan, "system", plan.config.kind, "evaluation") + fingerprint(base)
            if key not in references and plan.config.evaluation:
                # The config's own oracle labels it, unless the variant changes the system that is asked about.
                own = prepare(source, *layers)
                same = key.startswith(fingerprint(own, "system", own.config.kind, "evaluation"))
                labeller = own if same else prepare(source, *layers, *variants[name])
                file = folder / f"reference-{key}.h5"
                _finish(labeller, file, _label_reference, progress)
                references[key] = next(store.read_ledger(file).of(REFERENCE))
            runs.append((plan, folder / f"{fingerprint(plan)}.h5", references.get(key)))
        distinct = {file: index for index, (_, file, _) in enumerate(runs)}
        with open_executor(_Runs(runs), workers if parallel else 0) as executor:
            (progress or (lambda *_: None))("runs", 0, len(distinct))
            for done, (_, outcome) in enumerate(executor.as_completed((index, None) for index in distinct.values()), 1):
                if isinstance(outcome, Failure):
                    raise RunError(outcome.reason)
                (progress or (lambda *_: None))("runs", done, len(distinct))
        table = _gather(
            path,
            base.config.kind,
            {key: file for key, (_, file, _) in zip(plans, runs)},
            sorted(folder / f"reference-{key}.h5" for key in references),
            {name: plan.config.require for (name, _), plan in plans.items()},
        )
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"the answers so far are in {folder}; the same command goes on from them") from None
    finally:
        if not any(folder.iterdir()):
            folder.rmdir()
    for file in {*distinct, *(folder / f"reference-{key}.h5" for key in references)}:
        file.unlink()
    if not any(folder.iterdir()):
        shutil.rmtree(folder)
    return table


def _gather(
    path: Path,
    question: str,
    files: dict[tuple[str, int], Path],
    references: list[Path],
    requirements: dict[str, list[str]],
) -> dict[str, Any]:
    rows: dict[str, dict[str, Any]] = {}
    with store.replacing(path, "comparison") as target:
        groups = {f"runs/{index}": file for index, file in enumerate(files.values())}
        for group, file in (groups | {f"references/{index}": file for index, file in enumerate(references)}).items():
            with store.opened(file) as source:
                source.copy(source["/"], target, group)
        for group, ((name, seed), file) in zip(groups, files.items()):
            target[group].attrs.update(variant=name, seed=seed)
            rows.setdefault(name, {"name": name, "runs": []})["runs"].append(
                {**store.read_summary(file), "output": group, "seed": seed}
            )
        for row in rows.values():
            row["failed"] = sum(run["status"] not in running.FINISHED for run in row["runs"])
            for column in COLUMNS[question]:
                values = [run[column] for run in row["runs"] if run[column] is not None]
                row[column] = {key: float(getattr(np, key)(values)) for key in STATISTICS} if values else None
        table = {
            "question": question,
            "output": str(path),
            "columns": COLUMNS[question],
            "variants": list(rows.values()),
            "unmet": [
                f"{name}, seed {run['seed']}: {condition}"
                for name, row in rows.items()
                for run in row["runs"]
                for condition in (run["unmet"] if run["status"] in running.FINISHED else requirements[name])
            ],
        }
        target["summary"] = json.dumps(table, indent=1)
    return table
