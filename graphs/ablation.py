"""Putting a signal in a block's place, and taking out what then feeds nothing."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

import networkx as nx

from ..runtime.language.netlist import Netlist
from ..runtime.language.order import dependencies

SCORED = ("x", "d", "y", "e", "monitors")


def feeding(netlist: Netlist, names: Iterable[str]) -> set[str]:
    """These primitive blocks, and all that they need."""
    return set().union(*nx.bfs_layers(dependencies(netlist, direct_only=False).reverse(copy=False), list(names)))


def bypass(stand_ins: Mapping[str, str], netlist: Netlist) -> None:
    """What read each signal reads its stand-in. That is a signal of the graph's own, which then loses its name."""
    moved = {netlist.wire(path): netlist.signals.pop(name) for path, name in stand_ins.items()}
    for instance in (*netlist.primitives.values(), *netlist.wirings.values()):
        is_stand_in = instance.lineage()[0].name.partition("/")[0] in stand_ins.values()
        instance.inputs = {
            port: wire if is_stand_in else moved.get(wire, wire) for port, wire in instance.inputs.items()
        }
        if instance.name in netlist.wirings:
            instance.outputs = {port: moved.get(wire, wire) for port, wire in instance.outputs.items()}
    netlist.signals = {name: moved.get(wire, wire) for name, wire in netlist.signals.items()}


def prune(suspects: Collection[str], netlist: Netlist) -> None:
    """``suspects`` fed what was replaced. Those that the graph's other signals do not need go, with their readers."""
    doubted = {name for name, one in netlist.primitives.items() if any(i.name in suspects for i in one.lineage())}
    outer = {name: wire.instance for name, wire in netlist.signals.items() if "." not in name}
    is_scored = "e" in outer
    needed = feeding(
        netlist, {at for name, at in outer.items() if name in SCORED or at not in doubted or not is_scored}
    )
    gone = set().union(*nx.bfs_layers(dependencies(netlist, direct_only=False), list(doubted - needed)))
    if not gone:
        return
    emptied = {outer.name for name in gone for outer in netlist.primitives[name].lineage()}
    netlist.primitives = {name: one for name, one in netlist.primitives.items() if name not in gone}
    emptied -= {outer.name for one in netlist.primitives.values() for outer in one.lineage()}
    netlist.wirings = {name: one for name, one in netlist.wirings.items() if name not in emptied}
    netlist.signals = {name: wire for name, wire in netlist.signals.items() if wire.instance not in gone}
    for wiring in netlist.wirings.values():
        wiring.inputs, wiring.outputs = (
            {port: wire for port, wire in ports.items() if wire.instance not in gone}
            for ports in (wiring.inputs, wiring.outputs)
        )
