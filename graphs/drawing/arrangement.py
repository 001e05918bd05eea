"""What lies above what, which Graphviz decides, and from that the side at which each wire meets its node."""

from __future__ import annotations

import statistics
from collections.abc import Mapping

import networkx as nx

from .flow import Flow, Tier, digraph
from .scheme import Kind, Link, Net, Node
from .shapes import Shape, Side
from .text import Text

SPINE_WEIGHT = 8


class Arrangement:
    """Of two nodes in one column, that with the smaller ``level`` lies higher. ``loops`` run against their nodes."""

    def __init__(self, flow: Flow, tagged: Mapping[Link, Text]) -> None:
        self.flow, self.scheme, self.tagged = flow, flow.scheme, tagged
        links = sorted(self.scheme.links, key=lambda link: (link not in flow.spine, link.adapts))
        self.wired = [link for link in links if link not in tagged]
        self.tiers, self.flipped = flow.facing(self.wired)
        unwired = {link.driver for link in tagged} - {link.driver for link in self.wired}
        self.nodes = [
            node for node in self.scheme.nodes if not (node.kind in (Kind.INPUT, Kind.CONSTANT) and node in unwired)
        ]
        self.ordered: dict[Link, tuple[Node, Node]] = {}
        self.loops: set[Link] = set()
        self.order_across()
        self.levels = self.order_down()
        self.shapes = {
            node: Shape(self.scheme, node, self.sides(node), tagged, is_main=node in flow.tiers) for node in self.nodes
        }

    def order_across(self) -> None:
        """For each link that can have one, its left node and its right node."""
        graph = digraph(self.nodes, ())
        for link in self.wired:
            driver, reader = link.driver, link.reader
            if driver not in self.flipped and reader in self.flipped:
                continue
            left, right = (reader, driver) if driver in self.flipped else (driver, reader)
            if nx.has_path(graph, right, left):
                self.loops.add(link)
            else:
                graph.add_edge(left, right)
                self.ordered[link] = left, right

    def order_down(self) -> dict[Node, tuple[int, int, float, int]]:
        import pygraphviz

        index = {node: place for place, node in enumerate(self.nodes)}
        graph = pygraphviz.AGraph(directed=True, strict=False, splines="none")
        graph.add_nodes_from(index.values(), label="", shape="box")
        for link, (left, right) in self.ordered.items():
            graph.add_edge(index[left], index[right], weight=SPINE_WEIGHT if link in self.flow.spine else 1)
        graph.layout("dot")
        # Graphviz sets the ranks out downwards, so its x is the figure's y.
        found = {node: float(graph.get_node(place).attr["pos"].split(",")[0]) for node, place in index.items()}
        graph.close()
        signal = statistics.fmean([found[node] for node in self.nodes if self.tiers[node] is Tier.SIGNAL] or [0])
        for node in self.nodes:
            if self.tiers[node] > Tier.SIGNAL:
                found[node] = -1 if self.flow.is_bridge(node) else abs(found[node] - signal)
        rows = self.rows()
        return {node: (self.tiers[node], rows.get(node, 0), found[node], index[node]) for node in self.nodes}

    def rows(self) -> dict[Node, int]:
        """Where tags fold the spine, each part lies beneath the one that feeds it, as lines of text do."""
        spine = [
            link for link in self.scheme.links if link in self.flow.spine and self.tiers[link.reader] is Tier.SIGNAL
        ]
        rows: dict[Node, int] = {}
        for node in nx.topological_sort(digraph((), spine)):
            feeding = (link for link in spine if link.reader is node)
            rows[node] = max((rows[link.driver] + (link in self.tagged) for link in feeding), default=0)
        return rows

    def sides(self, node: Node) -> dict[Link | Net, Side]:
        back, front = (Side.RIGHT, Side.LEFT) if node in self.flipped else (Side.LEFT, Side.RIGHT)
        links = sorted(self.scheme.inputs(node), key=self.input_order)
        if node.kind is Kind.CIRCLE:
            inputs = self.around_circle(node, links, back)
        else:
            inputs = {link: self.side_of_box(link, links, back) for link in links}
        outputs = sorted(self.scheme.outputs(node), key=self.output_order)
        return {**inputs, **dict.fromkeys(outputs, front)}  # type: ignore[dict-item]

    def input_order(self, link: Link) -> tuple[object, ...]:
        """The signal first, then wires in the order of their drivers, then tags."""
        if link in self.tagged:
            return link.adapts, True
        return link.adapts, False, link in self.loops, self.levels[link.driver], self.scheme.nets.index(link.net)

    def output_order(self, net: Net) -> tuple[object, ...]:
        readers = [self.levels[link.reader] for link in self.wired if link.net is net]
        return not any(link.net is net for link in self.flow.spine), not readers, min(readers, default=())

    def comes_against(self, link: Link) -> bool:
        """Whether it arrives from the side that its reader faces."""
        if link in self.tagged or link in self.loops:
            return link in self.loops and link.adapts
        return link.driver in self.flipped and link.reader not in self.flipped

    def side_of_box(self, link: Link, links: list[Link], back: Side) -> Side:
        node = link.reader
        if node.kind is Kind.OUTPUT or (len(links) == 1 and not link.adapts):
            return back
        if node.rule and link.adapts:
            front = Side.RIGHT if back is Side.LEFT else Side.LEFT
            return front if self.comes_against(link) else back
        is_only_steering = link.adapts and len(links) == 2 and not links[0].adapts
        return Side.BOTTOM if self.comes_against(link) or is_only_steering else back

    def around_circle(self, node: Node, links: list[Link], back: Side) -> dict[Link, Side]:
        """The wire from its own row comes straight in. The others come from above or below, as their drivers lie."""

        def claim(link: Link) -> tuple[object, ...]:
            is_returning = link in self.loops or self.comes_against(link)
            if link in self.tagged or is_returning:
                return True, link not in self.tagged and not link.driver.gives_error
            return False, self.tiers[link.driver] != self.tiers[node]

        straight = min(links, key=claim, default=None)
        found = {straight: back} if straight else {}
        for link in sorted(links, key=lambda link: link in self.tagged):
            is_above = link not in self.tagged and not link.driver.gives_error and link not in self.loops
            is_above = is_above and self.levels[link.driver] < self.levels[node]
            wanted = (Side.TOP, Side.BOTTOM) if is_above else (Side.BOTTOM, Side.TOP)
            if link not in found:
                found[link] = next(side for side in wanted if side not in found.values())
        return found
