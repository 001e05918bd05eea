"""Compiled forms of the real FFT."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from rocket_fft import c2r, r2c

from . import fourier_lanes
from .forms import compiled, fill, inlined, is_array
from .internals import Chooser

LAST_AXIS = np.array([0], np.uint64)


@compiled
def _rfft_into(spectrum: Any, signal: Any) -> None:
    if len(spectrum) != len(signal) // 2 + 1 or len(signal) == 0:
        raise ValueError("rfft_into: the spectrum has the wrong length")
    if fourier_lanes.takes(len(signal)):
        fourier_lanes.forward(spectrum, signal, np.empty(len(signal) + fourier_lanes.SPARE))
    else:
        r2c(signal, spectrum, LAST_AXIS, True, 1.0, 1)


@compiled
def _irfft_into(signal: Any, spectrum: Any) -> None:
    if len(spectrum) != len(signal) // 2 + 1 or len(signal) == 0:
        raise ValueError("irfft_into: the spectrum has the wrong length")
    if fourier_lanes.takes(len(signal)):
        fourier_lanes.backward(spectrum, signal, np.empty(len(signal) + fourier_lanes.SPARE))
    else:
        c2r(spectrum, signal, LAST_AXIS, False, 1.0 / len(signal), 1)


def _is_vector_of(value: Any, dtype: Any) -> bool:
    return is_array(value, 1) and value.dtype == dtype


def _lie_in_a_row(spectrum: Any, signal: Any) -> bool:
    are_vectors = _is_vector_of(spectrum, types.complex128) and _is_vector_of(signal, types.float64)
    return are_vectors and spectrum.layout == signal.layout == "C"


@Chooser
def rfft_into(spectrum: Any, signal: Any) -> Any:
    if _lie_in_a_row(spectrum, signal) and spectrum.mutable:
        return _rfft_into
    return inlined(lambda spectrum, signal: fill(spectrum, np.fft.rfft(signal)))


@Chooser
def irfft_into(signal: Any, spectrum: Any) -> Any:
    if _lie_in_a_row(spectrum, signal) and signal.mutable:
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
