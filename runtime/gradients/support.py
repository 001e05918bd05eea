"""What printed adjoints call. All data lies in slots of 8 bytes, and a complex number takes two.

M has the values and G their adjoints, at the same places. T is the tape, which keeps what the forward pass overwrites.
"""

from __future__ import annotations

from typing import Any

import numba
from llvmlite import ir
from numba import types

# The first slots: the tape's position and size, whether the run must stop, and then a call's arguments.
POSITION, ROOM, STOPPED, ARGUMENTS, MOST_ARGUMENTS = 0, 1, 2, 4, 128
SLOTS = types.CPointer(types.float64)
SIGNATURE = types.void(SLOTS, SLOTS, SLOTS)
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
intrinsic: Any = numba.extending.intrinsic
inlined = numba.njit(forceinline=True, **OPTIONS)


@intrinsic
def whole(_: Any, slots: Any) -> Any:
    """The same slots, as integers."""
    integers = types.CPointer(types.int64)
    return integers(slots), lambda context, builder, _, given: builder.bitcast(
        given[0], context.get_value_type(integers)
    )


@intrinsic
def slots_at(_: Any, address: Any) -> Any:
    return SLOTS(address), lambda context, builder, _, given: builder.inttoptr(given[0], context.get_value_type(SLOTS))


@intrinsic
def call(_: Any, address: Any, values: Any, adjoints: Any, tape: Any) -> Any:
    """By address, so that each function is compiled alone and only once."""

    def generate(context: Any, builder: Any, _: Any, given: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in given[1:]])
        builder.call(builder.inttoptr(given[0], kind.as_pointer()), given[1:])
        return context.get_dummy_value()

    return types.void(address, values, adjoints, tape), generate


@intrinsic
def in_order(_: Any) -> Any:
    """Keeps a loop from being vectorised. LLVM aborts on some that carry a value from one turn to the next."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        return context.get_dummy_value()

    return types.void(), generate


@inlined
def pair(slots: Any, at: int) -> complex:
    return complex(slots[at], slots[at + 1])


@inlined
def put_pair(slots: Any, at: int, value: complex) -> None:
    slots[at], slots[at + 1] = value.real, value.imag


@inlined
def norm(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@inlined
def inverse(x: Any) -> Any:
    """At a corner, such as that of a size at 0, the slope is taken to be 0."""
    return 1 / x if x != 0 else x


@inlined
def times(adjoint: Any, slope: Any) -> Any:
    """What does not matter has no gradient, even where its slope is infinite."""
    return adjoint * slope if adjoint != 0 else adjoint


@numba.njit(**OPTIONS)
def move(values: Any, tape: Any, at: int, target: int, source: int, count: int) -> None:
    """It needs twice ``count`` on the tape, and keeps the first half."""
    for k in range(count):
        tape[at + k], tape[at + count + k] = values[target + k], values[source + k]
    for k in range(count):
        values[target + k] = tape[at + count + k]


@numba.njit(**OPTIONS)
def move_back(values: Any, adjoints: Any, tape: Any, at: int, target: int, source: int, count: int) -> None:
    for k in range(count):
        values[target + k] = tape[at + k]
        tape[at + k], adjoints[target + k] = adjoints[target + k], 0.0
    for k in range(count):
        adjoints[source + k] += tape[at + k]
