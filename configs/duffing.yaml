# Forward: where the chaotic Duffing oscillator is after 100 s. The set is far from convex, and has holes.
system: duffing
forward:
  initial: {x: [0.95, 1.05], y: [-0.05, 0.05]}
  time: 100
  at: last
budget: 3000
guarantee: {risk: 0.05, confidence: 1 - 1e-9}
