"""A graph is a set of equations."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..runtime import GraphError
from ..runtime.netlist import flatten
from ..runtime.signals import System
from .diagram import draw


class Graph(System):
    """Every public attribute is a signal. Lines come in any order, and using a name before its line makes feedback."""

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


def replace(graph: Graph, changes: Mapping[str, Any]) -> Graph:
    """A copy of a graph with some blocks or parameters changed, at any depth.

    A block is known by the signal that it drives. ``{"y.step": 0.01}`` sets a parameter of the block behind ``y``, and
    ``{"y.mixed": MyMixer()}`` puts a block in place of the one behind ``mixed`` inside it.
    """
    changed = graph._changed(dict(changes))
    flatten(changed)
    return changed
