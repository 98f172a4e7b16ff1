# Clohessy-Wiltshire-Hill: a spacecraft's motion relative to another in circular orbit, in km and km/s.
# The input sequence docks from (-0.75, -0.75) at rest, with probability 0.905 under this noise.
states: [x, y, vx, vy]
inputs: {Fx: [-0.1, 0.1], Fy: [-0.1, 0.1]}
parameters: {omega: 1.236744e-3, m: 300}
period: 20
define:
  turn: omega * period
  s: sin(turn)
  c: 2 * sin(turn / 2)^2   # 1 - cos(turn), without the cancellation
  ax: Fx / (m * omega)
  ay: Fy / (m * omega)
next:   # the exact solution over one period, with the force held
  x: (1 + 3*c) * x + (s*vx + 2*c*vy + c*ax + 2*(turn - s)*ay) / omega
  y: 6*(s - turn) * x + y + (-2*c*vx + (4*s - 3*turn)*vy - 2*(turn - s)*ax + (4*c - 1.5*turn^2)*ay) / omega
  vx: 3*omega*s*x + (1 - c)*vx + 2*s*vy + s*ax + 2*c*ay
  vy: -6*omega*c*x - 2*s*vx + (1 - 4*c)*vy - 2*c*ax + (4*s - 3*turn)*ay
controller:
  sequence:
    - [0.1, 0.062729]
    - [0.090887, 0.1]
    - [0.009602, 0.098919]
    - [-0.1, -0.1]
noise:
  x: {normal: {std: sqrt(1e-4)}}
  y: {normal: {std: sqrt(1e-4)}}
  vx: {normal: {std: sqrt(5e-8)}}
  vy: {normal: {std: sqrt(5e-8)}}
