"""Design before a run: arrays in, filters out."""
