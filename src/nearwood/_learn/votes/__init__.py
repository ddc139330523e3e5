"""Turning neighbours into predictions: the voting rules, and the kernels that tuning counts with."""
