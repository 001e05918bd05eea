"""A design's calls and wire buffers: the thing that advances by one chunk."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ..errors import AntiphaseError, GraphError, Location, raised_at
from ..language.block import PythonBlock, Source
from ..language.design import Design, Unit
from ..language.integers import Whole, hold_to_compiled_types, strict_numbers
from ..language.netlist import PROBE, Wire
from ..language.ports import Array, converts, number_of
from ..language.rates import Input
from ..language.words import words_of
from .buffers import Buffers, firings
from .calls import Call
from .divergence import Limits
from .program import CALL, COUNT, PASS, PIECE, START, TICK, Calls, Interpreted, Program
from .schedule import Stage, handed_on, needed, one_pass, stages

ENGINES = ("numba", "python")
BODY_ERRORS = (ArithmeticError, AssertionError, LookupError, TypeError, ValueError)


class Fault(NamedTuple):
    """Where in a chunk a wire first left its limits."""

    sample: int
    wire: Wire


class Segment:
    """Stages that one program runs, compiled or in Python."""

    def __init__(self, machine: Machine, stages: Iterable[Stage], *, compiled: bool) -> None:
        calls: Calls = [
            [[Call(*task, machine.buffers, machine.limits.of) for task in tasks] for tasks in stage] for stage in stages
        ]
        self._compiler, self._buffers = machine.compiler if compiled else None, machine.buffers
        self._numbers: Callable[[], Any] = contextlib.nullcontext if machine.compiler else strict_numbers
        self._python = {
            call: call.in_python(int if isinstance(call.unit.running, PythonBlock) else Whole)
            for stage in calls
            for call in itertools.chain(*stage)
            if not compiled or isinstance(call.unit.running, PythonBlock)
        }
        self._program: Program
        if self._compiler:
            self._program, self._run = self._compiler.program(calls, machine.buffers)
        else:
            self._program = Interpreted(calls, machine.buffers, self._python.__getitem__)
            self._run = self._interpret

    def _interpret(self) -> int:
        with self._numbers():
            return self._program.run()

    def run(self, start: int, count: int) -> Fault | None:
        """After a fault, the later passes run only up to it."""
        at, fault = self._program.at, None
        at[START], at[COUNT], at[PASS], at[PIECE], at[TICK] = start, count, 0, 0, -1
        try:
            while result := self._run():
                call = self._program.listed[at[CALL]]
                if result < 0 and call not in self._python:
                    error, where = self._compiler.exception(self._program, result)  # type: ignore[union-attr]
                    raise _named(error, call, where) if isinstance(error, BODY_ERRORS) else error
                if result < 0 and not (result := self._python[call]()):
                    at[CALL] += 1
                    continue
                fault = self._fault(call, int(at[TICK]), result)
                at[COUNT] = at[TICK] = fault.sample
        except BODY_ERRORS as error:
            if isinstance(error, AntiphaseError):
                raise
            raise _named(error, self._program.listed[at[CALL]], raised_at(error)) from error
        return fault

    def _fault(self, call: Call, tick: int, result: int) -> Fault:
        if call.method != "chunk":
            return Fault(tick, call.written[result - 1])
        return Fault(tick + (result - 1) // self._buffers.types[call.written[0]].size * call.stride, call.written[0])


def _named(error: Exception, call: Call, where: Location | None) -> GraphError:
    text = str(error).rstrip(".") or type(error).__name__
    if "read-only" in text:
        text = "it writes to an input, or to an array that is not declared with state()"
    elif "Cannot cast ufunc" in text:
        text = "it stores a value in an array that cannot hold it. Start it as floats, or as complex numbers"
    return call.unit.instance.error(f"{text}.", where)


class Machine:
    def __init__(
        self, design: Design, wanted: Iterable[Wire], *, engine: str, staged: bool, limit: float | None
    ) -> None:
        if engine not in ENGINES:
            raise GraphError(f"the engine is 'numba' or 'python', not {engine!r}.")
        self.design, self.limits, kept = design, Limits(design.netlist, limit), set(wanted)
        self.units = needed(design, kept)
        self.sources = [unit for unit in self.units if isinstance(unit.running, Source)]
        blocks = [unit for unit in self.units if unit.instance.period and not isinstance(unit.running, Source)]
        blocks = [unit for unit in blocks if not (unit.is_frozen and unit.hop)]
        read = kept.union(*(unit.instance.inputs.values() for unit in blocks))
        self._probes = sorted(wire for wire in read if wire.port.startswith(PROBE))
        self.stages = (
            stages(design, blocks, self._probes) if staged else [[one_pass(blocks, self._probes)]] if blocks else []
        )
        kept.update(*(handed_on(design, stage) for stage in self.stages))
        wires = [*(Wire(unit.instance.name, port) for unit in self.units for port in unit.outputs), *self._probes]
        self.buffers = Buffers(design, wires, kept, (unit.stride("update") for unit in blocks))
        for unit in self.units:
            if not unit.instance.period:
                self.buffers.arrays[Wire(unit.instance.name)][0] = unit.running.output()
        self._in_fixed_point = [unit for unit in blocks if words_of(unit.running)]
        self.compiler = None
        if engine == "numba" and os.environ.get("NUMBA_DISABLE_JIT", "0") == "0":
            from .native import Compiler

            self.compiler = Compiler()
        for unit in () if self.compiler else blocks:
            if not isinstance(unit.running, PythonBlock):
                hold_to_compiled_types(unit.running)
        self.segments = [
            Segment(self, alike, compiled=compiled)
            for compiled, alike in itertools.groupby(self.stages, self.is_compiled)
        ]

    def saturations(self) -> dict[str, int]:
        """How often each block in fixed point has saturated, if it has."""
        self.pull(self._in_fixed_point)
        counts = {u.instance.name: sum(w.saturations for w in words_of(u.running)) for u in self._in_fixed_point}
        return {name: int(count) for name, count in counts.items() if count}

    def is_compiled(self, stage: Stage) -> bool:
        is_python = all(isinstance(task.unit.running, PythonBlock) for tasks in stage for task in tasks)
        return bool(self.compiler) and not is_python

    def advance(self, start: int, count: int, fed: dict[str, Array]) -> Fault | None:
        """Fill the buffers with ``count`` samples, or with those before the first fault."""
        fault = None
        for unit in self.sources:
            if found := self._read(unit, start, count, fed):
                fault, count = found, found.sample
        for segment in self.segments:
            if found := segment.run(start, count):
                fault, count = found, found.sample
        return fault

    def _read(self, unit: Unit, start: int, count: int, fed: dict[str, Array]) -> Fault | None:
        wire, stride = Wire(unit.instance.name), unit.stride("output")
        buffer, first, rows = self.buffers.arrays[wire], 1 if start % stride else 0, firings(start, count, stride)
        if not rows:
            return None
        if isinstance(unit.running, Input):
            values = fed[wire.instance]
        else:
            values = np.asarray(unit.running.read(-(-start // stride), rows))
            if not values.ndim or len(values) < rows or values.shape[1:] != buffer.shape[1:]:
                raise unit.instance.error(f"asked for {rows} samples, it gave shape {values.shape}.")
            if not converts(number_of(values.dtype), number_of(buffer.dtype)):
                raise unit.instance.error(f"it gave {values.dtype}. Declare that, with context.produce(dtype=...).")
        buffer[first : first + rows] = values[:rows]
        place = self.limits.hear(buffer[first : first + rows].reshape(-1))
        return Fault(-start % stride + (place - 1) // buffer[0].size * stride, wire) if place else None

    def pull(self, units: Iterable[Unit]) -> None:
        """Bring the Python objects up to date with what compiled code has done to them."""
        for image in filter(None, map(self.compiler.image_of, units)) if self.compiler else ():
            image.pull()

    def saved_state(self, unit: Unit) -> dict[str, Array]:
        """What a block has learned and heard, and each of its slow outputs as ``>port``."""
        self.pull([unit])
        return unit.running.saved_state() | self.saved_outputs(unit)

    def saved_outputs(self, unit: Unit) -> dict[str, Array]:
        return {f">{port}": np.array(self.buffers.arrays[wire][0]) for port, wire in self._held(unit).items()}

    def restore_state(self, unit: Unit, saved: dict[str, Array]) -> None:
        """A variable that was not saved keeps its first value."""
        present = self.saved_state(unit)
        for key in saved.keys() & present.keys():
            was, now = saved[key], present[key]
            if was.shape != now.shape or not np.can_cast(was.dtype, now.dtype, "same_kind"):
                raise GraphError(
                    f"'{unit.instance.name}' holds {key.lstrip('>')} as {was.dtype} of shape {was.shape} in the run so "
                    f"far, and as {now.dtype} of shape {now.shape} now."
                )
        unit.running.restore_state(present | saved)
        self.restore_outputs(unit, saved)
        if self.compiler and (image := self.compiler.image_of(unit)):
            image.push()

    def restore_outputs(self, unit: Unit, saved: dict[str, Array]) -> None:
        """A memoryless block that is new computes its held output now, so its inputs must be restored before it."""
        held = {wire: saved.get(f">{port}") for port, wire in self._held(unit).items()}
        for wire, value in held.items():
            if value is not None:
                self.buffers.arrays[wire][: None if unit.is_frozen else 1] = value
        if getattr(unit.running, "memoryless", False) and any(value is None for value in held.values()):
            self.buffers.rows[:] = 0
            with np.errstate(all="ignore"):
                Call(unit, "output", self.buffers, self.limits.of).in_python()()

    def _held(self, unit: Unit) -> dict[str, Wire]:
        wires = [Wire(unit.instance.name, port) for port in unit.outputs]
        wires += [wire for wire in self._probes if wire.instance == unit.instance.name]
        return {wire.port: wire for wire in wires if wire in self.buffers.held}
