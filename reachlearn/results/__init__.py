"""The record of a run: its answers, the journal that they go to, and the HDF5 file."""
