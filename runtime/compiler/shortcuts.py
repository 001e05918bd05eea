"""Quicker ways for numba to do what it does most often while it compiles. Each gives what numba's own way would."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from numba import types
from numba.core import base, callconv, ir, targetconfig
from numba.core.runtime import context as counting

HOLDS_NO_VARIABLE = frozenset((str, int, bool, type(None), ir.Loc, ir.Const, ir.Global, ir.Arg))
FINE = callconv.RETCODE_OK, callconv.RETCODE_NONE
_all_owners, _abi_size = counting.NRTContext.get_meminfos, base.BaseContext.get_abi_sizeof
_whole_status: Any = callconv.CPUCallConv._get_return_status
_sizes: dict[str, int] = {}


def _variables(holder: Any, value: Any) -> list[Any]:
    """Those in a statement, which every pass lists again."""
    found = []
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else (value,):
        if (kind := type(item)) is ir.Var:
            found.append(item)
        elif kind not in HOLDS_NO_VARIABLE:
            if isinstance(item, ir.Inst):
                found += item.list_vars()
            elif isinstance(item, (list, tuple, dict)):
                found += _variables(holder, item)
    return found


@functools.cache
def _defaults(kind: Any) -> dict[str, Any]:
    return {name: option.default for name, option in kind.options.items()}


def _flags(flags: Any) -> dict[str, Any]:
    """They are part of the key of each overload that is looked up."""
    return _defaults(flags.__class__) | flags._values


def _size_of(context: Any, stored: Any) -> int:
    """numba parses a new LLVM module for each answer."""
    if (name := str(stored)) not in _sizes:
        _sizes[name] = _abi_size(context, stored)
    return _sizes[name]


def _owners(counter: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    """numba takes an array wholly apart to find the one member that has a reference count."""
    if not isinstance(kind, types.Array):
        return _all_owners(counter, builder, kind, value)
    return [(kind, counter._context.data_model_manager[kind].get(builder, value, "meminfo"))]


class _Status:
    """How a call ended. Only what is asked of it is worked out."""

    def __init__(self, builder: Any, code: Any, excinfoptr: Any) -> None:
        self.builder, self.code, self.excinfoptr = builder, code, excinfoptr

    def __getattr__(self, name: str) -> Any:
        return getattr(_whole_status(None, self.builder, self.code, self.excinfoptr), name)

    @property
    def is_error(self) -> Any:
        return self.builder.and_(*(self.builder.icmp_signed("!=", self.code, fine) for fine in FINE))


SHORTCUTS: list[tuple[Any, str, Any]] = [
    (ir.Inst, "_rec_list_vars", _variables),
    (targetconfig.TargetConfig, "values", _flags),
    (base.BaseContext, "get_abi_sizeof", _size_of),
    (counting.NRTContext, "get_meminfos", _owners),
    (callconv.CPUCallConv, "_get_return_status", _Status),
]


@contextlib.contextmanager
def taken() -> Iterator[None]:
    """Under the compiler's lock, so that no other user of numba meets them."""
    with contextlib.ExitStack() as undoing:
        for owner, name, shortcut in SHORTCUTS:
            undoing.callback(setattr, owner, name, vars(owner)[name])
            setattr(owner, name, shortcut)
        yield
