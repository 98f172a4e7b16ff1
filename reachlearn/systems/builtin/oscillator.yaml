# Example B of Chakrabarty et al. (2020). Their policy is not published; this one is a saturated cubic.
states: [x1, x2]
inputs: {u: [-0.5, 0.5]}
define:
  growth: 1 - x1^2 - x2^2
  cubic: 33.674*x1^3 + 176.79*x1^2*x2 + 275.481*x1*x2^2 + 172.452*x2^3
derivative:
  x1: growth * x1 + x2
  x2: growth * x2 - x1 + u
controller:
  u: -0.5 * tanh(8.942*x1 + 7.666*x2 + cubic)
