# Backward: an external program as the simulator. From where does a car stop short of a wall?
system:
  states: [distance, speed]
  parameters: {braking: 6}
  # A list, never a shell line. The program prints one row per step, the initial state first.
  command: [awk, -f, brake.awk, "{distance}", "{speed}", "{braking}", "{period}", "{steps}"]
  period: 0.25
  timeout: 10
backward:
  domain: {distance: [0, 80], speed: [0, 30]}
  time: 6
  constraints:
    - distance >= 0
estimator: gp
budget: 150
