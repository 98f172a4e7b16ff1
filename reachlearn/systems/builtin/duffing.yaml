# The forced Duffing oscillator, in its chaotic regime.
states: [x, y]
parameters: {damping: 0.05, force: 0.4, frequency: 1.3}
derivative:
  x: y
  y: -damping * y + x - x^3 + force * cos(frequency * t)
