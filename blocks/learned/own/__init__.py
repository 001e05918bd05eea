"""A user's own torch module as a block."""
