# Example C of Chakrabarty et al. (2020), under output feedback.
states: [x1, x2, x3]
inputs: {u1: null, u2: null}
define:
  y1: x1 - x2
  y2: x2 - x3
derivative:
  x1: x2 + x3^2
  x2: x3 - x1^2 - x1 * sin(x1) + u1
  x3: -x1 - 2*x2 - x3 + x2^3 + 0.1 * log(abs((1 + x3) / (1 - x3))) + u2
controller:
  u1: -0.34*y1 - 0.76*y2 + 0.99*y1^2 + 0.16*y1*y2 - 0.80*y2^2
  u2: 0.05*y1 + 0.81*y2 - 0.48*y1^2 + 0.95*y1*y2 - 0.92*y2^2
