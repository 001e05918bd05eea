"""Choosing one signal among a file's named arrays, with its axis."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...runtime import AntiphaseError, Array
from ..design.responses import impulse_response, sections_response
from .axes import named_axis
from .frequency_responses import PAIRS, name_of, part_of
from .selection import AbsentError, Selection
from .series import COUNT, FREQUENCY, Axis, Channel, Request, Series, Table
from .table import chosen

RATE_NAME = re.compile(r"fs|sr|rate|(.*_)?sampl(e|ing)_?(rate|freq\w*)", re.IGNORECASE)
MOST_LISTED = 24  # variables in a message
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
    is_second_part = part_of(leaf) in PAIRS.values() and any(part_of(other) in PAIRS for other in variable.scopes[0])
    return bool(is_gain or is_second_part or (RATE_NAME.fullmatch(leaf) and value.size == 1) or _as_axis(leaf, value))


def _as_axis(name: str, value: Any) -> Axis | None:
    is_vector = _is_numbers(value) and value.dtype.kind != "c" and value.size == max(value.shape, default=0) > 2
    axis = named_axis(name, value.ravel().astype(float)) if is_vector else None
    return axis._replace(origin=f"its variable {name}") if axis and axis.kind != COUNT else None


def _only(selection: Selection, signals: dict[str, Variable]) -> str:
    sizes = {
        name: np.size(variable.value)
        for name, variable in signals.items()
        if not isinstance(variable.value, Unreadable)
    }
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
    """The columns of a matrix are those of a table. A magnitude or a real part has its other part beside it."""
    selection, value, scope = request.selection, variable.value, variable.scopes[0]
    assert not isinstance(value, Unreadable)
    array, leaf = value.values if isinstance(value, TimeLast) else value, name.rpartition(".")[2]
    if _is_sections(name, array, numbers):
        gains = [np.prod(v) for n, v in scope.items() if n.lower() in GAIN_NAMES and _is_numbers(v)]
        array = np.prod(gains) * _of_filter(selection, sections_response, array.reshape(-1, 6).astype(float))
    if leaf == "data" and _is_numbers(scope.get("dataFactor")):  # the ITA-Toolbox's scale
        array = array * scope["dataFactor"].astype(float)
    axis, stated = _axes(selection, variable, array.shape)
    length = len(axis.values) if axis and axis.values is not None else max(array.shape, default=1)

    def as_rows(values: Array) -> Array:
        values = np.atleast_1d(np.squeeze(values))
        return values if isinstance(value, TimeLast) else np.moveaxis(values, values.shape.index(length), -1)

    arranged = array if isinstance(value, TimeLast) else as_rows(array)
    rows, part = arranged.reshape(-1, arranged.shape[-1]), part_of(leaf)
    partners = [n for n, v in scope.items() if part_of(n) == PAIRS.get(part or "", "") and np.shape(v) == array.shape]
    channels = {k: Channel("", row, axis) for k, row in enumerate(rows, 1)}
    number = (
        (_row(selection, arranged.shape[:-1], numbers) + 1,)
        if numbers or (arranged.ndim > 2 and not request.channel)
        else ()
    )
    if partners and axis:
        partner = min(partners, key=lambda other: name_of(other) != name_of(leaf))
        others = as_rows(scope[partner]).reshape(rows.shape)
        channels = {k: one._replace(title=leaf) for k, one in channels.items()}
        channels |= {len(rows) + k: Channel(partner, row, axis) for k, row in enumerate(others, 1)}
    return chosen(
        request._replace(selection=replace(selection, variable=None, numbers=number)), Table(channels, stated)
    )


def _row(selection: Selection, counts: tuple[int, ...], numbers: tuple[int, ...]) -> int:
    if np.prod(counts) == 1 and set(numbers) <= {1}:
        return 0
    counts = counts if len(counts) == len(numbers) else tuple(count for count in counts if count > 1)
    if len(numbers) != len(counts) or not all(1 <= n <= count for n, count in zip(numbers, counts, strict=True)):
        choices = "".join(f":1..{count}" for count in counts) or ":1"
        held = " x ".join(map(str, counts)) or "1"
        message = f"it holds {held} column(s). Choose one by adding {choices} to the file's name."
        raise selection.error(message, AbsentError)
    return int(np.ravel_multi_index([number - 1 for number in numbers], counts))


def _axes(selection: Selection, variable: Variable, shape: tuple[int, ...]) -> tuple[Axis | None, Axis | None]:
    """A vector of times or frequencies, and a stated rate. The nearest struct that has either counts."""
    for scope in variable.scopes:
        numeric = {name: value for name, value in scope.items() if _is_numbers(value) and value is not variable.value}
        rates = {n: float(v.real.item()) for n, v in numeric.items() if RATE_NAME.fullmatch(n) and v.size == 1}
        if len(set(rates.values())) > 1:
            raise selection.error(f"its variables {' and '.join(rates)} state different sample rates.")
        listed = [axis for name, value in numeric.items() if value.size in shape and (axis := _as_axis(name, value))]
        stated = [Axis.of_rate(rate, f"its variable {name}") for name, rate in rates.items()]
        if listed or stated:
            is_complex = np.iscomplexobj(getattr(variable.value, "values", variable.value))
            listed.sort(key=lambda axis: (axis.kind == FREQUENCY) != is_complex)
            return next(iter(listed), None), next(iter(stated), None)
    return None, None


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
