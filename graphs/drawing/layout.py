"""A whole figure: its frames, wires and nodes, put together."""

from __future__ import annotations

from .marks import GRID, Ink, Mark, Outline, Picture, Rect, Region, Stroke, around
from .scheme import Scheme
from .shapes import wire_stroke
from .tagging import best_draft

BORDER, DOT_RADIUS, THICK_DOT_RADIUS, HALF_A_HEAD = 3.0, 1.7, 2.3, 2.5


def lay_out(scheme: Scheme, widest: float) -> Picture:
    draft = best_draft(scheme, widest - 2 * (BORDER + HALF_A_HEAD))
    placement = draft.placement
    marks: list[Mark] = [Outline(placement.frame_rect(name), Ink.FRAME, GRID) for name in scheme.frames]
    regions, dots, bodies = [], [], {}
    for link, route in draft.routes.items():
        points = tuple((x * GRID, y * GRID) for x, y in route.corners)
        marks.append(wire_stroke(scheme, link.net, points, link))
        if route.is_branch:
            radius = THICK_DOT_RADIUS if link.net.is_vector else DOT_RADIUS
            dots.append(Outline(Rect(*points[0], *points[0]).grown(radius), Ink.SOLID, radius))
    for node, shape in placement.shapes.items():
        x, y = placement.x[node] * GRID, placement.y[node] * GRID
        marks += [mark.moved(x, y) for mark in shape.marks]
        bodies[node] = shape.body.moved(x, y)
        if node.instance and node.hint:
            regions.append(Region(node.name, shape.body.moved(x, y)))
    marks += [*dots, *placement.headings()]
    extent = around([mark.rect.grown(HALF_A_HEAD * isinstance(mark, Stroke)) for mark in marks]).grown(BORDER)
    x, y = -extent.left, -extent.top
    regions = [region._replace(rect=region.rect.moved(x, y)) for region in regions]
    bodies = {node: body.moved(x, y) for node, body in bodies.items()}
    return Picture(extent.width, extent.height, [mark.moved(x, y) for mark in marks], regions, bodies)
