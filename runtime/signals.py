"""Signals and nodes: the expressions that calling blocks builds up."""

from __future__ import annotations

from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any

from .errors import GraphError, Location, caller, located, require
from .limits import MAX_RATE

if TYPE_CHECKING:
    from .block import Element


class Operand:
    """Gives signals and sources their ``+``, ``-`` and ``*``."""

    __array_ufunc__ = None  # lets a NumPy scalar on the left defer to us

    def __add__(self, other: Operand | float) -> Signal:
        return _arithmetic().Add()(self, other)

    def __radd__(self, other: float) -> Signal:
        return _arithmetic().Add()(other, self)

    def __sub__(self, other: Operand | float) -> Signal:
        return _arithmetic().Add(signs="+-")(self, other)

    def __rsub__(self, other: float) -> Signal:
        return _arithmetic().Add(signs="+-")(other, self)

    def __mul__(self, other: Operand | float) -> Signal:
        if isinstance(other, Real):
            return _arithmetic().Gain(other)(self)
        return _arithmetic().Product()(self, other)

    def __rmul__(self, other: float) -> Signal:
        return self * other

    def __truediv__(self, other: float) -> Signal:
        require(isinstance(other, Real) and other != 0, "a signal can be divided only by a non-zero number.")
        return self * (1 / other)

    def __neg__(self) -> Signal:
        return self * -1.0


def _arithmetic() -> Any:
    from . import arithmetic  # its blocks are themselves operands, so it loads after this module

    return arithmetic


class Signal(Operand):
    """A wire in a graph. It has no value until the graph runs."""

    def __repr__(self) -> str:
        return f"<the signal '{self.name}'>" if isinstance(self, Reference) else "<a signal>"

    def __bool__(self) -> bool:
        message = "a signal has no value while the graph is being wired, so it cannot decide an 'if'. "
        raise GraphError(located(caller(), message + "Put the decision inside a block."))

    def __getitem__(self, index: int) -> Signal:
        """One element of a vector."""
        return _arithmetic().Select(index)(self)

    def __iter__(self) -> Any:
        raise GraphError(located(caller(), "this is one signal, so it cannot be unpacked. Index it: v[0]."))

    def probe(self, name: str) -> Signal:
        """A state variable of the block behind this signal, as it is just after that block's ``output``."""
        return Probe(self, name, caller())


@dataclass(eq=False)
class Node:
    """One use of a block."""

    block: Element
    inputs: dict[str, Signal]
    where: Location | None


@dataclass(eq=False, repr=False)
class Output(Signal):
    node: Node
    port: str


@dataclass(eq=False, repr=False)
class Reference(Signal):
    """A name, which may be defined on a later line."""

    names: Names
    name: str
    where: Location | None


@dataclass(eq=False, repr=False)
class Probe(Signal):
    signal: Signal
    variable: str
    where: Location | None


def as_signal(value: Any) -> Signal:
    from .block import Element

    if isinstance(value, Signal):
        return value
    if isinstance(value, Element):
        return value()
    require(
        isinstance(value, Real),
        f"expected a signal, a source or a number, not {type(value).__name__}. An array enters through NoiseSource.",
    )
    return _arithmetic().Constant(value)()


@dataclass(eq=False)
class Names:
    """What a scope has defined, and where. Copies of a graph share their ``family``."""

    signals: dict[str, Signal] = field(default_factory=dict)
    lines: dict[str, Location | None] = field(default_factory=dict)
    family: object = field(default_factory=object)


class Scope:
    """A set of equations: every public attribute is a signal, and may be used before it is defined."""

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
        first = self._names.lines.get(name)
        require(name not in self._names.signals, f"'{name}' is already defined" + (f" at {first}." if first else "."))
        require(
            not isinstance(value, tuple),
            f"'{name}' is given several outputs ({', '.join(getattr(value, '_fields', ()))}). Unpack them, or pick "
            "one.",
        )
        self._names.signals[name] = as_signal(value)
        self._names.lines[name] = caller()

    def __dir__(self) -> list[str]:
        return list(self._names.signals)


def sample_rate(g: Scope) -> float:
    """The rate in Hz of a graph, or of the graph that a wiring is in. It is no attribute, because those are signals."""
    return g._fs


class System(Scope):
    """A scope that can run: it has a table of parts and parameters put in place of the written ones."""

    _changes: dict[str, Any]

    def __init__(self, fs: float) -> None:
        require(
            isinstance(fs, Real) and 0 < fs <= MAX_RATE, f"the sample rate must be above 0 and at most {MAX_RATE} Hz."
        )
        super().__init__(float(fs))
        self._changes = {}

    def _changed(self, changes: dict[str, Any]) -> Any:
        twin = type(self)(self._fs)
        twin._names = Names(dict(self._names.signals), dict(self._names.lines), self._names.family)
        twin._changes = {**self._changes, **changes}
        return twin
