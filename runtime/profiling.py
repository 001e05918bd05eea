"""Where a graph spends its time."""

from __future__ import annotations

import time
from dataclasses import dataclass

from .block import Source
from .context import Design
from .errors import AntiphaseError, require
from .limits import DIVERGENCE_LEVEL
from .machine import Machine, Stage
from .netlist import flatten
from .signals import System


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


def profile(graph: System, seconds: float = 5.0, *, seed: int = 0) -> Profile:
    """Time each block on the signals that it really meets.

    The graph runs once with every wire kept. A twin of each block then replays its inputs alone, in the form it has in
    the graph, so no timer sits inside the loop. The sum differs a little from a real run, where blocks overlap.
    """
    netlist = flatten(graph)
    samples = round(seconds * netlist.fs)
    require(samples > 0, "a profile needs at least one sample.")
    wires = {wire for i in netlist.primitives.values() for wire in i.inputs.values()} | {*netlist.signals.values()}
    machine = Machine(Design(netlist, seed), wires, engine="numba", staged=True, limit=DIVERGENCE_LEVEL)
    twins = Design(netlist, seed).units
    replays = {
        unit.instance.name: Stage(machine, [twins[unit.instance.name]], machine.functions, staged=len(stage.units) == 1)
        for stage in machine.stages
        for unit in stage.units
    }
    spent = {unit.instance.name: 0 for unit in machine.units}
    for start in range(0, samples, machine.chunk):
        count = min(machine.chunk, samples - start)
        if fault := machine.advance(start, count, {}):
            raise AntiphaseError(f"the signal '{netlist.name_of(fault.wire)}' diverged while profiling.")
        with machine.float_mode():
            for name in spent:
                running, began = twins[name].running, time.perf_counter_ns()
                if isinstance(running, Source):
                    running.read(start, count)
                else:
                    replays[name].run(start, count)
                spent[name] += time.perf_counter_ns() - began
        machine.carry_over(start, count)
    return Profile(
        {n: total / samples for n, total in spent.items()}, {n: type(twins[n].running).__name__ for n in spent}
    )
