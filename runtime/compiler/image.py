"""Laying a running block out in memory, for compiled code to work on."""

from __future__ import annotations

import ctypes
import functools
import weakref
from types import FunctionType
from typing import Any

import numpy as np
from numba import from_dtype, typeof, types
from numba.core.runtime import _nrt_python  # type: ignore[attr-defined]

from ..block import Block
from ..state import Part, Stateful
from . import assignment  # noqa: F401 (it registers itself with numba)
from .functions import Functions, digest, names_in, names_used
from .structs import Field, Struct

BLOCK_METHODS = {"output", "update", "chunk"}
NUMBERS: dict[type, Any] = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}
_release = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_nrt_python.c_helpers["MemInfo_release"])


class Image:
    """The slot table of one block or part.

    Arrays are shared with Python. Numbers and rebound arrays are copied by ``push`` and ``pull``.
    """

    struct: Struct

    def __init__(self, owner: Stateful, functions: Functions) -> None:
        self.owner = owner
        self.parts: list[Image] = []
        methods, names = _reachable(owner)
        prepared = {name: functions.prepare(method) for name, method in methods.items()}
        assigned = set().union(*(names_used(method.__code__, "STORE_ATTR") for method in methods.values()))
        slots: list[int] = []
        fields: dict[str, Field] = {}
        self._numbers: dict[str, tuple[int, Any]] = {}
        for name in sorted(names):
            value, offset, is_state = _plain_attribute(owner, name), len(slots), name in owner._initial_state
            if isinstance(value, Part | Block):
                self.parts.append(Image(value, functions))
                slots.append(self.parts[-1].address)
                fields[name] = Field(offset, self.parts[-1].struct, False)
            elif isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "biufc":
                slots += [value.ctypes.data, *value.shape, 0]
                array = _array_type(value.dtype, value.ndim, value.flags.writeable)
                fields[name] = Field(offset, array, is_state, is_state and name in assigned)
            elif type(value) in NUMBERS:
                slots += [0, 0] if isinstance(value, complex) else [0]
                self._numbers[name] = (offset, NUMBERS[type(value)])
                fields[name] = Field(offset, from_dtype(np.dtype(NUMBERS[type(value)])), is_state)
            elif not is_state and (constant := _constant_type(owner, name, value)):
                fields[name] = Field(offset, constant, False, constant=value)
        layout = [(name, str(field.type), field.mutable, field.constant) for name, field in fields.items()]
        fingerprint = digest(layout, [(name, item.fingerprint) for name, item in prepared.items()])
        self.struct = Struct(type(owner).__name__, fingerprint, fields, {n: m.value for n, m in prepared.items()})
        self.table = np.array([*slots, 0], np.int64)
        self.address: int = self.table.ctypes.data
        self._rebound = {name: field.offset for name, field in fields.items() if field.rebound}
        for name, offset in self._rebound.items():
            weakref.finalize(self, _free, self.table, offset + 1 + fields[name].type.ndim).atexit = False
        for name in self._numbers:
            self._cell(name)[0] = getattr(owner, name)

    def _cell(self, name: str) -> Any:
        offset, dtype = self._numbers[name]
        return self.table[offset : offset + (2 if dtype is np.complex128 else 1)].view(dtype)

    def push(self) -> None:
        for name in self._numbers.keys() & self.owner._initial_state.keys():
            self._cell(name)[0] = getattr(self.owner, name)
        for name, offset in self._rebound.items():
            array = getattr(self.owner, name)
            ctypes.memmove(int(self.table[offset]), array.ctypes.data, array.nbytes)
        for part in self.parts:
            part.push()

    def pull(self) -> None:
        for name in self._numbers.keys() & self.owner._initial_state.keys():
            vars(self.owner)[name] = self._cell(name)[0].item()
        for name, offset in self._rebound.items():
            array = getattr(self.owner, name)
            ctypes.memmove(array.ctypes.data, int(self.table[offset]), array.nbytes)
        for part in self.parts:
            part.pull()


@functools.cache
def _array_type(dtype: np.dtype, dimensions: int, writeable: bool) -> Any:
    return types.Array(from_dtype(dtype), dimensions, "C", readonly=not writeable)


def _free(table: np.ndarray, slot: int) -> None:
    if table[slot]:
        _release(int(table[slot]))


def _constant_type(owner: Stateful, name: str, value: Any) -> Any:
    """The numba type of text, a tuple of numbers or None. A None stands for the number or array that it is not."""
    if isinstance(value, str) or (isinstance(value, tuple) and all(type(item) in NUMBERS for item in value)):
        return typeof(value)
    if value is not None or name not in vars(owner):
        return None
    declared = getattr(owner, "__dataclass_fields__", {}).get(name)
    hint = str(declared and declared.type).lower()
    return types.Optional(types.float64[::1] if "array" in hint else types.int64 if "int" in hint else types.float64)


def _plain_attribute(owner: Stateful, name: str) -> Any:
    return vars(owner)[name] if name in vars(owner) else getattr(type(owner), name, None)


def _reachable(owner: Stateful) -> tuple[dict[str, FunctionType], set[str]]:
    """The methods that compiled code can call, and the attributes that it can read."""
    cls = type(owner)
    is_block = isinstance(owner, Block)
    waiting = set(BLOCK_METHODS) if is_block else {name for name in dir(cls) if not name.startswith("_")}
    names = set(owner._initial_state if is_block else vars(owner))
    methods: dict[str, FunctionType] = {}
    while waiting:
        name = waiting.pop()
        method = getattr(cls, name, None)
        if isinstance(method, FunctionType) and name not in methods and not hasattr(Block if is_block else Part, name):
            methods[name] = method
            waiting |= names_in(method.__code__)
            names |= names_in(method.__code__)
    return dict(sorted(methods.items())), names - {"_running"}
