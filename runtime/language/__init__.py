"""What blocks, signals and graphs are, and how a graph becomes a checked design."""
