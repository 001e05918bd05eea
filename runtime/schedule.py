"""Ordering a netlist: which blocks run, in what order, and which must go sample by sample together."""

from __future__ import annotations

from collections.abc import Iterable

import networkx as nx

from .block import Source
from .errors import GraphError, located
from .netlist import Netlist, Wire


def dependencies(netlist: Netlist, *, direct_only: bool) -> nx.DiGraph:
    graph = nx.DiGraph()
    graph.add_nodes_from(netlist.primitives)
    for name, instance in netlist.primitives.items():
        for port, wire in instance.inputs.items():
            if not direct_only or port in instance.block.interface().direct:
                graph.add_edge(wire.instance, name, port=port)
    return graph


def evaluation_order(netlist: Netlist) -> list[str]:
    """An order in which every ``output`` finds its inputs ready."""
    graph = dependencies(netlist, direct_only=True)
    try:
        return list(nx.lexicographical_topological_sort(graph))
    except nx.NetworkXUnfeasible:
        raise GraphError(_describe_loop(netlist, graph)) from None


def _describe_loop(netlist: Netlist, graph: nx.DiGraph) -> str:
    lines = ["this loop has no delay, so no block in it can go first:"]
    for source, target in nx.find_cycle(graph):
        instance, port = netlist.primitives[target], graph.edges[source, target]["port"]
        hop = f"{netlist.name_of(instance.inputs[port])} -> input '{port}' of {instance}"
        lines.append("  " + located(instance.where, hop))
    lines.append("Put a Delay(1) on one of these wires, or read one of these inputs only in update().")
    return "\n".join(lines)


def stages(netlist: Netlist, order: list[str], wanted: Iterable[Wire], *, staged: bool = True) -> list[list[str]]:
    """Groups of blocks, each of which can run over a whole chunk before the next starts.

    A group is one feedback loop, or one block outside every loop. Blocks that nothing wanted depends on are left
    out. Without ``staged``, all blocks but the sources form one group.
    """
    graph = dependencies(netlist, direct_only=False)
    roots = {wire.instance for wire in wanted}
    needed = roots.union(*(nx.ancestors(graph, root) for root in roots))
    order = [name for name in order if name in needed]
    if not staged:
        sources = [name for name in order if isinstance(netlist.primitives[name].block, Source)]
        rest = [name for name in order if name not in sources]
        return [[name] for name in sources] + ([rest] if rest else [])
    loops = nx.condensation(graph.subgraph(needed))
    members = {index: sorted(loops.nodes[index]["members"], key=order.index) for index in loops}
    return [members[index] for index in nx.lexicographical_topological_sort(loops, key=lambda i: members[i][0])]
