# Backward: from where some bounded thrust docks the spacecraft within its line of sight (4-D, linear MPC).
system: {name: cwh, noise: none}
backward:
  domain: {x: [-1, 1], y: [-1, 0], vx: [-0.02, 0.02], vy: [-0.02, 0.02]}
  steps: 4
  constraints:
    - step >= 4 or abs(x) <= -y   # the line of sight, until the last step
  target: abs(x) <= 0.1 and -0.1 <= y <= 0 and abs(vx) <= 0.01 and abs(vy) <= 0.01
oracle: nmpc
budget: 1000
guarantee: {risk: 0.01}
