"""The part that each node plays: on the noise's way, on the signal's way, or in support; and which way it faces."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum

import networkx as nx

from .scheme import Kind, Link, Node, Scheme


class Tier(IntEnum):
    """From the top of the figure down."""

    NOISE = 0
    ECHO = 1  # sound on its way back to a reference microphone
    SIGNAL = 2
    SUPPORT = 3
    RETURN = 4


class Flow:
    """The ``spine`` is the links that carry the sound, or the signal that cancels it, from left to right."""

    def __init__(self, scheme: Scheme) -> None:
        self.scheme = scheme
        carrying = [link for link in scheme.links if not link.adapts]
        errors = [node for node in scheme.nodes if node.gives_error]
        origins = [
            node
            for node in scheme.nodes
            if not node.gives_error and (node.kind is Kind.INPUT or (node.kind is Kind.SOURCE and not node.frames))
        ]
        looping = _closing_loops([link for link in carrying if not link.driver.gives_error], origins, carrying)
        onward = [link for link in carrying if link not in looping and not link.driver.gives_error]
        self.onward = digraph(scheme.nodes, onward)
        goals = [node for node in errors if node.kind is not Kind.INPUT]
        goals = goals or [node for node in scheme.nodes if node.kind is Kind.OUTPUT and node.title][:1]
        goals = goals or [node for node in scheme.nodes if node.kind is Kind.OUTPUT]
        starts = [node for node in origins if node.kind is Kind.INPUT] or origins
        main = _reached(self.onward, starts) & _reached(self.onward.reverse(), goals)
        # In feedback control the error is the reference.
        to_goals = _reached(self.onward.reverse(), goals)
        rebuilt = _reached(self.onward, [link.reader for link in carrying if link.driver.gives_error]) & to_goals
        filters = [node for node in rebuilt if node.rule or all(node.is_acoustic for node in main)]
        main |= rebuilt & (_reached(self.onward, filters) | _reached(self.onward.reverse(), filters))
        sound = self.onward.subgraph(node for node in main if node.is_acoustic)
        noise = _reached(sound, [node for node in starts if node in sound]) & _reached(
            sound.reverse(), [node for node in goals if node in sound and node.gives_error]
        )
        self.tiers = {node: Tier.NOISE if node in noise else Tier.SIGNAL for node in scheme.nodes if node in main}
        for link in scheme.links:
            if link.reader.kind is Kind.OUTPUT and link.driver in self.tiers:
                self.tiers.setdefault(link.reader, self.tiers[link.driver])
        self.spine = {link for link in onward if link.driver in self.tiers and link.reader in self.tiers}
        whole = digraph(scheme.nodes, scheme.links)
        signal = [node for node, tier in self.tiers.items() if tier is Tier.SIGNAL]
        self.steps_from_spine, self.steps_to_spine = (
            {node: steps for steps, layer in enumerate(nx.bfs_layers(graph, signal)) for node in layer}
            for graph in (whole, whole.reverse())
        )
        self.hearing_error = {link.reader for link in scheme.links if link.driver.gives_error}
        self.spine |= {link for link in carrying if link.reader.kind is Kind.OUTPUT and link.driver in self.tiers}

    def only_watches(self, node: Node) -> bool:
        """Whether nothing that it gives comes back to the spine."""
        return node not in self.steps_to_spine and node not in self.tiers

    def is_bridge(self, node: Node) -> bool:
        """Whether it reads the spine and feeds it, as the model that filters the reference does."""
        return self.steps_from_spine.get(node) == self.steps_to_spine.get(node) == 1

    def facing(self, wired: list[Link]) -> tuple[dict[Node, Tier], set[Node]]:
        """Every node's tier, and the nodes that face left because their signal is on its way back."""
        tiers, nodes = dict(self.tiers), self.scheme.nodes
        aside = digraph(nodes, [link for link in wired if link.driver not in tiers and link.reader not in tiers])
        flipped = {node for node in nodes if node.kind is Kind.INPUT and node.gives_error and node not in tiers}
        for node in (node for node in nodes if node not in tiers):
            before, after = {node} | nx.ancestors(aside, node), {node} | nx.descendants(aside, node)
            fed_by = {link.driver for link in wired if link.reader in before and link.driver in tiers}
            feeds = {link.reader for link in wired if link.driver in after and link.reader in tiers}
            if any(source.gives_error for source in fed_by | before) or fed_by & _reached(self.onward, feeds):
                flipped.add(node)
        last = {
            node
            for node in tiers
            if tiers[node] is Tier.SIGNAL and all(after.is_acoustic for after in self.onward[node])
        }
        for node in reversed(nodes):  # what only serves such nodes goes their way
            readers = [link.reader for link in wired if link.driver is node]
            is_fed = any(link.reader is node and link.driver not in last for link in wired)
            if node not in tiers and readers and not is_fed and flipped.issuperset(readers):
                flipped.add(node)
        flipped |= {link.reader for link in wired if link.reader.kind is Kind.OUTPUT and link.driver in flipped}
        for node in (node for node in nodes if node not in self.tiers):
            is_echo = all(other.is_acoustic for other in (node, *nx.ancestors(aside, node)))
            tiers[node] = Tier.SUPPORT if node not in flipped else Tier.ECHO if is_echo else Tier.RETURN
        return tiers, flipped


def digraph(nodes: Iterable[Node], links: Iterable[Link]) -> nx.DiGraph:
    graph = nx.DiGraph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from((link.driver, link.reader) for link in links)
    return graph


def _reached(graph: nx.DiGraph, starts: Iterable[Node]) -> set[Node]:
    return {node for layer in nx.bfs_layers(graph, list(starts)) for node in layer}


def _closing_loops(links: list[Link], origins: list[Node], carrying: list[Link]) -> set[Link]:
    """The links that lead back to a node which the signal has passed already."""
    graph, start = digraph((), links), object()
    from_errors = [link.reader for link in carrying if link.driver.gives_error]
    graph.add_node(start)
    graph.add_edges_from((start, node) for node in [*origins, *from_errors, *(link.driver for link in links)])
    finished = {node: place for place, node in enumerate(nx.dfs_postorder_nodes(graph, start))}
    return {link for link in links if finished[link.driver] <= finished[link.reader]}
