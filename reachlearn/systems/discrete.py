"""Discrete time: the state after a step is a function of the state before it."""

from reachlearn.arrays import Array
from reachlearn.config import Config
from reachlearn.systems.dynamics import DynamicalSystem
from reachlearn.systems.stepping import Runs


class Discrete(DynamicalSystem):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.keeps_state |= self._function is not None and not self.settings.batch

    def advance(self, runs: Runs, rows: Array) -> None:
        runs.x[:, rows] = self.right_side(runs, rows, runs.now(rows, clipped=True))
