"""Sizes past which a request is taken for a mistake. They lie well above real use."""

MAX_TAPS = 2**20
MAX_SECONDS = 30 * 24 * 3600
MAX_RATE = 1_000_000
MAX_RECORDING_BYTES = 8 * 2**30
DIVERGENCE_LEVEL = 1e9
