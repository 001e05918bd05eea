"""A graph is a set of equations."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from ..runtime import Element, GraphError, Signal
from ..runtime.language.design import Design
from ..runtime.language.flatten import flatten
from ..runtime.language.scope import Runnable
from .ablation import bypass, feeding, prune
from .drawing.diagram import draw


class Graph(Runnable):
    """Every public attribute is a signal. Lines come in any order, and using a name before its line makes feedback."""

    _plant: Any = None  # the Plant that a ready-made graph was wired from
    _notes: tuple[str, ...] = ()  # what must be said beside its figures

    def _repr_svg_(self) -> str | None:
        try:
            return draw(self).svg()
        except GraphError:  # still being written; repr says what is missing
            return None

    def __repr__(self) -> str:
        text = f"Graph({self._fs:g} Hz: {', '.join(self._names.signals)})"
        try:
            flatten(self)
        except GraphError as error:
            return f"{text}, incomplete: {error}"
        return text


def signals(graph: Graph, inside: str = "") -> dict[str, str]:
    """The signals of a graph, or those inside the wiring behind one of them, each with what it carries.

    Any of these names can be recorded, or wired from: ``"y.xf"`` is ``g.y.xf``.
    """
    design = Design(graph)
    netlist, found = design.netlist, {}
    prefix = f"{netlist.canonical(inside)}." if inside else ""
    if inside:
        netlist.wire(inside)  # says so if there is no such signal
    for name, wire in sorted(netlist.signals.items()):
        if name.startswith(prefix) and "." not in (leaf := name.removeprefix(prefix)):
            kind = design.type_of(wire)
            rate = f"at {netlist.fs / kind.period:g} Hz" if kind.period else "that never changes"
            found[f"{inside}.{leaf}".removeprefix(".")] = f"{kind} {rate}" + (
                f", in frames of {kind.hop}" if kind.hop else ""
            )
    return found


def replace(graph: Graph, changes: Mapping[str, Any]) -> Graph:
    """A copy of a graph with some blocks or parameters changed, at any depth.

    A block is known by the signal that it drives. ``{"y.step": 0.01}`` sets a parameter of the block behind ``y``, and
    ``{"y.mixed": MyMixer()}`` puts a block in place of the one behind ``mixed`` inside it. A signal of the graph, such
    as ``g.y.cnn``, may take a block's place too. What then feeds nothing is gone.
    """
    stand_ins = {path: f"instead_of_{path.replace('.', '_')}" for path, to in changes.items() if isinstance(to, Signal)}
    changed = graph._changed({path: to for path, to in changes.items() if path not in stand_ins})
    for path, name in stand_ins.items():
        setattr(changed, name, changes[path])
    if parts := [path for path, to in changes.items() if isinstance(to, Signal | Element)]:
        before = flatten(graph)
        drivers = [wire.instance for path in parts if (one := before.instance(path)) for wire in one.outputs.values()]
        changed._edits += (functools.partial(bypass, stand_ins), functools.partial(prune, feeding(before, drivers)))
    flatten(changed)
    return changed
