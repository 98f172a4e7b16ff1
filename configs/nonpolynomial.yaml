# Backward: a 3-D non-polynomial system. Example C of Chakrabarty et al. (2020), with their method.
system: nonpolynomial
backward:
  domain: {x1: [-1, 1], x2: [-1, 1], x3: [-1, 1]}
  time: 100
  target: norm(x1, x2, x3) <= 0.001
  constraints:
    - max(abs(x1), abs(x2), abs(x3)) <= 1
selection: {name: submodular, initial: 500, batch: 100, pool: 2e4}
estimator: {name: mlp, inner: level}
budget: 2500
guarantee: none
evaluation: {samples: 1e5}
