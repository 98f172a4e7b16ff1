# Forward: a feed-forward network as the system. What does the TORA's controller ask for on a box of states?
system:
  network: builtin:tora.onnx   # or the path of your own ONNX file
  outputs: [u]
forward:
  initial: {x1: [0.6, 0.7], x2: [-0.7, -0.6], x3: [-0.4, -0.3], x4: [0.5, 0.6]}   # its inputs, in order
  target: abs(u) <= 2
  search: true   # a fifth of the runs look for the worst case
