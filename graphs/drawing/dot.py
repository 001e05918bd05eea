"""A scheme in Graphviz's language, for other tools to lay out or to edit."""

from __future__ import annotations

from typing import Any

import graphviz

from .scheme import Kind, Scheme
from .text import Text, spelled

SHAPES = {Kind.CIRCLE: "circle", Kind.INPUT: "plain", Kind.OUTPUT: "plain"}


def dot_source(scheme: Scheme) -> str:
    dot, names = graphviz.Digraph(graph_attr={"rankdir": "LR"}), {node: f"n{i}" for i, node in enumerate(scheme.nodes)}

    def fill(canvas: Any, frames: tuple[str, ...]) -> None:
        inside = [node for node in scheme.nodes if node.frames[: len(frames)] == frames]
        for node in (node for node in inside if node.frames == frames):
            label = r"\n".join(_escaped(text) for text in (node.title, node.rule) if text)
            canvas.node(names[node], graphviz.nohtml(label), shape=SHAPES.get(node.kind, "box"))
        for name in dict.fromkeys(node.frames[len(frames)] for node in inside if node.frames != frames):
            with canvas.subgraph(name=f"cluster_{list(scheme.frames).index(name)}") as inner:
                inner.attr(label=_escaped(scheme.frames[name]))
                fill(inner, (*frames, name))

    fill(dot, ())
    for link in scheme.links:
        head = "empty" if link.adapts else "normal"
        dot.edge(names[link.driver], names[link.reader], _escaped(link.net.label), headlabel=link.sign, arrowhead=head)
    return dot.source


def _escaped(text: Text) -> str:
    """Graphviz reads backslashes, entities and <...> in a label."""
    return graphviz.escape(spelled(text).replace("&", "&amp;"))
