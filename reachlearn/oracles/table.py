"""A database of past outcomes, in CSV or SQLite. Only its rows can be asked."""

from typing import Any

import numpy as np
from pydantic import Field

from reachlearn.answers import Answers, Request
from reachlearn.config.document import under
from reachlearn.oracles.base import Oracle, OracleOptions
from reachlearn.tables import read_outcomes


class TableOptions(OracleOptions):
    table: str
    relation: str | None = Field(None, alias="from")


class TableOracle(Oracle):
    """`outcomes` holds the rows in the domain, with the count and cause of the excluded ones."""

    Options = TableOptions

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        assert self.config.backward
        with under(*self.path, "table"):
            file = self.config.located.path(self.options.table)
            self.outcomes = read_outcomes(file, self.config.backward.domain, self.options.relation)
        points, answers = self.outcomes.points, self.outcomes.answers
        # Where rows repeat a point, the least favourable outcome is last in this order, and replaces the others.
        order = np.lexsort((-answers.margins, -answers.labels))
        self.index = {tuple(points[row]): row for row in order}
        self.rows = np.array(sorted(self.index))

    def chunk(self, detail: bool) -> int:
        return 4096

    def ask(self, request: Request) -> Answers:
        rows = np.array([self.index.get(tuple(point), -1) for point in request.points])
        answers = Answers.unknown(len(request), "not a row of the table")
        answers.put(rows >= 0, self.outcomes.answers.take(rows[rows >= 0]))
        return answers
