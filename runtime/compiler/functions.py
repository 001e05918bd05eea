"""Compiling block methods and whatever they call, each under a fingerprint of all that it depends on.

numba freezes globals and never notices an edit to a callee. So each function is compiled as a private copy, with its
own globals. That needs no source file, so it also works in a notebook.
"""

from __future__ import annotations

import dis
import enum
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from ..errors import CompileError, Location, definition_site, is_ours, located
from ..storage.code import inner_code, is_library, names_in, names_used
from ..storage.fingerprint import fingerprint
from . import meaning, numpy_calls
from .forms import OPTIONS
from .internals import Step, pipeline
from .kernels import KERNELS

NUMBA_KNOWS = ("numpy", "scipy", "numba", "rocket_fft")
UNIQUE = "unique"  # marks the key of something that cannot be fingerprinted, so that it is never stored
TAG_BITS = 20
SUPER = "calls super(). Name the class, as in Parent.output(self, x)"
GENERATOR = "has a generator expression, which cannot be compiled. Put it in [ ], as a list"


@dataclass(frozen=True)
class Compilable:
    """A value as compiled code sees it. ``functions`` are the plain ones that it reaches, itself included."""

    key: str
    value: Any
    functions: frozenset[FunctionType] = field(default_factory=frozenset)


def key_of(*items: Any) -> str:
    """The fingerprint of values and of other keys."""
    is_known = not any(isinstance(item, str) and item.startswith(UNIQUE) for item in items)
    return (is_known and fingerprint(*items)) or UNIQUE + uuid.uuid4().hex


_dispatchers: dict[tuple[str, Any], Any] = {}
_own: dict[Callable[..., Any], Compilable] = {}


class Functions:
    """Prepares functions for one build. A later build looks at each of the user's functions afresh."""

    def __init__(self) -> None:
        self._done: dict[Callable[..., Any], Compilable | None] = {}

    def prepare(self, function: Any) -> Compilable:
        if function in _own:
            return _own[function]
        if function not in self._done:
            self._done[function] = None
            self._done[function] = self._copy(function)
        prepared = self._done[function]
        if prepared is None:
            raise CompileError(located(definition_site(function), f"{function.__qualname__} calls itself. Use a loop."))
        if is_ours(function.__module__) and not function.__closure__:
            _own[function] = prepared
        return prepared

    def place_of(self, tag: int, line: int) -> Location | None:
        """The user's line that an error's mark stands for."""
        marked = (f for f, done in self._done.items() if done and getattr(done.value.py_func, "tag", None) == tag)
        return next((definition_site(function, line) for function in marked), None)

    def _copy(self, function: Any) -> Compilable:
        code = function.__code__
        _refuse_what_has_no_form(function)
        used = sorted(names_used(code, "LOAD_GLOBAL") & function.__globals__.keys())
        scope = {name: self.resolve(function.__globals__[name], function) for name in used}
        cells = [self.resolve(cell.cell_contents, function) for cell in function.__closure__ or ()]
        defaults = self.resolve(function.__defaults__, function)
        checked, reached = not getattr(function, "unchecked", False), [*scope.values(), *cells, defaults]
        key = key_of(code, used, checked, *(item.key for item in reached))
        # An identical body elsewhere shares machine code on disk, but must report errors at its own lines.
        place = key, definition_site(function)
        if place not in _dispatchers:
            namespace = {name: item.value for name, item in scope.items()} | {"__name__": function.__module__}
            closure = tuple(CellType(cell.value) for cell in cells)
            twin: Any = FunctionType(code, namespace, function.__name__, defaults.value, closure)
            twin.__qualname__ = f"{function.__name__}_{key}"  # symbols from different builds must not clash
            twin.tag = 0 if is_ours(function.__module__) else int(key[-8:], 16) % (2**TAG_BITS - 1) + 1
            options: dict[str, Any] = OPTIONS | {"boundscheck": checked, "forceinline": not checked}
            _dispatchers[place] = numba.njit(twin, pipeline_class=PIPELINE, **options)
        return Compilable(key, _dispatchers[place], frozenset([function]).union(*(item.functions for item in reached)))

    def resolve(self, value: Any, user: Any, holders: tuple[Any, ...] = ()) -> Compilable:
        """A global, or another constant, of the function ``user``."""
        value = value.py_func if is_jitted(value) else value
        if isinstance(value, FunctionType) and value in KERNELS:
            return Compilable(value.__name__, KERNELS[value])
        origin = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or ""
        if _is_random(value, origin, names_in(user.__code__)):
            message = f"{user.__qualname__} draws random numbers that the run's seed cannot reach. "
            raise CompileError(located(definition_site(user), message + "Give it a WhiteNoise input."))
        if not (is_library(origin) and (origin.partition(".")[0] in NUMBA_KNOWS or "." not in origin)):
            if isinstance(value, FunctionType):
                return self.prepare(value)
            if _is_namespace(value):
                return self._stand_in(value, user, (*holders, value))
        if isinstance(value, np.ndarray):
            return Compilable(key_of(value), np.array(value, value.dtype.newbyteorder("="), order="C"))
        return Compilable(key_of(value), value)

    def _stand_in(self, holder: Any, user: Any, holders: tuple[Any, ...]) -> Compilable:
        """A module or a class, as a module with only what ``user`` mentions."""
        found = {name: getattr(holder, name) for name in sorted(names_in(user.__code__)) if hasattr(holder, name)}
        wanted = {name: v for name, v in found.items() if v is not user and not any(v is other for other in holders)}
        members = {name: self.resolve(value, user, holders) for name, value in wanted.items()}
        stand_in = ModuleType(holder.__name__)
        vars(stand_in).update({name: member.value for name, member in members.items()})
        functions = frozenset[FunctionType]().union(*(member.functions for member in members.values()))
        return Compilable(key_of(list(members), *(member.key for member in members.values())), stand_in, functions)


def _refuse_what_has_no_form(function: Any) -> None:
    """numba would name an opcode, which differs from one Python to the next."""
    code = function.__code__
    loads = (step for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL" and step.argval == "super")
    found = [(step.positions and step.positions.lineno, SUPER) for step in loads]
    found += [(inner.co_firstlineno, GENERATOR) for inner in inner_code(code) if inner.co_name == "<genexpr>"]
    for line, fault in found:
        where = definition_site(function, (line or code.co_firstlineno) - code.co_firstlineno)
        raise CompileError(located(where, f"{function.__name__} {fault}."))


def _compile_plain(function: Any) -> Any:
    return Functions().prepare(function).value


def _before_typing(step: Step) -> None:
    if not numpy_calls.redirect(step, _compile_plain):
        meaning.before_typing(step)


PIPELINE = pipeline(_before_typing, meaning.narrowed, meaning.after_typing)


def _is_namespace(value: Any) -> bool:
    is_plain_class = isinstance(value, type) and not issubclass(value, tuple | enum.Enum | BaseException)
    return isinstance(value, ModuleType) or (is_plain_class and type(value) is type)


def _is_random(value: Any, origin: str, names: frozenset[str]) -> bool:
    return origin == "random" or origin.startswith("numpy.random") or (value is np and "random" in names)
