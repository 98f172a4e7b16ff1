# Translational oscillations with a rotational actuator, under a network that imitates a saturated LQR.
states: [x1, x2, x3, x4]
inputs: {u: null}
period: 0.1
derivative:
  x1: x2
  x2: -x1 + 0.1 * sin(x3)
  x3: x4
  x4: u
controller: {network: tora.onnx}
