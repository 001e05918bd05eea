"""What a reader reports, and the one signal that is made of it."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...runtime import AntiphaseError, Array
from .selection import Selection

CUT_OFF = "the file is cut off: it ends before its header says it should."
TIME, FREQUENCY, COUNT = "time", "frequency", "count"


class Request(NamedTuple):
    """``channel`` counts a recording's signals from 1. Without it, a path is meant, and there must be no doubt which.

    ``fs`` is the rate that is expected, which settles times whose digits were rounded.
    """

    selection: Selection
    channel: int | None = None
    fs: float | None = None


class Axis(NamedTuple):
    """What samples lie along: its ``values``, or a ``start`` and a ``step`` that is known to within ``doubt``."""

    kind: str = TIME
    unit: str = "s"
    values: Array | None = None
    start: float = 0.0
    step: float = 0.0
    doubt: float = 0.0
    origin: str = "its header"

    @classmethod
    def of_rate(cls, fs: float, origin: str) -> Axis:
        return cls(step=1 / fs if fs else 0.0, origin=origin)


class Channel(NamedTuple):
    """``title`` has any unit in it. One that has no ``axis`` takes that of a column in its ``group``.

    A ``flaw`` is why it cannot be used. ``epoch`` is the clock time of its time 0, in seconds.
    """

    title: str
    values: Array
    axis: Axis | None = None
    group: str = ""
    flaw: str = ""
    epoch: float = 0.0


class Table(NamedTuple):
    """Channels by their number in the file. ``axis`` is what a title line or a variable states for all of them."""

    channels: dict[int, Channel]
    axis: Axis | None = None
    titles: str = ""
    has_lead_in: bool = False  # what comes before time 0 is no part of it, even as a sound


@dataclass
class Series:
    """One of a file's ``channels``, in pieces, from the time ``start``. ``origin`` says where it states its rate."""

    pieces: Iterable[Array]
    fs: float | None = None
    origin: str = ""
    channel: int = 1
    channels: int = 1
    is_chosen: bool = False  # whether the file's name chose it
    start: float = 0.0
    notes: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[Array]:
        return iter(self.pieces)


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
