"""Measuring a diagram from its marks and from its file, with none of the layout's own bookkeeping."""

import itertools
import re
import xml.etree.ElementTree as ET

import networkx as nx
import shapely

from antiphase.graphs.drawing.marks import Head, Ink, Label, Outline, Stroke

SVG = "{http://www.w3.org/2000/svg}"
TOUCH = 0.3  # points by which two marks may meet


def texts(diagram):
    groups = ET.fromstring(diagram.svg()).iter(f"{SVG}g")
    return [
        "".join(text.text or "" for text in g.iter(f"{SVG}text")) for g in groups if g.get("id", "").startswith("label")
    ]


def printed(diagram):
    """The width of its SVG file in millimetres, and the smallest text there in points."""
    svg = ET.fromstring(diagram.svg())
    sizes = [float(re.search(r"([\d.]+)px", text.get("style"))[1]) for text in svg.iter(f"{SVG}text")]
    return float(svg.get("width").removesuffix("pt")) * 25.4 / 72, min(sizes)


def boxes(diagram):
    return {region.name: region.rect for region in diagram.picture.regions}


def marks(diagram, kind):
    return [mark for mark in diagram.picture.marks if isinstance(mark, kind)]


def wires(diagram):
    return [stroke for stroke in marks(diagram, Stroke) if stroke.net is not None]


def outlines(diagram, *inks):
    return [mark for mark in marks(diagram, Outline) if mark.ink in inks]


def meetings(diagram):
    """Wherever two different wires touch."""
    lines = [(wire.net, shapely.LineString(wire.points)) for wire in wires(diagram)]
    pairs = (one & other for (a, one), (b, other) in itertools.combinations(lines, 2) if a != b)
    return [part for pair in pairs for part in shapely.get_parts(pair) if not part.is_empty]


def area(mark):
    inner = shapely.box(*mark.rect.grown(-TOUCH))
    is_circle = isinstance(mark, Outline) and 2 * mark.radius == mark.rect.width == mark.rect.height
    return inner.centroid.buffer(mark.radius - TOUCH) if is_circle else inner


def faults(diagram):
    bodies = outlines(diagram, *set(Ink) - {Ink.FRAME, Ink.SOLID})
    labels, strokes, found = marks(diagram, Label), wires(diagram), []
    solid = [*bodies, *labels]
    areas = list(map(area, solid))
    tree = shapely.STRtree(areas)
    for wire in strokes:
        if any(a[0] != b[0] and a[1] != b[1] for a, b in itertools.pairwise(wire.points)):
            found.append(("slanted", wire))
        found += [("through", wire, solid[i]) for i in tree.query(shapely.LineString(wire.points), "intersects")]
    for i, j in tree.query(areas, "intersects").T:
        is_written_inside = i < len(bodies) <= j and shapely.box(*solid[i].rect).covers(areas[j])
        if i < j and not is_written_inside:
            found.append(("overlap", solid[i], solid[j]))
    for frame in outlines(diagram, Ink.FRAME):
        found += [("on a frame", solid[i]) for i in tree.query(shapely.box(*frame.rect).exterior, "intersects")]
    corners = {point for wire in strokes for point in wire.points}
    for part in meetings(diagram):
        if part.geom_type != "Point" or part.coords[0] in corners:
            found.append(("two wires run together", part.wkt))
    dots = shapely.union_all([shapely.box(*dot.rect) for dot in outlines(diagram, Ink.SOLID)])
    for wire, other in itertools.permutations(strokes, 2):
        start = shapely.Point(wire.points[0])
        if wire.net == other.net and shapely.LineString(other.points).distance(start) < TOUCH < dots.distance(start):
            found.append(("a fork with no dot", wire))
    page = shapely.box(0, 0, diagram.picture.width, diagram.picture.height)
    return found + [("off the page", m) for m in diagram.picture.marks if not page.covers(shapely.box(*m.rect))]


def connections(diagram):
    """Pairs of boxes that the eye can join: along wires that touch, and from a tag to those that read the same."""

    joined, strokes = nx.Graph(), wires(diagram)
    lines = [shapely.LineString(wire.points) for wire in strokes]
    joined.add_nodes_from(range(len(strokes)))
    for (i, wire), (j, line) in itertools.product(enumerate(strokes), enumerate(lines)):
        if line.distance(shapely.Point(wire.points[0])) < TOUCH:
            joined.add_edge(i, j)
    for tag in outlines(diagram, Ink.TAG):
        rect = shapely.box(*tag.rect)
        (label,) = (label for label in marks(diagram, Label) if rect.covers(area(label)))
        name = re.sub(r"\([nk]\)$", "", "".join(run.letters for run in label.text))
        ends = [i for i, wire in enumerate(strokes) if rect.distance(shapely.MultiPoint(wire.points)) < TOUCH]
        foot = shapely.Point(rect.centroid.x, tag.rect.bottom)
        joined.add_edge(name, ends[0] if ends else min(range(len(lines)), key=lambda i: lines[i].distance(foot)))
    rects = {name: shapely.box(*rect) for name, rect in boxes(diagram).items()}

    def boxes_at(points):
        return {name for name, rect in rects.items() for point in points if rect.distance(shapely.Point(point)) < TOUCH}

    found = set()
    for group in nx.connected_components(joined):
        members = [strokes[i] for i in group if isinstance(i, int)]
        ends = [wire.points[-1] for wire in members if wire.head is not Head.NONE]
        found |= set(itertools.product(boxes_at([wire.points[0] for wire in members]), boxes_at(ends)))
    return found
