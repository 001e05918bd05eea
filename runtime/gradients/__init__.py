"""Gradients through a whole loop: the adjoint of the typed form, compiled by numba."""
