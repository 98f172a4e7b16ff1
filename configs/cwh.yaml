# Forward: spacecraft docking under Gaussian noise. Figure 1 of Thorpe et al. (2021), with their method.
# For sets with a guarantee: --set estimator=auto --set budget=3000 --set guarantee.risk=0.01
system: cwh
forward:
  initial: {x: -0.75, y: -0.75, vx: 0, vy: 0}
  steps: 4
  constraints:
    - step >= 4 or (abs(x) <= -y and y >= -1)   # the line of sight, until the last step
  target: abs(x) <= 0.1 and -0.1 <= y <= 0 and abs(vx) <= 0.01 and abs(vy) <= 0.01
estimator: {name: kernel, sigma: 0.1}
budget: 100
guarantee: none
