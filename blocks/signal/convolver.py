"""Convolution with no latency, at any length.

The first taps are applied directly. The rest reach only samples that are at least one block old, so their part of the
next block's output is computed ahead, by uniformly partitioned FFT convolution.
"""

from __future__ import annotations

import numpy as np

from ...runtime import Array, Part, copy_into, dot, irfft_into, rfft_into, state, unchecked
from .design import power_of_two

LONGEST_DIRECT = 512
SHORTEST_BLOCK = 128
UNROLLED = 32  # what one pass of a compiled dot product takes; a remainder costs as much as several passes


class Convolver(Part):
    """A fixed FIR filter. ``window`` holds the last block and the present one, oldest sample first."""

    window: Array = state()
    position: int = state(0)
    ahead: Array = state()
    history: Array = state()
    newest: int = state(0)
    spectrum: Array = state()
    total: Array = state()
    scratch: Array = state()

    def __init__(self, taps: Array) -> None:
        direct = len(taps) <= LONGEST_DIRECT
        self.block = max(LONGEST_DIRECT if direct else power_of_two(2 * len(taps) ** 0.5), SHORTEST_BLOCK)
        self.partitions = (len(taps) - 1) // self.block
        self.direct = min(len(taps), self.block)
        self.head = np.zeros(-((1 - self.direct) // UNROLLED) * UNROLLED + 1)  # oldest tap first, after any padding
        # Real and imaginary parts lie apart, so that the products vectorise.
        self.tail = np.zeros((self.partitions, 2, self.block + 1))
        self.history = np.zeros_like(self.tail)
        self.total = np.zeros((2, self.block + 1))
        self.spectrum = np.zeros(self.block + 1, complex)
        self.window, self.scratch, self.ahead = np.zeros(2 * self.block), np.zeros(2 * self.block), np.zeros(self.block)
        self.load(taps)

    def load(self, taps: Array) -> None:
        for k in range(self.direct):
            self.head[len(self.head) - 1 - k] = taps[k]
        for partition in range(self.partitions):
            piece = taps[(partition + 1) * self.block : (partition + 2) * self.block]
            self.scratch[:] = 0.0
            copy_into(self.scratch[: len(piece)], piece)
            self._transform(self.tail[partition], self.scratch)
        if self.partitions:
            self._look_ahead()

    @unchecked
    def push(self, x: float) -> float:
        now, older = self.block + self.position, len(self.head) - 1
        y = self.ahead[self.position] + dot(self.head[:older], self.window[now - older :]) + self.head[older] * x
        self.window[now] = x
        self._advance(1)
        return y

    def push_many(self, x: Array, out: Array) -> None:
        done = 0
        while done < len(x):
            count, now = min(len(x) - done, self.block - self.position), self.block + self.position
            copy_into(self.window[now : now + count], x[done : done + count])
            copy_into(out[done : done + count], self.ahead[self.position : self.position + count])
            _correlate(out[done : done + count], self.head[-self.direct :], self.window[now - self.direct + 1 :])
            self._advance(count)
            done += count

    def _advance(self, count: int) -> None:
        self.position += count
        if self.position == self.block:
            self._next_block()

    def _next_block(self) -> None:
        if self.partitions:
            self.newest = (self.newest + 1) % self.partitions
            self._transform(self.history[self.newest], self.window)
            self._look_ahead()
        copy_into(self.window[: self.block], self.window[self.block :])
        self.position = 0

    @unchecked
    def _transform(self, parts: Array, signal: Array) -> None:
        rfft_into(self.spectrum, signal)
        for k in range(len(self.spectrum)):
            parts[0, k], parts[1, k] = self.spectrum[k].real, self.spectrum[k].imag

    @unchecked
    def _look_ahead(self) -> None:
        real, imaginary = self.total[0], self.total[1]
        real[:] = 0.0
        imaginary[:] = 0.0
        for partition in range(self.partitions):
            past = self.history[(self.newest - partition + self.partitions) % self.partitions]
            a, b, c, d = self.tail[partition, 0], self.tail[partition, 1], past[0], past[1]
            for k in range(len(real)):
                real[k], imaginary[k] = real[k] + a[k] * c[k] - b[k] * d[k], imaginary[k] + a[k] * d[k] + b[k] * c[k]
        for k in range(len(real)):
            self.spectrum[k] = complex(real[k], imaginary[k])
        irfft_into(self.scratch, self.spectrum)
        copy_into(self.ahead, self.scratch[self.block :])


class TunableConvolver(Convolver):
    """A convolver whose taps may be loaded as it runs. The new taps apply to the whole past, from the next sample."""

    head: Array = state()
    tail: Array = state()


@unchecked
def _correlate(out: Array, taps: Array, x: Array) -> None:
    """out[i] += Σ taps[k] x[i + k]: vectorised over time, eight taps a pass so that ``out`` is seldom stored."""
    whole = len(taps) - len(taps) % 8
    for k in range(0, whole, 8):
        h, v = taps[k:], x[k:]
        h0, h1, h2, h3, h4, h5, h6, h7 = h[0], h[1], h[2], h[3], h[4], h[5], h[6], h[7]
        for i in range(len(out)):
            first = h0 * v[i] + h1 * v[i + 1] + h2 * v[i + 2] + h3 * v[i + 3]
            out[i] += first + h4 * v[i + 4] + h5 * v[i + 5] + h6 * v[i + 6] + h7 * v[i + 7]
    for k in range(whole, len(taps)):
        tap, v = taps[k], x[k:]
        for i in range(len(out)):
            out[i] += tap * v[i]
