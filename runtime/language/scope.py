"""Sets of equations: a whole graph, or the inside of a wiring."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

from ..errors import Location, caller, require
from ..limits import check_rate
from .signals import Reference, Signal, as_signal


@dataclass(eq=False)
class Names:
    """What a scope has defined, and where. Copies of a graph share their ``family``."""

    signals: dict[str, Signal] = field(default_factory=dict)
    lines: dict[str, Location | None] = field(default_factory=dict)
    family: object = field(default_factory=object)
    cells: dict[str, int | None] = field(default_factory=dict)


def _present_cell() -> int | None:
    """In a notebook, how many cells have been run."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell and shell.execution_count


class Scope:
    """A set of equations: every public attribute is a signal, and may be used before it is defined.

    A signal is defined once. In a notebook, a later run of a cell may define it anew.
    """

    _names: Names
    _fs: float

    def __init__(self, fs: float) -> None:
        self._names, self._fs = Names(), fs

    def __getattr__(self, name: str) -> Signal:
        if name.startswith("_"):
            raise AttributeError(name)
        return Reference(self._names, name, caller())

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            object.__setattr__(self, name, value)
            return
        first, cell = self._names.lines.get(name), _present_cell()
        is_free = name not in self._names.signals or cell != self._names.cells.get(name, cell)
        require(is_free, f"'{name}' is already defined" + (f" at {first}." if first else "."))
        if isinstance(value, tuple):
            outputs = ", ".join(getattr(value, "_fields", ()))
            require(False, f"'{name}' is given several outputs ({outputs}). Unpack them, or pick one.")
        self._names.signals[name] = as_signal(value)
        self._names.lines[name], self._names.cells[name] = caller(), cell

    def __dir__(self) -> list[str]:
        return list(self._names.signals)


def sample_rate(g: Scope) -> float:
    """The rate in Hz of a graph, or inside a wiring that of its inputs. Attributes are signals, so it is a function."""
    return g._fs


class Runnable(Scope):
    """A scope that can run: it has a table of parts and parameters put in place of the written ones.

    Each of its ``_edits`` may change its netlist, once that is flat. If it is settled, it is flattened only once.
    """

    _changes: dict[str, Any]
    _edits: tuple[Callable[[Any], None], ...] = ()
    _netlists: dict[frozenset[str], Any] | None = None

    def __init__(self, fs: float) -> None:
        check_rate(fs)
        super().__init__(float(fs))
        self._changes = {}

    def _changed(self, changes: dict[str, Any]) -> Self:
        twin = type(self)(self._fs)
        vars(twin).update(vars(self))
        twin._names = Names(
            dict(self._names.signals), dict(self._names.lines), self._names.family, dict(self._names.cells)
        )
        twin._changes, twin._netlists = {**self._changes, **changes}, None
        return twin

    def _edited(self, *edits: Callable[[Any], None]) -> Self:
        twin = self._changed({})
        twin._edits, twin._netlists = (*self._edits, *edits), self._netlists
        return twin

    def _settled(self) -> Self:
        """A copy for many runs, which gets no further signal."""
        twin = self._changed({})
        twin._netlists = {}
        return twin
