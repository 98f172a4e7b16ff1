# Backward: the domain of attraction of a saturated policy. Example B of Chakrabarty et al. (2020), with their method.
system: oscillator
backward:
  domain: {x1: [-1, 1], x2: [-1, 1]}
  time: 30
  target: norm(x1, x2) <= 0.01
selection: {name: submodular, initial: 40, batch: 20, pool: 5000}
estimator: {name: svm, kernel: polynomial, inner: cost}
budget: 140
guarantee: none
evaluation: {grid: 150}
