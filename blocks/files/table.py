"""From what a reader found to one signal. Channels, rates, starts and flaws are dealt with here, for every format."""

from __future__ import annotations

import re

import numpy as np

from ...runtime import MAX_TAPS, Array
from ..design.responses import delayed
from .axes import guessed_axis, named_axis, timing
from .frequency_responses import as_path, responses_among
from .selection import AbsentError
from .series import COUNT, FREQUENCY, Axis, Channel, Request, Series, Table

BEFORE_TIME_0, LATEST_START, WHOLE = 0.05, 1.0, 0.02  # a share of the energy; seconds; a fraction of a sample
WITHOUT_ITS_DELAY = re.compile(r"no timing reference|is the min(imum)? phase", re.IGNORECASE)


def chosen(request: Request, table: Table) -> Series:
    selection, axes = request.selection, _axis_columns(table)
    signals = {n: _along(n, table, axes) for n in table.channels if n not in axes}
    if not signals:
        raise selection.error("it holds no values, or only their times.")
    if any(one.axis and one.axis.kind == FREQUENCY for one in signals.values()):
        signals = responses_among(request, signals)
    number = _number(request, signals)
    channel, axis = signals[number], signals[number].axis
    if channel.flaw:
        raise selection.error(channel.flaw)
    if not request.channel and (found := WITHOUT_ITS_DELAY.search(table.titles)):
        raise selection.error(
            f"it does not know its delay ('{found[0]}'). Export it as measured, with a timing reference."
        )
    if axis and axis.kind == FREQUENCY:
        return as_path(request, channel, timing(request, table.axis)[0] if table.axis else None)
    if channel.values.dtype.kind == "c":
        raise selection.error("it is complex, but has no frequencies. For a frequency response, save them too, as f.")
    fs, start = timing(request, axis) if axis else (None, 0.0)
    if not fs and table.axis:
        (fs, start), axis = timing(request, table.axis), table.axis
    values = channel.values
    if not request.channel and axis and axis.values is not None:  # paths of two lengths may share one table
        values = np.pad(values, (0, max(len(axis.values) - len(values), 0)))
    if fs and (not request.channel or table.has_lead_in):
        values = _from_time_0(request, values, start * fs, fs)
    origin, place = axis.origin if axis else "", list(signals).index(number) + 1
    return Series(
        [values], fs, origin, place, len(signals), bool(selection.numbers or selection.variable), channel.epoch + start
    )


def _axis_columns(table: Table) -> dict[int, Axis]:
    """A title outranks a guess from the values, and so does an axis that the format states."""
    loose = {n: one for n, one in table.channels.items() if not one.axis and one.values.dtype.kind != "c"}
    found = {n: axis for n, one in loose.items() if (axis := named_axis(one.title, one.values))}
    for number, one in loose.items():
        others = [n for n in loose if n != number and loose[n].group == one.group]
        has_axis = any(
            found[n].kind != COUNT and (found[n].unit or abs(np.ptp(loose[n].values) - len(one.values) + 1) > 1e-6)
            for n in others
            if n in found
        )
        is_first = all(n in found for n in others if n < number)
        if number not in found and not has_axis and set(others) - found.keys():
            found |= {number: axis} if (axis := guessed_axis(one.title, one.values, is_first)) else {}
    return found


def _along(number: int, table: Table, axes: dict[int, Axis]) -> Channel:
    """A channel with the nearest axis before it in its group, or else the first after it. Row numbers come last."""
    channel = table.channels[number]
    near = [n for n in axes if table.channels[n].group == channel.group] or list(axes)[: len(axes) == 1]
    if channel.axis or not near:
        return channel
    nearest = min(near, key=lambda n: (axes[n].kind == COUNT, n > number, abs(n - number)))
    column = table.channels[nearest]
    flaw = (
        channel.flaw
        or column.flaw
        or ("its values go on past its times." if len(column.values) < len(channel.values) else "")
    )
    return channel._replace(axis=axes[nearest], flaw=flaw)


def _number(request: Request, signals: dict[int, Channel]) -> int:
    """Columns are numbered as in the file, an axis included. A name may leave out the unit, or have the group first."""
    selection, numbers = request.selection, list(signals)
    found = [n for n in numbers if selection.numbers in ((), (n,))]
    if selection.variable:
        exact = [n for n in found if selection.variable in (signals[n].title, f"{signals[n].group}/{signals[n].title}")]
        bare = {n: re.sub(r"\s*[(\[].*", "", signals[n].title) for n in found}
        alike = [n for n in found if bare[n].casefold() == selection.variable.casefold()]
        found = exact or [n for n in alike if bare[n] == selection.variable] or alike
    elif request.channel and not selection.numbers:
        found = numbers[request.channel - 1 : request.channel]
    if len(found) != 1:
        choices = ", ".join(f":{n}" + (f" ({signals[n].title})" if signals[n].title else "") for n in numbers[:100])
        raise selection.error(f"choose a column of values, by adding one of these to its name: {choices}.", AbsentError)
    return found[0]


def _from_time_0(request: Request, taps: Array, first: float, fs: float) -> Array:
    """``first`` is the time of the first tap, in samples."""
    if first > max(len(taps), LATEST_START * fs) or abs(first) >= MAX_TAPS:
        raise request.selection.error(
            f"its times start at {first / fs:g} s. Start them at 0, so that the delay is known."
        )
    if np.square(taps[: max(-round(first), 0)] * 1.0).sum() > BEFORE_TIME_0 * np.square(taps * 1.0).sum():
        raise request.selection.error("much of its sound comes before its time 0. Export it with a timing reference.")
    return delayed(taps, round(first) if abs(first - round(first)) < WHOLE else first)
