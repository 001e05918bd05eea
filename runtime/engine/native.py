"""Running a program as machine code. Importing this imports numba."""

from __future__ import annotations

import ctypes
import functools
import threading
from typing import Any

import numpy as np

from ..compiler import dispatch, internals
from ..compiler.entries import Entry
from ..compiler.functions import Functions
from ..compiler.image import Image
from ..compiler.kernels import KERNELS
from ..errors import Location
from ..language.block import PythonBlock
from ..language.design import Unit
from ..language.kernels import unchecked
from ..language.ports import Array
from ..language.state import state
from .buffers import Buffers
from .calls import Call
from .program import Calls, Program
from .workshop import shared_out

# Decaying tails end in numbers below 1e-308, on which x86 is many times slower. These two bits make them zero.
RUN = """def entry(s):
    old = swap_float_mode(-1, 0x8040)
    result = s.run()
    swap_float_mode(0, old)
    return result
"""
_one_at_a_time = threading.RLock()  # the compiler keeps tables of what it has made
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)


def call_entries(table: Array, first: int, end: int, outcome: Array) -> tuple[int, int]:
    raise NotImplementedError("only compiled code calls an entry")


KERNELS[call_entries] = dispatch.call_entries


class _Native(Program):
    """A PythonBlock's calls have no entry, so that the program stops at each."""

    outcome: Array = state()

    def __init__(self, stages: Calls, buffers: Buffers) -> None:
        super().__init__(stages, buffers)
        self.entries, self.outcome = np.zeros((len(self.listed), 2), np.int64), np.zeros(2, np.int64)

    @unchecked
    def invoke(self, first: int, end: int) -> tuple[int, int]:
        return call_entries(self.entries, first, end, self.outcome)


class Compiler:
    """Compiles the programs of one machine, and keeps the memory that they use."""

    def __init__(self) -> None:
        self._functions, self._kept = Functions(), list[Entry]()
        self._images: dict[int, Image] = {}

    def image_of(self, unit: Unit) -> Image | None:
        return self._images.get(id(unit.running))

    def program(self, stages: Calls, buffers: Buffers) -> tuple[Program, Any]:
        """The program, and a function that runs it. That function releases the GIL."""
        with _one_at_a_time:
            return self._program(stages, buffers)

    def _program(self, stages: Calls, buffers: Buffers) -> tuple[Program, Any]:
        program, entries = _Native(stages, buffers), dict[Call, Entry]()
        for call in dict.fromkeys(program.listed):
            if not isinstance(call.unit.running, PythonBlock):
                entries[call] = Entry(call.source, Image(call.ends, self._functions, self._images))
        loop = Entry(RUN, Image(program, self._functions))
        self._kept += [loop, *entries.values()]
        missing = [entry for entry in {entry.name: entry for entry in entries.values()}.values() if entry.is_missing()]
        missing.sort(key=lambda entry: -entry.image.code_size())
        with shared_out(missing):
            for entry in missing:
                entry.make_unless_taken()
            address = loop.address()
            places = {call: (entry.address(), entry.image.address) for call, entry in entries.items()}
        program.entries[:] = [places.get(call, (0, 0)) for call in program.listed]
        results = (ctypes.c_int64 * 2)()
        enter = functools.partial(_ENTRY(address), results, ctypes.byref(results, 8), loop.image.address)
        return program, lambda: enter() or results[0]

    def exception(self, program: Any, result: int) -> tuple[Exception, Location | None]:
        error, tag, line = internals.exception_of(ctypes.c_int32(-result).value, int(program.outcome[dispatch.RAISED]))
        return error, self._functions.place_of(tag, line)
