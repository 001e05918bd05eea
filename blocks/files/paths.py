"""Acoustic paths from files, as impulse responses at the rate that is asked for."""

from __future__ import annotations

import itertools
import re
from typing import NamedTuple

import numpy as np

from ...runtime import MAX_TAPS, AntiphaseError, Array, require
from ...runtime.storage.files import PathLike
from ..design.resampling import resample_path
from .readers import read
from .selection import AbsentError, Selection
from .series import Request

AXIS = re.compile(r"\{(mic|speaker|reference|fit)\}")
MOST_ON_AN_AXIS = 4096


class StoredPath(NamedTuple):
    taps: Array
    fs: float | None
    origin: str
    notes: list[str]


def load_path(name: PathLike, fs: float | None = None, *, stored_fs: float | None = None) -> Array:
    """The impulse response in a file, or one that is fitted to its frequency response. docs/files.md lists the kinds.

    ``"file.mat:S"`` names a variable, ``"file.mat:b/a"`` a numerator and a denominator, and ``"file.csv:2"`` a column
    or channel. A path stored at another rate than ``fs`` is resampled. ``stored_fs`` is the rate of a file that states
    none; by default it is ``fs``.
    """
    stored = read_path(name, stored_fs or fs)
    own_fs = stored.fs or stored_fs
    return resample_path(stored.taps, own_fs, fs) if fs and own_fs else stored.taps


def read_path(name: PathLike, expected_fs: float | None = None) -> StoredPath:
    selection = Selection.parse(name)
    series, pieces, length = read(Request(selection, fs=expected_fs)), [np.zeros(0)], 0
    for piece in series:
        pieces.append(piece)
        if (length := length + len(piece)) > MAX_TAPS:
            raise selection.error(f"the path has more than {MAX_TAPS} taps.")
    taps = np.concatenate(pieces)
    if not np.isfinite(taps).all():
        raise selection.error(f"tap {np.flatnonzero(~np.isfinite(taps))[0] + 1} is NaN or infinity.")
    if not taps.any():
        raise selection.error("the path is empty or all zeros.")
    return StoredPath(taps, series.fs, series.origin, series.notes)


def read_paths(pattern: str, axes: tuple[str, ...], expected_fs: float | None) -> Array:
    """A StoredPath at each place on some axes, from a name such as ``"S{speaker}{mic}.mat"``. Numbers start at 1."""
    for unknown in set(AXIS.findall(pattern)) - set(axes):
        raise AntiphaseError(
            f"{pattern}: this path has the axes {', '.join(f'{{{a}}}' for a in axes)}, not {{{unknown}}}."
        )
    counts = [_count(pattern, axis) for axis in axes]
    places = itertools.product(*(range(1, count + 1) for count in counts))
    paths = (read_path(_filled(pattern, dict(zip(axes, place, strict=True))), expected_fs) for place in places)
    return np.fromiter(paths, object).reshape(counts)


def _filled(pattern: str, numbers: dict[str, int]) -> str:
    return AXIS.sub(lambda match: str(numbers.get(match[1], 1)), pattern)


def _count(pattern: str, axis: str) -> int:
    """The last number on an axis for which there is a file, a variable or a column. A gap fails when it is loaded."""
    count = 1
    while f"{{{axis}}}" in pattern and any(_exists(_filled(pattern, {axis: count + step})) for step in (1, 2)):
        count += 1
        require(count <= MOST_ON_AN_AXIS, f"{pattern}: {{{axis}}} has more than {MOST_ON_AN_AXIS} matches.")
    return count


def _exists(name: str) -> bool:
    try:
        read(Request(Selection.parse(name)))
    except AbsentError:
        return False
    return True
