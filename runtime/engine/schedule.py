"""Which blocks run, and which must go sample by sample together."""

from __future__ import annotations

from collections.abc import Iterable

import networkx as nx

from ..language.design import Design, Unit
from ..language.netlist import Wire
from ..language.order import dependencies


def needed(design: Design, wanted: Iterable[Wire]) -> list[Unit]:
    """The blocks that the wanted wires depend on, in the order of their ``output`` methods."""
    found, waiting = set(), [wire.instance for wire in wanted]
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += [wire.instance for wire in design.units[name].instance.inputs.values()]
    return [design.units[name] for name in design.order if name in found]


def stages(design: Design, units: list[Unit]) -> list[list[Unit]]:
    """Groups of blocks, each of which can run over a whole chunk before the next starts.

    A group is one feedback loop, or one block outside every loop.
    """
    places = {unit.instance.name: place for place, unit in enumerate(units)}
    graph = dependencies(design.netlist, direct_only=False)
    graph.remove_nodes_from(graph.nodes - places.keys())
    loops = nx.condensation(graph)
    members = {index: sorted(map(places.__getitem__, loops.nodes[index]["members"])) for index in loops}
    order = nx.lexicographical_topological_sort(loops, key=lambda index: members[index][0])
    return [[units[place] for place in members[index]] for index in order]
