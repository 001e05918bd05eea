"""Compiled forms of the small kernels, and of the NumPy that numba would run slowly, wrongly or not at all."""

from __future__ import annotations

import functools
import math
import platform
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import overload, overload_attribute, overload_method

from . import lanes
from .internals import Chooser, Refusal, array_at, borrowed, intrinsic, may_overlap, members, stack_slot

# Not nnan or ninf: they would let LLVM remove the divergence check.
OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
}

inlined = numba.njit(**OPTIONS, forceinline=True, boundscheck=False)
compiled = numba.njit(**OPTIONS, boundscheck=False)
checking = numba.njit(**OPTIONS, forceinline=True, boundscheck=True)


def is_array(value: Any, *dimensions: int) -> bool:
    return isinstance(value, types.Array) and (not dimensions or value.ndim in dimensions)


def is_shared(source: Any) -> bool:
    """Whether an array of this type may overlap one that is written. Wires and constants lie apart from state."""
    return is_array(source) and (source.mutable or source.layout != "C")


@intrinsic
def flat(typing_context: Any, array: Any) -> Any:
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


overload_attribute(types.Array, "mT")(lambda values: lambda values: np.swapaxes(values, -1, -2))
overload_method(types.Number, "conj")(lambda value: lambda value: value.conjugate())
for _single in (types.Number, types.Boolean):
    overload_method(_single, "astype")(lambda value, dtype: lambda value, dtype: dtype(value))


@Chooser
def element(value: Any, index: Any) -> Any:
    if not is_array(value):
        return inlined(lambda value, index: value)
    return checking(
        (lambda value, index: flat(value)[index]) if value.layout == "C" else lambda value, index: value.ravel()[index]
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
