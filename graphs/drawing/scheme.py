"""What a figure shows, before anything has a place: nodes, the nets that they drive, and links to their readers."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from ...runtime.language.netlist import Instance
from .text import Text


class Kind(Enum):
    BOX = auto()
    SOURCE = auto()
    CIRCLE = auto()  # a sum or a product
    CONSTANT = auto()  # written at each input that reads it
    INPUT = auto()  # a port of a wiring that is drawn alone
    OUTPUT = auto()  # such a port, or the open end of a wire


@dataclass(eq=False, repr=False)
class Node:
    """``frames`` are the opened wirings around it, outermost first. An adaptive filter has its ``rule`` beneath it."""

    name: str
    kind: Kind
    title: Text = ()
    frames: tuple[str, ...] = ()
    instance: Instance | None = None
    rule: Text = ()
    is_adaptive: bool = False
    is_acoustic: bool = False
    gives_error: bool = False
    hint: str = ""


@dataclass(eq=False, repr=False)
class Net:
    """A wire. If it has a name, ``label`` is x(n) and ``symbol`` is x. ``note`` gives its size and rate."""

    driver: Node
    port: str
    name: str = ""
    label: Text = ()
    symbol: Text = ()
    note: str = ""
    is_vector: bool = False
    is_slow: bool = False


@dataclass(eq=False, repr=False)
class Link:
    """A net's way to one input. One that ``adapts`` steers its reader, and is not the signal that passes through."""

    net: Net
    reader: Node
    port: str
    label: Text = ()
    adapts: bool = False
    sign: str = ""

    @property
    def driver(self) -> Node:
        return self.net.driver


@dataclass
class Scheme:
    nodes: list[Node] = field(default_factory=list)
    nets: list[Net] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    frames: dict[str, Text] = field(default_factory=dict)

    def __fingerprint__(self) -> Any:
        """All that its picture follows from."""
        numbers = {part: number for number, part in enumerate([*self.nodes, *self.nets])}
        shown = (vars(part) | {"instance": None, "hint": None} for part in (*self.nodes, *self.nets, *self.links))
        return repr([self.frames, *([numbers.get(value, value) for value in part.values()] for part in shown)])

    def inputs(self, node: Node) -> list[Link]:
        return [link for link in self.links if link.reader is node]

    def outputs(self, node: Node) -> list[Net]:
        return [net for net in self.nets if net.driver is node]

    def readers(self, net: Net) -> list[Link]:
        return [link for link in self.links if link.net is net]

    def remove(self, node: Node) -> None:
        self.nodes.remove(node)
        self.nets = [net for net in self.nets if net.driver is not node]
        self.links = [link for link in self.links if node not in (link.driver, link.reader)]
