"""Choosing one signal among a file's named arrays, and finding its rate."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...runtime import AntiphaseError, Array
from ..design.responses import impulse_response, sections_response
from .selection import AbsentError, Selection
from .series import FREQUENCY_RESPONSE, Request, Series
from .time_axis import is_frequency_axis, rate_of, time_step

RATE_NAMES = ("fs", "sr", "rate", "samplerate", "sample_rate", "samplingrate", "sampling_rate")
MOST_LISTED = 24  # variables in a message
TIME_NAMES = ("t", "time", "times", "timevector", "time_s")
FREQUENCY_NAMES = ("f", "freq", "freqs", "frequency", "frequencies", "freqvector", "f_hz")
FRACTION_NAMES = ({"b", "a"}, {"num", "den"}, {"numerator", "denominator"})
GAIN_NAMES = ("g", "gain", "scalevalues")


class Unreadable(NamedTuple):
    reason: str


class TimeLast(NamedTuple):
    """An array whose format says that its last axis is time. In any other, the longest axis is."""

    values: Array


# Arrays by name. A dictionary is a struct, and an array of objects holds cells or several structs.
Contents = dict[str, Any]


class Variable(NamedTuple):
    """``scopes`` are the structs around it, innermost first."""

    value: Array | TimeLast | Unreadable
    scopes: tuple[Contents, ...]


def reader(load: Callable[[Selection], Contents]) -> Callable[[Request], Series]:
    """A reader, from a function that loads a whole file. A pattern asks for many parts, so the last files are kept."""

    @functools.lru_cache(maxsize=2)
    def loaded(whole: Selection, version: object) -> Contents:
        return load(whole)

    return lambda request: _chosen(request, loaded(Selection(request.selection.path), request.selection.version()))


def _chosen(request: Request, contents: Contents) -> Series:
    selection, names = request.selection, (request.selection.variable or "").split("/")
    found = dict(_listed(contents, "", ()))
    signals = {name: variable for name, variable in found.items() if not _is_setting(name, variable)}
    if not selection.variable and {name.lower() for name in signals} in FRACTION_NAMES:
        names = sorted(signals, key=str.lower, reverse=True)  # each numerator's name sorts last
    if len(names) > 2:
        raise selection.error("name one variable, or a numerator and a denominator, as in :b/a.")
    parts = [_series(request, *_named(selection, name or _only(selection, signals), contents)) for name in names]
    if len(parts) == 2:
        parts[0].pieces = [_of_filter(selection, impulse_response, *(next(iter(part)) for part in parts))]
    return parts[0]


def _listed(value: Any, name: str, scopes: tuple[Contents, ...]) -> Iterator[tuple[str, Variable]]:
    """A struct's fields are ``struct.field``, and cells ``cell.1`` and so on, counted down the columns."""
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _listed(inner, f"{name}.{field}".removeprefix("."), (value, *scopes))
    elif _is_cells(value):
        for number, inner in enumerate(value.ravel("F"), 1):
            yield from _listed(inner, f"{name}.{number}", scopes)
    elif isinstance(value, Unreadable | TimeLast) or _is_numbers(value):
        yield name, Variable(value, scopes)


def _is_cells(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object


def _is_numbers(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "iufc" and value.size > 0


def _is_setting(name: str, variable: Variable) -> bool:
    leaf, value = name.rpartition(".")[2].lower(), variable.value
    if not isinstance(value, np.ndarray):
        return False
    is_gain = leaf in GAIN_NAMES and any(map(_names_sections, variable.scopes[0]))
    return (
        is_gain or (leaf in RATE_NAMES and value.size == 1) or (leaf in TIME_NAMES and bool(time_step(value.ravel())))
    )


def _only(selection: Selection, signals: dict[str, Variable]) -> str:
    sizes = {
        name: np.size(variable.value)
        for name, variable in signals.items()
        if not isinstance(variable.value, Unreadable)
    }
    if any(_beside_frequencies(name, signals[name]) for name in sizes):
        raise selection.error(FREQUENCY_RESPONSE)
    longer = [name for name in signals if sizes.get(name, 2) > 1] or list(signals)
    if not longer:
        raise selection.error("it holds no array of numbers.")
    if len(longer) > 1:
        choices = ", ".join(
            f"{name} ({sizes[name]} values)" if name in sizes else name for name in longer[:MOST_LISTED]
        )
        example = f"{selection.path.name}:{longer[0]}, or a numerator and a denominator, as in :b/a"
        raise selection.error(f"it holds several variables: {choices}. Name one, as in {example}.")
    return longer[0]


def _named(selection: Selection, name: str, contents: Contents) -> tuple[str, Variable, tuple[int, ...]]:
    """Also the numbers that are left for a column. Cells take an index for each axis, or one that counts them all."""
    steps = [name] if name in contents else name.split(".")
    value: Any = contents
    scopes: tuple[Contents, ...] = ()
    steps += map(str, selection.numbers)
    while steps and (isinstance(value, dict) or _is_cells(value)):
        if isinstance(value, dict):
            value, scopes = value.get(steps.pop(0)), (value, *scopes)
            continue
        numbers = [int(step) - 1 for step in steps[: value.ndim] if step.isdecimal()]
        is_indexed = len(numbers) == value.ndim and min(value.shape) > 1
        cells, index = (value, tuple(numbers)) if is_indexed else (value.ravel("F"), tuple(numbers[:1]))
        fits = index and all(0 <= place < size for place, size in zip(index, cells.shape, strict=True))
        value, steps = cells[index] if fits else None, steps[len(index) :]
    if not (isinstance(value, Unreadable | TimeLast) or (_is_numbers(value) and all(map(str.isdecimal, steps)))):
        known = ", ".join([found for found, _ in _listed(contents, "", ())][:MOST_LISTED]) or "no numbers"
        asked = ":".join([name, *map(str, selection.numbers)])
        raise selection.error(f"it has no variable '{asked}'. It has: {known}.", AbsentError)
    if isinstance(value, Unreadable):
        raise selection.error(f"'{name}' {value.reason}")
    return name, Variable(value, scopes), tuple(map(int, steps))


def _series(request: Request, name: str, variable: Variable, numbers: tuple[int, ...]) -> Series:
    selection, value = request.selection, variable.value
    assert not isinstance(value, Unreadable)
    array = value.values if isinstance(value, TimeLast) else value
    if array.dtype.kind == "c":
        raise selection.error(f"'{name}' is complex, so {FREQUENCY_RESPONSE}")
    if _beside_frequencies(name, variable):
        raise selection.error(FREQUENCY_RESPONSE)
    if _is_sections(name, array, numbers):
        gains = [np.prod(v) for n, v in variable.scopes[0].items() if n.lower() in GAIN_NAMES and _is_numbers(v)]
        array = np.prod(gains) * _of_filter(selection, sections_response, array.reshape(-1, 6).astype(float))
    if not isinstance(value, TimeLast):
        array = np.atleast_1d(np.squeeze(array))
        array = np.moveaxis(array, int(np.argmax(array.shape)), -1)
    if array.ndim == 2 and is_frequency_axis(array[0]):
        raise selection.error(FREQUENCY_RESPONSE)
    rows = array.reshape(-1, array.shape[-1])
    row = _row(selection, array.shape[:-1], numbers, request.channel)
    return Series([rows[row]], *_rate(request, variable, rows), row + 1, len(rows))


def _row(selection: Selection, counts: tuple[int, ...], numbers: tuple[int, ...], channel: int | None) -> int:
    if channel and not numbers:
        counts, numbers = (int(np.prod(counts)),), (channel,)
    if np.prod(counts) == 1 and set(numbers) <= {1}:
        return 0
    counts = counts if len(counts) == len(numbers) else tuple(count for count in counts if count > 1)
    if len(numbers) != len(counts) or not all(1 <= n <= count for n, count in zip(numbers, counts, strict=True)):
        choices = "".join(f":1..{count}" for count in counts) or ":1"
        held = " x ".join(map(str, counts)) or "1"
        message = f"it holds {held} column(s). Choose one by adding {choices} to the file's name."
        raise selection.error(message, AbsentError)
    return int(np.ravel_multi_index([number - 1 for number in numbers], counts))


def _rate(request: Request, variable: Variable, rows: Array) -> tuple[float | None, str]:
    """The nearest statement counts: in the same struct, or else in one around it."""
    for scope in variable.scopes:
        numeric = {name: value.ravel().real for name, value in scope.items() if _is_numbers(value)}
        rates = {n: float(v[0]) for n, v in numeric.items() if n.lower() in RATE_NAMES and len(v) == 1}
        times = (n for n, v in numeric.items() if n.lower() in TIME_NAMES and len(v) == rows.shape[1] and time_step(v))
        rates = rates or {name: rate_of(request, numeric[name], "") for name in times}  # type: ignore[misc]
        if len(set(rates.values())) > 1:
            raise request.selection.error(f"its variables {' and '.join(rates)} state different sample rates.")
        for name, rate in rates.items():
            return rate, f"its variable {name}"
    return None, ""


def _beside_frequencies(name: str, variable: Variable) -> bool:
    axes = (v.ravel() for n, v in variable.scopes[0].items() if n.lower() in FREQUENCY_NAMES and _is_numbers(v))
    size = np.shape(variable.value) if isinstance(variable.value, np.ndarray) else ()
    return any(len(axis) in size and len(axis) > 2 and (np.diff(axis.real) > 0).all() for axis in axes)


def _names_sections(name: str) -> bool:
    return bool(re.search("sos|biquad", name, re.IGNORECASE))


def _is_sections(name: str, array: Array, numbers: tuple[int, ...]) -> bool:
    """One row could be six taps, so it needs a name that says so. Several rows with a0 = 1 speak for themselves."""
    if numbers or array.ndim > 2 or array.shape[-1:] != (6,):
        return False
    return _names_sections(name) or (array.size > 6 and bool((array[:, 3] == 1).all()))


def _of_filter(selection: Selection, response: Callable[..., Array], *coefficients: Array) -> Array:
    try:
        return response(*coefficients)
    except AntiphaseError as error:
        raise selection.error(str(error)) from None
