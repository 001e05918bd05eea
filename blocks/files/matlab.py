"""The variables of NumPy, MATLAB, Octave and SOFA files. Nothing is unpickled."""

from __future__ import annotations

import re
import warnings
from typing import Any

import numpy as np
import scipy

from ...runtime import MAX_VALUES, Array
from ..design.responses import delayed
from .selection import Selection
from .series import library
from .variables import Contents, TimeLast, Unreadable

NUMERIC_CLASSES = re.compile(r"double|single|u?int\d+|cell|")
OCTAVE_NUMBERS = re.compile(r"(global )?(float |u?int\d+ )?(complex )?(scalar|matrix)")


def _an_object(kind: str) -> Unreadable:
    return Unreadable(
        f"is a MATLAB {kind}, which only MATLAB can read. Save plain arrays: the samples and fs, or for a filter its "
        "numerator and denominator, from tfdata(sys, 'v')."
    )


def load_numpy(selection: Selection) -> Contents:
    with selection.path.open("rb") as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            return {selection.path.stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except ValueError as error:
            if "pickle" not in str(error):
                raise
            raise selection.error("it holds Python objects, or is no NumPy file.") from None


def load_v5(selection: Selection) -> Contents:
    """MATLAB packs whole doubles as small integers. SciPy can undo that, but then drops imaginary parts."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", np.exceptions.ComplexWarning)
        try:
            return _of_v5(scipy.io.loadmat(selection.path, mat_dtype=True, appendmat=False))
        except np.exceptions.ComplexWarning:
            warnings.simplefilter("ignore")
        typed, raw = (scipy.io.loadmat(selection.path, mat_dtype=m, appendmat=False) for m in (True, False))
    return _complex_restored(_of_v5(typed), _of_v5(raw))


def _of_v5(value: Any) -> Any:
    if isinstance(value, dict):
        found = {name: _of_v5(inner) for name, inner in value.items() if not name.startswith("__")}
        return found | ({value["None"][0][0].decode(): found.pop("None")} if "None" in found else {})
    if isinstance(value, scipy.io.matlab.MatlabOpaque | scipy.io.matlab.MatlabFunction):
        return _an_object("object")
    if not isinstance(value, np.ndarray) or not (value.dtype.names or value.dtype == object):
        return value
    names = value.dtype.names
    items = [{name: _of_v5(item[name]) for name in names} if names else _of_v5(item) for item in value.ravel()]
    return items[0] if names and len(items) == 1 else _cells(items, value.shape)


def _complex_restored(typed: Any, raw: Any) -> Any:
    if isinstance(typed, dict):
        return {name: _complex_restored(inner, raw[name]) for name, inner in typed.items()}
    if isinstance(typed, np.ndarray) and typed.dtype == object:
        return _cells(list(map(_complex_restored, typed.ravel(), raw.ravel())), typed.shape)
    return raw if np.iscomplexobj(raw) else typed


def _cells(items: list[Any], shape: tuple[int, ...]) -> Array:
    return np.fromiter(items, object, len(items)).reshape(shape)


def load_hdf5(selection: Selection) -> Contents:
    """MATLAB's v7.3, or Octave's -hdf5."""
    h5py = library("h5py", selection)
    with h5py.File(selection.path, "r") as file:
        return _of_hdf5(file, h5py)


def _of_hdf5(item: Any, h5py: Any) -> Any:
    kind = np.bytes_(item.attrs.get("MATLAB_class", b"")).decode()
    if "MATLAB_object_decode" in item.attrs:
        return _an_object(kind)
    if isinstance(item, h5py.Group):
        names = (name for name in item if name[0] != "#" and isinstance(item.get(name, getlink=True), h5py.HardLink))
        fields = {name: _of_hdf5(item[name], h5py) for name in names}
        if "MATLAB_sparse" in item.attrs:
            return Unreadable("is sparse. Save full(...) of it.")
        if fields.keys() == {"type", "value"}:  # Octave wraps each variable
            return fields["value"]
        is_array = fields and all(_is_listed(item[name]) for name in fields)
        return _structs(fields) if is_array else fields
    if not NUMERIC_CLASSES.fullmatch(kind) or item.attrs.get("MATLAB_empty") or item.external or item.is_virtual:
        return None
    values = np.asarray(item).T
    if h5py.check_ref_dtype(item.dtype):
        return _cells([_of_hdf5(item.file[reference], h5py) for reference in values.ravel()], values.shape)
    return values["real"] + 1j * values["imag"] if values.dtype.names == ("real", "imag") else values


def _is_listed(field: Any) -> bool:
    """A field of an array of structs is a list of references, with no class of its own."""
    return hasattr(field, "dtype") and field.dtype.hasobject and "MATLAB_class" not in field.attrs


def _structs(fields: dict[str, Array]) -> Array:
    rows = zip(*(values.ravel() for values in fields.values()), strict=True)
    return _cells([dict(zip(fields, row, strict=True)) for row in rows], next(iter(fields.values())).shape)


def load_octave_text(selection: Selection) -> Contents:
    """Each variable is a few ``# key: value`` lines, and then its rows."""
    contents: Contents = {}
    text = selection.path.read_text("utf-8-sig", "replace")
    if re.search(r"^# type: .*(struct|cell)", text, re.MULTILINE):
        raise selection.error("it holds structs or cells as Octave's text. Save it with -v7.")
    for piece in re.split(r"^# name: ", text, flags=re.MULTILINE)[1:]:
        name, *lines = piece.splitlines()
        header = dict(line[2:].partition(": ")[::2] for line in lines if line.startswith("# "))
        rows = [line.split() for line in lines if line.strip() and not line.startswith("#")]
        if "range" in header["type"]:
            first, last, step = map(float, rows[0][:3])
            contents[name] = first + step * np.arange(min((last - first) / step + 1e-6, MAX_VALUES) // 1 + 1)
        elif OCTAVE_NUMBERS.fullmatch(header["type"]):
            shape = map(int, rows.pop(0) if "ndims" in header else (header.get("rows", 1), header.get("columns", 1)))
            number = re.search(r"u?int\d+|$", header["type"])[0] or "float"  # type: ignore[index]
            values = np.array(re.findall(r"[^\s(),]+", " ".join(map(" ".join, rows))), float)
            values = values.view(complex) if "complex" in header["type"] else values.astype(number)
            contents[name] = values.reshape(*shape, order="F" if "ndims" in header else "C")
    return contents


def load_sofa(selection: Selection) -> Contents:
    """A SOFA file is HDF5. Its responses are shaped (measurement, receiver, any emitter, tap), with their delays
    apart."""
    with library("h5py", selection).File(selection.path, "r") as file:
        is_timed, has_emitters_last = "Data.IR" in file, np.bytes_(file.attrs.get("DataType", b"")).endswith(b"-E")
        responses = np.array(file["Data.IR"], float) if is_timed else file["Data.Real"][:] + 1j * file["Data.Imag"][:]
        responses = responses.swapaxes(2, 3) if has_emitters_last else responses
        if not is_timed:
            return {"H": TimeLast(responses), "f": np.array(file["N"])}
        rates, delays = (
            np.unique(file["Data.SamplingRate"]),
            np.broadcast_to(file.get("Data.Delay", 0), responses.shape[:-1]),
        )
    if len(rates) != 1:
        raise selection.error("its measurements have different sample rates.")
    rows = list(map(delayed, responses.reshape(delays.size, -1), delays.ravel()))
    padded = np.array([np.pad(row, (0, max(map(len, rows)) - len(row))) for row in rows])
    return {"IR": TimeLast(padded.reshape(*delays.shape, -1)), "SamplingRate": rates}
