# Backward: the domain of attraction of the reversed Van der Pol oscillator, from equations.
system:
  states: [x1, x2]
  parameters: {mu: 1}
  derivative:
    x1: -x2
    x2: x1 + mu * (x1^2 - 1) * x2
backward:
  domain: {x1: [-3, 3], x2: [-3, 3]}
  time: 30
  target: norm(x1, x2) <= 0.1
  constraints:
    - max(abs(x1), abs(x2)) <= 10
budget: 400
