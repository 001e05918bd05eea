"""The order in which blocks run, and the loops that have none."""

from __future__ import annotations

import networkx as nx

from ..errors import GraphError, located
from .flatten import flatten
from .netlist import Netlist
from .scope import Runnable


def dependencies(netlist: Netlist, *, direct_only: bool) -> nx.DiGraph:
    graph = nx.DiGraph()
    graph.add_nodes_from(netlist.primitives)
    for name, instance in netlist.primitives.items():
        for port, wire in instance.inputs.items():
            if not direct_only or port in instance.block.interface().direct:
                graph.add_edge(wire.instance, name, port=port)
    return graph


def ordered(graph: Runnable) -> tuple[Netlist, list[str]]:
    """A netlist, and an order in which every ``output`` finds its inputs ready.

    In a loop with no delay, a block that has a form without feedthrough takes it.
    """
    netlist = flatten(graph)
    direct = dependencies(netlist, direct_only=True)
    if not nx.is_directed_acyclic_graph(direct):
        loops = [names for names in nx.strongly_connected_components(direct) if len(names) > 1]
        netlist = flatten(graph, set(nx.nodes_with_selfloops(direct)).union(*loops))
        direct = dependencies(netlist, direct_only=True)
    try:
        return netlist, list(nx.lexicographical_topological_sort(direct))
    except nx.NetworkXUnfeasible:
        raise GraphError(_describe_loop(netlist, direct)) from None


def _describe_loop(netlist: Netlist, graph: nx.DiGraph) -> str:
    lines = ["this loop has no delay, so no block in it can go first:"]
    for source, target in (cycle := nx.find_cycle(graph)):
        instance, port = netlist.primitives[target], graph.edges[source, target]["port"]
        hop = f"{netlist.name_of(instance.inputs[port])} -> input '{port}' of {instance}"
        lines.append("  " + located(instance.where, hop))
    lines.append("Put a Delay(1) on one of these wires, or read one of these inputs only in update().")
    if any(outer.block.acoustic for name, _ in cycle for outer in netlist.primitives[name].lineage()):
        lines.append("If the path was measured without its converters, add their latency: --latency, or with_latency.")
    return "\n".join(lines)
