"""A scheme in Graphviz's language, for other tools to lay out or to edit."""

from __future__ import annotations

from collections.abc import Iterator

from .scheme import Kind, Scheme
from .text import Text, spelled

SHAPES = {Kind.CIRCLE: "circle", Kind.INPUT: "plain", Kind.OUTPUT: "plain"}
ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "&": "&amp;"})


def dot_source(scheme: Scheme) -> str:
    names = {node: f"n{number}" for number, node in enumerate(scheme.nodes)}

    def within(frames: tuple[str, ...]) -> Iterator[str]:
        inside = [node for node in scheme.nodes if node.frames[: len(frames)] == frames]
        for node in (node for node in inside if node.frames == frames):
            yield f"{names[node]} [label={_quoted(node.title, node.rule)} shape={SHAPES.get(node.kind, 'box')}]"
        for name in dict.fromkeys(node.frames[len(frames)] for node in inside if node.frames != frames):
            yield f"subgraph cluster_{list(scheme.frames).index(name)} {{"
            yield from (f"\t{line}" for line in (f"label={_quoted(scheme.frames[name])}", *within((*frames, name))))
            yield "}"

    lines = ["rankdir=LR", *within(())]
    for link in scheme.links:
        head = f'headlabel="{link.sign}" arrowhead={"empty" if link.adapts else "normal"}'
        lines.append(f"{names[link.driver]} -> {names[link.reader]} [label={_quoted(link.net.label)} {head}]")
    return "\n\t".join(["digraph {", *lines]) + "\n}\n"


def _quoted(*lines: Text) -> str:
    return '"' + r"\n".join(spelled(line).translate(ESCAPES) for line in lines if line) + '"'
