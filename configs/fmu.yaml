# Forward: a heated room as an FMU, under a thermostat. Needs the fmu extra, and the FMU built first.
# Build it with: pip install pythonfmu && pythonfmu build -f room.py
system:
  states: [temperature]
  inputs: {power: [0, 3]}
  parameters: {outside: [-5, 5]}
  fmu:
    file: Room.fmu
    start: {temperature: initial_temperature}   # the FMU's parameter that sets this state
  controller: {power: 2 + 0.8 * (20 - temperature)}
  period: 0.25
forward:
  initial: {temperature: [14, 22]}
  time: 5
  target: 18 <= temperature <= 22
budget: 200
