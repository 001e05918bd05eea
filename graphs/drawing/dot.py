"""A diagram as a Graphviz graph, for other tools to draw or to edit."""

from __future__ import annotations

import html
from typing import Any

import graphviz

from .marks import Ink, Outline, Picture, Rect
from .scheme import Kind, Node, Scheme
from .styles import Style
from .text import Text, spelled

SHAPES = {Kind.CIRCLE: "circle", Kind.INPUT: "plain", Kind.OUTPUT: "plain"}
POINTS_AN_INCH, FONT_SIZE = 72, "8"


def digraph(scheme: Scheme, picture: Picture, style: Style) -> graphviz.Digraph:
    """Its engine is neato, which keeps each box where the figure has it. With dot, Graphviz lays it out afresh."""
    look = {"fontname": "Times", "fontsize": FONT_SIZE}
    whole = graphviz.Digraph(
        engine="neato",
        graph_attr={"rankdir": "LR", "splines": "true", "inputscale": str(POINTS_AN_INCH), **look},
        node_attr={"margin": "0.02", **look},
        edge_attr={"arrowsize": "0.5", **look},
    )
    names = {node: f"n{number}" for number, node in enumerate(scheme.nodes)}

    def fill(graph: graphviz.Digraph, frames: tuple[str, ...]) -> None:
        inside = [node for node in scheme.nodes if node.frames[: len(frames)] == frames]
        for node in (node for node in inside if node.frames == frames):
            placed = _placed(picture.bodies[node], picture, style) if node in picture.bodies else {}
            graph.node(names[node], _label(node.title, node.rule), shape=SHAPES.get(node.kind, "box"), **placed)
        for name in dict.fromkeys(node.frames[len(frames)] for node in inside if node.frames != frames):
            with graph.subgraph(name=f"cluster_{list(scheme.frames).index(name)}") as frame:
                frame.attr(label=_label(scheme.frames[name]), style="dotted", color=style.colours[Ink.FRAME][0])
                fill(frame, (*frames, name))

    fill(whole, ())
    for link in scheme.links:
        whole.edge(
            names[link.driver],
            names[link.reader],
            _label(link.net.label),
            headlabel=link.sign or _label(link.label),
            tailtooltip=_escaped(link.net.port),
            headtooltip=_escaped(link.port),
            arrowhead="empty" if link.adapts else "normal",
            penwidth="1.6" if link.net.is_vector else "0.7",
            style="dashed" if link.net.is_slow else "solid",
            **_ports(picture, link.driver, link.reader),
        )
    return whole


def _placed(body: Rect, picture: Picture, style: Style) -> dict[str, Any]:
    x, y = _centre(body)
    inks = (mark.ink for mark in picture.marks if isinstance(mark, Outline) and _is_around(mark, x, y))
    line, fill = style.colours[next(inks, Ink.PLAIN)]
    size = {"width": f"{body.width / POINTS_AN_INCH:.3f}", "height": f"{body.height / POINTS_AN_INCH:.3f}"}
    return {"pos": f"{x:.1f},{picture.height - y:.1f}!", "style": "filled", "color": line, "fillcolor": fill, **size}


def _is_around(mark: Outline, x: float, y: float) -> bool:
    rect = mark.rect
    return mark.ink is not Ink.FRAME and rect.left <= x <= rect.right and rect.top <= y <= rect.bottom


def _centre(rect: Rect) -> tuple[float, float]:
    return (rect.left + rect.right) / 2, (rect.top + rect.bottom) / 2


def _ports(picture: Picture, driver: Node, reader: Node) -> dict[str, str]:
    """The sides at which two boxes face each other."""
    if driver not in picture.bodies or reader not in picture.bodies:
        return {}
    tail, head = picture.bodies[driver], picture.bodies[reader]
    beside = "ew" if head.left > tail.right else "we" if head.right < tail.left else ""
    sides = beside or ("sn" if head.top > tail.top else "ns")
    return {"tailport": sides[0], "headport": sides[1]}


def _escaped(text: str) -> str:
    return graphviz.escape(text.replace("&", html.escape("&")))


def _label(*lines: Text) -> str:
    return graphviz.nohtml(r"\n".join(_escaped(spelled(line)) for line in lines if line))
