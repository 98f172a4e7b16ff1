# Example A of Chakrabarty et al. (2020): a bilinear system with one bounded input.
states: [x1, x2]
inputs: {u: [-2, 2]}
period: 0.05
next:
  x1: x1 + 0.05 * (-x2 + 0.5 * (1 + x1) * u)
  x2: x2 + 0.05 * (x1 + 0.5 * (1 - 4 * x2) * u)
