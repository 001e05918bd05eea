"""Where the arrays of a running graph lie.

A loop of many blocks touches hundreds of small arrays each sample. Side by side they fill few cache lines and pages.
"""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from .ports import Array

Key = TypeVar("Key")
CACHE_LINE = 64
HUGE_PAGE_BYTES = 2**22  # from this size on, NumPy asks the system for huge pages
SMALL_BYTES = 2**16  # a larger constant is aligned once, and then shared by every run
SMALLEST_PLACE = 16  # bytes: a complex number
SLAB_BYTES = {2**9: 2**14, 2**14: 2**17}  # by the largest array that goes into such a slab


def address(array: Array) -> int:
    return array.__array_interface__["data"][0]


class _Slab:
    def __init__(self, size: int) -> None:
        self.memory = np.zeros(size + CACHE_LINE, np.uint8)
        self.start, self.size, self.used = -address(self.memory) % CACHE_LINE, size, 0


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


class _Frozen(np.ndarray):
    """Memory that nothing can write to."""


def frozen(array: Array) -> Array:
    """The same values, safe from later changes. A large array that is frozen already is not copied again."""
    if array.nbytes <= SMALL_BYTES or array.dtype.hasobject:
        result = np.array(array, order="C")
    elif isinstance(array.base, _Frozen) and array.flags.c_contiguous:
        result = array.view()
    else:
        memory = _Frozen(array.nbytes + CACHE_LINE, np.uint8)
        result = np.ndarray(array.shape, array.dtype.newbyteorder("="), memory, -address(memory) % CACHE_LINE)
        result[...], memory.flags.writeable = array, False
    result.flags.writeable = False
    return result


def pooled(layouts: Mapping[Key, tuple[tuple[int, ...], Any]]) -> dict[Key, Array]:
    """Empty arrays of these shapes and types. The short ones share one allocation, which has far fewer page faults."""
    sizes = {key: math.prod(shape) * np.dtype(dtype).itemsize for key, (shape, dtype) in layouts.items()}
    short = {key: size + -size % CACHE_LINE for key, size in sizes.items() if size < HUGE_PAGE_BYTES}
    pool = np.empty(sum(short.values()) + CACHE_LINE, np.uint8)
    places = dict(zip(short, itertools.accumulate(short.values(), initial=-address(pool) % CACHE_LINE), strict=False))
    return {
        key: np.ndarray(*layout, pool, places[key]) if key in short else np.empty(*layout)
        for key, layout in layouts.items()
    }
