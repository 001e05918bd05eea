"""Sizes past which a request is taken for a mistake. They lie well above real use."""

from numbers import Real

from .errors import require

MAX_TAPS = 2**20
MAX_SECONDS = 30 * 24 * 3600
MAX_RATE = 1_000_000
MAX_RECORDING_BYTES = 8 * 2**30
MAX_VALUES = 2**27  # in one wire or one array of a block
DIVERGENCE_LEVEL = 1e9  # of a graph's own signals, against the peak of its sources
OVERFLOW_LEVEL = 1e150  # of any signal: its square still fits a float


def check_rate(fs: object) -> None:
    """Refuse a sample rate that is not above 0 and at most ``MAX_RATE``."""
    valid = isinstance(fs, Real) and 0 < float(fs) <= MAX_RATE
    require(valid, f"a sample rate must be above 0 and at most {MAX_RATE} Hz, not {fs}.")
