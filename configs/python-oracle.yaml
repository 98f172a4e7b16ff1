# Backward: nothing but a Python function, which says whether a rotor clears its casing.
oracle: {python: rotor.py:clears}
backward:
  domain: {speed: [0, 3000], gap: [1e-4, 5e-3]}
budget: 150
