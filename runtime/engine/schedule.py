"""Which blocks run, and which must go sample by sample together.

A stage is one feedback loop, or one block outside every loop. It runs over a whole chunk before the next one starts.

Between two samples at which something slow is due, nothing gets through a slow wire. So over such a piece of time, a
loop falls apart into passes: its smaller loops, the chunks, and the calls between them. Each pass runs over the whole
piece.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import networkx as nx

from ..language.design import Design, Unit
from ..language.netlist import Wire

SHORTEST_PIECE = 16  # of a stage's fastest samples; over fewer, starting the passes costs more than they gain


class Task(NamedTuple):
    """``method`` is output, update or chunk, or else the probe of a state variable."""

    unit: Unit
    method: str

    def inputs(self) -> list[Wire]:
        instance, interface = self.unit.instance, self.unit.instance.block.interface()
        ports = {"output": interface.direct, "update": interface.delayed, "chunk": tuple(interface.inputs)}
        return [instance.inputs[port] for port in ports.get(self.method, ())]


Pass = list[Task]
Stage = list[Pass]


def needed(design: Design, wanted: Iterable[Wire]) -> list[Unit]:
    """The blocks that the wanted wires depend on, in the order of their ``output`` methods."""
    found, waiting = set(), [wire.instance for wire in wanted]
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += [wire.instance for wire in design.units[name].instance.inputs.values()]
    return [design.units[name] for name in design.order if name in found]


def one_pass(units: list[Unit], probes: Collection[Wire]) -> Pass:
    """Every ``output`` in order, each followed by its probes, and then every ``update``."""
    methods = {unit.instance.name: ["output"] for unit in units}
    for wire in probes:
        methods.get(wire.instance, []).append(wire.port)
    tasks = [Task(unit, method) for unit in units for method in methods[unit.instance.name]]
    return tasks + [Task(unit, "update") for unit in units if hasattr(unit.running, "update")]


def stages(design: Design, units: list[Unit], probes: Collection[Wire]) -> list[Stage]:
    places = {unit.instance.name: place for place, unit in enumerate(units)}
    edges = [
        (places[wire.instance], place)
        for place, unit in enumerate(units)
        for wire in unit.instance.inputs.values()
        if wire.instance in places
    ]
    return [_stage(design, one_pass([units[k] for k in loop], probes)) for loop in _loops(len(units), edges)]


def handed_on(design: Design, stage: Stage) -> Iterator[Wire]:
    """The wires that a stage reads, and that have been written for many samples by then."""
    writers = {t.unit.instance.name: k for k, tasks in enumerate(stage) for t in tasks if t.method != "update"}
    fastest = min(task.unit.stride(task.method) for tasks in stage for task in tasks)
    for number, tasks in enumerate(stage):
        for wire in (wire for task in tasks for wire in task.inputs()):
            writer = writers.get(wire.instance)
            if writer is None or (writer != number and design.type_of(wire).stride == fastest):
                yield wire


def _loops(count: int, edges: list[tuple[int, int]]) -> list[list[int]]:
    """The strongly connected sets of nodes, each after all that lead to it."""
    graph = nx.DiGraph()
    graph.add_nodes_from(range(count))
    graph.add_edges_from(edges)
    loops = nx.condensation(graph)
    members = {index: sorted(found) for index, found in loops.nodes(data="members")}
    return [members[index] for index in nx.lexicographical_topological_sort(loops, key=lambda k: members[k][0])]


def _stage(design: Design, tasks: Pass) -> Stage:
    """In several passes only if that lets a block work by chunks. Otherwise, calls gain by overlapping."""
    if not any(task.unit.running._has_chunk() for task in tasks):
        return [tasks]
    paces = {task.unit.stride(task.method) for task in tasks}
    strides = paces | {design.type_of(wire).stride for task in tasks for wire in task.inputs()}
    fastest = math.gcd(*strides)
    if fastest not in paces or any(fastest < stride < SHORTEST_PIECE * fastest for stride in strides):
        return [tasks]
    parts = _parts(tasks, fastest) if len(paces) > 1 else [tasks]
    passes = [_as_chunk(design, part, fastest) or part for part in parts]
    if all(map(operator.is_, passes, parts)):
        return [tasks]
    runs = itertools.groupby(passes, lambda part: len(part) == 1 and part[0].method != "chunk")
    return [part for are_lone, run in runs for part in ([list(itertools.chain(*run))] if are_lone else run)]


def _parts(tasks: Pass, fastest: int) -> list[Pass]:
    """A slow ``output`` is due only as a piece starts, so it does not wait for its block's ``update``."""
    outputs = {task.unit.instance.name: place for place, task in enumerate(tasks) if task.method == "output"}
    edges = []
    for place, task in enumerate(tasks):
        own = outputs[task.unit.instance.name]
        edges += [(outputs[wire.instance], place) for wire in task.inputs() if wire.instance in outputs]
        edges.append((own, place))
        if task.method != "update" or task.unit.stride("output") == fastest:
            edges.append((place, own))
    return [[tasks[place] for place in loop] for loop in _loops(len(tasks), edges)]


def _as_chunk(design: Design, tasks: Pass, fastest: int) -> Pass | None:
    unit = tasks[0].unit
    if not unit.running._has_chunk() or any(t.unit is not unit or t.method not in ("output", "update") for t in tasks):
        return None
    name, steady = unit.instance.name, unit.running.steady_inputs
    fits = all(
        wire.instance != name and (design.type_of(wire).stride == fastest) != (port in steady)
        for port, wire in unit.instance.inputs.items()
    )
    is_plain = len(unit.outputs) == 1 and unit.stride("output") == unit.stride("update") == fastest
    return [Task(unit, "chunk")] if fits and is_plain else None
