# Backward: an NMPC's small feasible set. Example A of Chakrabarty et al. (2020), with their method.
# For the default method: --set selection=boundary --set estimator=auto
system: pin
backward:
  domain: {x1: [-4, 4], x2: [-4, 4]}
  steps: 8
  target: 13.675*x1^2 - 0.298*x1*x2 + 16.41*x2^2 <= 0.5   # invariant under the LQR law
  constraints:
    - abs(x1) <= 4
    - abs(x2) <= 4
oracle: nmpc
selection: {name: submodular, initial: 105, batch: 100, pool: 5000}
estimator: svm
budget: 1105
guarantee: none
evaluation:
  grid: 300
  domain: {x1: [-0.75, 0.75], x2: [-0.75, 0.75]}
require: [auc >= 0.957]
