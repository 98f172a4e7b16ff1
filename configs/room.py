"""A heated room, in hours, kW and °C. `pythonfmu build -f room.py` makes Room.fmu of it."""

import math

from pythonfmu import Fmi2Causality, Fmi2Slave, Fmi2Variability, Real

LOSS = 0.1  # per hour


class Room(Fmi2Slave):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.initial_temperature = self.temperature = 20.0
        self.outside = self.power = 0.0
        for name in ("initial_temperature", "outside"):
            self.register_variable(Real(name, causality=Fmi2Causality.parameter, variability=Fmi2Variability.fixed))
        self.register_variable(Real("power", causality=Fmi2Causality.input))
        self.register_variable(Real("temperature", causality=Fmi2Causality.output))

    def exit_initialization_mode(self):
        self.temperature = self.initial_temperature

    def do_step(self, current_time, step_size):
        settled = self.outside + self.power / LOSS
        self.temperature = settled + (self.temperature - settled) * math.exp(-LOSS * step_size)
        return True
