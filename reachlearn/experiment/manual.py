"""`ask` and `tell`: the exchange of points and labels with a person."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from reachlearn.answers import Answers
from reachlearn.arrays import Array
from reachlearn.errors import InputError
from reachlearn.experiment.outcome import Outcome
from reachlearn.experiment.resuming import read_run, reopen_run
from reachlearn.experiment.running import answer_question, execute_run
from reachlearn.experiment.session import Progress, Session, Waiting
from reachlearn.results.ledger import SAMPLES, Ledger
from reachlearn.results.result import Result

_COORDINATE_TOLERANCE = 0.01  # of a range's width, since a spreadsheet saves numbers as it shows them

type Coordinates = Mapping[str, Mapping[int, float]]  # by column name, then by id


def get_pending_points(path: Path) -> tuple[list[str], dict[int, Array]]:
    """Return the names of a point's columns, and the points that wait for a label, by id."""
    ledger = read_run(path).ledger
    batches = [batch for batch in ledger.pending() if batch.table == SAMPLES]
    points = {batch.start + int(row): batch.points[row] for batch in batches for row in np.flatnonzero(~batch.answered)}
    return ledger.about["names"], points


def _validate_labels(path: Path, ledger: Ledger, labels: Mapping[int, int], coordinates: Coordinates) -> None:
    config = ledger.about["config"]
    oracle = config.get("oracle", {})
    strong = oracle.get("strong", oracle)
    if (strong.get("name") if isinstance(strong, dict) else strong) != "manual":
        raise InputError(f"the oracle of {path} is not manual, so it takes no answers")
    for index in labels:
        if not isinstance(index, int | np.integer) or not 0 <= index < ledger.size(SAMPLES):
            raise InputError(f"no point has the id {index}; 'reachlearn ask' lists them. Nothing was stored")
    points = np.vstack([batch.points for batch in ledger.of(SAMPLES)])
    for name, values in coordinates.items():
        low, high = config["backward"]["domain"][name]
        for index, value in values.items():
            expected = points[index, ledger.about["names"].index(name)]
            if abs(value - expected) > _COORDINATE_TOLERANCE * (high - low) and value not in (
                round(expected, digits) for digits in range(3)
            ):
                raise InputError(
                    f"the point with id {index} has {name} = {expected:.6g} in {path}, not {value:.6g}; "
                    "these answers belong to another run, or their rows are mixed up. Nothing was stored"
                )


def tell(
    path: Path, labels: Mapping[int, int], coordinates: Coordinates | None = None, progress: Progress | None = None
) -> Result:
    """Store labels by id, in place of any earlier ones, and go on until more are needed.

    `coordinates` are those that came with the labels, and must match the stored points.
    """
    ledger = read_run(path).ledger
    _validate_labels(path, ledger, labels, coordinates or {})
    has_correction = any(
        batch.answered[index - batch.start] and batch.answers.labels[index - batch.start] != label
        for batch in ledger.of(SAMPLES)
        for index, label in labels.items()
        if batch.start <= index < batch.start + len(batch)
    )

    def continue_run(session: Session, outcome: Outcome) -> None:
        for batch in list(session.ledger.of(SAMPLES)):
            if indexes := [index for index in labels if batch.start <= index < batch.start + len(batch)]:
                answers = Answers.unknown(len(indexes), "as told")
                answers.labels[:] = [labels[index] for index in indexes]
                session.store(batch, np.array(indexes) - batch.start, answers)
        if session.ledger.pending() and session.ledger.pending()[0].table == SAMPLES:
            raise Waiting
        answer_question(session, outcome)

    session, saved_result = reopen_run(path, {}, None, progress)
    # The saved guarantee may rest on a label that is now corrected.
    return execute_run(session, path, continue_run, None if has_correction else saved_result)
