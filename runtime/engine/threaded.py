"""A simulation that is fed in real time, with its background work on other threads."""

from __future__ import annotations

import functools
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..language.design import Design
from ..language.netlist import Instance, Netlist, Wire
from ..language.ports import Array, WireType
from ..language.rates import Input
from ..language.scope import Runnable
from .buffers import firings
from .jobs import can_wait, in_background, is_handover
from .recording import Run
from .schedule import needed
from .simulation import Simulation


def _name(wire: Wire) -> str:
    return f"~{wire.instance}/{wire.port}".replace(".", "/")


def _cut(fed: dict[Wire, WireType], kept: Iterable[Wire], netlist: Netlist) -> None:
    """Each wire in ``fed`` becomes an Input, and those that are ``kept`` get names."""
    moved = {wire: Wire(_name(wire)) for wire in fed}
    for instance in netlist.primitives.values():
        instance.inputs = {port: moved.get(wire, wire) for port, wire in instance.inputs.items()}
    for wire, found in fed.items():
        source = Input(found.shape or None, found.number in (bool, int), found.hop, found.number is complex)
        netlist.primitives[_name(wire)] = Instance(_name(wire), source, None, None, period=found.period)
    netlist.signals = {name: moved.get(wire, wire) for name, wire in netlist.signals.items()}
    netlist.signals |= {_name(wire): moved.get(wire, wire) for wire in (*fed, *kept)}


class _Job:
    """The background work of one frame rate. ``results`` are the newest that are whole."""

    def __init__(self, simulation: Simulation, stride: int, given: dict[str, Any], sources: dict[str, str]) -> None:
        self.simulation, self.stride, self.given, self.sources = simulation, stride, given, sources
        self.results = {
            name: simulation.design.type_of(simulation.design.netlist.wire(source)).zeros()
            for name, source in sources.items()
        }
        self.is_due, self.is_open, self.error = threading.Event(), True, None
        self._taken: dict[str, Array] = {}
        threading.Thread(target=self._work, daemon=True).start()

    def hand_over(self) -> None:
        self._taken = {name: np.asarray(value)[None] for name, value in self.given.items()}
        self.is_due.set()

    def _work(self) -> None:
        while self.is_due.wait() and self.is_open:
            try:
                run = self.simulation.feed(**self._taken)
            except Exception as error:
                self.error = error  # type: ignore[assignment]
                return
            self.results = {name: run[source][0] for name, source in self.sources.items()}
            self.is_due.clear()


class Threaded:
    """Its ``feed`` never waits for a frame's work. If that is late, the old result stays, and ``overruns`` goes up."""

    def __init__(self, graph: Runnable, record: list[str]) -> None:
        design, self.overruns, self._jobs = Design(graph), 0, list[_Job]()
        outputs = [design.netlist.wire(name) for name in record]
        units = needed(design, outputs)
        later = {name for name in in_background(units, outputs) if not can_wait(design.units[name])}
        read: dict[int, dict[Wire, WireType]] = defaultdict(dict)
        results: dict[int, dict[Wire, Wire]] = defaultdict(dict)
        for unit in units:
            stride, wires = unit.stride("output"), list(unit.instance.inputs.values())
            if unit.instance.name in later:
                outside = {wire: design.type_of(wire) for wire in wires if wire.instance not in later}
                read[stride] |= {wire: found._replace(hop=unit.hop) for wire, found in outside.items() if found.period}
            elif is_handover(unit) and wires[0].instance in later:
                results[stride][Wire(unit.instance.name)] = wires[0]

        def part(edit: Callable[[Netlist], None], names: list[str]) -> Simulation:
            changed = graph._changed({})
            changed._edits += (edit,)
            return Simulation(changed, record=names)

        for stride, sources in results.items():
            work = part(functools.partial(_cut, read[stride], sources.values()), list(map(_name, sources.values())))
            given = {_name(wire): found.zeros() for wire, found in read[stride].items()}
            self._jobs.append(_Job(work, stride, given, {_name(to): _name(source) for to, source in sources.items()}))
        handed = {wire: design.type_of(wire) for sources in results.values() for wire in sources}
        taken = [wire for wires in read.values() for wire in wires]
        self._foreground = part(
            functools.partial(_cut, handed, taken), list(dict.fromkeys([*record, *map(_name, taken)]))
        )

    def feed(self, samples: int, /, **inputs: Array) -> Run:
        start = self._foreground.position
        for job in self._jobs:
            if job.error:
                raise job.error
            rows = firings(start, samples, job.stride)
            inputs |= {name: np.broadcast_to(value, (rows, *np.shape(value))) for name, value in job.results.items()}
        run = self._foreground.feed(**inputs)
        for job in self._jobs:
            edge = (start + samples - 1) // job.stride * job.stride
            for name in job.given:
                rows = firings(start, (edge + 1 if edge >= start else start + samples) - start, run.stride(name))
                job.given[name] = run[name][rows - 1] if rows else job.given[name]
            if edge >= start and job.is_due.is_set():
                self.overruns += 1
            elif edge >= start:
                job.hand_over()
        return run

    def is_busy(self) -> bool:
        return any(job.is_due.is_set() and not job.error for job in self._jobs)

    def close(self) -> None:
        for job in self._jobs:
            job.is_open = False
            job.is_due.set()
