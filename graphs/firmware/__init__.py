"""A controller's way out as C, and back into a graph."""
