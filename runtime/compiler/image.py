"""Laying a running block out in memory, for compiled code to work on."""

from __future__ import annotations

from types import FunctionType
from typing import Any

import numpy as np
from numba import from_dtype, types

from ..block import Block
from ..state import Part, Stateful
from .functions import Functions, digest, names_in
from .structs import Field, Struct

BLOCK_METHODS = {"output", "update", "chunk"}
NUMBERS: dict[type, Any] = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}


class Image:
    """The slot table of one block or part.

    Arrays are shared with Python; numbers are copied by ``push`` and ``pull``.
    """

    struct: Struct

    def __init__(self, owner: Stateful, functions: Functions) -> None:
        self.owner = owner
        self.parts: list[Image] = []
        methods, names = _reachable(owner)
        prepared = {name: functions.prepare(method) for name, method in methods.items()}
        slots: list[int] = []
        fields: dict[str, Field] = {}
        self._numbers: dict[str, tuple[int, Any]] = {}
        for name in sorted(names):
            value, offset = _plain_attribute(owner, name), len(slots)
            if isinstance(value, Part | Block):
                self.parts.append(Image(value, functions))
                slots.append(self.parts[-1].address)
                field_type: Any = self.parts[-1].struct
            elif isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "biufc":
                slots += [value.ctypes.data, *value.shape]
                field_type = types.Array(from_dtype(value.dtype), value.ndim, "C", readonly=not value.flags.writeable)
            elif type(value) in NUMBERS:
                slots += [0, 0] if isinstance(value, complex) else [0]
                self._numbers[name] = (offset, NUMBERS[type(value)])
                field_type = from_dtype(np.dtype(NUMBERS[type(value)]))
            else:
                continue
            fields[name] = Field(offset, field_type, name in owner._initial_state)
        layout = [(name, str(field.type), field.mutable) for name, field in fields.items()]
        fingerprint = digest(layout, [(name, item.fingerprint) for name, item in prepared.items()])
        self.struct = Struct(type(owner).__name__, fingerprint, fields, {n: m.value for n, m in prepared.items()})
        self.table = np.array([*slots, 0], np.int64)
        self.address: int = self.table.ctypes.data
        for name in self._numbers:
            self._cell(name)[0] = getattr(owner, name)

    def _cell(self, name: str) -> Any:
        offset, dtype = self._numbers[name]
        return self.table[offset : offset + (2 if dtype is np.complex128 else 1)].view(dtype)

    def push(self) -> None:
        for name in self._numbers.keys() & self.owner._initial_state.keys():
            self._cell(name)[0] = getattr(self.owner, name)
        for part in self.parts:
            part.push()

    def pull(self) -> None:
        for name in self._numbers.keys() & self.owner._initial_state.keys():
            vars(self.owner)[name] = self._cell(name)[0].item()
        for part in self.parts:
            part.pull()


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
