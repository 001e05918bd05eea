"""Compiled forms of the kernels, and of the NumPy that numba would run slowly, wrongly or not at all."""

from __future__ import annotations

import functools
import math
import platform
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import overload
from rocket_fft import c2r, r2c

from ..language import kernels
from . import lanes
from .internals import Chooser, Refusal, array_at, borrowed, intrinsic, may_overlap, members, stack_slot

# Not nnan or ninf: they would let LLVM remove the divergence check.
OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
}
LAST_AXIS = np.array([0], np.uint64)
SMALL_PRODUCT = 4096  # multiplications; BLAS takes longer than that to start

inlined = numba.njit(**OPTIONS, forceinline=True, boundscheck=False)
compiled = numba.njit(**OPTIONS, boundscheck=False)
checking = numba.njit(**OPTIONS, forceinline=True, boundscheck=True)


def is_array(value: Any, *dimensions: int) -> bool:
    return isinstance(value, types.Array) and (not dimensions or value.ndim in dimensions)


def is_shared(source: Any) -> bool:
    """Whether an array of this type may overlap one that is written. Wires and constants lie apart from state."""
    return is_array(source) and (source.mutable or source.layout != "C")


@intrinsic
def _flat(typing_context: Any, array: Any) -> Any:
    result = array.copy(ndim=1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = members(context, builder, array, values[0])
        view = array_at(context, builder, result, whole.data, [whole.nitems], whole.meminfo)
        return borrowed(context, builder, result, view)

    return (result(array), generate) if is_array(array) and array.layout == "C" else None


@compiled
def apart(target: Any, source: Any) -> Any:
    """The source, or a copy of it if writing to the target would change it on the way."""
    return source.copy() if may_overlap(target, source) else source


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


@Chooser
def dot(a: Any, b: Any) -> Any:
    _require_vectors("dot", a, b)
    return _dot_in_lanes if _fit_lanes(a, b) and a.dtype == types.float64 else _dot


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


@Chooser
def tanh(value: Any) -> Any:
    return inlined((lambda x: lanes.tanh(x)) if value == types.float64 else lambda x: math.tanh(x))


@functools.cache
def power_of(exponent: int) -> Any:
    @intrinsic
    def power(typing_context: Any, base: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = values[0], ir.IntType(32)(exponent)
            kinds = [operand.type for operand in operands]
            powi = builder.module.declare_intrinsic("llvm.powi", kinds, ir.FunctionType(kinds[0], kinds))
            return builder.call(powi, operands)

        return base(base), generate

    return power


def _require_vectors(name: str, *operands: Any) -> None:
    if not all(is_array(operand, 1) for operand in operands):
        raise Refusal(f"gives {name} something that is not a vector")


def require_storable(target: Any, value: Any) -> None:
    """Refuse a store into an array that would lose part of the value."""
    given = getattr(value, "dtype", value)
    if not target.mutable:
        raise Refusal("writes to an input, or to an array that is not declared with state()")
    if isinstance(given, types.Complex) and not isinstance(target.dtype, types.Complex):
        raise Refusal("stores a complex value in an array that is real. Make its first value complex")
    if isinstance(given, types.Float) and isinstance(target.dtype, types.Integer):
        raise Refusal("stores a float in an array that holds integers. Start it as floats, or store int(...)")


@inlined
def _fill_number(target: Any, value: Any) -> None:
    target[...] = value


@inlined
def _fill_vector(target: Any, source: Any) -> None:
    if len(source) == len(target):
        for i in range(len(target)):
            target[i] = source[i]
    elif len(source) == 1:
        for i in range(len(target)):
            target[i] = source[0]
    else:
        raise ValueError("could not broadcast: the lengths differ")


@inlined
def _fill_rows(target: Any, source: Any) -> None:
    if len(source) != len(target) and len(source) != 1:
        raise ValueError("could not broadcast: the shapes differ")
    for i in range(len(target)):
        _fill_apart(target[i], source[min(i, len(source) - 1)])


@inlined
def _fill_each_row(target: Any, source: Any) -> None:
    for i in range(len(target)):
        _fill_apart(target[i], source)


@Chooser
def _fill_apart(target: Any, source: Any) -> Any:
    if not is_array(source) or not 0 < source.ndim <= target.ndim:
        return _fill_number
    return _fill_each_row if source.ndim < target.ndim else _fill_rows if target.ndim > 1 else _fill_vector


@inlined
def _fill_shared(target: Any, source: Any) -> None:
    _fill_apart(target, apart(target, source))


@Chooser
def fill(target: Any, source: Any) -> Any:
    """target[...] = source."""
    require_storable(target, source)
    return _fill_shared if is_shared(source) else _fill_apart.choose(target, source)


@checking
def fill_part(target: Any, index: Any, source: Any) -> None:
    fill(target[index], source)


@inlined
def _rfft_into(spectrum: Any, signal: Any) -> None:
    if len(spectrum) != len(signal) // 2 + 1 or len(signal) == 0:
        raise ValueError("rfft_into: the spectrum has the wrong length")
    r2c(signal, spectrum, LAST_AXIS, True, 1.0, 1)


@inlined
def _irfft_into(signal: Any, spectrum: Any) -> None:
    if len(spectrum) != len(signal) // 2 + 1 or len(signal) == 0:
        raise ValueError("irfft_into: the spectrum has the wrong length")
    c2r(spectrum, signal, LAST_AXIS, False, 1.0 / len(signal), 1)


def _is_vector_of(value: Any, dtype: Any) -> bool:
    return is_array(value, 1) and value.dtype == dtype


@Chooser
def rfft_into(spectrum: Any, signal: Any) -> Any:
    if _is_vector_of(spectrum, types.complex128) and spectrum.mutable and _is_vector_of(signal, types.float64):
        return _rfft_into
    return inlined(lambda spectrum, signal: fill(spectrum, np.fft.rfft(signal)))


@Chooser
def irfft_into(signal: Any, spectrum: Any) -> Any:
    if _is_vector_of(signal, types.float64) and signal.mutable and _is_vector_of(spectrum, types.complex128):
        return _irfft_into
    return inlined(lambda signal, spectrum: fill(signal, np.fft.irfft(spectrum, len(signal))))


@compiled
def _resized(values: Any, length: int) -> Any:
    """Cut, or padded with zeros."""
    result = np.empty(length, values.dtype)
    for i in range(length):
        result[i] = values[i] if i < len(values) else 0.0
    return result


@compiled
def _rfft(signal: Any, length: int) -> Any:
    spectrum = np.empty(length // 2 + 1, np.complex128)
    _rfft_into(spectrum, _resized(signal, length))
    return spectrum


@compiled
def _irfft(spectrum: Any, length: int) -> Any:
    signal = np.empty(length, np.float64)
    _irfft_into(signal, _resized(spectrum, length // 2 + 1))
    return signal


@Chooser
def rfft(signal: Any, *length: Any) -> Any:
    """The usual case, which takes a tenth of the time to compile that the general one does."""
    if _is_vector_of(signal, types.float64) and length in ((), (types.int64,)):
        return _rfft if length else inlined(lambda signal: _rfft(signal, len(signal)))
    return compiled((lambda signal, length: np.fft.rfft(signal, length)) if length else lambda x: np.fft.rfft(x))


@Chooser
def irfft(spectrum: Any, *length: Any) -> Any:
    if _is_vector_of(spectrum, types.complex128) and length in ((), (types.int64,)):
        return _irfft if length else inlined(lambda spectrum: _irfft(spectrum, 2 * len(spectrum) - 2))
    return compiled((lambda spectrum, length: np.fft.irfft(spectrum, length)) if length else lambda x: np.fft.irfft(x))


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


@Chooser
def clip(value: Any, low: Any, high: Any) -> Any:
    """numba clips only arrays, and a limiter on one sample is among the first blocks that anyone writes."""
    if low == types.none:
        return inlined(lambda value, low, high: np.minimum(value, high))
    if high == types.none:
        return inlined(lambda value, low, high: np.maximum(value, low))
    return inlined(lambda value, low, high: np.minimum(np.maximum(value, low), high))


@overload(abs, strict=False)
def _abs_of_array(values: Any) -> Any:
    return (lambda values: np.abs(values)) if is_array(values) else None


@Chooser
def element(value: Any, index: Any) -> Any:
    if not is_array(value):
        return inlined(lambda value, index: value)
    return checking(
        (lambda value, index: _flat(value)[index]) if value.layout == "C" else lambda value, index: value.ravel()[index]
    )


@inlined
def _sum_of_squares(values: Any) -> float:
    total = 0.0
    for i in range(len(values)):
        total += squared_norm(values[i])
    return total


@Chooser
def squared_norm(value: Any) -> Any:
    if is_array(value):
        return _sum_of_squares
    return squared_size if isinstance(value, types.Complex) else inlined(lambda x: 1.0 * x * x)


@inlined
def squared_size(z: Any) -> Any:
    real, imaginary = z.real, z.imag
    return real * real + imaginary * imaginary


@Chooser
def like(values: Any, example: Any) -> Any:
    if is_array(example, 1):
        return inlined(lambda values, example: values)
    if is_array(example):
        return inlined(lambda values, example: values.reshape(example.shape))
    return inlined(lambda values, example: element(values, 0))


@intrinsic
def swap_float_mode(typing_context: Any, keep: Any, add: Any) -> Any:
    """Set x86's MXCSR to (its value & keep) | add, and return the old value. Other processors have no need."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, wide = ir.IntType(32), ir.IntType(64)
        if platform.machine().lower() not in ("x86_64", "amd64"):
            return wide(0)
        slot = stack_slot(builder, word)
        procedure = ir.FunctionType(ir.VoidType(), [slot.type])
        builder.call(builder.module.declare_intrinsic("llvm.x86.sse.stmxcsr", (), procedure), [slot])
        old = builder.zext(builder.load(slot), wide)
        builder.store(builder.trunc(builder.or_(builder.and_(old, arguments[0]), arguments[1]), word), slot)
        builder.call(builder.module.declare_intrinsic("llvm.x86.sse.ldmxcsr", (), procedure), [slot])
        return old

    return types.int64(types.int64, types.int64), generate


@intrinsic
def call_c(typing_context: Any, address: Any, first: Any, second: Any, third: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = [members(context, builder, *pair).data for pair in zip(signature.args[1:], values[1:], strict=True)]
        function = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(builder.inttoptr(values[0], function.as_pointer()), pointers)
        return context.get_dummy_value()

    return types.none(address, first, second, third), generate


KERNELS: dict[Callable[..., Any], Any] = {
    kernels.dot: dot,
    kernels.add_scaled: add_scaled,
    kernels.add_correlation: add_correlation,
    kernels.dots_into: dots_into,
    kernels.copy_into: fill,
    kernels.rfft_into: rfft_into,
    kernels.irfft_into: irfft_into,
    kernels.element: element,
    kernels.squared_norm: squared_norm,
    kernels.flat: _flat,
    kernels.like: like,
    kernels.call_c: call_c,
}
