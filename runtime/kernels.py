"""Small fast routines for block bodies. They are ordinary Python too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .ports import Array

Function = TypeVar("Function", bound=Callable[..., Any])


def unchecked(function: Function) -> Function:
    """Compile a function or method without index checks, so that its loops vectorise. A bad index corrupts memory."""
    function.unchecked = True  # type: ignore[attr-defined]
    return function


@unchecked
def dot(a: Array, b: Array) -> float:
    """The inner product of ``a`` with the first ``len(a)`` elements of ``b``."""
    if len(b) < len(a):
        raise IndexError("dot: the second vector is too short")
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@unchecked
def add_scaled(target: Array, scale: float, source: Array) -> None:
    """target += scale * source, with no temporary array."""
    if len(source) < len(target):
        raise IndexError("add_scaled: the source is too short")
    for i in range(len(target)):
        target[i] += scale * source[i]


@unchecked
def copy_into(target: Array, source: Array) -> None:
    """target[:] = source, for vectors that do not overlap. Several times faster, compiled, than the slice."""
    if len(source) != len(target):
        raise IndexError("copy_into: the lengths differ")
    for i in range(len(target)):
        target[i] = source[i]


@unchecked
def copy_within_limit(target: Array, source: Array, limit: float) -> bool:
    """Put a vector on its wire. False if an element is NaN or past the limit."""
    if len(source) != len(target):
        raise IndexError("a vector output changed its length")
    inside = 0
    for i in range(len(target)):
        target[i] = source[i]
        inside += abs(source[i]) <= limit
    return inside == len(target)


def rfft_into(spectrum: Array, signal: Array) -> None:
    """spectrum[:] = numpy.fft.rfft(signal). Compiled, it allocates nothing and builds far sooner."""
    spectrum[:] = np.fft.rfft(signal)


def irfft_into(signal: Array, spectrum: Array) -> None:
    """signal[:] = numpy.fft.irfft(spectrum, len(signal))."""
    signal[:] = np.fft.irfft(spectrum, len(signal))


def read_only(vector: Array) -> Array:
    """A view that cannot be written, so that no reader of a wire can change what the others see."""
    view = vector.view()
    view.flags.writeable = False
    return view
