"""What integers mean in a block: arithmetic on them is exact, or it is an error. This is the Python engine's side."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .state import Stateful, misfit, parts_of

TOO_LARGE = "a number is too large for its type. Compute in floats, or widen a narrow integer with int(...)"
BY_ZERO = "an integer is divided by zero"


def _checked(name: str) -> Callable[..., Any]:
    def method(self: int, *others: Any) -> Any:
        try:
            result = getattr(int, name)(self, *others)
        except ZeroDivisionError:
            raise ZeroDivisionError(BY_ZERO) from None
        return Whole(result) if type(result) is int else result

    return method


class Whole(int):
    """Python's integer, held to the 64 bits that compiled code has."""

    def __new__(cls, value: Any) -> Whole:
        if not -(2**63) <= (value := operator.index(value)) < 2**63:
            raise OverflowError(TOO_LARGE)
        return super().__new__(cls, value)


for _name in ("add", "sub", "mul", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor"):
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(Whole, _method, _checked(_method))
for _method in ("__neg__", "__abs__", "__invert__"):
    setattr(Whole, _method, _checked(_method))


class Guarded(np.ndarray):
    """A state array that refuses a value of which it would keep only a part."""

    def __setitem__(self, index: Any, value: Any) -> None:
        if not isinstance(value, int) and (problem := misfit(self.dtype, np.asarray(value).dtype)):
            raise ValueError(f"an array {problem}")
        super().__setitem__(index, value)

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return result[()] if return_scalar else result


class _Stop:
    def write(self, message: str) -> None:
        if message.startswith("Warning: overflow encountered in scalar"):
            raise OverflowError(TOO_LARGE)
        if message.strip().endswith(("scalar floor_divide", "scalar remainder", "scalar divmod")):
            raise ZeroDivisionError(BY_ZERO)


def strict_numbers() -> Any:
    """A context in which NumPy's single numbers stop where compiled ones do, and are otherwise silent."""
    return np.errstate(all="ignore", over="log", divide="log", call=_Stop())


def hold_to_compiled_types(owner: Stateful) -> None:
    """Give a running block's numbers and state arrays the limits that they have in compiled code."""
    for name, value in vars(owner).items():
        if type(value) in (int, float, complex):
            vars(owner)[name] = Whole(value) if type(value) is int else np.asarray(value)[()]
        elif isinstance(value, np.ndarray) and name in owner._initial_state and value.dtype.kind != "c":
            vars(owner)[name] = value.view(Guarded)
    for _, part in parts_of(owner):
        hold_to_compiled_types(part)
