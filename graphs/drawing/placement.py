"""From an arrangement to places on the grid, with wires as short and as straight as its order allows."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import networkx as nx

from .arrangement import Arrangement
from .flow import Tier, digraph
from .marks import GRID, Cell, Label, Rect
from .scheme import Kind, Link, Node
from .shapes import WORD_SIZE, Pin, Side, cells
from .spacing import Spacing
from .text import width_of

ORIGIN, START, END = "origin", 0, 1
# In cells of the grid:
GAP_ACROSS, GAP_DOWN, CLEARANCE, FRAME_PADDING, FRAME_HEADING, LANE = 1, 3, 2, 2, 4, 2
HEADING_INSET = 7.0  # points
# What a cell of length or of misalignment costs:
FITTING, UNTUCKED, SPINE, LANE_KEPT, OTHER, TARGET, TURN, GRAVITY = 1000.0, 100.0, 20.0, 9.0, 4.0, 2.0, 0.5, 0.02
Item = Node | str  # a node, or a frame by its name


class Placement:
    """``x`` and ``y`` have each node's corner, and each frame's two edges under (name, START) and (name, END).

    Nodes that only tags join to the rest form islands. They lie beneath it, unless ``spots`` gives each node a place to
    keep near. ``tuck`` is how far the controller has slid back under the noise's source to stay within ``widest``.
    """

    def __init__(self, arrangement: Arrangement, widest: float, spots: Mapping[Node, Cell] | None = None) -> None:
        self.plan, self.shapes, self.frames = arrangement, arrangement.shapes, arrangement.scheme.frames
        self.widest, self.spots = widest, spots or {}
        self.children: dict[str, dict[Item, None]] = defaultdict(dict)
        for node in arrangement.nodes:
            for parent, child in itertools.pairwise(("", *node.frames, node)):
                self.children[parent][child] = None  # type: ignore[index]
        groups = nx.weakly_connected_components(digraph(arrangement.nodes, arrangement.wired))
        parts = [[node for node in arrangement.nodes if node in group] for group in groups]
        self.islands = [part for part in parts if all(arrangement.tiers[node] > Tier.SIGNAL for node in part)]
        self.islands.sort(key=lambda island: -len(island))
        self.shelf = {node: place + 1 for place, island in enumerate(self.islands) for node in island}
        self.x = self.across()
        self.y = self.down()

    @property
    def width(self) -> float:
        return GRID * max((self.span(item)[END] for item in self.children[""]), default=0)

    @property
    def excess(self) -> tuple[float, int]:
        return max(self.width - self.widest, 0), self.tuck

    def edge(self, item: Item, end: int, axis: int) -> tuple[Any, int]:
        """The position that an edge of an item follows, and how far it lies from that."""
        if isinstance(item, str):
            return (item, end), 0
        shape = self.shapes[item]
        return item, ((shape.left, shape.right), (shape.top, shape.bottom))[axis][end]

    def span(self, item: Item, axis: int = 0) -> tuple[int, int]:
        (first, before), (last, after) = self.edge(item, START, axis), self.edge(item, END, axis)
        places = self.y if axis else self.x
        return places[first] + before, places[last] + after

    def frame_rect(self, name: str) -> Rect:
        (left, right), (top, bottom) = self.span(name), self.span(name, 1)
        return Rect(left * GRID, top * GRID, right * GRID, bottom * GRID)

    def headings(self) -> list[Label]:
        """On the right, because the reference comes down on the left."""
        return [
            Label(title, rect.right - HEADING_INSET - width_of(title, WORD_SIZE), rect.top + HEADING_INSET, WORD_SIZE)
            for title, rect in zip(self.frames.values(), map(self.frame_rect, self.frames), strict=True)
        ]

    def pins(self, link: Link) -> tuple[Pin, Pin]:
        return self.shapes[link.driver].pins[link.net], self.shapes[link.reader].pins[link]

    def apart(self, first: Item, second: Item, gap: int, axis: int) -> tuple[Any, Any, int]:
        (one, after), (other, before) = self.edge(first, END, axis), self.edge(second, START, axis)
        return one, other, after + gap - before

    def framed(self, axis: int) -> Spacing:
        """Everything lies beyond the origin, and each frame lies closely round what it holds."""
        spacing = Spacing()
        spacing.rules.add_node(ORIGIN)
        for parent, items in self.children.items():
            returning = sum(parent in link.driver.frames and parent in link.reader.frames for link in self.plan.loops)
            returning += sum(link.driver.gives_error and parent in link.reader.frames for link in self.plan.wired) > 1
            before, after = (FRAME_HEADING, FRAME_PADDING + LANE * bool(returning)) if axis else (FRAME_PADDING,) * 2
            for item in items:
                (first, start), (last, end) = self.edge(item, START, axis), self.edge(item, END, axis)
                spacing.require((parent, START) if parent else ORIGIN, first, before * bool(parent) - start)
                spacing.pull(ORIGIN, first, 0, GRAVITY)
                if parent:
                    spacing.require(last, (parent, END), end + after)
            if parent:
                heading = cells(width_of(self.frames[parent], WORD_SIZE)) + 2 * FRAME_PADDING
                spacing.require((parent, START), (parent, END), 0 if axis else heading)
                spacing.pull((parent, START), (parent, END), 0, 2 * GRAVITY)
        return spacing

    def across(self) -> dict[Any, int]:
        spacing, drops = self.framed(0), []
        for link, (left, right) in self.plan.ordered.items():
            rule = left, right, self.distance_for(link)
            if self.is_noise(left) and not self.is_noise(right):
                drops.append(rule)
                spacing.prefer(*rule, UNTUCKED)
            else:
                spacing.require(*rule, link=link)
            spacing.pull(*rule, SPINE if link in self.plan.flow.spine else OTHER)
        self.chains = spacing.rules.copy()
        for pair in self.kept_clear():
            spacing.require_if_possible(*self.apart(*pair, 0))
        for link in (link for link in self.plan.wired if link not in self.plan.ordered):
            source, target = self.pins(link)
            spacing.pull(link.driver, link.reader, source.cell(source.reach)[0] - target.cell(target.reach)[0], TURN)
        for node in self.plan.nodes:
            if self.plan.tiers[node] <= Tier.SIGNAL and node.kind in (Kind.SOURCE, Kind.INPUT):
                spacing.pull(ORIGIN, node, -self.shapes[node].left, UNTUCKED)
            if self.spots:
                spacing.pull(ORIGIN, node, self.spots[node][0], TARGET)
        for item in self.children[""] if drops else ():
            last, end = self.edge(item, END, 0)
            spacing.prefer(last, ORIGIN, end - int(self.widest / GRID), FITTING)
        x = spacing.solve(ORIGIN)
        self.tuck = max([0, *(x[first] + distance - x[second] for first, second, distance in drops)])
        self.centre_paths(spacing, x)
        return x

    def distance_for(self, link: Link) -> int:
        """A wire that comes from above or below only has to reach its pin, so its two nodes may partly overlap."""
        (left, right), (source, target) = self.plan.ordered[link], self.pins(link)
        if target.side.is_upright:
            return self.apart(left, right, self.gap_for(link), 0)[2]
        reach = source.cell(source.reach)[0] - target.x
        return (reach if left is link.driver else -reach) + CLEARANCE

    def kept_clear(self) -> Iterator[tuple[Item, Item, int]]:
        """Pairs that read better side by side than one above the other, with the gap between them."""
        plan = self.plan
        joined = [node for node in plan.nodes if node not in self.shelf]
        for link, ends in plan.ordered.items():  # a frame, and what the spine joins to it
            outer = _siblings(*ends)
            if outer != ends and link in plan.flow.spine and not self.is_noise(link.driver):
                yield *outer, self.gap_for(link)
        for port in [node for node in plan.nodes if node.kind is Kind.OUTPUT and node.title][:1]:
            yield from ((node, port, 0) for node in joined if node.kind is not Kind.OUTPUT)
        for end in (link for link in plan.ordered if link.reader.kind is Kind.OUTPUT and not link.reader.title):
            others = (link for link in plan.ordered if link.driver is end.driver and link.net is not end.net)
            yield from ((end.reader, link.reader, 1) for link in others if link.reader.kind is not Kind.OUTPUT)
        errors = sorted((node for node in plan.nodes if node.gives_error), key=plan.levels.__getitem__)
        for upper, lower in itertools.pairwise(errors):  # so that a wire can rise to each
            yield lower, upper, GAP_ACROSS
        for error, node in itertools.product(errors[:1], joined):  # so that the error can fall past all
            if node in plan.flipped and node is not error:
                yield node, error, self.shapes[error].left - self.shapes[error].width

    def longest_chain(self) -> list[Link]:
        steps = map(self.chains.edges.get, itertools.pairwise(nx.dag_longest_path(self.chains)))
        return [step["link"] for step in steps if "link" in step]

    def gap_for(self, link: Link) -> int:
        """Room for a fork, and for the other wires that must turn before the same side."""
        forks = sum(other.net is link.net for other in self.plan.wired) > 1 and link.reader.kind is not Kind.OUTPUT
        side = self.pins(link)[1].side
        beside = sum(isinstance(end, Link) and pin.side is side for end, pin in self.shapes[link.reader].pins.items())
        return GAP_ACROSS + LANE * (forks + (beside - 1) // 2)

    def centre_paths(self, spacing: Spacing, x: dict[Any, int]) -> None:
        """A path on the noise's long way stands in the middle of it."""
        for node in self.plan.nodes:
            if self.plan.tiers[node] is Tier.NOISE and node.kind is Kind.BOX and spacing.rules.out_degree(node):
                least = max(x[other] + gap for other, _, gap in spacing.rules.in_edges(node, data="weight"))
                most = min(x[other] - gap for _, other, gap in spacing.rules.out_edges(node, data="weight"))
                x[node] = (least + most) // 2

    def level(self, item: Item) -> tuple[Any, ...]:
        if isinstance(item, str):
            return min(map(self.level, self.children[item]))
        if self.spots:
            return (self.spots[item][1] + self.shapes[item].top,)
        return self.shelf.get(item, 0), *self.plan.levels[item]

    def down(self) -> dict[Any, int]:
        spacing = self.framed(1)
        for items in self.children.values():
            spans = {item: self.span(item) for item in sorted(items, key=self.level)}
            for upper, lower in itertools.combinations(spans, 2):
                is_in_column = spans[upper][START] <= spans[lower][END] and spans[lower][START] <= spans[upper][END]
                if is_in_column or self.is_noise(upper) > self.is_noise(lower):
                    is_port = any(isinstance(item, Node) and item.kind is Kind.OUTPUT for item in (upper, lower))
                    spacing.require(*self.apart(upper, lower, 0 if is_port and is_in_column else GAP_DOWN, 1))
        signal = [node for node in self.plan.nodes if self.plan.tiers[node] is Tier.SIGNAL]
        for first, node in itertools.product(sorted(signal, key=self.level)[:1], self.shelf):
            spacing.prefer(*self.apart(first, node, GAP_DOWN, 1), TURN)
        for place, link in enumerate(self.plan.wired):
            self.straighten(spacing, link, 1 - place / (2 * len(self.plan.wired)))
        return spacing.solve(ORIGIN)

    def lies_above(self, node: Node, owner: Node, row: int) -> bool:
        """Against the lane at a row of its owner."""
        if self.spots:
            return self.spots[node][1] + self.shapes[node].height / 2 < self.spots[owner][1] + row
        return self.level(node)[:-1] < self.level(owner)[:-1]

    def is_noise(self, item: Item) -> bool:
        return isinstance(item, Node) and self.plan.tiers[item] is Tier.NOISE

    def straighten(self, spacing: Spacing, link: Link, precedence: float) -> None:
        source, target = self.pins(link)
        weight = precedence * (SPINE if link in self.plan.flow.spine else OTHER)
        offset = source.y - target.cell(target.reach)[1]
        if target.side is Side.TOP:
            spacing.prefer(link.driver, link.reader, offset, weight)
        elif target.side is Side.BOTTOM:
            spacing.prefer(link.reader, link.driver, -offset, weight * (link in self.plan.ordered))
        is_level = target.side.is_upright and link in self.plan.ordered
        is_branch = link not in self.plan.flow.spine and any(other.net is link.net for other in self.plan.flow.spine)
        is_level = is_level and self.is_noise(link.driver) == self.is_noise(link.reader)
        spacing.pull(link.driver, link.reader, offset, GRAVITY if not is_level else TURN if is_branch else weight)
        # The long stretch of the wire runs level with one of its ends, and other nodes keep off that lane.
        owner, row = (link.reader, target.y) if target.side.is_upright else (link.driver, source.y)
        if link in self.plan.loops:
            return
        left, right = sorted((self.x[link.driver] + source.x, self.x[link.reader] + target.x))
        for node, shape in self.shapes.items():
            start, end = self.span(node)
            if node not in (link.driver, link.reader) and start < right - CLEARANCE and end > left + CLEARANCE:
                if self.lies_above(node, owner, row):
                    spacing.prefer(node, owner, shape.bottom + CLEARANCE - row, LANE_KEPT)
                else:
                    spacing.prefer(owner, node, row + CLEARANCE - shape.top, LANE_KEPT)


def _siblings(one: Node, other: Node) -> tuple[Item, Item]:
    """The two, or the frames around them, that lie directly in the same frame."""
    pairs = zip((*one.frames, one), (*other.frames, other), strict=False)
    return next((first, second) for first, second in pairs if first != second)  # type: ignore[return-value]
