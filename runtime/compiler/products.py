"""Compiled forms of the sums of products: the kernels, and NumPy's ``@``."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types

from . import lanes
from .forms import compiled, fill, inlined, is_array, is_shared, require_storable
from .internals import Chooser, Refusal, may_overlap

SMALL_PRODUCT = 4096  # multiplications; BLAS takes longer than that to start


@inlined
def _dot(a: Any, b: Any) -> Any:
    if len(b) < len(a):
        raise ValueError("dot: the second vector is too short")
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inlined
def _dot_in_lanes(a: Any, b: Any) -> Any:
    if len(b) < len(a):
        raise ValueError("dot: the second vector is too short")
    return lanes.dot(a, b)


@Chooser
def dot(a: Any, b: Any) -> Any:
    _require_vectors("dot", a, b)
    return _dot_in_lanes if _fit_lanes(a, b) and a.dtype == types.float64 else _dot


@inlined
def _add_scaled_apart(target: Any, scale: Any, source: Any) -> None:
    if len(source) < len(target):
        raise ValueError("add_scaled: the source is too short")
    for i in range(len(target)):
        target[i] += scale * source[i]


@compiled
def _snapshot(source: Any, count: int) -> Any:
    return source[:count].copy()


@inlined
def _add_scaled(target: Any, scale: Any, source: Any) -> None:
    if may_overlap(target, source):
        _add_scaled_apart(target, scale, _snapshot(source, len(target)))
    else:
        _add_scaled_apart(target, scale, source)


@Chooser
def add_scaled(target: Any, scale: Any, source: Any) -> Any:
    _require_vectors("add_scaled", target, source)
    for value in (scale, source):
        require_storable(target, value)
    return _add_scaled if is_shared(source) else _add_scaled_apart


@inlined
def _correlate_rest(done: int, out: Any, taps: Any, x: Any) -> None:
    for i in range(done, len(out)):
        out[i] += dot(taps, x[i:])


@inlined
def _correlate_in_lanes(out: Any, taps: Any, x: Any) -> None:
    if len(x) < len(out) + len(taps) - 1:
        raise ValueError("add_correlation: x is too short")
    _correlate_rest(lanes.add_correlation(out, taps, x), out, taps, x)


@Chooser
def add_correlation(out: Any, taps: Any, x: Any) -> Any:
    _require_vectors("add_correlation", out, taps, x)
    for value in (taps, x):
        require_storable(out, value)
    if _fit_lanes(out, taps, x) and out.dtype == types.float64:
        return _correlate_in_lanes
    return inlined(lambda out, taps, x: _correlate_rest(0, out, taps, x))


@inlined
def _dots_in_lanes(out: Any, vectors: Any, rows: Any) -> None:
    if vectors.shape[-1] != rows.shape[1] or out.shape != vectors.shape[:-1] + rows.shape[:1]:
        raise ValueError("dots_into: the sizes do not match")
    lanes.dots_into(out, vectors, rows)


@Chooser
def dots_into(out: Any, vectors: Any, rows: Any) -> Any:
    if not (is_array(vectors, 1, 2) and is_array(rows, 2) and is_array(out, vectors.ndim)):
        raise Refusal("gives dots_into something other than a vector or a matrix, a matrix, and room for their product")
    for value in (vectors, rows):
        require_storable(out, value)
    if _fit_lanes(vectors, rows) and _fit_lanes(out):
        return _dots_in_lanes
    return inlined(lambda out, vectors, rows: fill(out, matmul(vectors, rows.T)))


def _fit_lanes(*arrays: Any) -> bool:
    return all(a.layout == "C" and a.dtype == arrays[0].dtype and isinstance(a.dtype, types.Float) for a in arrays)


def _require_vectors(name: str, *operands: Any) -> None:
    if not all(is_array(operand, 1) for operand in operands):
        raise Refusal(f"gives {name} something that is not a vector")


@Chooser
def matmul(a: Any, b: Any) -> Any:
    """numba's own takes only contiguous arrays of one floating type."""
    if not (is_array(a, 1, 2) and is_array(b, 1, 2)):
        raise Refusal("uses @ on something that is not a vector or a matrix. For a number, use *")
    dtype = np.result_type(a.dtype.name, b.dtype.name)
    if dtype.kind in "biu" and dtype != np.int64:
        raise Refusal(f"uses @ on {dtype}, which overflows unseen. Convert one side with .astype(np.int64)")
    number, zero, is_floating = dtype.type, dtype.type(0), dtype.kind in "fc"

    @inlined
    def inner(a: Any, b: Any) -> Any:
        if len(a) != len(b):
            raise ValueError("matmul: the sizes do not match")
        total = zero
        for k in range(len(a)):
            total += a[k] * b[k]
        return total

    def matrix_vector(a: Any, b: Any) -> Any:
        result = np.empty(len(a), number)
        for i in range(len(a)):
            result[i] = inner(a[i], b)
        return result

    @inlined
    def add_rows(total: Any, a: Any, b: Any) -> None:
        if len(a) != len(b):
            raise ValueError("matmul: the sizes do not match")
        total[:] = zero
        for k in range(len(a)):
            _add_scaled_apart(total, a[k], b[k])

    def vector_matrix(a: Any, b: Any) -> Any:
        result = np.empty(b.shape[1], number)
        add_rows(result, a, b)
        return result

    def matrix_matrix(a: Any, b: Any) -> Any:
        if is_floating and a.size * b.shape[1] > SMALL_PRODUCT:
            return by_blas(a, b)
        result = np.empty((len(a), b.shape[1]), number)
        for i in range(len(a)):
            add_rows(result[i], a[i], b)
        return result

    by_blas = compiled(
        (lambda a, b: np.dot(np.ascontiguousarray(a.astype(number)), np.ascontiguousarray(b.astype(number))))
        if is_floating
        else lambda a, b: np.empty((0, 0), number)
    )
    general = {(2, 1): matrix_vector, (1, 2): vector_matrix, (2, 2): matrix_matrix}.get((a.ndim, b.ndim))
    return compiled(general) if general else inner


@Chooser
def numpy_dot(a: Any, b: Any) -> Any:
    return matmul.choose(a, b) if is_array(a) and is_array(b) else inlined(lambda a, b: a * b)
