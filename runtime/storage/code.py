"""Reading off a function's bytecode what it uses, and whose code a module is."""

from __future__ import annotations

import dis
import functools
import site
import sys
import sysconfig
from pathlib import Path
from types import CellType, CodeType, FunctionType
from typing import Any

from ..errors import is_ours

PACKAGE = Path(__file__).parent.parent.parent
LAYERS = ("runtime", "blocks", "graphs", "studies")


def inner_code(code: CodeType) -> list[CodeType]:
    """A function's code, and that of the comprehensions and functions inside it."""
    return [code, *(deep for inner in code.co_consts if isinstance(inner, CodeType) for deep in inner_code(inner))]


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> frozenset[str]:
    """Every global and attribute that it mentions."""
    return frozenset(name for inner in inner_code(code) for name in inner.co_names)


@functools.lru_cache(maxsize=4096)
def names_used(code: CodeType, operation: str) -> frozenset[str]:
    steps = (step for inner in inner_code(code) for step in dis.get_instructions(inner))
    return frozenset(step.argval for step in steps if step.opname == operation)


@functools.lru_cache(maxsize=4096)
def assigned_in(code: CodeType) -> frozenset[str]:
    """The attributes that it assigns, other than by an operator such as ``+=``."""
    found, is_in_place = set(), False
    for step in (step for inner in inner_code(code) for step in dis.get_instructions(inner)):
        if step.opname == "STORE_ATTR" and not is_in_place:
            found.add(step.argval)
        if step.opname not in ("SWAP", "EXTENDED_ARG"):
            is_in_place = step.opname == "BINARY_OP" and step.argrepr.endswith("=")
    return frozenset(found)


def captured_by(function: FunctionType) -> dict[str, Any]:
    """The variables of enclosing functions that it uses, apart from those that have no value."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != CellType()}


def is_library(module: str) -> bool:
    """Whether a module is Python's own or an installed one, as opposed to Antiphase's or a file of the user's."""
    if is_ours(module) or module == "__main__":
        return False
    file = getattr(sys.modules.get(module), "__file__", None)
    return str(file).startswith(_installed()) if file else module.partition(".")[0] in _compiled_packages()


@functools.cache
def _installed() -> tuple[str, ...]:
    standard = (sysconfig.get_path(place) for place in ("stdlib", "platstdlib", "purelib", "platlib"))
    homes = (str(Path(sys.modules[name].__path__[0]).parent) for name in ("numpy", "safetensors"))
    return *standard, *site.getsitepackages(), site.getusersitepackages(), *homes


def _compiled_packages() -> set[str]:
    """Their modules may have no file."""
    return {*sys.stdlib_module_names, "numpy", "scipy", "torch"}


def own_files() -> list[Path]:
    return [file for layer in LAYERS for file in sorted((PACKAGE / layer).rglob("*.py"))]
