# Forward: the TORA under a neural controller. Figure 2a of Thorpe et al. (2021), with their method.
# For sets with a guarantee: --set estimator=auto --set budget=3000 --set guarantee.risk=0.01
system: tora
forward:
  initial: {x1: [0.6, 0.7], x2: [-0.7, -0.6], x3: [-0.4, -0.3], x4: [0.5, 0.6]}
  steps: 200
  constraints:
    - max(abs(x1), abs(x2), abs(x3), abs(x4)) <= 2
estimator: {name: kernel, sigma: 0.1}
budget: 50
guarantee: none
