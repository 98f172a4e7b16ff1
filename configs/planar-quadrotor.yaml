# Backward: from where a planar quadrotor recovers to hover between two walls and above the floor (6-D).
system: planar-quadrotor
backward:
  domain: {x: [-2, 2], z: [-1, 1], theta: [-3, 3], vx: [-7, 7], vz: [-7, 7], omega: [-10, 10]}
  time: 6
  target: norm(x, z, theta, vx, vz, omega) <= 0.05
  constraints:
    - abs(x) <= 2
    - z >= -1
budget: 1000
guarantee: {risk: 0.01}
