# A pole on a cart, balanced by a linear law whose force saturates.
states: [p, v, theta, omega]
inputs: {u: [-10, 10]}
parameters: {cart: 1, pole: 0.2, length: 0.5, g: 9.81}
define:
  a: (u + pole * sin(theta) * (length * omega^2 - g * cos(theta))) / (cart + pole * sin(theta)^2)
derivative:
  p: v
  v: a
  theta: omega
  omega: (g * sin(theta) - a * cos(theta)) / length
controller:
  u: 3.162*p + 4.302*v + 38.933*theta + 8.364*omega
