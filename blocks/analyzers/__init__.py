"""Blocks that measure a signal: frequencies, delays, modes, classes."""
