"""Where a graph spends its time."""

from __future__ import annotations

import functools
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..errors import AntiphaseError, require
from ..language.design import Design
from ..language.rates import Input
from ..language.scope import Runnable
from ..limits import DIVERGENCE_LEVEL
from .buffers import firings
from .machine import Machine, Segment
from .schedule import Task


@dataclass(frozen=True)
class Profile:
    """Nanoseconds per sample for each block, by name. Printing it gives a table."""

    nanoseconds: dict[str, float]
    types: dict[str, str]

    def __repr__(self) -> str:
        total, width = sum(self.nanoseconds.values()), max(map(len, [*self.nanoseconds, "block"]))
        rows = [f"{'block':<{width}}  {'ns/sample':>10}  share  type"]
        for name, cost in sorted(self.nanoseconds.items(), key=lambda item: -item[1]):
            rows.append(f"{name:<{width}}  {cost:>10.1f}  {cost / total:>5.0%}  {self.types[name]}")
        return "\n".join(rows)


def profile(graph: Runnable, seconds: float = 5.0, *, seed: int = 0) -> Profile:
    """Time each block on the signals that it really meets.

    The graph runs once with every wire kept. A twin of each block then replays its inputs alone, in the form it has in
    the graph, so no timer sits inside the loop. The sum differs a little from a real run, where blocks overlap.
    """
    design, twins = Design(graph, seed), Design(graph, seed).units
    netlist = design.netlist
    samples = round(seconds * netlist.fs)
    require(samples > 0, "a profile needs at least one sample.")
    wires = {wire for i in netlist.primitives.values() for wire in i.inputs.values()} | {*netlist.signals.values()}
    machine = Machine(design, wires, engine="numba", staged=True, limit=DIVERGENCE_LEVEL)
    replays: dict[str, Callable[[int, int], Any]] = {}
    for unit in machine.sources:
        unit.context.require(
            not isinstance(unit.running, Input), "a profile cannot feed it. Put a source in its place."
        )
        replays[unit.instance.name] = functools.partial(_read, twins[unit.instance.name].running, unit.stride("output"))
    alone = defaultdict[str, list[Task]](list)
    for unit, method in (task for stage in machine.stages for tasks in stage for task in tasks):
        alone[unit.instance.name].append(Task(twins[unit.instance.name], method))
    for name, tasks in alone.items():
        replays[name] = Segment(machine, [[tasks]], compiled=machine.is_compiled([tasks])).run
    spent = dict.fromkeys(replays, 0)
    for start in range(0, samples, machine.buffers.chunk):
        count = min(machine.buffers.chunk, samples - start)
        if fault := machine.advance(start, count, {}):
            raise AntiphaseError(f"the signal '{netlist.name_of(fault.wire)}' diverged while profiling.")
        for name, replay in replays.items():
            began = time.perf_counter_ns()
            replay(start, count)
            spent[name] += time.perf_counter_ns() - began
        machine.buffers.carry_over(start, count)
    return Profile(
        {n: total / samples for n, total in spent.items()}, {n: type(twins[n].running).__name__ for n in spent}
    )


def _read(source: Any, stride: int, start: int, count: int) -> None:
    source.read(start // stride, max(firings(start, count, stride), 1))
