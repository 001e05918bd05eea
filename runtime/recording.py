"""The signals that a run kept."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np

from .errors import GraphError, suggestion
from .limits import MAX_RECORDING_BYTES
from .machine import Machine, firings
from .netlist import Wire
from .ports import Array, Kind

HUGE_PAGE_VALUES = 2**19  # from this size on, NumPy asks the system for huge pages


class MissingSignalError(GraphError, KeyError):
    __str__ = GraphError.__str__


class Run(Mapping[str, Array]):
    """Recorded signals by name. Samples and labels have one value per sample; vectors have one row per record."""

    def __init__(self, fs: float, start: int, samples: int, signals: dict[str, Array], strides: dict[str, int]) -> None:
        self.fs, self.start, self.samples = fs, start, samples
        self._signals, self._strides = signals, strides

    def __getitem__(self, name: str) -> Array:
        if name not in self._signals:
            raise MissingSignalError(f"'{name}' was not recorded.{suggestion(name, self._signals)}")
        return self._signals[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._signals)

    def __len__(self) -> int:
        return len(self._signals)

    def __repr__(self) -> str:
        return f"Run({self.samples / self.fs:g} s at {self.fs:g} Hz: {', '.join(self)})"

    def times(self, name: str) -> Array:
        """The time in seconds of each value of a signal."""
        rows, stride = len(self[name]), self._strides[name]
        return (self.start + -self.start % stride + stride * np.arange(rows)) / self.fs


class Recorder:
    def __init__(self, machine: Machine, wires: dict[str, Wire], every: int | None, start: int, samples: int) -> None:
        self.machine, self.wires, self.start, self.samples = machine, wires, start, 0
        self.types = {name: machine.design.type_of(wire) for name, wire in wires.items()}
        self.strides = {n: (every or t.hop or 1) if t.kind is Kind.VECTOR else 1 for n, t in self.types.items()}
        rows = {name: firings(start, samples, stride) for name, stride in self.strides.items()}
        size = sum(8 * rows[name] * (found.length or 1) for name, found in self.types.items())
        if size > MAX_RECORDING_BYTES:
            raise GraphError(
                f"recording this run needs {size / 2**30:.0f} GiB, and the limit is {MAX_RECORDING_BYTES // 2**30}. "
                "Record fewer signals, keep vectors only every Nth sample, or advance a Simulation in pieces."
            )
        self.signals = _allocate({name: ((rows[name], *t.shape), t.dtype) for name, t in self.types.items()})

    def take(self, count: int) -> None:
        """Copy the next ``count`` samples out of the machine's buffers."""
        position = self.start + self.samples
        for name, wire in self.wires.items():
            buffer, stride, hop = self.machine.buffers[wire], self.strides[name], self.types[name].hop
            if hop is None:
                values = buffer[-position % stride : count : stride]
            else:
                values = buffer[(position + np.arange(-position % stride, count, stride)) // hop - position // hop]
            first = firings(self.start, self.samples, stride)
            self.signals[name][first : first + len(values)] = values
        self.samples += count

    def run(self) -> Run:
        signals = {n: s[: firings(self.start, self.samples, self.strides[n])] for n, s in self.signals.items()}
        return Run(self.machine.design.netlist.fs, self.start, self.samples, signals, self.strides)


def _allocate(layouts: dict[str, tuple[tuple[int, ...], type]]) -> dict[str, Array]:
    """Short signals share one allocation. Apart, their page faults would take a fifth of a fast run's time."""
    short = {name: size for name, (shape, _) in layouts.items() if (size := math.prod(shape)) < HUGE_PAGE_VALUES}
    pool = np.split(np.empty(sum(short.values())), np.cumsum([*short.values()], dtype=int))
    pieces = dict(zip(short, pool, strict=False))
    return {
        name: pieces[name].view(dtype).reshape(shape) if name in pieces else np.empty(shape, dtype)
        for name, (shape, dtype) in layouts.items()
    }
