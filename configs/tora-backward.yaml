# Backward: from where the TORA's neural controller keeps every state within 2 for 20 s (4-D).
system: tora
backward:
  domain: {x1: [-2, 2], x2: [-2, 2], x3: [-2, 2], x4: [-2, 2]}
  steps: 200
  constraints:
    - max(abs(x1), abs(x2), abs(x3), abs(x4)) <= 2
budget: 1000
guarantee: {risk: 0.01}
