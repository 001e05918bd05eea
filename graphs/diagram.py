"""Drawing a graph as a figure in an ANC paper would."""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import graphviz
import networkx as nx

from ..blocks import Stack
from ..runtime import GraphError, require
from ..runtime.errors import suggestion
from ..runtime.language.arithmetic import Constant, Gain, Product
from ..runtime.language.flatten import flatten
from ..runtime.language.netlist import Instance, Netlist, Wire
from ..runtime.language.scope import Runnable
from ..runtime.storage.files import PathLike, write_whole

FORMATS = ("svg", "png", "pdf", "dot")
FONT = "Helvetica,Arial,sans-serif"
ACOUSTIC = {"label": "Acoustic side", "fillcolor": "#fdf3e3", "color": "#d9b77c"}
CONTROLLER = {"label": "Controller", "fillcolor": "#eaf2fb", "color": "#8fb2d9"}


class Diagram:
    """A drawn graph. It shows itself in Jupyter."""

    def __init__(self, dot: str) -> None:
        self.dot = dot

    def render(self, format: str) -> bytes:
        import pygraphviz

        require(format in FORMATS, f"a diagram is saved as {', '.join(FORMATS)}, not as '{format}'.")
        if format == "dot":
            return self.dot.encode()
        with _muted():
            return pygraphviz.AGraph(string=self.dot).draw(None, format, "dot", "-Gdpi=130" * (format == "png"))

    def svg(self) -> str:
        return self.render("svg").decode()

    def save(self, path: PathLike) -> None:
        write_whole(path, self.render(Path(path).suffix[1:].lower()))

    _repr_svg_ = svg


def draw(graph: Runnable, path: PathLike | None = None, *, opened: bool | Iterable[str] = ()) -> Diagram:
    """Draw a graph, and save it if a .svg, .png, .pdf or .dot ``path`` is given.

    Nested wiring is one box, unless it is named in ``opened``, as in ``["y"]``. ``opened=True`` opens all of it.
    """
    netlist = flatten(graph)
    names = set(netlist.wirings) if opened is True else {opened} if isinstance(opened, str) else set(opened or ())
    for name in sorted(names - netlist.wirings.keys()):
        raise GraphError(f"there is no wiring '{name}' to open.{suggestion(name, netlist.wirings)}")
    figure = _Figure(netlist, names)
    figure.sides = _sides(figure.dot())
    diagram = Diagram(figure.dot())
    if path is not None:
        diagram.save(path)
    return diagram


def _sides(dot: str) -> dict[str, dict[str, str]]:
    """Lead each input of a sum to the top, left or bottom of its circle, in the order of a trial layout."""
    import pygraphviz

    figure, found = pygraphviz.AGraph(string=dot), {}
    with _muted():
        figure.layout("dot")
    for node in figure:
        centre = float(node.attr["pos"].split(",")[1])
        edges = [edge for edge in figure.in_edges(node) if edge.attr["headlabel"]]
        rises = sorted((centre - float(e.attr["pos"].split()[-3].split(",")[1]), e.attr["id"]) for e in edges)
        sides = "nws" if len(rises) == 3 or sum(rise for rise, _ in rises) < -4 else "ws"
        for (_, name), side in zip(rises, sides, strict=False):
            found[name] = {"headport": side, "labelangle": "35" if (sides, side) == ("ws", "w") else "-35"}
    return found


@contextlib.contextmanager
def _muted() -> Iterator[None]:
    """The fontconfig inside pygraphviz's wheels complains, on stderr, about any newer system's settings."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _text(text: str) -> str:
    """Graphviz reads backslashes, entities and <...> in a label."""
    return graphviz.escape("".join(c if c.isprintable() else " " for c in text).replace("&", "&amp;"))


def _lineage(instance: Instance) -> list[Instance]:
    return [*(_lineage(instance.parent) if instance.parent else []), instance]


class _Figure:
    def __init__(self, netlist: Netlist, opened: set[str]) -> None:
        self.netlist = netlist
        self.opened = {outer.name for name in opened for outer in _lineage(netlist.wirings[name])}
        everything = [*netlist.primitives.values(), *netlist.wirings.values()]
        shown = {self.box_of(instance) for instance in everything if instance.name not in self.opened}
        self.boxes = sorted(shown, key=lambda box: box.name)
        self.ids = {box: f"n{index}" for index, box in enumerate(self.boxes)}
        self.readers: dict[Wire, list[tuple[Instance, str]]] = defaultdict(list)
        for box in self.boxes:
            for port, wire in box.inputs.items():
                self.readers[wire].append((box, port))
        self.labels: dict[Wire, str] = {}
        for name, wire in sorted(netlist.signals.items(), key=lambda item: item[0].count(".")):
            scope, _, label = name.rpartition(".")
            if not scope or scope in self.opened:
                self.labels.setdefault(wire, label)
                self.readers.setdefault(wire, [])
        self.backward = self.backward_edges()
        self.sides: dict[str, dict[str, str]] = {}

    def box_of(self, instance: Instance) -> Instance:
        return next(outer for outer in _lineage(instance) if outer.name not in self.opened)

    def driver(self, wire: Wire) -> Instance:
        return self.box_of(self.netlist.primitives[wire.instance])

    def is_acoustic(self, top: Instance, passed: frozenset[Instance] = frozenset()) -> bool:
        """Paths and transducers; sources; and arithmetic on those alone."""
        if top.block.acoustic or not top.inputs:
            return True
        if top in passed or not (
            isinstance(top.block, Gain | Product | Stack) or top.block.signs_of_inputs() is not None
        ):
            return False
        drivers = (_lineage(self.netlist.primitives[wire.instance])[0] for wire in top.inputs.values())
        return all(self.is_acoustic(driver, passed | {top}) for driver in drivers)

    def dot(self) -> str:
        dot = graphviz.Digraph(
            graph_attr={
                "rankdir": "LR",
                "fontname": FONT,
                "fontsize": "11",
                "nodesep": "0.35",
                "ranksep": "0.4",
                "newrank": "true",
            },
            node_attr={"fontname": FONT, "fontsize": "12", "shape": "box", "style": "filled", "fillcolor": "white"},
            edge_attr={"fontname": FONT, "fontsize": "12", "arrowsize": "0.7"},
        )
        tops = sorted({_lineage(box)[0] for box in self.boxes}, key=lambda top: top.name)
        for acoustic, look in ((False, CONTROLLER), (True, ACOUSTIC)):
            with dot.subgraph(
                name=f"cluster_side{acoustic:d}",
                graph_attr={**look, "style": "filled,rounded", "labeljust": "l", "labelloc": "t" if acoustic else "b"},
            ) as side:
                for top in tops:
                    if self.is_acoustic(top) == acoustic:
                        self.place(side, top)
        for index, wire in enumerate(self.readers):
            self.connect(dot, wire, f"w{index}")
        return dot.source

    def place(self, canvas: Any, instance: Instance) -> None:
        if instance.name in self.opened:
            look = {"label": _text(instance.block.caption()), "style": "dashed,rounded", "color": "#555555"}
            with canvas.subgraph(
                name=f"cluster_{list(self.netlist.wirings).index(instance.name)}", graph_attr=look
            ) as inner:
                for child in (*self.netlist.primitives.values(), *self.netlist.wirings.values()):
                    if child.parent is instance:
                        self.place(inner, child)
            return
        block, node = instance.block, self.ids[instance]
        if block.signs_of_inputs() is not None or isinstance(block, Product):
            mark = block.caption() if isinstance(block, Product) else "\N{GREEK CAPITAL LETTER SIGMA}"
            canvas.node(node, mark, shape="circle", fixedsize="true", width="0.36", tooltip=_text(instance.name))
        elif isinstance(block, Constant):
            canvas.node(node, block.caption(), shape="plain", style="")
        else:
            canvas.node(
                node,
                _text(block.caption()),
                style="filled" if instance.inputs else "filled,rounded",
                tooltip=_text(instance.name),
            )
        for index, (wire, readers) in enumerate(self.readers.items()):
            if self.driver(wire) is instance and self.has_point(wire):
                canvas.node(f"w{index}", "", shape="point", width="0.06" if readers else "0", fillcolor="black")

    def has_point(self, wire: Wire) -> bool:
        """A fork, the end of a wire that nothing reads, or the corner where a sum turns back, clear of its inputs."""
        driver, readers = self.driver(wire), self.readers[wire]
        is_sum = driver.block.signs_of_inputs() is not None
        return len(readers) != 1 or (is_sum and (driver, readers[0][0]) in self.backward)

    def connect(self, dot: Any, wire: Wire, fork: str) -> None:
        start, readers, label = self.ids[self.driver(wire)], self.readers[wire], _text(self.labels.get(wire, ""))
        label = label and f"  {label}  "
        if self.has_point(wire):
            dot.edge(start, fork, label, arrowhead="none" if readers else "normal", weight="8")
            start, label = fork, ""
        for box, port in readers:
            look = {"weight": "4" if self.is_acoustic(_lineage(box)[0]) and self.driver(wire).block.acoustic else "2"}
            if port in _adapting(box):
                look = {"style": "dashed", "color": "#555555", "weight": "1"}
            if (signs := box.block.signs_of_inputs()) is not None:
                position = list(box.inputs).index(port)
                sign = signs.ljust(len(box.inputs), "+")[position].replace("-", "\N{MINUS SIGN}")
                name = f"{self.ids[box]}_{position}"
                look |= {"headlabel": sign, "labeldistance": "1.6", "id": name, **self.sides.get(name, {})}
            if (self.driver(wire), box) in self.backward:
                look["constraint"] = "false"
            dot.edge(start, self.ids[box], label, **look)

    def backward_edges(self) -> set[tuple[Instance, Instance]]:
        """The wires that run right to left.

        In each loop it is the one from a microphone, or else an adaptation input.
        """

        def lateness(edge: tuple[Instance, Instance, str]) -> tuple[bool, bool]:
            source, target, port = edge
            return source.block.acoustic and not target.block.acoustic, port in _adapting(target)

        edges = [(self.driver(wire), box, port) for wire, readers in self.readers.items() for box, port in readers]
        forward, backward = nx.DiGraph(), set()
        forward.add_nodes_from(self.boxes)
        for source, target, _ in sorted(edges, key=lateness):
            if nx.has_path(forward, target, source):
                backward.add((source, target))
            else:
                forward.add_edge(source, target)
        return backward


def _adapting(box: Instance) -> set[str]:
    """Declared inputs, or else those that a block with a direct input reads only in ``update``."""
    interface = box.block.interface()
    return set(box.block.adaptation_inputs) or set(interface.delayed if interface.direct else ()) - set(
        interface.direct
    )
