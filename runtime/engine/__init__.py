"""Scheduling a design and running it."""
