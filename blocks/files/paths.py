"""Acoustic paths from files, as impulse responses at the rate that is asked for."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass

import numpy as np
import soxr

from ...runtime import AntiphaseError, Array, require
from ...runtime.limits import MAX_RATE, MAX_TAPS
from ...runtime.storage.files import PathLike
from ..design.responses import impulse_response
from .arrays import ARRAY_SUFFIXES, ArrayFile, choose_column
from .selection import AbsentError, Selection
from .sound import SOUND_SUFFIXES, decode
from .text import read_column

FRACTION_NAMES = ({"b", "a"}, {"num", "den"}, {"numerator", "denominator"})
MAX_CHANNELS = 64
RINGING = 48  # samples, at the lower rate, that resampling adds after a path's end


@dataclass
class StoredPath:
    taps: Array
    fs: float | None


def load_path(name: PathLike, fs: float | None = None, *, stored_fs: float | None = None) -> Array:
    """The impulse response in a .npy, .npz, .mat, sound or text file.

    ``"file.mat:S"`` names a variable, ``"file.mat:b/a"`` a numerator and a denominator, and ``"file.csv:2"`` a column
    or channel. A path stored at another rate than ``fs`` is resampled. ``stored_fs`` is the rate of a file that states
    none; by default it is ``fs``.
    """
    stored = read_path(name, stored_fs or fs)
    own_fs = stored.fs or stored_fs
    return resample_path(stored.taps, own_fs, fs) if fs and own_fs and fs != own_fs else stored.taps


def read_path(name: PathLike, expected_fs: float | None = None) -> StoredPath:
    selection = Selection.parse(name)
    if selection.suffix in ARRAY_SUFFIXES:
        stored = _from_arrays(selection)
    elif selection.suffix in SOUND_SUFFIXES:
        decoder = decode(selection)
        if decoder.channels > 1 and not selection.numbers:
            raise selection.error(f"it has {decoder.channels} channels. Choose one by adding :1..{decoder.channels}.")
        pieces = list(itertools.islice(decoder.pieces, 32))
        stored = StoredPath(np.concatenate([np.zeros(0), *pieces]), decoder.fs)
    else:
        stored = StoredPath(*read_column(selection, expected_fs))
    if not np.isfinite(stored.taps).all():
        raise selection.error(f"tap {np.flatnonzero(~np.isfinite(stored.taps))[0] + 1} is NaN or infinity.")
    if not stored.taps.any():
        raise selection.error("the path is empty or all zeros.")
    if len(stored.taps) > MAX_TAPS:
        raise selection.error(f"the path has more than {MAX_TAPS} taps.")
    return stored


def _from_arrays(selection: Selection) -> StoredPath:
    file, names = ArrayFile(selection), (selection.variable or "").split("/")
    if not selection.variable and {name.lower() for name in file.variables} in FRACTION_NAMES:
        names = sorted(file.variables, key=str.lower, reverse=True)  # each numerator's name sorts last
    hint = ", or a numerator and a denominator, as in :b/a"
    parts = [choose_column(selection, file.choose(name or None, hint), selection.numbers) for name in names]
    if len(parts) == 1:
        return StoredPath(parts[0].astype(float), file.fs)
    try:
        require(len(parts) == 2, "name one variable, or a numerator and a denominator, as in :b/a.")
        return StoredPath(impulse_response(parts[0], parts[1]), file.fs)
    except AntiphaseError as error:
        raise selection.error(str(error)) from None


def resample_path(taps: Array, own_fs: float, fs: float) -> Array:
    """The same path at another rate: its gain and its delay in seconds stay."""
    require(min(fs, own_fs) > 0 and max(fs, own_fs) <= MAX_RATE, f"a rate must be above 0 and at most {MAX_RATE} Hz.")
    require(len(taps) * fs / own_fs <= MAX_TAPS, f"at {fs:g} Hz the path would have more than {MAX_TAPS} taps.")
    padded = np.pad(taps, (0, int(np.ceil(RINGING * max(own_fs / fs, 1)))))
    return soxr.resample(padded, own_fs, fs, "VHQ") * own_fs / fs


def load_paths(pattern: str, axes: tuple[str, str], fs: float | None, stored_fs: float | None = None) -> Array:
    """Paths shaped (first axis, second axis, tap), from a name such as ``"S{speaker}{mic}.mat"``.

    Numbers start at 1.
    """
    for unknown in set(re.findall(r"\{(mic|speaker|reference)\}", pattern)) - set(axes):
        raise AntiphaseError(f"{pattern}: this path has the axes {{{axes[0]}}} and {{{axes[1]}}}, not {{{unknown}}}.")
    counts = [_count(pattern, axis) for axis in axes]
    paths = [
        load_path(fill_axes(pattern, dict(zip(axes, numbers, strict=True))), fs, stored_fs=stored_fs)
        for numbers in itertools.product(*(range(1, count + 1) for count in counts))
    ]
    length = max(map(len, paths))
    return np.array([np.pad(path, (0, length - len(path))) for path in paths]).reshape(*counts, length)


def fill_axes(pattern: str, numbers: dict[str, int]) -> str:
    return re.sub(r"\{(mic|speaker|reference)\}", lambda match: str(numbers.get(match[1], 1)), pattern)


def _count(pattern: str, axis: str) -> int:
    """The last number on an axis for which there is a file, a variable or a column. A gap fails when it is loaded."""
    if f"{{{axis}}}" not in pattern:
        return 1
    count = 1
    while count < MAX_CHANNELS and any(_exists(fill_axes(pattern, {axis: count + step})) for step in (1, 2)):
        count += 1
    return count


def _exists(name: str) -> bool:
    try:
        read_path(name)
    except AbsentError:
        return False
    return True
