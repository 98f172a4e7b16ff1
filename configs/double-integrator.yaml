# Backward: a linear MPC with a weak and a strong solver. Example D of Chakrabarty et al. (2020), with their method.
system: double-integrator
backward:
  domain: {x1: [-5, 5], x2: [-5, 5]}
  steps: 20
  target: x1 == 0 and x2 == 0
  constraints:
    - abs(x1) <= 5
    - abs(x2) <= 5
oracle:
  weak:
    name: admm
    cost: 0.5 * (x1^2 + x2^2) + u^2
    rho: 0.1
    tolerance: 1e-3
    iterations: 1000
    on_limit: outside
  strong:
    name: active-set
    cost: 0.5 * (x1^2 + x2^2) + u^2
  method: disagreement
selection: {name: submodular, batch: 50, pool: 1e4}
estimator: svm
budget: 1700
guarantee: none
evaluation: {grid: 150}
