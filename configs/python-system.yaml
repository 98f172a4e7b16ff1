# Forward: a pendulum whose dynamics and controller are Python functions.
system:
  states: [angle, speed]
  inputs: {torque: [-8, 8]}
  parameters: {friction: [0.1, 0.3]}   # drawn once for each run
  derivative: pendulum.py:derivative
  controller: {python: pendulum.py:control}
  batch: true                          # both get one row per run, which is far quicker
  period: 0.1
forward:
  initial: {angle: [-0.4, 0.4], speed: [-0.5, 0.5]}
  time: 2
  constraints:
    - abs(angle) <= 0.6
budget: 600
