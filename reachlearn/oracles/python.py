"""A Python function as the oracle."""

from typing import Any, Literal

import numpy as np

from reachlearn.answers import INSIDE, OUTSIDE, UNKNOWN, Answers, Request
from reachlearn.config.fields import Code
from reachlearn.errors import RunError
from reachlearn.oracles.base import Oracle, OracleOptions, from_margin
from reachlearn.systems.user_code import UserFunction, shaped


class PythonOptions(OracleOptions):
    python: Code
    batch: bool = False
    returns: Literal["bool", "margin"] = "bool"


class PythonOracle(Oracle):
    Options = PythonOptions
    isolated = True

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.function = UserFunction(self.options.python, self.config.located, self.path, ("x", "p", "rng"))
        self.user_functions = [self.function]

    def chunk(self, detail: bool) -> int:
        return 1 if not self.options.batch else 256 if detail else 4096

    def warm_up(self) -> None:
        self.function.load()

    def ask(self, request: Request) -> Answers:
        assert self.config.backward
        domain = self.config.backward.domain
        x = request.points if self.options.batch else request.points[0]
        result = self.function(
            x=x.copy,
            p=lambda: {name: low for name, (low, _) in domain.items()} | dict(zip(self.names, x.T.copy())),
            rng=lambda: request.rngs[0],
        )
        values = shaped(result, (len(request),), self.function.name)
        if self.options.returns == "margin":
            if np.asarray(result).dtype == bool:  # False would read as a margin of zero, which is inside
                raise RunError(f"{self.function.name} returned a bool, not a number; drop 'returns: margin'")
            return Answers.join([from_margin(value) for value in values])
        if len(odd := values[~np.isin(values, (1, 0, -1)) & ~np.isnan(values)]):
            raise RunError(f"{self.function.name} returned {odd[0]:g}, not a bool; for a number, set 'returns: margin'")
        answers = Answers.unknown(len(request))
        answers.labels[:] = np.where(np.isnan(values), UNKNOWN, np.where(values == 1, INSIDE, OUTSIDE))
        answers.reasons[np.isnan(values)] = f"{self.function.name} returned NaN"
        return answers
