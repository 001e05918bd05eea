"""What integers mean in a block: arithmetic on them is exact, or it is an error. This is the Python engine's side."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from .state import Stateful, misfit, parts_of

TOO_LARGE = "a number is too large for its type. Compute in floats, or widen a narrow integer with int(...)"
BY_ZERO = "an integer is divided by zero"
OPERATORS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul, np.divide: operator.truediv,
    np.floor_divide: operator.floordiv, np.remainder: operator.mod, np.power: operator.pow,
    np.left_shift: operator.lshift, np.right_shift: operator.rshift, np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_, np.bitwise_xor: operator.xor, np.negative: operator.neg, np.absolute: operator.abs,
}  # fmt: skip
INTEGERS = int, np.integer
BITS = 64


class Exact:
    """An integer whose arithmetic is that of compiled code. NumPy's own wraps round unseen in ``**`` and ``<<``."""

    plain: ClassVar[type[np.integer]]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if ufunc in OPERATORS and method == "__call__" and not options:
            return _computed(OPERATORS[ufunc], *operands)
        return getattr(ufunc, method)(*map(_plain, operands), **options)

    def __invert__(self) -> Any:
        return guarded(~_plain(self))

    def __divmod__(self, other: Any) -> Any:
        return _computed(operator.floordiv, self, other), _computed(operator.mod, self, other)


for _function in OPERATORS.values():
    _name = _function.__name__.rstrip("_")
    setattr(Exact, f"__{_name}__", lambda self, *other, function=_function: _computed(function, self, *other))
    setattr(Exact, f"__r{_name}__", lambda self, other, function=_function: _computed(function, other, self))


class Whole(Exact, int):
    """Python's integer, held to the 64 bits that compiled code has."""

    plain = np.int64

    def __new__(cls, value: Any) -> Whole:
        return int.__new__(cls, _fitted(operator.index(value), cls.plain))


@functools.cache
def _exact_type(plain: Any) -> type:
    """NumPy reads a number's type off its first base, so ``Exact`` comes second, and its methods are copied in."""
    methods = {name: method for name, method in vars(Exact).items() if callable(method)}
    return type(plain.__name__, (plain, Exact), methods | {"plain": plain})


def _plain(value: Any) -> Any:
    return value.plain(int(value)) if isinstance(value, Exact) else value  # type: ignore[call-overload]


@functools.cache
def _limits(plain: Any) -> tuple[int, int]:
    return np.iinfo(plain).min, np.iinfo(plain).max


def _fitted(value: int, plain: Any) -> int:
    low, high = _limits(plain)
    if not low <= value <= high:
        raise OverflowError(TOO_LARGE)
    return value


def _computed(function: Callable[..., Any], *operands: Any) -> Any:
    """The result must fit the type that NumPy would give it. From then on it has 64 bits."""
    left, right = operands[0], operands[-1]
    if function is operator.truediv or not (isinstance(left, INTEGERS) and isinstance(right, INTEGERS)):
        return guarded(function(*map(_plain, operands)))
    grows = function is operator.lshift or (function is operator.pow and abs(int(left)) > 1)
    if grows and int(right) >= BITS:  # before Python spends all memory on it
        raise OverflowError(TOO_LARGE)
    try:
        result = function(*map(int, operands))
    except ZeroDivisionError:
        raise ZeroDivisionError(BY_ZERO) from None
    if isinstance(result, float):  # from a negative power
        return np.float64(result)
    if isinstance(left, int) and isinstance(right, int):
        return Whole(result)
    dtype = np.result_type(_plain(left), _plain(right))  # in which a number that is written in the code has no say
    wide = np.uint64 if dtype == np.uint64 else np.int64
    return _exact_type(wide)(_fitted(result, dtype if dtype.kind in "iu" else wide))


class Guarded(np.ndarray):
    """An array that refuses a value of which it would keep only a part."""

    def __setitem__(self, index: Any, value: Any) -> None:
        if not isinstance(value, int) and (problem := misfit(self.dtype, np.asarray(value).dtype)):
            raise ValueError(f"an array {problem}")
        super().__setitem__(index, value)

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return guarded(result[()] if return_scalar else result)


class Integers(Guarded):
    """An array whose elements are exact."""

    def __getitem__(self, index: Any) -> Any:
        return guarded(super().__getitem__(index))


def guarded(value: Any) -> Any:
    """NumPy's integers, alone or in an array, with their exact arithmetic. Anything else stays as it is."""
    if isinstance(value, np.integer):
        plain: Any = value.dtype.type
        return _exact_type(plain)(value)
    return value.view(Integers) if isinstance(value, np.ndarray) and value.dtype.kind in "iu" else value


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
    """Give a running block's numbers and arrays the limits that they have in compiled code."""
    for name, value in vars(owner).items():
        if type(value) in (int, float, complex):
            vars(owner)[name] = Whole(value) if type(value) is int else np.asarray(value)[()]
        elif isinstance(value, np.ndarray):
            is_real_state = name in owner._initial_state and value.dtype.kind != "c"
            vars(owner)[name] = guarded(value.view(Guarded) if is_real_state else value)
    for _, part in parts_of(owner):
        hold_to_compiled_types(part)
