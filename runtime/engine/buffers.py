"""The memory of the wires."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ..language.design import Design
from ..language.memory import aligned, pooled
from ..language.netlist import Wire
from ..language.ports import Array

LONGEST_CHUNK = 32768  # Python's cost for each chunk is lost in it, and a network takes many frames at once
BUFFER_VALUES = 2**21
NEVER = 2**62  # the stride of clock 0, whose row is always the first


class Buffers:
    """A kept wire has a row for each time that it is computed in a chunk. Row 0 is in force as the chunk starts.

    Any other wire is read before it changes again, and has one row in use. ``rows`` holds each clock's present row,
    and the row after its last in this piece of the chunk.
    """

    def __init__(self, design: Design, wires: Iterable[Wire], kept: set[Wire], strides: Iterable[int]) -> None:
        self.types = {wire: design.type_of(wire) for wire in wires}
        self.kept = {wire for wire in kept if self.types[wire].period}
        self.strides = [NEVER, *sorted({*strides, *(found.stride for found in self.types.values())} - {0})]
        self.rows = aligned((len(self.strides), 2), np.uint64)
        self.clocks = list(read_only(self.rows))
        per_sample = sum(self.types[wire].size / self.types[wire].stride for wire in self.kept)
        self.chunk = int(min(max(BUFFER_VALUES / max(per_sample, 1), 1), LONGEST_CHUNK))
        layouts = {
            wire: ((2 + (self.chunk // found.stride if wire in self.kept else 0), *found.shape), found.number)
            for wire, found in self.types.items()
        }
        self.arrays = pooled({wire: layouts.pop(wire) for wire in self.types if wire in self.kept})
        for array in self.arrays.values():
            array[0] = 0
        self.arrays |= {wire: aligned(*layout) for wire, layout in layouts.items()}
        self.held = {wire: found.stride for wire, found in self.types.items() if found.stride > 1}
        self._carried = [(self.arrays[wire], stride) for wire, stride in self.held.items() if wire in self.kept]

    def clock_of(self, wire: Wire) -> int:
        return self.strides.index(self.types[wire].stride) if wire in self.kept else 0

    def carry_over(self, start: int, count: int) -> None:
        """Keep each slow wire's last value for the next chunk."""
        for array, stride in self._carried:
            if last := (start + count - 1) // stride - start // stride:
                array[0] = array[last]


def read_only(array: Array) -> Array:
    """So that no reader of a wire can change what the others see."""
    view = array.view()
    view.setflags(write=False)
    return view


def firings(start: int, count: int, stride: int) -> int:
    """How many multiples of ``stride`` lie among ``count`` samples from ``start``."""
    return (start + count - 1) // stride - (start - 1) // stride
