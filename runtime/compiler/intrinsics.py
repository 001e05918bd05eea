"""Compiled forms of the kernels, whose NumPy bodies numba would run slowly or not at all."""

from __future__ import annotations

import platform
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic, overload
from rocket_fft import c2r, r2c

from .. import kernels

FLUSH_DENORMALS = 0x8040  # the FTZ and DAZ bits of x86's MXCSR
FIRST_AXIS = np.array([0], np.uint64)


@intrinsic
def swap_float_mode(typing_context: Any, keep: Any, add: Any) -> Any:
    """Set MXCSR to (its value & keep) | add, and return the old value.

    Other processors take denormals at full speed.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        if platform.machine().lower() not in ("x86_64", "amd64"):
            return ir.Constant(ir.IntType(64), 0)
        slot = cgutils.alloca_once(builder, word)
        address = builder.bitcast(slot, cgutils.voidptr_t)
        procedure = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        builder.call(cgutils.get_or_insert_function(builder.module, procedure, "llvm.x86.sse.stmxcsr"), [address])
        old = builder.zext(builder.load(slot), ir.IntType(64))
        builder.store(builder.trunc(builder.or_(builder.and_(old, arguments[0]), arguments[1]), word), slot)
        builder.call(cgutils.get_or_insert_function(builder.module, procedure, "llvm.x86.sse.ldmxcsr"), [address])
        return old

    return types.int64(types.int64, types.int64), generate


@intrinsic
def _read_only(typing_context: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return impl_ret_borrowed(context, builder, signature.return_type, arguments[0])

    return vector.copy(readonly=True)(vector), generate


@kernels.unchecked
def _dot(a: Any, b: Any) -> float:
    if len(b) < len(a):
        raise IndexError("dot: the second vector is too short")
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernels.unchecked
def _add_scaled(target: Any, scale: float, source: Any) -> None:
    if len(source) < len(target):
        raise IndexError("add_scaled: the source is too short")
    for i in range(len(target)):
        target[i] += scale * source[i]


@kernels.unchecked
def _copy_into(target: Any, source: Any) -> None:
    if len(source) != len(target):
        raise IndexError("copy_into: the lengths differ")
    for i in range(len(target)):
        target[i] = source[i]


@kernels.unchecked
def _copy_within_limit(target: Any, source: Any, limit: float) -> bool:
    if len(source) != len(target):
        raise IndexError("a vector output changed its length")
    inside = 0
    for i in range(len(target)):
        target[i] = source[i]
        inside += abs(source[i]) <= limit
    return inside == len(target)


def _rfft_into(spectrum: Any, signal: Any) -> None:
    if len(spectrum) != len(signal) // 2 + 1:
        raise IndexError("rfft_into: the spectrum has the wrong length")
    r2c(signal, spectrum, FIRST_AXIS, True, 1.0, 1)


def _irfft_into(signal: Any, spectrum: Any) -> None:
    if len(spectrum) != len(signal) // 2 + 1:
        raise IndexError("irfft_into: the spectrum has the wrong length")
    c2r(spectrum, signal, FIRST_AXIS, False, 1.0 / len(signal), 1)


@overload(np.clip, strict=False)
def _clip(a: Any, a_min: Any, a_max: Any) -> Any:
    """numba clips only arrays, and a limiter on one sample is among the first blocks that anyone writes."""
    return (lambda a, a_min, a_max: min(max(a, a_min), a_max)) if isinstance(a, types.Number) else None


COMPILED_FORMS: dict[Callable[..., Any], Any] = {
    kernels.dot: _dot,
    kernels.add_scaled: _add_scaled,
    kernels.copy_into: _copy_into,
    kernels.copy_within_limit: _copy_within_limit,
    kernels.read_only: _read_only,
    kernels.rfft_into: _rfft_into,
    kernels.irfft_into: _irfft_into,
}
