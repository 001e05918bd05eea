"""Drawing a graph as a figure in an ANC paper would."""

from __future__ import annotations

import dataclasses
import functools
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib

from ...runtime import AntiphaseError, Wiring, require
from ...runtime.engine.bench import DEFAULT_FS
from ...runtime.errors import suggestion
from ...runtime.language.design import Design
from ...runtime.language.flatten import flatten
from ...runtime.language.netlist import Netlist, Wire
from ...runtime.language.ports import WireType
from ...runtime.language.rates import Input
from ...runtime.language.scope import Runnable
from ...runtime.storage.cache import Cache
from ...runtime.storage.files import PathLike, write_whole
from ...runtime.storage.fingerprint import fingerprint, own_code
from ...runtime.storage.folders import Stored
from .layout import lay_out
from .marks import Label, Picture
from .styles import LEGIBLE, STYLES, Style
from .view import View

FORMATS = ("svg", "png", "pdf", "dot")
MOST_INSIDES = 40
ALONE = "y"  # the signal that a wiring drives when it is drawn without a graph


class Sheet(NamedTuple):
    """Each of the ``boxes`` has its left, width, top and height in percent, and then what to say of it."""

    svg: str
    boxes: dict[str, tuple[Any, ...]]


class Diagram:
    """A drawn graph. It shows itself in Jupyter."""

    def __init__(self, view: View, style: Style) -> None:
        self.view, self.style, self._scheme = view, style, view.scheme()

    @functools.cached_property
    def picture(self) -> Picture:
        return lay_out(self._scheme, self.style.widest(len(self._scheme.nodes)))

    def graphviz(self) -> Any:
        """A ``graphviz.Digraph`` with this figure's boxes, ports, frames, colours and positions."""
        from .dot import digraph

        return digraph(self._scheme, self.picture, self.style)

    @property
    def dot(self) -> str:
        return self.graphviz().source

    @property
    def smallest_text(self) -> float:
        """Its size in points on the page, subscripts included."""
        labels = [mark for mark in self.picture.marks if isinstance(mark, Label)]
        sizes = [run.size(label.size) for label in labels for run in label.text]
        return min(sizes, default=float("inf")) * self.style.scale(self.picture)

    def inside(self, name: str) -> Diagram:
        """One of the graph's wirings, drawn alone in the same style."""
        return Diagram(View(self.view.netlist, self.view.types, self.view.fs, name), self.style)

    def with_insides(self) -> dict[str, Diagram]:
        """This diagram under the name '', and then each wiring that opening boxes can reach, outermost first."""
        found, names = {"": self}, [""]
        for name in names:
            for node in found[name]._scheme.nodes:
                if node.instance and isinstance(node.instance.block, Wiring) and len(names) <= MOST_INSIDES:
                    found[node.name] = self.inside(node.name)
                    names.append(node.name)
        return found

    def sheet(self) -> Sheet:
        """For a page. It is kept on disk, since most reports show the same diagrams."""

        def drawn() -> Stored:
            width, height = self.picture.width / 100, self.picture.height / 100
            places = {
                name: [rect.left / width, rect.width / width, rect.top / height, rect.height / height]
                for name, rect in self.picture.regions
            }
            return Stored({"svg": self.svg(), "places": places}, {})

        key = fingerprint(own_code(), matplotlib, self._scheme, repr(self.style))
        found, hints = (
            Cache.named("diagrams").fetch(key, drawn).description,
            {n.name: n.hint for n in self._scheme.nodes},
        )
        return Sheet(found["svg"], {name: (*place, hints[name]) for name, place in found["places"].items()})

    def render(self, format: str) -> bytes:
        from .painting import painted

        require(format in FORMATS, f"a diagram is saved as {', '.join(FORMATS)}, not as '{format}'.")
        if format == "dot":
            return self.dot.encode()
        if self.smallest_text < LEGIBLE:
            warnings.warn(
                f"at {self.style.width_mm:g} mm wide, this diagram's smallest text is {self.smallest_text:.1f} pt. "
                "Use a wider style, open less, or hide some wires.",
                stacklevel=2,
            )
        return painted(self.picture, self.style, format)

    def svg(self) -> str:
        return self.render("svg").decode()

    def save(self, path: PathLike) -> None:
        write_whole(path, self.render(Path(path).suffix[1:].lower()))

    _repr_svg_ = svg


def draw(
    graph: Runnable | Wiring,
    path: PathLike | None = None,
    *,
    opened: bool | Iterable[str] = (),
    inside: str = "",
    style: str = "screen",
    box_labels: Mapping[str, str] | None = None,
    wire_labels: Mapping[str, str] | None = None,
    hidden: Iterable[str] = (),
) -> Diagram:
    """Draw a graph or a wiring, and save it if a .svg, .png, .pdf or .dot ``path`` is given.

    opened: The nested wirings to open, as in ``["y"]``. Any other is one box. ``True`` opens all.
    inside: A wiring of the graph to draw alone, with its ports.
    style: ``"screen"``, or in black and white ``"one-column"`` (88 mm) or ``"two-column"`` (180 mm).
    box_labels: Text for boxes, each known by the signal that it drives.
    wire_labels: Text for wires, by their signals.
    hidden: Wires to leave out, with the boxes that feed nothing else.
    """
    require(isinstance(style, str), f"a style is one of {', '.join(STYLES)}.")
    require(style in STYLES, f"there is no style '{style}'.{suggestion(style, STYLES)}")
    require(isinstance(inside, str), "inside takes the name of one wiring.")
    if isinstance(graph, Wiring):
        view = View(*_typed(_alone(graph)), None, inside or ALONE)
    else:
        netlist, types = _typed(graph)
        view = View(netlist, types, netlist.fs, inside)
    view = dataclasses.replace(
        view,
        opened=_names(view.netlist.wirings if opened is True else opened or (), "opened"),
        hidden=_names(hidden, "hidden"),
        box_labels=_labels(box_labels, "box_labels"),
        wire_labels=_labels(wire_labels, "wire_labels"),
    )
    diagram = Diagram(view, STYLES[style])
    if path is not None:
        diagram.save(path)
    return diagram


def _alone(wiring: Wiring) -> Runnable:
    graph, interface = Runnable(DEFAULT_FS), wiring.interface()
    outputs = wiring(*(Input()() for _ in interface.inputs or range(interface.variadic)))
    setattr(graph, ALONE, outputs[0] if interface.bundle else outputs)
    return graph


def _typed(graph: Runnable) -> tuple[Netlist, dict[Wire, WireType]]:
    """A graph that cannot be set up is drawn all the same, since a picture may show why. Its wires have no sizes."""
    netlist = flatten(graph)
    try:
        design = Design(graph)
    except (AntiphaseError, OSError):
        return netlist, {}
    # To close a loop, a design may put a wiring in a block's place. The diagram shows the block as it was written.
    built, types = design.netlist.primitives | design.netlist.wirings, dict[Wire, WireType]()
    for name in netlist.primitives.keys() & built.keys():
        written, running = netlist.primitives[name], built[name]
        wires = [*running.inputs.values(), *running.outputs.values()]
        types |= zip([*written.inputs.values(), *written.outputs.values()], map(design.type_of, wires), strict=False)
    return netlist, types


def _names(given: Any, option: str) -> frozenset[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    require(all(isinstance(name, str) for name in names), f"{option} takes the names of signals, such as ['y'].")
    return frozenset(names)


def _labels(given: Any, option: str) -> dict[str, str]:
    given = {} if given is None else given
    is_text = isinstance(given, Mapping) and all(isinstance(text, str) for pair in given.items() for text in pair)
    require(is_text, f"{option} takes a text for each name, such as {{'y': 'C(z)'}}.")
    return dict(given)
