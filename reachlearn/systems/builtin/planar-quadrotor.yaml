# A quadrotor of unit mass in a vertical plane, held at hover by a linear law whose two thrusts saturate.
states: [x, z, theta, vx, vz, omega]
inputs: {u1: [0, 8], u2: [0, 8]}
define:
  lift: 4.905 - 2.236*z - 1.654*vz
  turn: 2.236*x - 6.467*theta + 1.857*vx - 1.071*omega
derivative:
  x: vx
  z: vz
  theta: omega
  vx: -(u1 + u2) * sin(theta)
  vz: (u1 + u2) * cos(theta) - 9.81
  omega: 10 * (u1 - u2)
controller:
  u1: lift + turn
  u2: lift - turn
