"""A design's stages and wire buffers: the thing that advances by one chunk."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from .arithmetic import Input
from .block import Source
from .codegen import write_stage
from .context import Design, Unit
from .errors import AntiphaseError, GraphError
from .kernels import copy_within_limit, read_only
from .netlist import Wire
from .ports import Array
from .schedule import stages
from .state import Part, state, variables

LONGEST_CHUNK = 4096  # a few such wires fit the L2 cache, and Python's cost per chunk is lost in it
BUFFER_VALUES = 2**21
ENGINES = ("numba", "python")


class Fault(NamedTuple):
    """Where in a chunk a wire first left its limits."""

    sample: int
    wire: Wire


class Members(Part):
    """What a stage's loop sees."""

    fault: int = state(0)

    def __init__(self, members: dict[str, Any]) -> None:
        vars(self).update(members)


class Stage:
    def __init__(self, machine: Machine, units: list[Unit], functions: Any, *, staged: bool = True) -> None:
        code = write_stage(machine.design, units, machine.used, machine.kept, staged=staged)
        self.units, self.checked = units, code.checked
        self.members = Members(
            {"limit": machine.limit}
            | {f"n{index}": unit.running for index, unit in enumerate(units)}
            | {f"w{index}": machine.buffers[wire] for index, wire in enumerate(code.buffers)}
            | {f"hop{index}": hop for index, hop in enumerate(code.hops)}
        )
        self.loop: Callable[[int, int], int]
        self.image = None
        if functions is None:
            namespace: dict[str, Any] = {"copy_within_limit": copy_within_limit, "read_only": read_only}
            exec(compile(code.source, "<antiphase loop>", "exec"), namespace)
            self.loop = lambda start, count: namespace["loop"](self.members, start, count)
        else:
            from .compiler.stage import compile_stage

            self.loop, self.image = compile_stage(code.source, self.members, functions)

    def run(self, start: int, count: int) -> Fault | None:
        try:
            done = self.loop(start, count)
        except (IndexError, ValueError) as error:
            if self.image is None:
                raise
            names = ", ".join(sorted({type(unit.running).__name__ for unit in self.units}))
            raise AntiphaseError(f"{error}, in {names}. Run with engine='python' to see the line.") from None
        if done == count:
            return None
        if self.image:
            self.image.pull()
        return Fault(done, self.checked[self.members.fault])


class Machine:
    def __init__(self, design: Design, wanted: Iterable[Wire], *, engine: str, staged: bool, limit: float) -> None:
        if engine not in ENGINES:
            raise GraphError(f"the engine is 'numba' or 'python', not {engine!r}.")
        self.design, self.limit = design, float(limit)
        self.kept = set(wanted)
        names = stages(design.netlist, design.order, self.kept, staged=staged)
        groups = [[design.units[name] for name in group] for group in names]
        self.units = [unit for group in groups for unit in group]
        self.used = set(self.kept)
        for group in groups:
            inputs = {wire for unit in group for wire in unit.instance.inputs.values()}
            inside = {unit.instance.name for unit in group}
            self.used |= inputs
            self.kept |= {wire for wire in inputs if wire.instance not in inside}
        self._allocate()
        self.sources = [unit for unit in self.units if isinstance(unit.running, Source)]
        self.functions = None
        self.float_mode: Callable[[], Any] = lambda: np.errstate(all="ignore")
        if engine == "numba":
            from .compiler.functions import Functions
            from .compiler.stage import flushing_denormals

            self.functions, self.float_mode = Functions(), flushing_denormals
        self.stages = [
            Stage(self, group, self.functions, staged=staged)
            for group in groups
            if not isinstance(group[0].running, Source)
        ]

    def _allocate(self) -> None:
        """A kept wire has a row for each firing in a chunk; row 0 is the one in force when the chunk starts."""
        types = {wire: self.design.type_of(wire) for wire in self.used}
        per_sample = sum((types[wire].length or 1) / (types[wire].hop or 1) for wire in self.kept)
        self.chunk = int(np.clip(BUFFER_VALUES / max(per_sample, 1), 16, LONGEST_CHUNK))
        self.buffers: dict[Wire, Array] = {}
        self.held = {wire: found.hop for wire, found in types.items() if found.hop}
        for wire, found in types.items():
            rows = self.chunk // (found.hop or 1) + 2 if wire in self.kept else 1
            self.buffers[wire] = np.zeros((rows, *found.shape), found.dtype)

    def advance(self, start: int, count: int, fed: dict[str, Array]) -> Fault | None:
        """Fill the buffers with ``count`` samples, or with those before the first fault."""
        fault = None
        for unit in self.sources:
            fault = self._read(unit, start, count, fed) or fault
            count = fault.sample if fault else count
        with self.float_mode():
            for stage in self.stages:
                fault = stage.run(start, count) or fault
                count = fault.sample if fault else count
        return fault

    def _read(self, unit: Unit, start: int, count: int, fed: dict[str, Array]) -> Fault | None:
        wire, hop = Wire(unit.instance.name), unit.output_hop or 1
        values = fed[wire.instance] if isinstance(unit.running, Input) else unit.running.read(start, count)
        first, rows = (1 if start % hop else 0), firings(start, count, hop)
        if len(values) < rows or np.shape(values)[1:] != self.buffers[wire].shape[1:]:
            raise unit.instance.error(f"asked for {rows} samples, it gave shape {np.shape(values)}.")
        self.buffers[wire][first : first + rows] = values = values[:rows]
        if rows == 0 or -self.limit <= values.min() <= values.max() <= self.limit:
            return None
        row = int(np.nonzero(~(np.abs(values) <= self.limit))[0][0])
        return Fault(-start % hop + row * hop, wire)

    def carry_over(self, start: int, count: int) -> None:
        """Keep each frame-rate wire's last value for the next chunk."""
        for wire, hop in self.held.items():
            if wire in self.kept:
                self.buffers[wire][0] = self.buffers[wire][(start + count - 1) // hop - start // hop]

    def snapshot(self) -> dict[str, Array]:
        """Copies of every state variable, and of every held value."""
        for stage in self.stages:
            if stage.image:
                stage.image.pull()
        values = {path: np.array(getattr(holder, name)) for path, holder, name in self._variables()}
        return values | {f"{wire.instance}>{wire.port}": np.array(self.buffers[wire][0]) for wire in self.held}

    def restore(self, values: dict[str, Array]) -> None:
        for path, current in self.snapshot().items():
            if path not in values:
                raise GraphError(f"the saved state has no '{path}'.")
            if (values[path].shape, values[path].dtype) != (current.shape, current.dtype):
                raise GraphError(f"'{path}' has shape {values[path].shape} in the run so far, and {current.shape} now.")
        for path, holder, name in self._variables():
            if values[path].ndim:
                getattr(holder, name)[...] = values[path]  # in place, because compiled code knows its address
            else:
                setattr(holder, name, values[path].item())
        for wire in self.held:
            self.buffers[wire][0] = values[f"{wire.instance}>{wire.port}"]
        for stage in self.stages:
            if stage.image:
                stage.image.push()

    def _variables(self) -> list[tuple[str, Any, str]]:
        return [entry for unit in self.units for entry in variables(unit.running, f"{unit.instance.name}:")]


def firings(start: int, count: int, hop: int) -> int:
    """How many multiples of ``hop`` lie among ``count`` samples from ``start``."""
    return len(range(-start % hop, count, hop))
