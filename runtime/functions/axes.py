"""Forms of the functions that work along axes, or on each element."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .writing import Form, Operand, filled, type_from

NORMS = {1: "np.sum(np.abs({}) * 1.0)", np.inf: "np.max(np.abs({}) * 1.0)", 2: "np.sqrt(squared_norm({}))"}
MATRIX_NORMS = {
    1: "np.max(np.sum(np.abs({}) * 1.0, axis=0))",
    np.inf: "np.max(np.sum(np.abs({}) * 1.0, axis=1))",
    2: "np.linalg.lstsq({0}, {0}[:, 0])[3][0]",  # it also gives the singular values
}


def _over(a: Operand, axes: tuple[int, ...]) -> tuple[dict[str, str], list[str]]:
    """Loops over the other axes, and the index of what lies along these."""
    sizes = {f"i{k}": a.size(k) for k in range(a.ndim) if k not in axes}
    return sizes, [":" if k in axes else f"i{k}" for k in range(a.ndim)]


def reduced(whole: str, number: str, a: Operand, axis: Any, keepdims: bool) -> str:
    """``whole`` reduces all of the array that stands for its braces."""
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    if len(axes) == a.ndim and not (keepdims and a.ndim):
        return f"return {number}({whole.format(a.with_axes(1))})"
    sizes, index = _over(a, axes)
    kept = [k for k in range(a.ndim) if keepdims or k not in axes]
    shape, place = (
        [one if k in axes else other.format(k, a) for k in kept]
        for one, other in (("1", "{1}.shape[{0}]"), ("0", "i{0}"))
    )
    return filled(shape, number, sizes, place, whole.format(a.at(index).with_axes(1)))


def along(function: str, number: str, a: Operand, axis: int | None) -> str:
    """``function`` turns a vector into another of its length."""
    if axis is None or (a.ndim == 1 and normalize_axis_index(axis, 1) == 0):
        return f"return {function.format(a.flat())}"
    sizes, index = _over(a, normalize_axis_tuple(axis, a.ndim))
    return filled([a.size(k) for k in range(a.ndim)], number, sizes, index, function.format(a.at(index)))


def each(function: str, number: str, a: Operand) -> str:
    """``function`` turns one number into another."""
    sizes, index = _over(a, ())
    value = function.format(a.at(index))
    return filled(list(sizes.values()), number, sizes, index, value) if a.ndim else f"return {value}"


def reduction(function: Callable[..., Any], whole: str = "") -> Form:
    def reduce(a: Operand, axis: Any = None, *, keepdims: bool = False) -> str:
        return reduced(whole or f"np.{function.__name__}({{}})", type_from(function, a), a, axis, keepdims)

    return reduce


def spread(function: Callable[..., Any], outer: str) -> Form:
    def deviation(a: Operand, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> str:
        return reduced(f"{outer}(variance({{}}, {ddof}))", type_from(function, a), a, axis, keepdims)

    return deviation


def norm(x: Operand, ord: Any = None, axis: Any = None, keepdims: bool = False) -> str | None:
    is_vector = len(normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)) == 1
    whole = NORMS[2] if ord in (None, "fro") else NORMS.get(ord, f"np.sum(np.abs({{}}) ** {ord:f}) ** (1 / {ord})")
    if ord not in (None, "fro") and not (is_vector and ord > 0):
        if x.ndim != 2 or axis is not None or ord not in MATRIX_NORMS:
            return None
        whole = MATRIX_NORMS[ord]
    return reduced(whole, type_from(np.linalg.norm, x), x, axis, keepdims)


def quantiles(scale: float) -> Form:
    def quantile(a: Operand, q: Operand, axis: Any = None, *, keepdims: bool = False) -> str | None:
        if q.ndim:
            ranked = each(f"ranked(ordered, {{}} / {scale})", "np.float64", q)
            return f"ordered = np.sort({a.flat()})\n{ranked}" if axis is None and not keepdims else None
        return reduced(f"ranked(np.sort(np.ravel({{}})), {q} / {scale})", "np.float64", a, axis, keepdims)

    return quantile


def average(a: Operand, axis: Any = None, weights: Operand | None = None) -> str:
    if weights is None:
        return f"return np.mean({a}, axis={axis})"
    if weights.ndim != a.ndim:
        spread = weights.at([":"] + ["None"] * (a.ndim - 1 - normalize_axis_index(axis, a.ndim)))
        return f"return np.sum({a} * {spread}, axis={axis}) / np.sum({weights})"
    return f"return np.sum({a} * {weights}, axis={axis}) / np.sum({weights}, axis={axis})"


def running(function: Callable[..., Any]) -> Form:
    def accumulate(a: Operand, axis: int | None = None) -> str:
        return along(f"np.{function.__name__}({{}})", type_from(function, a), a, axis)

    return accumulate


def sort(a: Operand, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> str | None:
    is_usual = a.ndim == 1 and not a.items and (axis, kind, stable) == (-1, None, None)
    return None if is_usual else along("np.sort({})", type_from(np.asarray, a), a, axis)


def argsort(a: Operand, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> str:
    is_stable = stable or kind in ("stable", "mergesort")
    return along("stable_order({})" if is_stable else "only_order({})", "np.int64", a, axis)


def roll(a: Operand, shift: Operand, axis: Any = None) -> str | None:
    shifts = shift.items or (shift,)
    if any(one.ndim for one in shifts):
        raise ValueError("its shift must be a number or a tuple")
    if not (shift.items or isinstance(axis, tuple)):
        return None if axis is None else along(f"np.roll({{}}, {shift})", type_from(np.asarray, a), a, axis)
    rolled = f"{a}.copy()"
    for place, one in np.broadcast(range(len(shifts)), axis):
        rolled = f"np.roll({rolled}, {shifts[place]}, axis={one})"
    return f"return {rolled}"


def interp(x: Operand, xp: Operand, fp: Operand, left: Operand | None = None, right: Operand | None = None) -> str:
    ends = f"{left or 'fp[0]'}, {right or 'fp[-1]'}"
    return each(f"interpolated({{}}, {xp}, {fp}, {ends})", type_from(lambda values: values * 1.0, fp), x)


def searchsorted(a: Operand, v: Operand, side: str = "left") -> str:
    return each(f"place_among({a}, {{}}, {('left', 'right').index(side)})", "np.int64", v)


def polyval(p: Operand, x: Operand) -> str:
    number = type_from(np.polyval, p, x)
    return each(f"polynomial({p}, {number}({{}}))", number, x)


def trace(a: Operand, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> str:
    first, second = normalize_axis_tuple((axis1, axis2), a.ndim)
    whole = f"np.sum(off_diagonal({{}}{'.T' * (first > second)}, {offset}))"
    return reduced(whole, type_from(np.sum, a), a, (first, second), False)


def rounded(a: Operand, decimals: Any = 0) -> str:
    if a.dtype.kind == "b":
        raise ValueError("NumPy rounds truth values in 16 bits. Use .astype(float)")
    if a.dtype.kind not in "fc":
        return f"assert {decimals} >= 0, 'an integer is not rounded to tens'\nreturn {a} + 0"
    function = (
        "complex(to_places({0}.real, {1}), to_places({0}.imag, {1}))" if a.dtype.kind == "c" else "to_places({0}, {1})"
    )
    number = type_from(np.asarray, a)
    return each(f"{number}({function.format('{0}', decimals)})", number, a)


def nan_to_num(x: Operand, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> str | None:
    if x.dtype.kind != "f":
        return None
    number, largest = type_from(np.asarray, x), float(np.finfo(x.dtype).max)
    return each(f"{number}(made_finite({{}}, {nan}, {posinf or largest}, {neginf or -largest}))", number, x)


def clip(a: Operand, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> str:
    clipped = f"np.clip({a}, {a_min or min}, {a_max or max})"
    return f"{out}[...] = {clipped}\nreturn {out}" if out else f"return {clipped}"


def closeness(outer: str) -> Form:
    def close(a: Operand, b: Operand, rtol: Any = 1e-5, atol: Any = 1e-8) -> str:
        is_near = f"np.abs({a} * 1.0 - {b}) <= {atol} + {rtol} * np.abs({b} * 1.0)"
        return f"return {outer}(({a} == {b}) | (({is_near}) & (np.abs({b} * 1.0) < np.inf)))"

    return close


def pairs(function: np.ufunc) -> Form:
    def outer(a: Operand, b: Operand) -> str:
        return f"return np.{function.__name__}({a.at([':'] * a.ndim + ['None'] * b.ndim) if a.ndim else a}, {b})"

    return outer


def over_items(name: str) -> Form:
    def test(items: Operand) -> str:
        if items.ndim != 1:
            raise ValueError(f"it takes a vector. Use np.{name}")
        return f"return np.{name}({items})"

    return test


def finfo(dtype: Any) -> str:
    found = np.finfo(dtype)
    values = (f"np.{found.dtype.name}({float(getattr(found, name))!r})" for name in ("eps", "tiny", "min", "max"))
    return f"return FloatLimits({', '.join(values)})"


def on_matrices(function: Callable[..., Any]) -> Form:
    """numba's linear algebra takes one matrix, and one floating type."""

    def solved(a: Operand, b: Operand | None = None) -> str | None:
        operands, batch = [a, b] if b else [a], a.ndim - 2
        number = type_from(function, *operands)
        if (
            not batch
            and all(
                type_from(np.asarray, operand) in ("np.float64", "np.complex128") and not operand.items
                for operand in operands
            )
            and (not b or a.dtype == b.dtype)
        ):
            return None
        if b and b.ndim not in (1, a.ndim):
            raise ValueError("the right side must be one vector, or have as many axes as the left")
        sizes, index = {f"i{k}": a.size(k) for k in range(batch)}, [f"i{k}" for k in range(batch)]
        common = "np.complex128" if "complex" in number else "np.float64"
        parts = (f"{operand.at(index * (operand.ndim > 1))}.astype({common})" for operand in operands)
        call = f"np.linalg.{function.__name__}({', '.join(parts)})"
        if not batch:
            return f"return {call}"
        last = operands[-1]
        tail = [] if function is np.linalg.det else [last.size(k) for k in range(-min(last.ndim, 2), 0)]
        shape = [*sizes.values(), *(tail[::-1] if function is np.linalg.pinv else tail)]
        check = (
            f"assert {a}.shape[:-2] == {b}.shape[:-2], 'the two stacks differ in shape'\n" if b and b.ndim > 1 else ""
        )
        return check + filled(shape, number, sizes, index, call)

    return solved


def lstsq(a: Operand, b: Operand, rcond: Operand | None = None) -> str | None:
    number = type_from(lambda a, b: a * b * 1.0, a, b)
    if rcond and type_from(np.asarray, a) == type_from(np.asarray, b) == number:
        return None
    limit = rcond or f"np.finfo(float).eps * max({a}.shape)"
    return f"return np.linalg.lstsq({a}.astype({number}), {b}.astype({number}), {limit})"
