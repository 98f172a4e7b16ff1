# Example D of Chakrabarty et al. (2020): position and speed, sampled once a second.
states: [x1, x2]
inputs: {u: [-1, 1]}
next:
  x1: x1 + x2 + 0.5 * u
  x2: x2 + u
