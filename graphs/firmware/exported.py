"""Exported C code, back in a graph."""

from __future__ import annotations

import ctypes
import json
import math
from collections import namedtuple
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import blocks as b
from ...runtime import (
    AntiphaseError,
    Array,
    Block,
    Context,
    Integer,
    Scope,
    Signal,
    Vector,
    Wiring,
    derived,
    require,
    sample_rate,
    scratch,
    state,
)
from ...runtime.export import native
from ...runtime.language.block import Interface
from ...runtime.language.kernels import call_c
from ...runtime.language.ports import SINGLE_OUTPUT, Port

DESCRIPTION, FORMAT, VERSION = "export.json", "antiphase-export", 2


def described(folder: Path) -> dict[str, Any]:
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        is_export, version = description["format"] == FORMAT, description["version"]
    except (OSError, ValueError, KeyError, TypeError):
        is_export = False
    require(is_export, f"{folder} holds no export.")
    require(version in range(1, VERSION + 1), f"{folder} was exported by a newer release of Antiphase.")
    return description


class _Rows(NamedTuple):
    reals: Vector
    integers: Integer[Vector]


class _Compiled(Block):
    """The harness of ``runtime.export.native``.

    Integers travel apart, since a large one among reals would pass for a divergence. Each vector ends in a spare 0.
    """

    sources: tuple[tuple[str, str], ...]
    reals: int
    integers: int
    output_address: int = derived()
    update_address: int = derived()
    memory: Array = state()
    given: Array = scratch()
    taken: Array = scratch()
    result: Array = scratch()
    whole: Array = scratch()

    def setup(self, context: Context) -> None:
        library = native.loaded(self.sources)
        functions = library.harness_output, library.harness_update
        self.output_address, self.update_address = (ctypes.cast(f, ctypes.c_void_p).value or 0 for f in functions)
        self.given = np.zeros(context.length("inputs") + context.length("labels"))
        self.memory, self.taken = native.fresh_state(library), np.zeros(self.reals + self.integers)
        self.result, self.whole = np.zeros(self.reals + 1), np.zeros(self.integers + 1, int)
        context.produce(len(self.result), "reals")
        context.produce(len(self.whole), "integers")

    def call(self, address: int, reals: Array, integers: Array) -> None:
        self.given[: len(reals)] = reals
        self.given[len(reals) - 1 :][: len(integers)] = integers
        call_c(address, self.memory, self.given, self.taken)

    def output(self, direct: Vector, direct_labels: Integer[Vector]) -> _Rows:
        self.call(self.output_address, direct, direct_labels)
        self.result[: self.reals] = self.taken[: self.reals]
        for k in range(self.integers):
            self.whole[k] = int(self.taken[self.reals + k])
        return _Rows(self.result, self.whole)

    def update(self, inputs: Vector, labels: Integer[Vector]) -> None:
        self.call(self.update_address, inputs, labels)

    def caption(self) -> str:
        return "C code"


class Exported(Wiring):
    """The C code in a folder that ``export`` wrote, with any edits made since. It has the controller's ports.

    The code is compiled and run in this process, so use only a folder that you trust.

    folder: The export's folder.
    """

    folder: Any
    description: Any = None
    sources: Any = None

    def check(self) -> None:
        if self.description is None:
            self.description = described(folder := Path(self.folder))
            names = [Path(name).name for name in self.description["sources"]]
            self.sources = tuple((name, (folder / name).read_text("utf-8-sig")) for name in names)
        if native.compiler() is None:
            raise AntiphaseError(native.NO_COMPILER)

    @property
    def adaptation_inputs(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(name for name, port in self.description["inputs"].items() if not port["direct"])

    def interface(self) -> Interface:
        inputs = {name: Port(number=int if _is_whole(p) else None) for name, p in self.description["inputs"].items()}
        outputs = dict.fromkeys(self.description["outputs"], Port())
        if len(outputs) == 1:
            return Interface(inputs, {SINGLE_OUTPUT: Port()})
        return Interface(inputs, outputs, bundle=namedtuple("Outputs", list(outputs)))

    def wire(self, g: Scope, *inputs: Signal) -> Any:
        fs, ports, outputs = (self.description[key] for key in ("fs", "inputs", "outputs"))
        require(
            sample_rate(g) == fs, f"this code was exported for {fs:g} Hz, and the graph runs at {sample_rate(g):g} Hz."
        )
        rows = {name: _as_row(signal, port) for signal, (name, port) in zip(inputs, ports.items(), strict=True)}
        stacked = [
            b.Stack()(*(rows[n] for n, p in ports.items() if _is_whole(p) == whole and (p["direct"] or not direct)), 0)
            for direct in (True, False)
            for whole in (False, True)
        ]
        widths = (sum(native.width_of(p) for p in outputs.values() if _is_whole(p) == whole) for whole in (False, True))
        sources = (*self.sources, ("harness of it.c", native.harness(self.description)))
        g.reals, g.integers = _Compiled(sources, *widths)(*stacked)
        results, starts = [], [0, 0]
        for port in outputs.values():
            row, first = (g.reals, g.integers)[_is_whole(port)], starts[_is_whole(port)]
            starts[_is_whole(port)] += native.width_of(port)
            parts = row[first : starts[_is_whole(port)]].reshape((-1, *port["shape"]))
            results.append(parts[0] + 1j * parts[1] if port["number"] == "complex" else parts[0])
        return bundle(*results) if (bundle := self.interface().bundle) else results[0]

    def caption(self) -> str:
        return f"{self.description['prefix']}.c"


def _is_whole(port: dict[str, Any]) -> bool:
    return port["number"] == "int"


def _as_row(signal: Signal, port: dict[str, Any]) -> Signal:
    """Reshaping refuses a wire of another size, which the C code would read past."""
    row = signal.reshape(math.prod(port["shape"]))
    return b.Stack()(row.real, row.imag) if port["number"] == "complex" else row
