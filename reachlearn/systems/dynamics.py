"""Systems given by `next` or `derivative`: equations in the config, or a Python function."""

from typing import Any

from reachlearn.arrays import Array
from reachlearn.config import Config
from reachlearn.expressions import Program
from reachlearn.systems.stepping import Runs, SteppedSystem
from reachlearn.systems.user_code import StepFunction


class DynamicalSystem(SteppedSystem):
    def __init__(self, config: Config) -> None:
        assert config.system
        source = config.system.source
        self._text = getattr(config.system, source)
        self._function = None
        super().__init__(config)
        if not isinstance(self._text, dict):
            self._function = StepFunction(self._text, self, ("system", source), len(self.states), self.settings.batch)
            self.isolated = True
        self._program = Program(self.equations or [])

    @property
    def equations(self) -> list[Any] | None:
        """One parsed expression per state, or None for a Python function."""
        if not isinstance(self._text, dict):
            return None
        return [self.parse(self._text[state], ("system", self.settings.source, state)) for state in self.states]

    def warm_up(self) -> None:
        super().warm_up()
        if self._function:
            self._function.load()

    def right_side(self, runs: Runs, rows: Array, values: dict[str, Any]) -> Array:
        if self._function:
            return self._function.over(runs, rows, values, SteppedSystem.observation(self, runs, rows, values))
        return self._program.stacked(values, rows.shape)
