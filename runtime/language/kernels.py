"""Small routines for block bodies. These are their meanings; the compiler has faster forms that allocate nothing."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .ports import Array

Function = TypeVar("Function", bound=Callable[..., Any])


def unchecked(function: Function) -> Function:
    """Compile a function or method without index and overflow checks, and let it reorder sums, so that its loops
    vectorise. A bad index corrupts memory."""
    function.unchecked = True  # type: ignore[attr-defined]
    return function


def dot(a: Array, b: Array) -> Any:
    """The inner product of ``a`` with the first ``len(a)`` elements of ``b``."""
    return np.dot(a, b[: len(a)] * np.float64(1))  # in floats, as compiled code sums it


def add_scaled(target: Array, scale: Any, source: Array) -> None:
    """target += scale * source[: len(target)]."""
    target += scale * source[: len(target)]


def add_rows(target: Array, scales: Array, rows: Array, stride: int) -> None:
    """target += Σ scales[m] rows[m stride :], for float64 vectors that lie apart from the target."""
    for m in range(len(scales)):
        add_scaled(target, scales[m], rows[m * stride :])


def add_correlation(out: Array, taps: Array, x: Array) -> None:
    """out[i] += Σ taps[k] x[i + k]: a filter over many samples at once, with its oldest tap first."""
    if len(out) and len(taps):
        out += np.convolve(x[: len(out) + len(taps) - 1], taps[::-1], "valid")


def dots_into(out: Array, vectors: Array, rows: Array) -> None:
    """out[...] = vectors @ rows.T, for one vector or a matrix of them, summed in their own precision."""
    out[...] = vectors @ rows.T


@unchecked
def adapt_and_filter(w: Array, leak: float, scale: float, u: Array, x: Array) -> float:
    """w = leak w + scale u, and then w·x as it will be at the next sample, with 0 for that sample, in one pass.

    The three are float64 vectors, and w lies apart from the others.
    """
    total, newer = 0.0, 0.0
    for k in range(len(w)):
        w[k] = weight = leak * w[k] + scale * u[k]
        total, newer = total + weight * newer, x[k]
    return total


@unchecked
def adapt_and_filter_both(w: Array, along_u: float, u: Array, along_x: float, x: Array) -> tuple[float, float]:
    """Likewise, w += along_x x + along_u u, and then both w·u and w·x."""
    from_u, from_x, newer_u, newer_x = 0.0, 0.0, 0.0, 0.0
    for k in range(len(w)):
        w[k] = weight = w[k] + along_x * x[k] + along_u * u[k]
        from_u, from_x, newer_u, newer_x = from_u + weight * newer_u, from_x + weight * newer_x, u[k], x[k]
    return from_u, from_x


def copy_into(target: Array, source: Array) -> None:
    """target[:] = source."""
    target[:] = source


def rfft_into(spectrum: Array, signal: Array) -> None:
    """spectrum[:] = numpy.fft.rfft(signal)."""
    spectrum[:] = np.fft.rfft(signal)


def irfft_into(signal: Array, spectrum: Array) -> None:
    """signal[:] = numpy.fft.irfft(spectrum, len(signal))."""
    signal[:] = np.fft.irfft(spectrum, len(signal))


def element(value: Any, index: int) -> Any:
    """Element ``index`` of a wire's value of any shape, counted row by row. A sample is its own only element."""
    return np.ravel(value)[index] if np.ndim(value) else value


def squared_norm(value: Any) -> float:
    """The sum of |x|² over a value of any shape."""
    return np.vdot(value, value * np.float64(1)).real


def flat(array: Array) -> Array:
    """A state array of any shape as a vector. It is a view, so writing to it changes the array."""
    return array.reshape(-1)


def like(values: Array, example: Any) -> Any:
    """The vector ``values`` in the shape of ``example``: its one element, if that is a sample."""
    return values.reshape(np.shape(example))[()]


def call_c(address: int, first: Array, second: Array, third: Array) -> None:
    """Call a C function that takes three pointers, with the memory of three contiguous arrays."""
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(address)(first.ctypes.data, second.ctypes.data, third.ctypes.data)
