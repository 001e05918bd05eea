"""Named arrays in NumPy and MATLAB files. Nothing is unpickled."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

from ...runtime import Array
from .selection import AbsentError, Selection

ARRAY_SUFFIXES = (".npy", ".npz", ".mat")
RATE_NAMES = ("fs", "sr", "rate", "samplerate", "sample_rate", "samplingrate", "sampling_rate")
TIME_NAMES = ("t", "time")


class ArrayFile:
    """The numeric variables of a file, and the sample rate if one of them states it."""

    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        try:
            found = dict(_flatten(_read(selection)))
        except Exception as error:  # each library has many ways to fail on a damaged file
            reason = "it holds Python objects, or is no NumPy file" if "pickle" in str(error) else error
            raise selection.error(f"it cannot be read as a {selection.suffix} file: {reason}.") from None
        self.fs: float | None = None
        self.variables: dict[str, Array] = {}
        for name, value in found.items():
            if name.rpartition(".")[2].lower() in RATE_NAMES and value.size == 1:
                self.fs = float(value.real.item())
            elif value.size:
                self.variables[name] = value

    def choose(self, name: str | None, hint: str = "") -> Array:
        """The named variable, or the only one that can be meant."""
        if name is None:
            signals = [n for n, value in self.variables.items() if value.size > 1 and n.lower() not in TIME_NAMES]
            candidates = signals or list(self.variables)
            if not candidates:
                raise self.selection.error("it holds no array of numbers.")
            if len(candidates) > 1:
                choices = ", ".join(f"{n} ({self.variables[n].size} values)" for n in candidates)
                example = f"{self.selection.path.name}:{candidates[0]}"
                raise self.selection.error(f"it holds several variables: {choices}. Name one, as in {example}{hint}.")
            name = candidates[0]
        if name not in self.variables:
            raise self.selection.error(
                f"it has no variable '{name}'. It has: {', '.join(self.variables) or 'no numbers'}.", AbsentError
            )
        if self.variables[name].dtype.kind == "c":
            raise self.selection.error(f"'{name}' is complex, as a spectrum is. Samples in time are needed.")
        return self.variables[name]


def choose_column(selection: Selection, array: Array, numbers: tuple[int, ...]) -> Array:
    """One signal out of an array whose longest axis is time."""
    array = np.atleast_1d(np.squeeze(array))
    array = np.moveaxis(array, int(np.argmax(array.shape)), -1)
    counts = array.shape[:-1]
    if not counts and set(numbers) <= {1}:
        return array
    if len(numbers) != len(counts) or not all(1 <= n <= count for n, count in zip(numbers, counts, strict=True)):
        choices = "".join(f":1..{count}" for count in counts) or ":1"
        held = " x ".join(map(str, counts)) or "1"
        raise selection.error(
            f"it holds {held} column(s). Choose one by adding {choices} to the file's name.", AbsentError
        )
    return array[tuple(number - 1 for number in numbers)]


def full_scale(array: Array) -> Array:
    """Integer samples as floats, with full scale 1. NumPy's default integers are left as they are."""
    if array.dtype.name not in ("uint8", "int8", "int16", "int32"):
        return np.asarray(array, float)
    return (array.astype(float) - 128 * (array.dtype.kind == "u")) / 2 ** (8 * array.dtype.itemsize - 1)


def _read(selection: Selection) -> dict[str, Any]:
    with selection.path.open("rb") as file:
        if selection.suffix != ".mat":
            loaded = np.load(file, allow_pickle=False)
            return {selection.path.stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        if b"\x89HDF" not in file.read(516):  # MATLAB's v7.3 has it after a header
            return scipy.io.loadmat(selection.path, simplify_cells=True)
    import h5py

    with h5py.File(selection.path, "r") as file:
        return _read_group(file)


def _read_group(group: Any) -> dict[str, Any]:
    import h5py

    found: dict[str, Any] = {}
    for name in group:
        if name.startswith("#") or not isinstance(group.get(name, getlink=True), h5py.HardLink):
            continue
        item = group[name]
        if isinstance(item, h5py.Group):
            found[name] = _read_group(item)
        elif item.attrs.get("MATLAB_class") != b"char" and not (item.attrs.get("MATLAB_empty") or item.external):
            is_cell = item.attrs.get("MATLAB_class") == b"cell"
            found[name] = [np.asarray(group[cell]).T for cell in item[()].ravel()] if is_cell else np.asarray(item).T
    return found


def _flatten(values: dict[str, Any], prefix: str = "") -> list[tuple[str, Array]]:
    """Numeric arrays by name. A struct's fields become ``struct.field``, and cells ``cell.1`` and so on."""
    found = []
    for name, value in values.items():
        if isinstance(value, dict):
            found += _flatten(value, f"{prefix}{name}.")
        elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
            cells = value if isinstance(value, list) else value.ravel("F")
            found += _flatten({str(number): cell for number, cell in enumerate(cells, 1)}, f"{prefix}{name}.")
        elif not name.startswith("__") and np.asarray(value).dtype.kind in "iufc":
            found.append((prefix + name, np.asarray(value)))
    return found
