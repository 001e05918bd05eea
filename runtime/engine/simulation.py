"""Running a graph: all at once with ``simulate``, or a piece at a time as a ``Simulation``."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..errors import DivergenceError, GraphError, located, require
from ..language.design import Design, Unit
from ..language.netlist import Instance
from ..language.ports import Array, WireType, converts, number_of
from ..language.rates import Input
from ..language.scope import Runnable
from ..limits import MAX_SECONDS
from ..progress import progress_bar
from ..storage.files import PathLike
from . import causes, settings
from .buffers import firings
from .checkpoint import read_checkpoint, write_checkpoint
from .machine import Fault, Machine
from .recording import Recorder, Run

LONGEST_WAIT_SECONDS = 0.25  # between chances to notice Ctrl-C
FIRST_CHUNK = 256


class Simulation:
    """A graph that is running: advance it, feed it, change a parameter, save it.

    ``record`` names the signals to keep, inner ones as ``"y.xf"``; the default is every top-level name. Vectors are
    kept every ``every`` samples, or each time they are computed. A signal past ``limit`` counts as diverged; by
    default that follows the level of the sources.
    """

    def __init__(
        self,
        graph: Runnable,
        *,
        seed: int = 0,
        record: Iterable[str] | None = None,
        every: int | None = None,
        engine: str = "numba",
        staged: bool = True,
        limit: float | None = None,
    ) -> None:
        require(every is None or (isinstance(every, Integral) and every >= 1), "every is a whole number, 1 or more.")
        require(limit is None or 0 < limit < np.inf, "limit must be positive and finite.")
        design = Design(graph, int(seed))
        record = [record] if isinstance(record, str) else record
        self.recorded = [n for n in design.netlist.signals if "." not in n] if record is None else list(record)
        require(self.recorded, "there is no signal to record.")
        self.fs, self.seed, self.every, self.limit = design.netlist.fs, int(seed), every and int(every), limit
        self.position = 0
        self._graph = graph
        self._options: dict[str, Any] = {"engine": engine, "staged": staged, "limit": limit}
        self._settings: dict[str, Any] = {}
        self._halted, self._is_resumed, self._chunk = False, False, FIRST_CHUNK
        self._adopt(self._build(design))

    def _build(self, design: Design) -> Machine:
        return Machine(design, map(design.netlist.wire, self.recorded), **self._options)

    def _adopt(self, machine: Machine) -> None:
        design = machine.design
        self._machine, self._fed_types = machine, dict[str, tuple[str, WireType]]()
        self._recorder = Recorder(
            machine.buffers, {n: design.netlist.wire(n) for n in self.recorded}, self.every, self.fs
        )
        self._inputs = {u.instance.name: u.stride("output") for u in machine.sources if isinstance(u.running, Input)}

    @property
    def design(self) -> Design:
        return self._machine.design

    @property
    def duration(self) -> int | None:
        """The length in samples of the shortest recording in the graph."""
        units = (unit for unit in self.design.units.values() if unit.context._duration)
        return min(((unit.context._duration or 0) * unit.stride("output") for unit in units), default=None)

    def advance(self, seconds: float | None = None, *, samples: int | None = None, progress: bool = True) -> Run:
        """Run on, by default to the end of the shortest recording."""
        require(seconds is None or samples is None, "give seconds or samples, not both.")
        if seconds is not None:
            fits = isinstance(seconds, Real) and 0 <= float(seconds) <= MAX_SECONDS
            require(fits, f"a run lasts from 0 to {MAX_SECONDS} seconds, not {seconds}.")
            samples = round(seconds * self.fs)
        if samples is None:
            require(self.duration, "say how long to run, with seconds=: the graph has no recording to take it from.")
            samples = max((self.duration or 0) - self.position, 0)
        require(0 <= samples <= MAX_SECONDS * self.fs, f"a run lasts from 0 to {MAX_SECONDS} seconds.")
        with progress_bar("Simulating", samples, enabled=progress) as report:
            return self._run(int(samples), {}, report)

    def feed(self, /, **inputs: Any) -> Run:
        """Run for as long as these arrays last: one for each ``Input`` of the graph."""
        require(inputs, "feed needs an array for each Input.")
        fed, strides = {}, {}
        for name, values in inputs.items():
            (block, found), array = self._fed_types.get(name) or self._look_up_input(name), np.asarray(values)
            kind = array.dtype.kind
            if not array.ndim or array.shape[1:] != found.shape or kind not in "biufc" or not _fits(array, found):
                require(
                    False, f"'{name}' takes {found} in each row, and is given {array.dtype} of shape {array.shape}."
                )
            if kind in "fc" and not np.isfinite(array).all():
                require(False, f"the array for '{name}' holds NaN or infinity.")
            fed[block], strides[block] = array, found.stride
        fastest = min(strides, key=strides.__getitem__)
        samples = len(fed[fastest]) * strides[fastest]
        for name, array in fed.items():
            if len(array) != (rows := firings(self.position, samples, strides[name])):
                require(False, f"the inputs differ in length: '{name}' has {len(array)} rows, not {rows}.")
        return self._run(samples, fed, None)

    def _look_up_input(self, name: str) -> tuple[str, WireType]:
        wire = self.design.netlist.wire(name)
        require(isinstance(self.design.units[wire.instance].running, Input), f"'{name}' is not an Input.")
        self._fed_types[name] = wire.instance, self.design.type_of(wire)
        return self._fed_types[name]

    def _run(self, samples: int, fed: dict[str, Array], report: Callable[[float], None] | None) -> Run:
        self._require_whole()
        machine, recorder, first, pieces = self._machine, self._recorder, self.position, fed
        for name in self._inputs:
            if name not in fed:
                advice = "it is not fed. Use Simulation.feed, with an array for each Input."
                raise self.design.units[name].instance.error(advice)
        recorder.begin(first, samples)
        self._halted = True  # until the end: an interruption may leave the stages at different samples
        while (done := recorder.samples) < samples:
            count, began = min(self._chunk, machine.buffers.chunk, samples - done), time.monotonic()
            if done:
                pieces = {name: fed[name][firings(first, done, stride) :] for name, stride in self._inputs.items()}
            fault = machine.advance(self.position, count, pieces)
            recorder.take(fault.sample if fault else count)
            if fault:
                raise self._divergence(fault, recorder.run(), None if first and fed else fed)
            machine.buffers.carry_over(self.position, count)
            self.position += count
            quick = time.monotonic() - began < LONGEST_WAIT_SECONDS
            self._chunk = min(4 * self._chunk, machine.buffers.chunk) if quick else max(count // 2, 1)
            if report:
                report(recorder.samples)
        self._halted, run = False, recorder.run()
        run.saturations = machine.saturations()
        return run

    def _require_whole(self) -> None:
        require(not self._halted, "this simulation diverged or was interrupted, and cannot go on.")

    def _divergence(self, fault: Fault, run: Run, fed: dict[str, Array] | None) -> DivergenceError:
        netlist, end = self.design.netlist, self.position + fault.sample
        instance, name = netlist.primitives[fault.wire.instance], netlist.name_of(fault.wire)
        limit = self._machine.limits.of(fault.wire)[0]
        seen = f"the signal '{name}', from {type(instance.block).__name__}, is NaN or beyond {limit:.3g}"
        seconds, message = self._explained(end, seen, instance, fed)
        return DivergenceError(message, name, seconds, run)

    def _explained(
        self, end: int, seen: str, source: Instance | None, fed: dict[str, Array] | None
    ) -> tuple[float, str]:
        """When a divergence began, and a message. What was ``seen`` at the sample ``end`` came from ``source``."""
        cause, wirings = self._cause(end, fed), self.design.netlist.wirings.values()
        began = end if cause is None or cause.sample is None else cause.sample
        source = cause.unit.instance if cause else source
        if cause and began < end:
            seen = f"the state variable '{cause.variable}' of {source} ran away, and by {end / self.fs:.4g} s {seen}"
        elif cause:
            seen += f", and the state variable '{cause.variable}' of {source} has run away"
        adaptive = [i for i in (*wirings, *self.design.netlist.primitives.values()) if i.block.adaptation_inputs]
        advice = causes.advice([*(source.lineage() if source else []), *([] if cause else adaptive)])
        return began / self.fs, located(
            source.where if source else None, f"the run diverged at {began / self.fs:.4g} s: {seen}. {advice}"
        )

    def _cause(self, end: int, fed: dict[str, Array] | None) -> causes.Cause | None:
        """``fed`` is all that it was fed from the start, or None if the run cannot be had again."""
        level = self._machine.limits.level
        if not (suspects := causes.beyond(self._machine, level)):
            return None
        if fed is None or self._settings or self._is_resumed:
            return causes.Cause(self.design.units[suspects[0][0]], suspects[0][1])
        again = self._build(Design(self._graph, self.seed))
        again.limits.rise_to(self._machine.limits.scale)

        def run(start: int, stop: int) -> bool:
            for first in range(start, stop, again.buffers.chunk):
                count = min(again.buffers.chunk, stop - first)
                if again.advance(first, count, {n: fed[n][firings(0, first, s) :] for n, s in self._inputs.items()}):
                    return False
                again.buffers.carry_over(first, count)
            return True

        return causes.first_beyond(again, run, suspects, level, end + 1)

    def set(self, changes: Mapping[str, Any]) -> None:
        """Change numbers or arrays from the next sample on, as in ``{"y.step": 0.01}``.

        State is kept, unless a changed array gives it its first value. Any block also has the switches ``"y.muted"``
        and ``"y.frozen"``, which do what they do in firmware.
        """
        self._require_whole()
        old, wanted = self._machine, self._settings | settings.checked(changes)
        old.pull(old.units)
        machine = self._build(settings.applied(self._graph, old.design, wanted))
        before = {unit.instance.name: unit for unit in old.units}
        for unit in machine.units:
            earlier = before.get(unit.instance.name)
            if earlier and earlier.running is unit.running:
                machine.restore_outputs(unit, old.saved_outputs(earlier))
            elif earlier and _is_related(earlier.running, unit.running):
                require(earlier.stride("output") == unit.stride("output"), "a rate cannot change during a run.")
                renewed = _renewed(earlier, unit) if any(map(np.ndim, changes.values())) else set()
                machine.restore_state(unit, {k: v for k, v in old.saved_state(earlier).items() if k not in renewed})
            else:
                machine.restore_outputs(unit, {})
        machine.limits.rise_to(old.limits.scale)
        self._settings = wanted
        self._adopt(machine)

    def state(self, name: str) -> dict[str, Array]:
        """Copies of the state of the block that drives a signal.

        For a wiring, they are those of its core, or else of the block that gives its output, and of all
        inside it, as ``"xf.line.past"``.
        """
        netlist, found = self.design.netlist, dict[str, Array]()
        wire, outer = netlist.core(name), netlist.instance(name)
        for unit in self._machine.units:
            is_inside = outer in unit.instance.lineage()[:-1]
            if is_inside or unit.instance.name == wire.instance:
                saved = {key: v for key, v in self._machine.saved_state(unit).items() if not key.startswith(">")}
                found |= saved if unit.instance.name == wire.instance else {}
                prefix = unit.instance.name.removeprefix(f"{outer.name}.") if outer and is_inside else None
                found |= {f"{prefix}.{key}": value for key, value in saved.items() if prefix}
        return found

    def save(self, folder: PathLike) -> None:
        """Write a checkpoint, from which ``resume`` goes on as if the run had never stopped."""
        self._require_whole()
        options = {"seed": self.seed, "record": self.recorded, "every": self.every, "limit": self.limit}
        progress = {"position": self.position, "scale": self._machine.limits.scale, "options": options}
        write_checkpoint(folder, self._machine, progress | {"settings": settings.as_json(self._settings)})

    @classmethod
    def resume(
        cls, graph: Runnable, folder: PathLike, *, engine: str = "numba", allow: bool | Collection[str] = ()
    ) -> Simulation:
        """Go on from a checkpoint. ``graph`` must be the one that was saved: a checkpoint holds state, not code.

        ``allow`` names the blocks or parameters that may differ, as in ``["x", "y.step"]``. True allows any.
        """
        checkpoint = read_checkpoint(folder)
        changed = settings.from_json(checkpoint.settings)
        try:
            simulation = cls(graph, engine=engine, **checkpoint.options)
            if changed:
                simulation.set(changed)
            checkpoint.restore(simulation._machine, [allow] if isinstance(allow, str) else allow)
        except GraphError as error:
            raise GraphError(f"the checkpoint in {folder} is of another graph: {error}") from None
        simulation.position, simulation._is_resumed = checkpoint.position, True
        if changed:  # a frozen block keeps what it has just been given back
            simulation.set({})
        return simulation


def _renewed(earlier: Unit, now: Unit) -> set[str]:
    """The state variables whose first values differ."""
    was, first = earlier.instance.block._instantiate(earlier.context).saved_state(), now.running.saved_state()  # type: ignore[attr-defined]
    return {k for k in was.keys() & first.keys() if was[k].shape == first[k].shape and np.any(was[k] != first[k])}


def _fits(array: Array, wire: WireType) -> bool:
    """Whole floats pass for integers."""
    return converts(number_of(array.dtype), wire.number) or (array.dtype.kind == "f" and not (array % 1).any())


def simulate(
    graph: Runnable, seconds: float | None = None, *, samples: int | None = None, progress: bool = True, **options: Any
) -> Run:
    """Run a graph from rest, by default for the length of its shortest recording. The options are Simulation's."""
    return Simulation(graph, **options).advance(seconds, samples=samples, progress=progress)


def _is_related(one: object, other: object) -> bool:
    """A setting may make a wiring choose a block's subclass, or its parent."""
    return isinstance(one, type(other)) or isinstance(other, type(one))
