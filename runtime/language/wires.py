"""Putting a block's result on its wire, in Python. The compiler has a form of each function here."""

from __future__ import annotations

from typing import Any

import numpy as np

from .ports import Array

COMPLEX_ON_REAL = "it gives a complex value on a real output. Annotate that as Complex[...], or take .real or abs()"
FRACTION = "it gives a fraction on an output of integers. Take int(...) of it, or compute in floats"
WRONG_SHAPE = "an output has another shape than its wire"


def put(target: Array, value: Any, limit: float) -> bool:
    """False if an element is NaN or past the limit. A vector fills a wire of any shape, row by row."""
    value = np.asarray(value)
    if value.dtype.kind not in "biufc":
        raise ValueError("output can end without returning a number or an array")
    if value.dtype.kind == "c" and target.dtype.kind != "c":
        raise ValueError(COMPLEX_ON_REAL)
    if value.dtype.kind == "f" and target.dtype.kind == "i" and (value != np.floor(value)).any():
        raise ValueError(FRACTION)
    if value.size != target.size or (value.ndim > 1 and value.shape != target.shape):
        raise ValueError(WRONG_SHAPE)
    target[...] = value.reshape(target.shape)
    return not first_beyond(value.reshape(-1), limit)


def first_beyond(values: Array, limit: float) -> int:
    """The position, from 1, of the first element of a vector that is NaN or past the limit; or 0."""
    if values.dtype.kind not in "fc" or not values.size:
        return 0
    sizes = np.maximum(abs(values.real), abs(values.imag)) if values.dtype.kind == "c" else abs(values)
    return 0 if sizes.max() <= limit else 1 + int(np.argmin(sizes <= limit))
