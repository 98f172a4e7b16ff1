"""The one loop (propose, ask, store, fit, check), and what drives it."""
