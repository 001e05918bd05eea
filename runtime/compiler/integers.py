"""Integer arithmetic in compiled code: exact, or an error."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..language.integers import BY_ZERO, TOO_LARGE
from .forms import inlined
from .internals import borrowed, raise_if

WIDE = ir.IntType(128)
NEGATIVE_POWER = "an integer is raised to a negative power. Make the base a float, as in 10.0 ** k"


def _limits(*operands: Any) -> tuple[int, int]:
    """Those of the type that NumPy would give. A number written in the code takes the type of the other operand."""
    typed = [t for t in operands if not isinstance(t, types.Literal) and t != types.boolean] or [types.int64]
    dtype = np.result_type(*(types.unliteral(t).name for t in typed))
    info = np.iinfo(dtype if dtype.kind in "iu" else np.int64)
    return int(info.min), int(info.max)


def _widened(builder: Any, value: Any, value_type: Any) -> Any:
    return builder.sext(value, WIDE) if getattr(value_type, "signed", False) else builder.zext(value, WIDE)


def _narrowed(context: Any, builder: Any, value: Any, limits: tuple[int, int]) -> Any:
    low, high = (builder.icmp_signed(sign, value, WIDE(limit)) for sign, limit in zip("<>", limits, strict=True))
    raise_if(context, builder, builder.or_(low, high), OverflowError, TOO_LARGE)
    return builder.trunc(value, ir.IntType(64))


@functools.cache
def _exact(instruction: str, limits: tuple[int, int]) -> Any:
    @intrinsic
    def exact(typing_context: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            a, b = (_widened(builder, *pair) for pair in zip(values, signature.args, strict=True))
            if instruction == "shl":
                raise_if(context, builder, builder.icmp_unsigned(">", b, WIDE(63)), OverflowError, TOO_LARGE)
            return _narrowed(context, builder, getattr(builder, instruction)(a, b), limits)

        return (types.uint64 if limits[1] >= 2**63 else types.int64)(left, right), generate

    return exact


@functools.cache
def _within(limits: tuple[int, int]) -> Any:
    @intrinsic
    def within(typing_context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            _narrowed(context, builder, _widened(builder, values[0], value), limits)
            return values[0]

        return value(value), generate

    return within


def storable(target: Any) -> Any:
    """A function that passes on an integer if an array of this type can hold it."""
    return _within(_limits(target))


@intrinsic
def widened(typing_context: Any, value: Any) -> Any:
    """numba's ``int`` leaves a narrow integer narrow. This makes it 64 bits first, and passes anything else on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not isinstance(value, types.Integer):
            return borrowed(context, builder, value, values[0])
        return _narrowed(context, builder, _widened(builder, values[0], value), _limits(types.int64))

    return (types.int64 if isinstance(value, types.Integer) else value)(value), generate


@intrinsic
def divisor(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        raise_if(context, builder, builder.icmp_signed("==", values[0], values[0].type(0)), ZeroDivisionError, BY_ZERO)
        return values[0]

    return value(value), generate


@inlined
def roundable(value: float) -> float:
    if not abs(value) < 2.0**63:
        raise OverflowError(TOO_LARGE)
    return value


@inlined
def _shifted_right(value: int, count: int) -> int:
    if count < 0:
        raise ValueError("negative shift count")
    return value >> min(count, 63)


@inlined
def exponents(values: Any) -> Any:
    if np.any(np.asarray(values) < 0):
        raise ValueError(NEGATIVE_POWER)
    return values


@functools.cache
def _power(limits: tuple[int, int]) -> Any:
    times = _exact("mul", limits)

    @inlined
    def power(base: int, exponent: int) -> int:
        if exponent < 0:
            raise ValueError(NEGATIVE_POWER)
        result = times(1, 1)
        for _ in range(exponent if abs(base) > 1 else min(exponent, 2 + exponent % 2)):
            result = times(result, base)
        return result

    return power


@functools.cache
def sign_changed(function: Callable[..., Any], operand: Any) -> Any:
    """What takes the place of ``-`` or ``abs``. The lowest value of a type has no opposite in it."""
    minus = _exact("sub", _limits(operand))
    return inlined((lambda k: minus(0, k) if k < 0 else minus(k, 0)) if function is abs else lambda k: minus(0, k))


def checked(function: Callable[..., Any], left: Any, right: Any) -> Any:
    """What takes the place of an operator on two integers, or None if it cannot go wrong."""
    name = function.__name__.removeprefix("i")
    if name == "pow":
        return _power(_limits(left, right))
    if name == "rshift":
        return None if isinstance(right, types.Literal) and 0 <= right.literal_value < 64 else _shifted_right
    instruction = {"add": "add", "sub": "sub", "mul": "mul", "lshift": "shl"}.get(name)
    return instruction and _exact(instruction, _limits(left, right))
