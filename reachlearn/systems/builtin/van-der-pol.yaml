# The Van der Pol oscillator with time reversed: its limit cycle bounds the origin's domain of attraction.
states: [x1, x2]
parameters: {mu: 1}
derivative:
  x1: -x2
  x2: x1 + mu * (x1^2 - 1) * x2
