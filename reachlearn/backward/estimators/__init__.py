"""Classifiers: one file each."""
