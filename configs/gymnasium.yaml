# Backward: from where does a Python policy keep Gymnasium's CartPole up? Needs the gymnasium extra.
system:
  gymnasium: CartPole-v1
  states: [position, velocity, angle, spin]   # your names for the environment's own state
  controller: {python: balance.py:push}
backward:
  domain: {position: 0, velocity: 0, angle: [-0.2, 0.2], spin: [-3, 3]}
  steps: 100
  constraints:
    - not terminated
estimator: gp
budget: 150
