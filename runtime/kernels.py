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


def dot(a: Array, b: Array) -> float:
    """The inner product of ``a`` with the first ``len(a)`` elements of ``b``."""
    return np.dot(a, b[: len(a)])


def add_scaled(target: Array, scale: float, source: Array) -> None:
    """target += scale * source. Compiled, it makes no temporary array."""
    target += scale * source[: len(target)]


def copy_into(target: Array, source: Array) -> None:
    """target[:] = source, for vectors that do not overlap. Compiled, it is several times faster than the slice."""
    target[:] = source


def copy_within_limit(target: Array, source: Array, limit: float) -> bool:
    """Put a vector on its wire. False if an element is NaN or past the limit."""
    if len(source) != len(target):
        raise IndexError("a vector output changed its length")
    target[:] = source
    return bool((np.abs(target) <= limit).all())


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
