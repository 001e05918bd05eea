"""Compiling block methods and whatever they call, each under a fingerprint of all that it depends on.

numba freezes globals and never notices an edit to a callee. So each function is compiled as a private copy, with its
own globals, and is known by a hash of its bytecode, its constants and its callees. That needs no source file, so it
also works in a notebook.
"""

from __future__ import annotations

import dis
import functools
import hashlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

from ..errors import CompileError, located
from ..ports import definition_site
from .intrinsics import COMPILED_FORMS

# Not nnan or ninf: they would let LLVM remove the divergence check.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy", "no_cfunc_wrapper": True}
NUMBA_KNOWS = {"numpy", "scipy", "numba", "rocket_fft", *sys.stdlib_module_names}

_dispatchers: dict[str, Any] = {}


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Compilable:
    fingerprint: str
    value: Any


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


@functools.lru_cache(maxsize=4096)
def names_used(code: CodeType, operation: str) -> set[str]:
    own = {step.argval for step in dis.get_instructions(code) if step.opname == operation}
    return own.union(*(names_used(inner, operation) for inner in code.co_consts if isinstance(inner, CodeType)))


def _code_key(code: CodeType) -> tuple[Any, ...]:
    constants = [_code_key(c) if isinstance(c, CodeType) else repr(c) for c in code.co_consts]
    return code.co_code, constants, code.co_names, code.co_varnames, code.co_freevars, code.co_argcount


class Functions:
    """Prepares functions for one build. A later build looks at every function afresh."""

    def __init__(self) -> None:
        self._done: dict[Callable[..., Any], Compilable | None] = {}

    def prepare(self, function: Any) -> Compilable:
        if function not in self._done:
            self._done[function] = None
            self._done[function] = self._copy(function)
        prepared = self._done[function]
        if prepared is None:
            raise CompileError(located(definition_site(function), f"{function.__qualname__} calls itself. Use a loop."))
        return prepared

    def _copy(self, function: Any) -> Compilable:
        code = function.__code__
        used = sorted(names_used(code, "LOAD_GLOBAL") & function.__globals__.keys())
        scope = {name: self._resolve(function.__globals__[name], function) for name in used}
        cells = [self._resolve(cell.cell_contents, function) for cell in function.__closure__ or ()]
        defaults = self._resolve(function.__defaults__, function)
        checked = not getattr(function, "unchecked", False)
        dependencies = [item.fingerprint for item in (*scope.values(), *cells, defaults)]
        fingerprint = digest(_code_key(code), used, dependencies, checked)
        # An identical body elsewhere shares machine code on disk, but must report errors at its own lines.
        key = f"{fingerprint}:{definition_site(function)}"
        if key not in _dispatchers:
            namespace = {name: item.value for name, item in scope.items()} | {"__name__": __name__}
            closure = tuple(CellType(cell.value) for cell in cells)
            twin = FunctionType(code, namespace, function.__name__, defaults.value, closure)
            twin.__qualname__ = f"{function.__name__}_{fingerprint}"  # symbols from different builds must not clash
            options: dict[str, Any] = OPTIONS | {
                "boundscheck": checked,
                "forceinline": not checked,
                "no_cpython_wrapper": True,
            }
            _dispatchers[key] = numba.njit(twin, **options)
        return Compilable(fingerprint, _dispatchers[key])

    def _resolve(self, value: Any, user: Any, modules: tuple[ModuleType, ...] = ()) -> Compilable:
        if isinstance(value, numba.core.dispatcher.Dispatcher):
            value = value.py_func
        if isinstance(value, FunctionType) and value in COMPILED_FORMS:
            value = COMPILED_FORMS[value]
        origin = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or ""
        if _is_random(value, origin, names_in(user.__code__)):
            message = f"{user.__qualname__} draws random numbers that the run's seed cannot reach. "
            raise CompileError(located(definition_site(user), message + "Give it a WhiteNoise input."))
        if origin.partition(".")[0] not in NUMBA_KNOWS:
            if isinstance(value, FunctionType):
                return self.prepare(value)
            if isinstance(value, ModuleType) and value not in modules:
                return self._resolve_module(value, user, (*modules, value))
        if isinstance(value, np.ndarray):
            return Compilable(digest(value.dtype.str, value.shape, value.tobytes()), value.copy())
        if isinstance(value, tuple):
            return Compilable(digest(repr(value), [self._resolve(item, user).fingerprint for item in value]), value)
        if callable(value) or isinstance(value, ModuleType):
            return Compilable(digest(origin, getattr(value, "__name__", ""), getattr(value, "_fields", ())), value)
        return Compilable(repr(value), value)

    def _resolve_module(self, module: ModuleType, user: Any, modules: tuple[ModuleType, ...]) -> Compilable:
        used = sorted(name for name in names_in(user.__code__) & vars(module).keys() if vars(module)[name] is not user)
        members = {name: self._resolve(vars(module)[name], user, modules) for name in used}
        stand_in = ModuleType(module.__name__)
        vars(stand_in).update({name: member.value for name, member in members.items()})
        return Compilable(digest(used, [member.fingerprint for member in members.values()]), stand_in)


def _is_random(value: Any, origin: str, names: set[str]) -> bool:
    return origin == "random" or origin.startswith("numpy.random") or (value is np and "random" in names)
