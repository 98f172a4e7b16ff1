# A Crazyflie at small angles, with inner attitude loops, under a network that imitates a saturated LQR.
# u1 is the thrust; u2, u3 and u4 are the attitudes asked for.
states: [x, y, z, vx, vy, vz, phi, theta, psi, p, q, r]
inputs: {u1: null, u2: null, u3: null, u4: null}
parameters: {m: 0.033, g: 9.81}
period: 0.1
derivative:
  x: vx
  y: vy
  z: vz
  vx: theta * u1 / m
  vy: -phi * u1 / m
  vz: u1 / m - g
  phi: p
  theta: q
  psi: r
  p: 2.79 / 1.395 * (u2 - phi - p)
  q: 2.8 / 1.436 * (u3 - theta - q)
  r: 4.35 / 2.173 * (u4 - psi - r)
controller: {network: quadrotor.onnx}
