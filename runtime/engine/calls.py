"""One method of one block, tied to its wires. The same text runs compiled and in plain Python.

The text holds no name, length or parameter, so every use of a block shares its machine code.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ..language.design import Unit
from ..language.integers import Whole, guarded
from ..language.kernels import flat
from ..language.netlist import PROBE, Wire
from ..language.ports import Array
from ..language.state import Part, learned_in
from ..language.wires import first_beyond, put
from .buffers import Buffers, read_only

NUMPY_NAMES = {int: "np.int64", float: "np.float64", complex: "np.complex128"}


class Ends(Part):
    """What an entry sees: its block, its wires ``w0``, ``w1``, ..., and the ``rows0``, ... that their clocks are at."""


class Call:
    """``method`` is output, update or chunk, or else the probe of a state variable.

    ``source`` defines ``entry(s)``. That returns 0, or else which of ``written`` left its limits, from 1. For a chunk
    it returns which element did.
    """

    def __init__(self, unit: Unit, method: str, buffers: Buffers, limits: Callable[[Wire], Array]) -> None:
        self.unit, self.method, self._buffers = unit, method, buffers
        self.stride = unit.stride(method)
        self.ends = Ends()
        self.wires: list[Wire] = []
        vars(self.ends).update(block=unit.running)
        self._limits = limits
        name, interface = unit.instance.name, unit.instance.block.interface()
        self.written = [Wire(name, port) for port in interface.outputs]
        if method == "chunk":
            arguments = [self._input(port) for port in interface.inputs] + [self._cell(self.written[0], True, True)]
            lines = [
                f"s.block.chunk({', '.join(arguments)})",
                f"return first_beyond(flat({arguments[-1]}), {self._limit(0)})",
            ]
        elif method == "update":
            lines = [f"s.block.update({', '.join(map(self._input, interface.delayed))})", "return 0"]
        elif method.startswith(PROBE):
            self.written = [Wire(name, method)]
            cell = self._cell(self.written[0], True, False)  # watching a variable must not stop a run
            lines = [f"put({cell}, s.block.{method.removeprefix(PROBE)}, np.inf)", "return 0"]
        else:
            results = [f"r[{k}]" for k in range(len(self.written))] if interface.bundle else ["r"]
            lines = [f"r = s.block.output({', '.join(map(self._input, interface.direct))})", *self._outputs(results)]
        if unit.is_frozen and method in ("chunk", "update" if hasattr(unit.running, "update") else "output"):
            lines[-1:-1] = self._undoing()
        self.source = "def entry(s):\n" + "".join(f"    {line}\n" for line in lines)

    def _undoing(self) -> list[str]:
        lines = []
        for number, (path, value) in enumerate(learned_in(self.unit.running).items()):
            vars(self.ends)[f"kept{number}"] = np.array(value) if np.ndim(value) else value
            place = re.sub(r"\.(\d+)", r"[\1]", f"s.block.{path}")
            lines.append(f"{place}{'[...]' if np.ndim(value) else ''} = s.kept{number}")
        return lines

    def _outputs(self, results: list[str]) -> list[str]:
        lines = []
        for number, (wire, result) in enumerate(zip(self.written, results, strict=True), 1):
            cell = self._cell(wire, True, False)
            lines += [f"if not put({cell}, {result}, {self._limit(number - 1)}):", f"    return {number}"]
        return [*lines, "return 0"]

    def _limit(self, output: int) -> str:
        vars(self.ends)[f"limit{output}"] = self._limits(self.written[output])
        return f"s.limit{output}[0]"

    def _input(self, port: str) -> str:
        wire = self.unit.instance.inputs[port]
        has_rows = self.method == "chunk" and port not in self.unit.running.steady_inputs
        found, cell = self._buffers.types[wire], self._cell(wire, False, has_rows)
        wanted = self.unit.instance.block.interface().inputs[port].number or found.number
        if found.shape or has_rows:
            cell = cell if wanted is found.number else f"{cell}.astype({NUMPY_NAMES[wanted]})"
            return f"exact({cell})" if wanted is int else cell
        if wanted is int:
            return f"whole({cell})"
        return cell if wanted is found.number else f"{NUMPY_NAMES[wanted]}({cell})"

    def _cell(self, wire: Wire, is_written: bool, has_rows: bool) -> str:
        array, k = self._buffers.arrays[wire], len(self.wires)
        self.wires.append(wire)
        if is_written and array.ndim == 1 and not has_rows:
            array = array[:, None]  # a sample's cell must be an array, for ``put`` to write to
        vars(self.ends)[f"w{k}"] = array if is_written else read_only(array)
        vars(self.ends)[f"rows{k}"] = self._buffers.clocks[self._buffers.clock_of(wire)]
        return f"s.w{k}[s.rows{k}[0]" + (f" : s.rows{k}[1]]" if has_rows else "]")

    def in_python(self, whole: type = Whole) -> Callable[[], int]:
        return functools.partial(_interpreted(self.source, whole), self.ends)


@functools.cache
def _interpreted(source: str, whole: type) -> Any:
    namespace = {"np": np, "put": put, "first_beyond": first_beyond, "flat": flat, "__name__": __name__}
    namespace["whole"] = lambda value: whole(int(value))
    namespace["exact"] = guarded if whole is Whole else np.asarray
    exec(compile(source, "<antiphase entry>", "exec"), namespace)
    return namespace["entry"]
