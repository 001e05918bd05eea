"""Where the arrays of a running graph lie.

A loop of many blocks touches hundreds of small arrays each sample. Side by side they fill few cache lines and pages.
"""

from __future__ import annotations

import math
import threading
from typing import Any

import numpy as np

from .ports import Array

CACHE_LINE = 64
SMALL_BYTES = 2**16  # a larger constant is aligned once, and then shared by every run
SMALLEST_PLACE = 16  # bytes: a complex number
SLAB_BYTES = {2**9: 2**14, 2**14: 2**17}  # by the largest array that goes into such a slab


class _Slab:
    def __init__(self, size: int) -> None:
        self.memory = np.zeros(size + CACHE_LINE, np.uint8)
        self.start, self.size, self.used = -self.memory.__array_interface__["data"][0] % CACHE_LINE, size, 0


class _OpenSlabs(threading.local):
    def __init__(self) -> None:
        self.by_size = dict.fromkeys(SLAB_BYTES, _Slab(0))


_open = _OpenSlabs()


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros, placed so that no vector load or store straddles two cache lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    for largest, slab in _open.by_size.items():
        if size <= largest:
            place = slab.used + -slab.used % (CACHE_LINE if size >= CACHE_LINE else SMALLEST_PLACE)
            if place + size > slab.size:
                slab = _open.by_size[largest] = _Slab(SLAB_BYTES[largest])
                place = 0
            slab.used = place + size
            break
    else:
        slab, place = _Slab(size), 0
    return np.ndarray(shape, dtype, slab.memory, slab.start + place)


def aligned_copy(array: Array) -> Array:
    result = aligned(array.shape, array.dtype if array.dtype.isnative else array.dtype.newbyteorder("="))
    result[...] = array
    return result
