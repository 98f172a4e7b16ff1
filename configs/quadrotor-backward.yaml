# Backward: from which positions and speeds the level quadrotor returns to hover without leaving its room (6-D).
system: quadrotor
backward:
  domain:
    x: [-1.5, 1.5]
    y: [-1.5, 1.5]
    z: [-1, 1]
    vx: [-2, 2]
    vy: [-2, 2]
    vz: [-2.5, 2.5]
    phi: 0
    theta: 0
    psi: 0
    p: 0
    q: 0
    r: 0
  steps: 80
  constraints:
    - abs(x) <= 1.5 and abs(y) <= 1.5 and abs(z) <= 1
  target: norm(x, y, z) <= 0.1
budget: 1000
guarantee: {risk: 0.01}
