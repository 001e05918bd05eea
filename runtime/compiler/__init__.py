"""Compiling blocks with numba, one method at a time, to machine code that means what the Python means."""
