"""Run the closed loop and see. Forward questions draw their runs through this too."""

from typing import Any

from reachlearn.answers import Answers, Request
from reachlearn.errors import InputError
from reachlearn.oracles.base import Oracle


class Simulation(Oracle):
    closed_loop = True

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        settings = self.system.settings
        self.isolated, self.user_functions = self.system.isolated, self.system.user_functions
        self.closed_loop = settings.network is None
        self.needs_conditions()
        if settings.free_inputs:
            message = f"the input '{settings.free_inputs[0]}' has no controller, so the system cannot be simulated"
            raise InputError(message, ("system", "inputs"))

    def ask(self, request: Request) -> Answers:
        return self.system.run(request)

    def chunk(self, detail: bool) -> int:
        return self.system.chunk

    def warm_up(self) -> None:
        self.system.warm_up()

    @property
    def timeout(self) -> float | None:
        return self.options.timeout or self.system.settings.timeout
