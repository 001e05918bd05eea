"""The signals that a run kept."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..errors import GraphError, require, suggestion
from ..language.memory import pooled
from ..language.netlist import Wire
from ..language.ports import Array
from ..limits import MAX_RECORDING_BYTES
from .buffers import NEVER, Buffers, firings

if TYPE_CHECKING:  # matplotlib is slow to import
    from ..display import Picture, Player

HEARD = ("d", "e")
PAGE_BYTES = 2**12


class MissingSignalError(GraphError, KeyError):
    __str__ = GraphError.__str__


class Run(Mapping[str, Array]):
    """Recorded signals by name, each with its own type and shape, and time as its first axis.

    A sample or a label has a value for each sample of its clock. A vector or a matrix has one for each record.
    ``saturations`` says how often each block in fixed point has saturated since the simulation began.
    """

    def __init__(self, fs: float, start: int, samples: int, signals: dict[str, Array], strides: dict[str, int]) -> None:
        self.fs, self.start, self.samples = fs, start, samples
        self._signals, self._strides, self.saturations = signals, strides, dict[str, int]()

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

    def __or__(self, other: Run) -> Run:
        """The signals of two runs over the same samples."""
        both = Run(self.fs, self.start, self.samples, self._signals | other._signals, self._strides | other._strides)
        both.saturations = self.saturations | other.saturations
        return both

    def stride(self, name: str) -> int:
        """How many of the graph's samples lie between two values of a signal."""
        self[name]
        return self._strides[name]

    def rate(self, name: str) -> float:
        """How many values of a signal were recorded each second."""
        return self.fs / self.stride(name)

    def times(self, name: str) -> Array:
        """The time in seconds of each value of a signal."""
        rows, stride = len(self[name]), self._strides[name]
        return (self.start + -self.start % stride + stride * np.arange(rows)) / self.fs

    def plot(self, *names: str, style: str = "screen") -> Picture:
        """These signals against time, or else all of them."""
        from ..display import plot_signals

        return plot_signals({name: (self.times(name), self[name]) for name in names or self}, style=style)

    def audio(self, name: str = "e") -> Player:
        """A player for a signal's first channel. d and e share one gain, so that the reduction can be heard."""
        from ..display import players

        require(self[name].dtype.kind != "c" and len(self[name]), f"'{name}' is not a sound.")
        alike = [n for n in HEARD if name in HEARD and n in self and self.rate(n) == self.rate(name)] or [name]
        return players({n: self[n].reshape(len(self[n]), -1)[:, 0].real for n in alike}, self.rate(name))[name]

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()


class Recorder:
    """Copies wires out of their buffers: ``begin``, then ``take`` after each chunk, then ``run``."""

    def __init__(self, buffers: Buffers, wires: dict[str, Wire], every: int | None, fs: float) -> None:
        self._fs, self._strides, self._taps = fs, {}, []
        for name, wire in wires.items():
            found = buffers.types[wire]
            self._strides[name] = (found.period or 1) * ((every or found.hop or 1) if found.shape else 1)
            self._taps.append((name, buffers.arrays[wire], found.stride or NEVER, self._strides[name]))
        self._bytes_per_sample = sum(array[0].nbytes / stride for _, array, _, stride in self._taps)

    def begin(self, start: int, samples: int) -> None:
        self._start, self.samples, self._planned = start, 0, samples
        if (size := self._bytes_per_sample * samples) > MAX_RECORDING_BYTES:
            raise GraphError(
                f"recording this run needs {size / 2**30:.0f} GiB, and the limit is {MAX_RECORDING_BYTES // 2**30}. "
                "Record fewer signals, keep vectors only every Nth sample, or advance a Simulation in pieces."
            )
        layouts = {n: ((firings(start, samples, s), *array.shape[1:]), array.dtype) for n, array, _, s in self._taps}
        self._signals = pooled(layouts) if size > PAGE_BYTES * 16 else {n: np.empty(*v) for n, v in layouts.items()}

    def take(self, count: int) -> None:
        position = self._start + self.samples
        for name, buffer, computed, stride in self._taps:
            if computed == 1:
                values = buffer[-position % stride : count : stride]
            else:
                ticks = np.arange(position + -position % stride, position + count, stride)
                values = buffer[ticks // computed - position // computed]
            first = firings(self._start, self.samples, stride)
            self._signals[name][first : first + len(values)] = values
        self.samples += count

    def run(self) -> Run:
        signals, self._signals = self._signals, {}
        if self.samples < self._planned:
            signals = {n: s[: firings(self._start, self.samples, self._strides[n])] for n, s in signals.items()}
        return Run(self._fs, self._start, self.samples, signals, self._strides)
