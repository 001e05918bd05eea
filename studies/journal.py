"""Finished pieces of a long job, kept so that it can resume."""

from __future__ import annotations

import dataclasses
import functools
import json
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from .. import blocks as b
from ..blocks.files.selection import Selection
from ..runtime import Element
from ..runtime.compiler.functions import names_in
from ..runtime.netlist import flatten
from ..runtime.signals import System
from ..runtime.storage import PathLike, fingerprint, write_whole

FOLDER = ".antiphase-progress"


class Journal:
    """A JSON file for each piece, named by a hash of all that decides it. With no folder, it keeps nothing."""

    def __init__(self, out: PathLike | None) -> None:
        self.folder = None if out is None else Path(out) / FOLDER

    def get(self, key: str) -> Any:
        try:
            return json.loads((self.folder / f"{key}.json").read_bytes()) if self.folder else None
        except (OSError, ValueError):
            return None

    def put(self, key: str, value: Any) -> None:
        if self.folder:
            write_whole(self.folder / f"{key}.json", json.dumps(value))


@functools.cache
def own_code() -> str:
    """Changes when Antiphase's source does."""
    root = Path(__file__).parent.parent
    return fingerprint(
        *(
            file.read_bytes()
            for part in ("runtime", "blocks", "graphs", "studies")
            for file in sorted((root / part).rglob("*.py"))
        )
    )


def identity(value: Any, passed: tuple[int, ...] = ()) -> Any:
    """A summary that is the same in every process, and changes with a graph's wiring, parameters, files and code."""
    if id(value) in passed:
        return None
    within = functools.partial(identity, passed=(*passed, id(value)))
    if isinstance(value, System):
        netlist = flatten(value)
        return (
            netlist.fs,
            sorted(netlist.signals.items()),
            [(n, i.inputs, within(i.block)) for n, i in netlist.primitives.items()],
        )
    if isinstance(value, Element):
        is_file = isinstance(value, b.NoiseSource) and value.is_file
        status = Selection.parse(value.parameters()["sound"]).path.stat() if is_file else None
        return within(type(value)), within(value.parameters()), status and (status.st_size, status.st_mtime_ns)
    if isinstance(value, np.ndarray):
        return fingerprint(value)
    if isinstance(value, dict | list | tuple):
        return [within(item) for item in (value.items() if isinstance(value, dict) else value)]
    if isinstance(value, type | FunctionType) and value.__module__.startswith(
        ("antiphase.", "builtins", "numpy", "scipy", "dataclasses")
    ):
        return value.__qualname__
    if isinstance(value, type):
        members = {name: item for name, item in vars(value).items() if name == "__init__" or not name.startswith("__")}
        return within(value.__bases__), within(members)
    if isinstance(value, FunctionType):
        used = {name: value.__globals__[name] for name in sorted(names_in(value.__code__) & value.__globals__.keys())}
        return within(
            [value.__code__, used, [cell.cell_contents for cell in value.__closure__ or ()], value.__defaults__]
        )
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, within(value.co_consts)
    if hasattr(value, "py_func"):  # a numba function
        return within(value.py_func)
    if dataclasses.is_dataclass(value):
        return within(vars(value))
    return repr(value) if isinstance(value, str | int | float | complex | Path | np.generic) else type(value).__name__
