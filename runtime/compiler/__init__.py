"""Turning a stage into machine code. Only this package imports numba."""
