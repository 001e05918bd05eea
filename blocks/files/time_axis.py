"""The sample rate of a table: from its time column, or from a title line."""

from __future__ import annotations

import re

import numpy as np

from ...runtime import Array
from .series import FREQUENCY_RESPONSE, Request

STATED_RATE = re.compile(
    r"\W*(?:fs|sampl\w*[ _]?(?:rate|freq\w*))\W*(k?hz)?\W+(\d+(?:[.,]\d+)?(?:e\+?\d+)?)\W*(k?hz)?\W*$", re.IGNORECASE
)
THOUSANDS = re.compile(r"\d{1,3},\d{3}")
TIME_UNITS = {"ms": 1e-3, "msec": 1e-3, "us": 1e-6, "\N{MICRO SIGN}s": 1e-6}
FREQUENCY_TITLE = re.compile(r"\W*(freq|f\W+k?hz|f_k?hz|k?hz\b)", re.IGNORECASE)
RESPONSE_WORDS = (r"freq", r"\bdB\b|phase|magn|imag")
LOWEST_RATE = 100
ROUNDED_TIMES = 0.005
FEWEST_FREQUENCIES, LOWEST_TOP_FREQUENCY = 8, 100


def stated_rate(titles: list[str]) -> float | None:
    """From a line such as ``Sample rate (Hz),8000``. In ``44,100`` the comma marks thousands."""
    for found in filter(None, map(STATED_RATE.match, titles)):
        kilo = (found[1] or found[3] or "").lower() == "khz"
        number = float(found[2].replace(",", "" if THOUSANDS.fullmatch(found[2]) and not kilo else "."))
        return 1000 * number if kilo or number < LOWEST_RATE else number
    return None


def time_step(times: Array) -> float | None:
    """The step of a column that rises evenly, to within the rounding of its digits."""
    if len(times) < 3 or not np.isfinite(times).all() or (np.diff(times) < 0).any() or times[-1] == times[0]:
        return None
    step, start = np.polyfit(np.arange(len(times)), times, 1)
    off = np.abs(times - start - step * np.arange(len(times))).max()
    return float(f"{step:.9g}") if off <= max(0.5 * step, 0.01 * np.ptp(times)) else None


def is_frequency_axis(values: Array) -> bool:
    """Whether a first column rises from a frequency, as no time axis and no acoustic path does."""
    rises = len(values) >= FEWEST_FREQUENCIES and values[0] >= 0 and (np.diff(values) > 0).all()
    step = time_step(values) if rises else None
    return bool(rises and values[-1] >= LOWEST_TOP_FREQUENCY and not (step and step <= 1 and values[0] <= 2 * step))


def leading_times(request: Request, table: Array, header: str) -> tuple[int, float | None]:
    """How many of the first columns are row numbers or times, and the rate that they give."""
    selection, is_timed = request.selection, re.search(r"time|zeit", header, re.IGNORECASE)
    is_named = FREQUENCY_TITLE.match(header) or all(re.search(words, header, re.IGNORECASE) for words in RESPONSE_WORDS)
    if (is_named and not STATED_RATE.match(header)) or (
        table.shape[1] > 1 and not is_timed and is_frequency_axis(table[:, 0])
    ):
        raise selection.error(FREQUENCY_RESPONSE)
    if table.shape[1] == 1 and is_timed and time_step(table[:, 0]):
        raise selection.error("it holds a time column and no values.")
    count, rate = 0, None
    while count < table.shape[1] - 1 and time_step(table[:, count]):
        count, rate = count + 1, rate_of(request, table[:, count], header) or rate
    return count, rate


def rate_of(request: Request, times: Array, header: str) -> float | None:
    """None for row numbers. A path must start at time 0, and a recording may start anywhere."""
    step, fs = time_step(times) or 1, request.fs
    if abs(times[0]) > 2 * step and not request.channel:
        raise request.selection.error(f"its times start at {times[0]:g}. Start them at 0, so that the delay is known.")
    units = [TIME_UNITS[word] for word in re.findall(r"[^\W\d_]+", header.lower()) if word in TIME_UNITS]
    if step == 1 and (not units or re.search(r"index|sample|tap", header, re.IGNORECASE)):
        return None
    for unit in units[:1] or (1.0, 1e-3):
        if fs and abs(step * unit * fs - 1) < ROUNDED_TIMES:
            return fs
    rate = 1 / (step * (units[0] if units else 1.0))
    if rate < LOWEST_RATE:
        raise request.selection.error(f"its times step by {step:g}. Write their unit in the header: s, ms or us.")
    return rounded_rate(rate)


def rounded_rate(rate: float) -> float:
    """Files give the step to six digits or so."""
    return float(f"{rate:.5g}")
