"""A graph as one table of primitive blocks and wires."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from typing import NamedTuple

from ..errors import GraphError, Location, located, suggestion
from .block import Element, Wiring
from .ports import SINGLE_OUTPUT

PROBE = "@"


class Wire(NamedTuple):
    """An output of an instance. A port that starts with '@' is a probed state variable."""

    instance: str
    port: str = SINGLE_OUTPUT


@dataclass(eq=False)
class Instance:
    """A block in its place. Its name is the dotted path of the signal it drives, or of the input it feeds.

    It runs at every ``period`` samples of the graph. A constant has the period 0.
    """

    name: str
    block: Element
    where: Location | None
    parent: Instance | None
    inputs: dict[str, Wire] = field(default_factory=dict)
    outputs: dict[str, Wire] = field(default_factory=dict)
    period: int = 1

    def __str__(self) -> str:
        return f"{type(self.block).__name__} '{self.name}'"

    def error(self, message: str, where: Location | None = None) -> GraphError:
        return GraphError(located(where or self.where, f"{self}: {message}"))

    def lineage(self) -> list[Instance]:
        """The wirings around it, outermost first, and then itself."""
        return [*(self.parent.lineage() if self.parent else []), self]


@dataclass
class Netlist:
    """``aliases`` leads from a signal's name to the block that drives it, where that block has another name."""

    fs: float
    primitives: dict[str, Instance]
    wirings: dict[str, Instance]
    signals: dict[str, Wire]
    aliases: dict[str, str]

    def copied(self) -> Netlist:
        """One that can be edited."""
        twins = {one: copy.copy(one) for one in (*self.primitives.values(), *self.wirings.values())}
        for twin in twins.values():
            twin.parent, twin.inputs, twin.outputs = (
                twin.parent and twins[twin.parent],
                {**twin.inputs},
                {**twin.outputs},
            )
        primitives, wirings = ({name: twins[one] for name, one in d.items()} for d in (self.primitives, self.wirings))
        return Netlist(self.fs, primitives, wirings, dict(self.signals), dict(self.aliases))

    def canonical(self, path: str) -> str:
        """A dotted path with each signal in it replaced by the name of the block that drives it."""
        found = ""
        for step in path.split("."):
            name, slash, port = f"{found}.{step}".removeprefix(".").partition("/")
            found = self.aliases.get(name, name) + slash + port
        return found

    def wire(self, name: str) -> Wire:
        scope, dot, leaf = name.rpartition(".")
        found = self.signals.get(name) or self.signals.get(self.canonical(scope) + dot + leaf)
        if found is None:
            raise GraphError(f"there is no signal '{name}'.{suggestion(name, self.signals)}")
        return found

    def core(self, name: str) -> Wire:
        """The wire of the block whose state stands for a signal's."""
        outer = self.instance(name)
        inner = outer and isinstance(outer.block, Wiring) and outer.block.core
        return self.core(f"{outer.name}.{inner}") if outer and inner else self.wire(name)

    def instance(self, name: str) -> Instance | None:
        """The block, a wiring or a primitive, that drives a signal."""
        name = self.canonical(name)
        return self.wirings.get(name) or self.primitives.get(name)

    def name_of(self, wire: Wire) -> str:
        """The outermost name of a wire."""
        names = [name for name, other in self.signals.items() if other == wire]
        return min(names, key=lambda name: (name.count("."), name)) if names else wire.instance
