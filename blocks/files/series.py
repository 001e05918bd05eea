"""What every reader gives: one signal out of a file."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...runtime import AntiphaseError, Array
from .selection import AbsentError, Selection

CUT_OFF = "the file is cut off: it ends before its header says it should."
FREQUENCY_RESPONSE = "it holds a frequency response. Export the impulse response, or the samples in time."


class Request(NamedTuple):
    """``channel`` counts the file's signals from 1. Without it, the selection must leave no doubt.

    ``fs`` is the rate that is expected, which settles a time column whose digits were rounded.
    """

    selection: Selection
    channel: int | None = None
    fs: float | None = None


@dataclass
class Series:
    """One of a file's ``channels``, in pieces. ``origin`` says where the file states its rate, if it does."""

    pieces: Iterable[Array]
    fs: float | None = None
    origin: str = ""
    channel: int = 1
    channels: int = 1

    def __iter__(self) -> Iterator[Array]:
        return iter(self.pieces)


class Column(NamedTuple):
    title: str
    values: Array
    fs: float | None


def chosen_column(request: Request, columns: dict[int, Column], origin: str) -> Series:
    """Columns are numbered as in the file, a time column included."""
    selection, numbers = request.selection, list(columns)
    found = [n for n in numbers if selection.numbers in ((), (n,)) and selection.variable in (None, columns[n].title)]
    if request.channel and len(found) == len(numbers):
        found = numbers[request.channel - 1 : request.channel]
    if len(found) != 1:
        choices = ", ".join(f":{n}" + f" ({columns[n].title})" * bool(columns[n].title) for n in numbers)
        raise selection.error(f"choose a column of values, by adding one of these to its name: {choices}.", AbsentError)
    column = columns[found[0]]
    return Series([column.values], column.fs, origin, numbers.index(found[0]) + 1, len(numbers))


def full_scale(array: Array) -> Array:
    """Integer samples as floats, with full scale 1. NumPy's default integers are left as they are."""
    if array.dtype.kind not in "iu" or array.dtype.itemsize > 4:
        return np.asarray(array, float)
    return array / 2.0 ** (8 * array.dtype.itemsize - 1) - (array.dtype.kind == "u")


def library(name: str, selection: Selection) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        cure = "pip install h5py" if name == "h5py" else "pip install 'antiphase[formats]'"
        raise AntiphaseError(f"reading {selection.path.name} needs {name}. Install it with: {cure}") from None
