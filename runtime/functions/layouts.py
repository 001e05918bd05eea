"""Forms of the functions that join, repeat, pad and view arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .writing import Form, Operand, filled, listed, type_from

# Which element lies at place {0} of an axis of size {1} that goes on for ever.
BEYOND = {
    "edge": "min(max({0}, 0), {1} - 1)",
    "wrap": "({0}) % {1}",
    "reflect": "mirrored({0}, {1}, 0)",
    "symmetric": "mirrored({0}, {1}, 1)",
}
TAKEN = {"raise": "{0}", "wrap": "{0} % {1}", "clip": "np.minimum(np.maximum({0}, 0), {1} - 1)"}


def _on_axis(a: Operand, axis: int, item: str, axes: int | None = None) -> Operand:
    return a.at([":"] * normalize_axis_index(axis, axes or a.ndim) + [item])


def _joined(pieces: Sequence[Operand], axis: int) -> str:
    return f"return np.concatenate({listed(pieces)}, {normalize_axis_index(axis, pieces[0].ndim)})"


def joining(shaped: Callable[[Operand], Operand], axis: int) -> Form:
    """Each piece is shaped, and they are joined on this axis, or on the only one."""

    def join(arrays: Operand) -> str:
        pieces = list(map(shaped, arrays.items or [arrays.at(["k"])]))
        along = min(axis, pieces[0].ndim - 1)
        if arrays.items:
            return _joined(pieces, along)
        return f"return np.concatenate([{pieces[0]} for k in range(len({arrays}))], {along})"

    return join


def as_column(a: Operand) -> Operand:
    return a if a.ndim > 1 else a.with_axes(1).at([":", "None"])


def stack(arrays: Operand, axis: int = 0) -> str:
    if not arrays.items or not arrays.items[0].ndim:
        return f"return np.moveaxis({arrays}, 0, {axis}).copy()"
    return _joined([_on_axis(piece, axis, "None", piece.ndim + 1) for piece in arrays.items], axis)


def array(copies: bool) -> Form:
    def made(a: Operand, dtype: Any = None) -> str | None:
        if dtype is not None and np.dtype(dtype) != a.dtype:
            return f"return {a}.astype(np.{np.dtype(dtype).type.__name__})" if a.ndim else None
        return f"return {a}" + ".copy()" * (copies and not a.items) if a.ndim else None

    return made


def astype(a: Operand, dtype: Any, *, copy: bool = True) -> str:
    return f"return {a}" + f".astype(np.{np.dtype(dtype).type.__name__})" * (copy or np.dtype(dtype) != a.dtype)


def arange(start: Operand, stop: Any = None, step: Any = None, dtype: Any = None) -> str | None:
    bounds = [start, stop, step] if stop else [0, start, step]
    if dtype is None:
        return f"return np.arange{listed(bounds)}" if step and not stop else None
    if np.dtype(dtype).kind in "biu" and any(one.dtype.kind == "f" for one in (start, stop, step) if one):
        raise ValueError("NumPy cuts its step to an integer there. Give it integers, or use .astype(int)")
    return f"return np.arange({bounds[0]}, {bounds[1]}, {step or 1}).astype(np.{np.dtype(dtype).type.__name__})"


def linspace(start: Operand, stop: Operand, num: Any = 50, endpoint: Any = True) -> str:
    if start.ndim or stop.ndim:
        raise ValueError("its ends must be numbers")
    between = f"{start} + k * (({stop} * 1.0 - {start}) / max({num} - int({endpoint}), 1))"
    value = f"{stop} * 1.0 if {endpoint} and 0 < k == {num} - 1 else {between}"
    return filled([f"{num}"], type_from(lambda a, b: a * 1.0 + b, start, stop), {"k": f"{num}"}, ["k"], value)


def block(arrays: Operand) -> str:
    def joined(items: tuple[Operand, ...], depth: int) -> str:
        pieces = (joined(one.items, depth - 1) if depth > 1 else one.with_axes(axes) for one in items)
        return f"np.concatenate({listed(pieces)}, {axes - depth})"

    rows = [row.items for row in arrays.items if row.items]
    if not arrays.items or any(one.items for row in rows for one in row):
        raise ValueError("it takes a written list of arrays, or of rows of them")
    axes = max(1 + bool(rows), *(one.ndim for row in rows or [arrays.items] for one in row))
    return f"return {joined(arrays.items, 1 + bool(rows))}"


def meshgrid(*vectors: Operand, indexing: str = "xy") -> str:
    order = list(range(len(vectors)))
    order[:2] = order[1::-1] if indexing == "xy" else order[:2]
    shape = listed(vectors[k].flat().size(0) for k in order)
    spread = (one.flat().at([":" if k == own else "None" for k in order]) for own, one in enumerate(vectors))
    return f"return {listed(f'np.broadcast_to({one}, {shape}).copy()' for one in spread)}"


def unravel_index(indices: Operand, shape: Operand) -> str:
    sizes = [f"{size}" for size in shape.items or [shape]]
    check = f"assert np.all(({indices} >= 0) & ({indices} < {' * '.join(sizes)})), 'the place is out of bounds'\n"
    places = (" // ".join([f"{indices}", *sizes[k + 1 :]]) + f" % {size}" for k, size in enumerate(sizes))
    return f"{check}return {listed(places)}"


def insert(arr: Operand, obj: Operand, values: Operand, axis: int | None = None) -> str:
    a, axis = _one_place(arr, obj, axis)
    new, result = Operand("new", a.ndim, values.dtype), Operand("result", a.ndim, a.dtype)
    shape = [a.size(k) + (f" + {new.size(k)}" if k == axis else "") for k in range(a.ndim)]
    return f"""assert -{a.size(axis)} <= {obj} <= {a.size(axis)}, 'the place is out of bounds'
new = np.moveaxis({values.with_axes(a.ndim)}, 0, {axis})
start = {obj} + {a.size(axis)} if {obj} < 0 else {obj}
result, end = np.empty({listed(shape)}, {type_from(np.asarray, a)}), start + {new.size(axis)}
{_on_axis(result, axis, ":start")} = {_on_axis(a, axis, ":start")}
{_on_axis(result, axis, "start:end")} = new
{_on_axis(result, axis, "end:")} = {_on_axis(a, axis, "start:")}
return result"""


def delete(arr: Operand, obj: Operand, axis: int | None = None) -> str:
    a, axis = _one_place(arr, obj, axis)
    shape = [a.size(k) + " - 1" * (k == axis) for k in range(a.ndim)]
    places = [f"i{k}" + f" + int(i{k} >= {obj} % {a.size(k)})" * (k == axis) for k in range(a.ndim)]
    check = f"assert -{a.size(axis)} <= {obj} < {a.size(axis)}, 'the place is out of bounds'\n"
    return check + _gathered(a, shape, places)


def _one_place(a: Operand, place: Operand, axis: int | None) -> tuple[Operand, int]:
    if place.ndim or place.dtype.kind != "i":
        raise ValueError("it takes one place, as an integer. For several, use a mask")
    return (a.flat(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))


def append(arr: Operand, values: Operand, axis: int | None = None) -> str:
    return _joined([arr.flat(), values.flat()], 0) if axis is None else _joined([arr, values], axis)


def pad(array: Operand, pad_width: Operand, mode: str = "constant", *, constant_values: Any = 0) -> str:
    if not array.ndim:
        raise ValueError("it pads an array, not one number")
    if (mode != "constant" and mode not in BEYOND) or getattr(constant_values, "ndim", None):
        raise ValueError(f"it pads with one constant, or in the modes {', '.join(BEYOND)}")

    def item(widths: Operand, k: int) -> Operand:
        return (
            widths.items[min(k, len(widths.items) - 1)] if widths.items else widths.at([str(k)] if widths.ndim else [])
        )

    pairs = [item(pad_width, k) if pad_width.ndim == 2 else pad_width for k in range(array.ndim)]
    befores, afters = ([item(pair, side) for pair in pairs] for side in (0, 1))
    sizes = [array.size(k) for k in range(array.ndim)]
    shape, number = list(map("{} + {} + {}".format, befores, sizes, afters)), type_from(np.asarray, array)
    check = f"assert min({listed(befores + afters)}) >= 0, 'a width is negative'\n"
    if mode == "constant":
        inside = ", ".join(map("{0}:{0} + {1}".format, befores, sizes))
        padded = f"np.full({listed(shape)}, {constant_values}, {number})"
        return f"{check}result = {padded}\nresult[{inside}] = {array}\nreturn result"
    places = [BEYOND[mode].format(f"i{k} - {befores[k]}", sizes[k]) for k in range(array.ndim)]
    return f"{check}assert {array}.size, 'an empty array has no edge'\n" + _gathered(array, shape, places)


def _gathered(a: Operand, shape: list[str], places: list[str]) -> str:
    index = [f"i{k}" for k in range(len(shape))]
    return filled(shape, type_from(np.asarray, a), dict(zip(index, shape, strict=True)), index, f"{a.at(places)}")


def tile(A: Operand, reps: Operand) -> str:
    if reps.ndim and not reps.items:
        raise ValueError("its counts must be a number or a tuple")
    a = A.with_axes(len(reps.items) or 1)
    counts = [*["1"] * a.ndim, *(reps.items or [reps])][-a.ndim :]
    shape = [f"{count} * {a.size(k)}" for k, count in enumerate(counts)]
    return _gathered(a, shape, [f"i{k} % {a.size(k)}" for k in range(a.ndim)])


def repeat(a: Operand, repeats: Operand, axis: int | None = None) -> str | None:
    a, axis = (a.flat(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    shape = [a.size(k) + (f" * {repeats}" if k == axis else "") for k in range(a.ndim)]
    return (
        None
        if repeats.ndim
        else _gathered(a, shape, [f"i{k}" + (f" // {repeats}" if k == axis else "") for k in range(a.ndim)])
    )


def diff(a: Operand, n: int = 1, axis: int = -1, prepend: Operand | None = None, append: Operand | None = None) -> str:
    result, pieces = Operand("result", a.ndim, a.dtype), [one for one in (prepend, a, append) if one]
    whole = (one if one.ndim else f"np.full({_on_axis(a, axis, ':1')}.shape, {one})" for one in pieces)
    first = f"np.concatenate({listed(whole)}, {normalize_axis_index(axis, a.ndim)})" if n and pieces[1:] else f"{a}"
    minus = "!=" if all(one.dtype.kind == "b" for one in pieces) else "-"
    step = f"result = {_on_axis(result, axis, '1:')} {minus} {_on_axis(result, axis, ':-1')}"
    return "\n".join([f"result = {first}", *[step] * n, "return result"])


def take(a: Operand, indices: Operand, axis: int | None = None, *, mode: str = "raise") -> str:
    a, axis = (a.flat(), 0) if axis is None else (a, axis)
    taken = _on_axis(a, axis, TAKEN[mode].format(indices, a.size(axis)))
    return f"return {taken}" + (".copy()" if not indices.ndim and taken.ndim > 0 else "")


def centring(sign: str) -> Form:
    def shift(x: Operand, axes: Any = None) -> str:
        rolled = f"{x}"
        for axis in normalize_axis_tuple(range(x.ndim) if axes is None else axes, x.ndim):
            rolled = f"np.roll({rolled}, {sign}({x.size(axis)} // 2), axis={axis})"
        return f"return {rolled}"

    return shift


def flip(m: Operand, axis: Any = None) -> str:
    axes = normalize_axis_tuple(range(m.ndim) if axis is None else axis, m.ndim)
    return f"return {m.at(['::-1' if k in axes else ':' for k in range(m.ndim)])}"


def moveaxis(a: Operand, source: Any, destination: Any) -> str:
    order = np.moveaxis(np.empty(range(a.ndim)), source, destination).shape
    return f"return {a}.transpose({order})"


def swapaxes(a: Operand, axis1: int, axis2: int) -> str:
    return f"return {a}.transpose({np.empty(range(a.ndim)).swapaxes(axis1, axis2).shape})"


def expand_dims(a: Operand, axis: int) -> str:
    return f"return {_on_axis(a, axis, 'None', a.ndim + 1) if a.ndim else a.with_axes(1)}"


def squeeze(a: Operand, axis: int | None = None) -> str:
    if axis is None:
        raise ValueError("it needs an axis, since the result's axes must not depend on the sizes")
    return f"assert {a.size(axis)} == 1, 'that axis is longer than 1'\nreturn {_on_axis(a, axis, '0')}"


def diag(v: Operand, k: Any = 0) -> str:
    return f"return {'off' if v.ndim == 2 else 'on'}_diagonal({v}, {k})"


def diagonal(a: Operand, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> str:
    axes = normalize_axis_tuple((axis1, axis2), a.ndim)
    if a.ndim != 2:
        raise ValueError("it takes one matrix. For a stack of them, use np.einsum or a loop")
    return f"return off_diagonal({a}.transpose({axes}), {offset})"


def grid(*vectors: Operand) -> str:
    if any(vector.dtype.kind != "i" for vector in vectors):
        raise ValueError("it takes integers")
    spread = (one.at(["None"] * k + [":"] + ["None"] * (len(vectors) - 1 - k)) for k, one in enumerate(vectors))
    return f"return {listed(spread)}"


def ravel(a: Operand, order: str = "C") -> str:
    return f"return np.ravel({_read_in(a.with_axes(1), order)})"


def flatten(a: Operand, order: str = "C") -> str:
    return f"return {_read_in(a.with_axes(1), order)}.flatten()"


def reshape(a: Operand, *shape: Operand, order: str = "C") -> str:
    sizes = shape[0].items or shape
    shaped = f"{_read_in(a, order)}.reshape({listed(sizes if order == 'C' else sizes[::-1])})"
    return f"return {_read_in(Operand(shaped, len(sizes), a.dtype), order)}"


def _read_in(a: Operand, order: str) -> str:
    if order not in ("C", "F"):
        raise ValueError("its order must be 'C' or 'F'")
    return f"{a}" + ".T" * (order == "F")


def triangle(keeps: str) -> Form:
    def triangular(m: Operand, k: Any = 0) -> str:
        index, shape = [f"i{axis}" for axis in range(m.ndim)], [m.size(axis) for axis in range(m.ndim)]
        number = type_from(np.asarray, m)
        value = f"{m.at(index)} if {index[-1]} - {index[-2]} {keeps} {k} else {number}(0)"
        return filled(shape, number, dict(zip(index, shape, strict=True)), index, value)

    return triangular
