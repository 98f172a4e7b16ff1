# Forward: a 12-D quadrotor under a neural controller. Figure 3a of Thorpe et al. (2021), with their method.
# For sets with a guarantee: --set estimator=auto --set budget=3000 --set guarantee.risk=0.01
system: quadrotor
forward:
  initial:
    x: [-0.0225, 0.0275]
    y: [0.3089, 0.3589]
    z: [0.2086, 0.2586]
    vx: [0.1407, 0.1907]
    vy: [0.6676, 0.7176]
    vz: [0.3038, 0.3538]
    phi: [0.0138, 0.0638]
    theta: [-0.011, 0.039]
    psi: [0.0093, 0.0593]
    p: [-0.0366, 0.0134]
    q: [-0.0002, 0.0498]
    r: [-0.0002, 0.0498]
  steps: 50
estimator: {name: kernel, sigma: 0.1}
budget: 50
guarantee: none
