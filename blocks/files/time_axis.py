"""The sample rate of a table: from its time column, or from a title line."""

from __future__ import annotations

import re

import numpy as np

from ...runtime import Array
from .selection import Selection

STATED_RATE = re.compile(
    r"\W*(?:fs|sampl\w*[ _]?(?:rate|freq\w*))\W*(k?hz)?\W+(\d+(?:[.,]\d+)?(?:e\+?\d+)?)\W*(k?hz)?\W*$", re.IGNORECASE
)
TIME_UNITS = {"ms": 1e-3, "msec": 1e-3, "us": 1e-6, "\N{MICRO SIGN}s": 1e-6}
LOWEST_RATE = 100


def stated_rate(titles: list[str]) -> float | None:
    """From a line such as ``Sample rate (Hz),8000``. In ``44,100`` the comma marks thousands."""
    for found in filter(None, map(STATED_RATE.match, titles)):
        number, kilo = float(found[2].replace(",", ".")), (found[1] or found[3] or "").lower() == "khz"
        return 1000 * number if kilo or number < LOWEST_RATE else number
    return None


def time_step(times: Array) -> float | None:
    """The step of a column that rises evenly, to within the rounding of its digits."""
    if len(times) < 3 or not np.isfinite(times).all() or (np.diff(times) < 0).any() or times[-1] == times[0]:
        return None
    step, start = np.polyfit(np.arange(len(times)), times, 1)
    off = np.abs(times - start - step * np.arange(len(times))).max()
    return float(f"{step:.9g}") if off <= max(0.5 * step, 0.01 * np.ptp(times)) else None


def leading_times(selection: Selection, table: Array, header: str, fs: float | None) -> tuple[int, float | None]:
    """How many of the first columns are row numbers or times, and the rate that they give."""
    if re.search(r"freq", header, re.IGNORECASE) and re.search(r"\bdB\b|phase|magn|imag", header, re.IGNORECASE):
        raise selection.error("its header names a frequency response. An impulse response is needed.")
    if table.shape[1] == 1 and re.search(r"time|zeit", header, re.IGNORECASE) and time_step(table[:, 0]):
        raise selection.error("it holds a time column and no values.")
    count, rate = 0, None
    while count < table.shape[1] - 1 and (step := time_step(times := table[:, count])):
        if abs(times[0]) > 2 * step:
            raise selection.error(f"its time column starts at {times[0]:g}. Start it at 0, so that the delay is known.")
        count, rate = count + 1, _rate(selection, step, header, fs) or rate
    return count, rate


def _rate(selection: Selection, step: float, header: str, fs: float | None) -> float | None:
    units = [TIME_UNITS[word] for word in re.findall(r"[^\W\d_]+", header.lower()) if word in TIME_UNITS]
    if step == 1 and (not units or re.search(r"index|sample|tap", header, re.IGNORECASE)):
        return None
    for unit in units[:1] or (1.0, 1e-3):
        if fs and abs(step * unit * fs - 1) < 0.005:  # times are often rounded
            return fs
    rate = 1 / (step * (units[0] if units else 1.0))
    if rate < LOWEST_RATE:
        raise selection.error(f"its time column steps by {step:g}. Write its unit in the header: s, ms or us.")
    return float(f"{rate:.5g}")
