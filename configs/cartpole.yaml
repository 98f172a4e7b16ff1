# Backward: from where a saturated controller balances a cart-pole without leaving the track (4-D).
system: cartpole
backward:
  domain: {p: [-1.5, 1.5], v: [-5, 5], theta: [-1, 1], omega: [-5, 5]}
  time: 10
  target: norm(p, v, theta, omega) <= 0.05
  constraints: abs(p) <= 1.5
budget: 1000
guarantee: {risk: 0.01}
