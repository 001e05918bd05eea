"""Filters that adapt as they run, and the fixed designs that they are measured against."""
