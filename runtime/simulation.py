"""Running a graph: all at once with ``simulate``, or a piece at a time as a ``Simulation``."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from .arithmetic import Input
from .checkpoint import read_checkpoint, write_checkpoint
from .context import Design
from .errors import DivergenceError, GraphError, located, require
from .limits import DIVERGENCE_LEVEL, MAX_SECONDS
from .machine import Fault, Machine, firings
from .netlist import flatten
from .ports import Array
from .progress import progress_bar
from .recording import Recorder, Run
from .signals import System
from .storage import PathLike

LONGEST_WAIT_SECONDS = 0.25  # between chances to notice Ctrl-C


class Simulation:
    """A graph that is running: advance it, feed it, change a parameter, save it.

    ``record`` names the signals to keep, inner ones as ``"y.xf"``; the default is every top-level name. Vectors are
    kept every ``every`` samples, or each time they are computed. A signal past ``limit`` counts as diverged.
    """

    def __init__(
        self,
        graph: System,
        *,
        seed: int = 0,
        record: Iterable[str] | None = None,
        every: int | None = None,
        engine: str = "numba",
        staged: bool = True,
        limit: float = DIVERGENCE_LEVEL,
    ) -> None:
        require(every is None or every >= 1, "every must be at least 1.")
        require(0 < limit < np.inf, "limit must be positive and finite.")
        netlist = flatten(graph)
        record = [record] if isinstance(record, str) else record
        self.recorded = list(record) if record is not None else [name for name in netlist.signals if "." not in name]
        require(self.recorded, "there is no signal to record.")
        self.fs, self.seed, self.every, self.limit = netlist.fs, int(seed), every, limit
        self.position = 0
        self._graph = graph
        self._options: dict[str, Any] = {"engine": engine, "staged": staged, "limit": limit}
        self._settings: dict[str, float] = {}
        self._halted = False
        self._machine = self._build(Design(netlist, self.seed))
        self._stride = 256

    def _build(self, design: Design) -> Machine:
        return Machine(design, map(design.netlist.wire, self.recorded), **self._options)

    @property
    def duration(self) -> int | None:
        """The length in samples of the shortest recording in the graph."""
        return min((unit.duration for unit in self._machine.design.units.values() if unit.duration), default=None)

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
        return self._run(int(samples), {}, progress)

    def feed(self, /, **inputs: Any) -> Run:
        """Run for as long as these arrays last: one for each ``Input`` of the graph."""
        design = self._machine.design
        fed: dict[str, Array] = {}
        lengths: dict[bool, list[int]] = {False: [], True: []}
        for name, values in inputs.items():
            wire = design.netlist.wire(name)
            require(isinstance(design.units[wire.instance].running, Input), f"'{name}' is not an Input.")
            found, array = design.type_of(wire), np.asarray(values)
            fits = array.ndim and array.shape[1:] == found.shape and array.dtype.kind in "biuf"
            require(fits, f"'{name}' takes {found} in each row, and is given {array.dtype} of shape {array.shape}.")
            require(np.isfinite(array).all(), f"the array for '{name}' holds NaN or infinity.")
            fed[wire.instance] = array
            lengths[bool(found.hop)].append(len(array) * (found.hop or 1))
        require(fed, "feed needs an array for each Input.")
        samples = (lengths[False] or lengths[True])[0]
        for name, array in fed.items():
            rows = firings(self.position, samples, design.units[name].output_hop or 1)
            require(len(array) == rows, f"the inputs differ in length: '{name}' has {len(array)} rows, not {rows}.")
        return self._run(samples, fed, False)

    def _run(self, samples: int, fed: dict[str, Array], progress: bool) -> Run:
        self._require_whole()
        machine, first = self._machine, self.position
        for unit in machine.sources:
            if isinstance(unit.running, Input) and unit.instance.name not in fed:
                raise unit.instance.error("it is not fed. Use Simulation.feed, with an array for each Input.")
        hops = {name: machine.design.units[name].output_hop or 1 for name in fed}
        wires = {name: machine.design.netlist.signals[name] for name in self.recorded}
        recorder = Recorder(machine, wires, self.every, first, samples)
        self._halted = True  # until the end: an interruption may leave the stages at different samples
        with progress_bar("Simulating", samples, enabled=progress) as report:
            while recorder.samples < samples:
                count, began = min(self._stride, machine.chunk, samples - recorder.samples), time.monotonic()
                pieces = {name: array[firings(first, recorder.samples, hops[name]) :] for name, array in fed.items()}
                fault = machine.advance(self.position, count, pieces)
                recorder.take(fault.sample if fault else count)
                if fault:
                    raise self._divergence(fault, recorder.run())
                machine.carry_over(self.position, count)
                self.position += count
                quick = time.monotonic() - began < LONGEST_WAIT_SECONDS
                self._stride = min(4 * self._stride, machine.chunk) if quick else max(count // 2, 1)
                report(recorder.samples)
        self._halted = False
        return recorder.run()

    def _require_whole(self) -> None:
        require(not self._halted, "this simulation diverged or was interrupted, and cannot go on.")

    def _divergence(self, fault: Fault, run: Run) -> DivergenceError:
        netlist = self._machine.design.netlist
        instance, name = netlist.primitives[fault.wire.instance], netlist.name_of(fault.wire)
        seconds = (self.position + fault.sample) / self.fs
        message = (
            f"the run diverged at {seconds:.4g} s: the signal '{name}', from {type(instance.block).__name__}, "
            f"is NaN or beyond {self.limit:g}. If a filter adapts, try a smaller step."
        )
        return DivergenceError(located(instance.where, message), name, seconds, run)

    def set(self, changes: Mapping[str, float]) -> None:
        """Change numeric parameters from the next sample on, as in ``{"y.step": 0.01}``. All state is kept."""
        for path, value in changes.items():
            require(isinstance(value, Real), f"only a number can change during a run, and '{path}' is not given one.")
        self._require_whole()
        settings = self._settings | {path: np.asarray(value).item() for path, value in changes.items()}
        machine = self._build(Design(flatten(self._graph._changed(settings)), self.seed))
        require(machine.held == self._machine.held, "a frame rate cannot change during a run.")
        machine.restore(self._machine.snapshot())
        self._machine, self._settings = machine, settings

    def state(self, name: str) -> dict[str, Array]:
        """Copies of the state variables of the block that drives a signal."""
        prefix = f"{self._machine.design.netlist.wire(name).instance}:."
        return {p.removeprefix(prefix): v for p, v in self._machine.snapshot().items() if p.startswith(prefix)}

    def save(self, folder: PathLike) -> None:
        """Write a checkpoint, from which ``resume`` goes on exactly."""
        self._require_whole()
        options = {"seed": self.seed, "record": self.recorded, "every": self.every, "limit": self.limit}
        progress = {"position": self.position, "settings": self._settings, "options": options}
        write_checkpoint(folder, self._machine, progress)

    @classmethod
    def resume(cls, graph: System, folder: PathLike, *, engine: str = "numba") -> Simulation:
        """Go on from a checkpoint. ``graph`` must be the one that was saved: a checkpoint holds state, not code."""
        checkpoint = read_checkpoint(folder)
        simulation = cls(graph._changed(checkpoint.settings), engine=engine, **checkpoint.options)
        try:
            checkpoint.restore(simulation._machine)
        except GraphError as error:
            raise GraphError(f"the checkpoint in {folder} is of another graph: {error}") from None
        simulation.position, simulation._settings = checkpoint.position, checkpoint.settings
        return simulation


def simulate(
    graph: System, seconds: float | None = None, *, samples: int | None = None, progress: bool = True, **options: Any
) -> Run:
    """Run a graph from rest, by default for the length of its shortest recording. The options are Simulation's."""
    return Simulation(graph, **options).advance(seconds, samples=samples, progress=progress)
