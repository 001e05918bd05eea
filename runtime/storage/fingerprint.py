"""One hash for everything that a result depends on: values, and code with all that it reaches.

Equal fingerprints mean equal results, in any process. The reverse need not hold: a needless miss costs only time.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import hashlib
import importlib
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import scipy

from ..errors import is_ours
from .code import captured_by, is_library, names_in, names_used, own_files

PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes, range, slice)
LOOKS_UP_BY_TEXT = {"getattr", "vars", "__dict__", "globals", "eval", "exec", "import_module", "__import__"}
BOOKKEEPING = {  # attributes of a class or module that say nothing about what it does
    "__annotate_func__", "__annotations__", "__annotations_cache__", "__builtins__", "__cached__",
    "__dataclass_fields__", "__dataclass_params__", "__dict__", "__doc__", "__file__", "__firstlineno__", "__loader__",
    "__module__", "__name__", "__orig_bases__", "__path__", "__repr__", "__slotnames__", "__spec__", "__weakref__",
    "__warningregistry__", "_abc_impl",
}  # fmt: skip


class _OpaqueError(Exception):
    """Something whose content cannot be read, such as an open file."""


def fingerprint(*items: Any) -> str | None:
    """A short hash, or None if one of the items cannot be fingerprinted.

    An object may say what stands for it, with a ``__fingerprint__`` method. Antiphase's own classes count by name, so
    a key that must follow a whole release includes ``own_code()``.
    """
    reader = _Reader()
    try:
        reader.read(items)
    except (_OpaqueError, RecursionError):
        return None
    return reader.total.hexdigest()[:32]


@functools.cache
def own_code() -> str | None:
    """Changes when any of Antiphase's source does, or the libraries that compute for it."""
    return fingerprint(np, scipy, [file.read_bytes() for file in own_files()])


def python_function(value: Any) -> Any:
    """The plain function inside one that numba has decorated, or else the value itself."""
    if not type(value).__module__.startswith("numba."):
        return value
    holder = getattr(value, "_dispatcher", None) or getattr(value, "gufunc_builder", value)
    return getattr(holder, "py_func", value)


@functools.cache
def _own_function(function: FunctionType) -> str:
    reader = _Reader()
    reader.inside.add(function)
    reader.read(function)
    return reader.total.hexdigest()


@functools.cache
def _installation(module: str) -> tuple[Any, ...]:
    package = sys.modules.get(name := module.partition(".")[0])
    if name in sys.stdlib_module_names:
        return module, sys.version
    file = getattr(package, "__file__", None)
    return module, str(getattr(package, "__version__", "")) or (file and os.stat(file).st_mtime_ns)


class _Reader:
    def __init__(self) -> None:
        self.total = hashlib.sha256()
        self.inside: set[FunctionType] = set()
        self._seen: dict[tuple[int, Any], tuple[int, Any]] = {}  # holds each value, so that its id stays its own

    def note(self, *words: Any) -> None:
        self.total.update(repr(words).encode(errors="backslashreplace"))

    def read(self, value: Any, wanted: frozenset[str] | None = None) -> None:
        """``wanted`` names the members of a module that matter."""
        if type(value) in PLAIN or isinstance(value, PurePath | np.dtype):
            self.note(value)
        elif isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            self.note(value.dtype, value.shape)
            self.total.update(value.tobytes())
        elif type(value) in (tuple, list):
            self.note(type(value), len(value))
            for item in value:
                self.read(item)
        elif (key := (id(value), wanted if isinstance(value, ModuleType) else None)) in self._seen:
            self.note("again", self._seen[key][0])
        else:
            self._seen[key] = len(self._seen), value
            if isinstance(value, ModuleType):
                self.module(value, wanted)
            else:
                self.read(self.parts(value))

    def members(self, namespace: Mapping[str, Any], names: Iterable[str], wanted: frozenset[str] | None) -> None:
        for name in sorted(set(names) - BOOKKEEPING):
            self.note(name)
            self.read(namespace[name], wanted)

    def module(self, module: ModuleType, wanted: frozenset[str] | None) -> None:
        if is_library(module.__name__):
            self.note(_installation(module.__name__))
        else:
            self.members(vars(module), vars(module).keys() & (vars(module) if wanted is None else wanted), wanted)

    def parts(self, value: Any) -> Any:
        """Simpler values that stand for this one."""
        if isinstance(value, type):
            return self.class_parts(value)
        if hasattr(type(value), "__fingerprint__"):
            return type(value), value.__fingerprint__()
        if isinstance(value, FunctionType):
            return self.function_parts(value)
        if isinstance(value, CodeType):
            lines = [(end, line and line - value.co_firstlineno) for _, end, line in value.co_lines()]
            names = value.co_names, value.co_varnames, value.co_freevars
            return value.co_code, value.co_consts, value.co_exceptiontable, value.co_argcount, names, lines
        if isinstance(value, set | frozenset):
            items = [fingerprint(item) for item in value]
            return sorted(filter(None, items)) if all(items) else _refuse()
        if type(value) is dict:
            return list(value.items())
        if isinstance(value, enum.Enum):
            return type(value), value.name, value.value
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, functools.cached_property):
            return value.func
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, dataclasses.Field):
            return value.default, dict(value.metadata)
        if (inner := python_function(value)) is not value:
            return type(value), inner, getattr(value, "targetoptions", None), _fixed_signatures(value)
        if callable(value) and "__wrapped__" in dir(value):  # a static or class method, or a cached function
            return type(value), value.__wrapped__
        return self.reduced(value)

    def class_parts(self, cls: type) -> Any:
        if is_ours(cls.__module__):
            return cls.__module__, cls.__qualname__, getattr(cls, "_fields", ())
        if is_library(cls.__module__) and "<locals>" not in cls.__qualname__:
            return _installation(cls.__module__), cls.__qualname__
        if isinstance(cls, enum.EnumMeta):
            names = [name for name in vars(cls) if not name.startswith("_") and name not in cls.__members__]
        else:
            names = [name for name in vars(cls) if name not in getattr(cls, "_fields", ())]
        self.members(vars(cls), names, None)
        members = [(name, member.value) for name, member in getattr(cls, "__members__", {}).items()]
        return cls.__name__, cls.__bases__, members

    def function_parts(self, function: FunctionType) -> Any:
        home, code = function.__globals__.get("__name__", ""), function.__code__
        if is_ours(home) and not function.__closure__ and function not in self.inside and not self.inside:
            return _own_function(function)
        cells = captured_by(function)
        if is_library(home):
            return _installation(home), code.co_qualname, cells if "<locals>" in code.co_qualname else None
        wanted = None if names_in(code) & LOOKS_UP_BY_TEXT and not is_ours(home) else names_in(code)
        self.members(function.__globals__, names_used(code, "LOAD_GLOBAL") & function.__globals__.keys(), wanted)
        for name, value in cells.items():
            self.note(name)
            self.read(value, wanted)
        for name in () if is_ours(home) else sorted(names_used(code, "IMPORT_NAME")):
            try:
                self.read(importlib.import_module(name), wanted)
            except (ImportError, ValueError):
                _refuse()
        if wanted is None and names_in(code) & LOOKS_UP_BY_TEXT - {"getattr", "vars", "__dict__"}:
            _refuse()
        return code, function.__defaults__, function.__kwdefaults__, vars(function)

    def reduced(self, value: Any) -> Any:
        """Any other object stands for what copying it would take."""
        if isinstance(value, np.ufunc):
            home = next((m for m in (np, scipy.special) if getattr(m, value.__name__, None) is value), None)
            return (home, value.__name__) if home else _refuse()
        try:
            pieces = value.__reduce_ex__(4)
        except Exception:  # each library refuses in its own way
            _refuse()
        if isinstance(pieces, str):
            home = getattr(value, "__module__", None) or type(value).__module__
            return (_installation(home), pieces) if is_library(home) else _refuse()
        return [*pieces[:3], *(list(items or ()) for items in pieces[3:5])]


def _fixed_signatures(decorated: Any) -> list[str]:
    """Those that ``numba.vectorize`` was given, which decide its arithmetic."""
    return list(decorated.types) if getattr(decorated, "_frozen", False) else []


def _refuse() -> Any:
    raise _OpaqueError
