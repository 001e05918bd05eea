"""Which column is an axis, and the rate and the start that an axis gives."""

from __future__ import annotations

import re

import numpy as np

from ...runtime import Array
from .series import COUNT, FREQUENCY, TIME, Axis, Request

SECONDS = {"s": 1, "sec": 1, "second": 1, "ms": 1e-3, "msec": 1e-3, "millisecond": 1e-3, "us": 1e-6, "μs": 1e-6}
SECONDS |= {"microsecond": 1e-6, "ns": 1e-9, "min": 60}
HERTZ = {"hz": 1, "khz": 1e3, "rad/s": 0.5 / np.pi}
NAMES = {
    TIME: r"t|time\w*|zeit\w*|temps|tiempo|tempo|tijd|x_value|seconds?|sec|ms|时间|時間",
    FREQUENCY: r"f|fr[eé][qc]\w*|k?hz",
    COUNT: r"n|index|samples?|taps?|sequence",
}
LOWEST_RATE, FEWEST_GUESSED, LOWEST_TOP_FREQUENCY, MOST_GAPS = 100, 8, 100, 0.01


def words_of(title: str) -> list[str]:
    return re.findall(r"rad/s|x_value|[^\W_]+(?:/\S+)?|°", title.casefold())


def named_axis(title: str, values: Array | None) -> Axis | None:
    """By its title. A name that a signal might have too, such as f or sec, counts only if the values rise."""
    name, *others = words_of(title) or [""]
    units = [
        word.removesuffix("s") if "seconds" in word else word for word in (*others, *([name] if name != "s" else []))
    ]
    unit = next((word for word in units if word in SECONDS | HERTZ), "")
    kinds = (kind for kind, names in NAMES.items() for word in (name, *others[:1]) if re.fullmatch(names, word))
    kind = next(kinds, None)
    is_sure = kind and (
        others == [unit] or (re.fullmatch(r"time|zeit|freq(uency)?", name) and len(others) == bool(unit))
    )
    kind = kind or (TIME if unit in SECONDS else FREQUENCY if unit else None)
    if not kind or not (values is None or is_sure or _rises(values)):
        return None
    return Axis(kind, unit, values, origin=f"its column {title}")


def guessed_axis(title: str, values: Array, is_first: bool) -> Axis | None:
    """No sound rises all the time. A title with a unit says what else it is."""
    if re.search(r"[(\[]|rpm", title, re.IGNORECASE) or not _rises(values):
        return None
    is_even = np.abs(_off_line(values)[0]).max() < 0.5 * np.ptp(values) / (len(values) - 1)
    if len(values) < FEWEST_GUESSED and not (is_first and is_even):
        return None
    step = np.median(np.diff(values))
    is_frequency = values[0] >= 0 and values[-1] >= LOWEST_TOP_FREQUENCY and not (step <= 1 and values[0] <= 2 * step)
    return Axis(FREQUENCY if is_frequency and values[0] < 1e6 else TIME, "", values, origin="its time column")


def _rises(values: Array) -> bool:
    known = values[np.isfinite(values)].real
    return len(known) > 2 and bool((np.diff(known) >= 0).all()) and len(np.unique(known)) > max(len(known) ** 0.5, 2)


def _off_line(values: Array) -> tuple[Array, float]:
    counts = np.arange(len(values)) - (len(values) - 1) / 2
    step = float(counts @ (values - values.mean()) / (counts @ counts))
    return values - values.mean() - step * counts, step


def _rounding(values: Array) -> Array:
    """How far each may be off, by the digits that the column shows or by float32."""
    sizes = 10.0 ** np.floor(np.log10(np.abs(values) + 1e-300))
    scales = (np.ones(len(values)), sizes)  # a fixed number of decimals, and one of significant digits
    units = (10.0**-digits * scale for digits in range(10) for scale in scales)
    fitting = [unit for unit in units if np.abs(values / unit - np.round(values / unit)).max() < 1e-5]
    return (
        np.max(
            [*fitting, np.spacing(np.abs(values).astype(np.float32)) * (values == values.astype(np.float32))], axis=0
        )
        / 2
    )


def _evened(request: Request, axis: Axis) -> Axis:
    """Listed times as a start and a step. Jitter of under half a step is the clock's, not the sampler's."""
    times, error = np.asarray(axis.values, float), request.selection.error
    if len(times) < 2 or not np.isfinite(times).all():
        raise error(f"{axis.origin} is too short, or holds NaN or infinity.")
    steps, (off, step) = np.diff(times), _off_line(times)
    if (steps < 0).any() or not step:
        raise error(f"{axis.origin} does not rise at row {np.argmax(steps <= 0) + 2}. Are the columns swapped?")
    usual = np.median(steps)
    is_unusual = np.abs(steps - usual) > 0.01 * usual
    has_gaps = 0 < is_unusual.mean() < MOST_GAPS and (steps[is_unusual] > 1.5 * usual).all()
    if has_gaps or (np.abs(off) > np.maximum(0.5 * step, 2 * _rounding(times) * (steps == 0).any())).any():
        at = int(np.argmax(np.abs(steps - usual)))
        if usual and np.mean(steps > 1.5 * usual) < MOST_GAPS and steps[at] > 1.5 * usual:
            raise error(
                f"it has a gap of {round(steps[at] / usual) - 1} samples after the time {times[at]:g}. Cut it there."
            )
        raise error(f"its times are uneven: they step by {steps.min():g} to {steps.max():g}. Resample it to one rate.")
    doubt = 2 * np.abs(off).max() / len(times) + 1e-9 * step
    return axis._replace(start=float(times[0] - off[0]), step=step, doubt=doubt)


def timing(request: Request, axis: Axis) -> tuple[float | None, float]:
    """The rate, or None for mere row numbers, and the time of the first sample."""
    axis = axis if axis.values is None else _evened(request, axis)
    if not 0 < axis.step < np.inf:
        raise request.selection.error(f"{axis.origin} gives no sample rate that is above 0.")
    if axis.kind == COUNT or (not axis.unit and abs(axis.step - 1) < 1e-6):
        return None, 0.0
    unit, doubt = SECONDS.get(axis.unit, 1), axis.doubt / axis.step + 1e-12
    if not axis.unit and request.fs and abs(axis.step * request.fs / 1000 - 1) <= doubt:
        unit = SECONDS["ms"]
    rate = 1 / (axis.step * unit)
    if rate < LOWEST_RATE and not axis.unit:
        raise request.selection.error(f"its times step by {axis.step:g}. Write their unit in the header: s, ms or us.")
    is_counted_from_1 = axis.values is not None and abs(axis.start / axis.step - 1) < 0.01
    return _roundest(rate, doubt, request.fs), 0.0 if is_counted_from_1 else axis.start * unit


def _roundest(rate: float, doubt: float, expected: float | None) -> float:
    """The expected one, or one with small factors such as 44,100, or else the one with the fewest digits."""
    low, high = rate * (1 - doubt), rate * (1 + doubt)
    whole = np.arange(np.ceil(low), min(high, low + 1e4) + 1e-9)
    smooth = [float(n) for n in whole if n and pow(210, 20, int(n)) == 0]
    options = [expected or 0, *sorted(smooth, key=lambda n: len(f"{n:.0f}".rstrip("0")))]
    return next(n for n in (*options, *(float(f"{rate:.{digits}g}") for digits in range(1, 18))) if low <= n <= high)
