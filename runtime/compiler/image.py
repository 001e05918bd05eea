"""Laying a running block out in memory, for compiled code to work on."""

from __future__ import annotations

import ctypes
import enum
import functools
import inspect
import struct
import weakref
from types import FunctionType
from typing import Any, NamedTuple, get_args

import numpy as np
from numba import from_dtype, types

from ..errors import is_ours
from ..language.block import Block
from ..language.memory import address, aligned
from ..language.state import Part, Stateful
from ..storage.code import assigned_in, names_in
from .functions import Compilable, Functions, key_of
from .internals import release_memory, type_of
from .structs import Field, Struct

BLOCK_METHODS = {"output", "update", "chunk"}
NUMBERS: dict[type, Any] = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}

_structs: dict[Any, tuple[str, Struct]] = {}
_own_methods: dict[type, Reach] = {}


class Reach(NamedTuple):
    """What a class's compiled code can call, read and assign. ``inherited`` are those ``names`` that the class has."""

    methods: dict[str, Compilable]
    names: frozenset[str]
    inherited: frozenset[str]
    assigned: frozenset[str]


class Image:
    """The slot table of one block or part.

    Arrays are shared with Python. Numbers and rebound arrays are copied by ``push`` and ``pull``.
    """

    key: str
    struct: Struct

    def __init__(self, owner: Stateful, functions: Functions, images: dict[int, Image] | None = None) -> None:
        """``images`` holds those that exist, by their owners' ids, so that one part never has two tables."""
        self.owner, images = owner, {} if images is None else images
        self.parts: list[Image] = []
        methods, names, inherited, assigned = _reachable(type(owner), functions)
        slots: list[int] = []
        extents: list[int] = []  # after all the slots, because a sample's work seldom reads them
        fields: dict[str, tuple[Any, ...]] = {}
        keys: list[Any] = []
        self._numbers: dict[str, tuple[int, Any]] = {}
        own, variables = vars(owner), owner._initial_state
        for name in sorted(inherited.union(variables, names.intersection(own) if isinstance(owner, Block) else own)):
            value, offset, is_state = _plain_attribute(owner, name), len(slots), name in variables
            if number := NUMBERS.get(type(value)):
                slots += _bits(value)
                self._numbers[name] = offset, number
                fields[name] = offset, _number_type(type(value)), is_state  # type: ignore[arg-type]
                keys += name, type(value).__name__, is_state
            elif isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
                ones = tuple(axis for axis, extent in enumerate(value.shape) if extent == 1) if value.ndim > 1 else ()
                array, is_rebound = _array_type(value.dtype, value.ndim, value.flags.writeable), name in assigned
                fields[name] = offset, array, is_state, is_state and is_rebound, ones, len(extents)
                slots.append(address(value))
                extents += [*value.shape, 0] if is_state and is_rebound else value.shape
                keys += name, array.name, is_state, ones
            elif isinstance(value, (Part, Block)):
                if id(value) not in images:
                    images[id(value)] = Image(value, functions, images)
                self.parts.append(part := images[id(value)])
                slots.append(part.address)
                fields[name] = offset, part.struct
                keys += name, part.key
            elif name not in methods and (constant := _constant(owner, name, value, functions)):
                fields[name] = Field(offset, constant[0], constant=constant[1].value)
                keys += name, str(constant[0]) if value is None else constant[1].key
        keys += [part for name, method in methods.items() for part in (name, method.key)]
        if (known := (type(owner).__name__, *keys, *[m.value for m in methods.values()])) not in _structs:
            key, compiled = key_of(*keys), {name: method.value for name, method in methods.items()}
            found = {name: Field(*field) for name, field in fields.items()}
            laid_out = {name: f._replace(shape_offset=len(slots) + f.shape_offset) for name, f in found.items()}
            _structs[known] = key, Struct(type(owner).__name__, f"{key}_{len(_structs)}", laid_out, compiled)
        self.key, self.struct = _structs[known]
        self.table = aligned((len(slots) + len(extents) + 1,), np.int64)
        self.table[:-1] = slots + extents
        self.address: int = address(self.table)
        self._rebound = {name: field for name, field in self.struct.fields.items() if field.rebound}
        for field in self._rebound.values():
            weakref.finalize(self, _free, self.table, field.owner_offset).atexit = False

    def code_size(self) -> int:
        """The bytecode of its methods and its parts', as a guess at how long they take to compile."""
        own = sum(len(method.py_func.__code__.co_code) for method in self.struct.methods.values())
        return own + sum(part.code_size() for part in self.parts)

    def _cell(self, name: str) -> Any:
        offset, dtype = self._numbers[name]
        return self.table[offset : offset + (2 if dtype is np.complex128 else 1)].view(dtype)

    def push(self) -> None:
        for name in self._numbers.keys() & self.owner._initial_state.keys():
            self._cell(name)[0] = getattr(self.owner, name)
        for name, field in self._rebound.items():
            array = getattr(self.owner, name)
            ctypes.memmove(int(self.table[field.offset]), array.ctypes.data, array.nbytes)
        for part in self.parts:
            part.push()

    def pull(self) -> None:
        for name in self._numbers.keys() & self.owner._initial_state.keys():
            vars(self.owner)[name] = self._cell(name)[0].item()
        for name, field in self._rebound.items():
            array = getattr(self.owner, name)
            ctypes.memmove(array.ctypes.data, int(self.table[field.offset]), array.nbytes)
        for part in self.parts:
            part.pull()


def _bits(number: Any) -> list[int]:
    if isinstance(number, int):
        return [number]
    parts = (number.real, number.imag) if isinstance(number, complex) else (number,)
    return [int.from_bytes(struct.pack("<d", part), "little", signed=True) for part in parts]


@functools.cache
def _array_type(dtype: np.dtype, dimensions: int, writeable: bool) -> Any:
    return types.Array(from_dtype(dtype), dimensions, "C", readonly=not writeable)


@functools.cache
def _number_type(number: type) -> Any:
    return from_dtype(np.dtype(NUMBERS[number]))


def _free(table: np.ndarray, slot: int) -> None:
    if table[slot]:
        release_memory(int(table[slot]))


def _constant(owner: Stateful, name: str, value: Any, functions: Functions) -> tuple[Any, Compilable] | None:
    """The type of what is compiled in, and its value. A None stands for the number or array that it is not."""
    if value is None and name in vars(owner):
        hint = owner._hints.get(name)
        text = str(get_args(hint)[:1] or hint).lower()
        absent = types.float64[::1] if "array" in text else types.int64 if "int" in text else types.float64
        return types.Optional(absent), Compilable("", None)
    if isinstance(value, str | tuple | enum.Enum) or (callable(value) and not hasattr(Block, name)):
        try:
            resolved = functions.resolve(value, _constant)
            return type_of(resolved.value), resolved
        except ValueError:  # numba has no type for it, which matters only if it is used
            return None
    return None


def _plain_attribute(owner: Stateful, name: str) -> Any:
    value = vars(owner)[name] if name in vars(owner) else getattr(type(owner), name, None)
    return value.item() if isinstance(value, (np.generic, np.ndarray)) and not value.ndim else value


def _reachable(cls: type, functions: Functions) -> Reach:
    if cls in _own_methods:
        return _own_methods[cls]
    base = Block if issubclass(cls, Block) else Part
    waiting = set(BLOCK_METHODS) if base is Block else {name for name in dir(cls) if not name.startswith("_")}
    methods: dict[str, Compilable] = {}
    while waiting:
        method = inspect.getattr_static(cls, name := waiting.pop(), None)
        if isinstance(method, FunctionType) and name not in methods and not hasattr(base, name):
            methods[name] = functions.prepare(method)
            waiting.update(*(names_in(function.__code__) for function in methods[name].functions))
    codes = {function.__code__ for method in methods.values() for function in method.functions}
    names = frozenset[str]().union(*map(names_in, codes)).difference(methods)
    inherited = frozenset(name for name in names if hasattr(cls, name))
    found = Reach(dict(sorted(methods.items())), names, inherited, frozenset[str]().union(*map(assigned_in, codes)))
    if is_ours(cls.__module__):
        _own_methods[cls] = found
    return found
