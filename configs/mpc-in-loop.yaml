# Backward: from where does a nonlinear MPC, solved at every step, bring a pendulum upright?
system:
  states: [angle, speed]
  inputs: {torque: [-4, 4]}
  derivative:
    angle: speed
    speed: 9.81 * sin(angle) - 0.2 * speed + torque
  period: 0.1
  controller:
    nmpc:
      steps: 8
      cost: 10 * angle^2 + speed^2 + 0.01 * torque^2
      terminal_cost: 100 * angle^2 + 10 * speed^2
      constraints:
        - abs(angle) <= 1
backward:
  domain: {angle: [-1, 1], speed: [-4, 4]}
  time: 2.5
  target: norm(angle, speed) <= 0.1
  reach: any
  constraints:
    - abs(angle) <= 1
estimator: gp
budget: 80
