"""Convolution with no latency, at any length and with any number of channels.

    y[i, c] = Σ taps[i, j] * x[j, c], summed over j.

A tap reaches only samples that are at least as old as its lag, so its part of that many outputs can be summed ahead.
The nearest taps are applied sample by sample. The next are summed a stretch of samples ahead, vectorised over time. The
rest are summed a block ahead, by uniformly partitioned FFT convolution, where each input is transformed once, and so is
each output.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...runtime import (
    Array,
    Context,
    Index,
    Part,
    add_correlation,
    dot,
    element,
    flat,
    irfft_into,
    rfft_into,
    scratch,
    state,
    unchecked,
)
from ..design.responses import power_of_two
from .parts import ChannelLines

LONGEST_DIRECT = 512
SHORTEST_BLOCK = 128
MOST_CACHED = 2**16  # taps. The spectra of more come from slower memory, so they are read half as often
STRETCH = 32  # samples
LANES = 8  # what one step of a compiled dot product takes; a remainder costs as much as several steps


def convolver(context: Context, taps: Array, columns: int, *, tunable: bool = False) -> Any:
    """For the input ``x``. ``taps`` is shaped (i, j, tap)."""
    dtype = np.result_type(taps, context.dtype("x"), float)
    is_short = taps.shape[-1] <= LONGEST_DIRECT // min(len(taps), taps.shape[1], 2)
    if dtype.kind == "c" or (is_short and context.is_exported):
        return Even(taps, columns, dtype)
    if is_short:
        return (TunableDirect if tunable else Direct)(taps, columns, taps.shape[-1])
    return (TunablePartitioned if tunable else Partitioned)(taps, columns)


class Even(Part):
    """The plain sum. It does the same work at every sample, as an interrupt needs, and takes complex numbers."""

    y: Array = scratch()

    def __init__(self, taps: Array, columns: int, dtype: np.dtype) -> None:
        self.taps, self.length, self.inputs = taps.reshape(-1), taps.shape[-1], taps.shape[1]
        self.lines, self.y = (
            ChannelLines(self.length, self.inputs * columns, dtype),
            np.zeros((len(taps), columns), dtype),
        )

    def push(self, x: Any) -> Array:
        return self.push_through(x, self.taps, False)

    @unchecked
    def push_through(self, x: Any, taps: Array, may_be_new: bool) -> Array:
        self.lines.push(x)
        outputs, columns = self.y.shape
        for i in range(outputs):
            for c in range(columns):
                self.y[i, c] = 0.0
                for j in range(self.inputs):
                    response = taps[(i * self.inputs + j) * self.length :]
                    self.y[i, c] += dot(self.lines.recent(j * columns + c), response)
        return flat(self.y)

    def push_many(self, x: Array, out: Array) -> None:
        self.push_many_through(x, self.taps, out)

    def push_many_through(self, x: Array, taps: Array, out: Array) -> None:
        for n in range(len(x)):
            flat(out)[n * self.y.size : (n + 1) * self.y.size] = self.push_through(x[n], taps, False)

    def saved_state(self) -> dict[str, Array]:
        return self.lines.saved_state()

    def restore_state(self, values: dict[str, Array]) -> None:
        self.lines.restore_state(values)


def _rounded_up(count: int, multiple: int) -> int:
    return count + -count % multiple


class Direct(Part):
    """``window`` holds ``reach`` old samples of each input and then the present block, oldest first.

    Of the ``older`` taps in ``head``, all but the present sample's, the first ``far`` are summed ahead into ``early``.
    """

    window: Array = state()
    position: Index = state(0)
    y: Array = scratch()
    early: Array = scratch()
    is_ahead: bool = scratch(False)

    def __init__(self, taps: Array, columns: int, direct: int) -> None:
        outputs, inputs, self.length = taps.shape
        self.direct, self.block = direct, max(_rounded_up(direct, STRETCH), SHORTEST_BLOCK)
        self.older = direct - 1 if direct <= LANES else _rounded_up(direct - 1, LANES)
        self.far = 0 if direct <= 2 * STRETCH else self.older - STRETCH
        self.reach = max(self.older, direct)
        self.head = np.zeros((outputs, inputs, self.older + 1))  # oldest tap first, after any padding
        self.window = np.zeros((inputs, columns, self.reach + self.block))
        self.y, self.early = np.zeros((outputs, columns)), np.zeros((outputs, columns, self.block))
        self._load_head(taps.reshape(-1))

    def _load_head(self, taps: Array) -> None:
        outputs, inputs, padded = self.head.shape
        for i in range(outputs):
            for j in range(inputs):
                first = (i * inputs + j) * self.length
                self.head[i, j, padded - self.direct :] = taps[first : first + self.direct][::-1]

    @unchecked
    def _from_tail(self, output: int, column: int, position: int) -> Any:
        """The part of an output that the direct taps do not give."""
        return 0.0

    @unchecked
    def push(self, x: Any) -> Array:
        """One sample in. Gives the outputs as a vector."""
        (outputs, columns), inputs, far, older = self.y.shape, len(self.window), self.far, self.older
        position = self.position
        now, phase = self.reach + position, position & (STRETCH - 1)
        if far and (phase == 0 or not self.is_ahead):
            self._sum_ahead(position - phase, STRETCH, far)
            self.is_ahead = True
        self.position = position + 1
        for j in range(inputs):
            for c in range(columns):
                self.window[j, c, now] = element(x, j * columns + c)
        for i in range(outputs):
            for c in range(columns):
                total = self.early[i, c, phase] if far else self._from_tail(i, c, position)
                for j in range(inputs):  # not from the window: loading a sample that was just stored stalls
                    taps, past = self.head[i, j], self.window[j, c, now - older + far :]
                    total = total + dot(taps[far:older], past) + taps[older] * element(x, j * columns + c)
                self.y[i, c] = total
        if position + 1 == self.block:
            self._next_block()
        return flat(self.y)

    @unchecked
    def push_many(self, x: Array, out: Array) -> None:
        """A row of ``x`` and of ``out`` for each sample."""
        (outputs, columns), inputs = self.y.shape, len(self.window)
        values, results, done = flat(x), flat(out), 0
        while done < len(x):
            count, now = min(len(x) - done, self.block - self.position), self.reach + self.position
            for j in range(inputs):
                for c in range(columns):
                    arrived, column = self.window[j, c, now:], values[(done * inputs + j) * columns + c :]
                    for n in range(count):
                        arrived[n] = column[n * inputs * columns]
            phase = self.position & (STRETCH - 1)  # whole stretches, so that each sum has one order wherever it falls
            self._sum_ahead(self.position - phase, _rounded_up(phase + count, STRETCH), self.older + 1)
            for i in range(outputs):
                for c in range(columns):
                    sums, column = self.early[i, c, phase:], results[(done * outputs + i) * columns + c :]
                    for n in range(count):
                        column[n * outputs * columns] = sums[n]
            self.position, done, self.is_ahead = self.position + count, done + count, False
            if self.position == self.block:
                self._next_block()

    @unchecked
    def _sum_ahead(self, first: int, count: int, taps: int) -> None:
        """``count`` outputs from the position ``first``, as far as the tail and the oldest ``taps`` give them."""
        outputs, columns = self.y.shape
        for i in range(outputs):
            for c in range(columns):
                sums = self.early[i, c, :count]
                for n in range(count):
                    sums[n] = self._from_tail(i, c, first + n)
                for j in range(len(self.window)):
                    add_correlation(sums, self.head[i, j, :taps], self.window[j, c, self.reach + first - self.older :])

    def _next_block(self) -> None:
        self._slide()

    @unchecked
    def _slide(self) -> None:
        for j in range(len(self.window)):
            for c in range(self.window.shape[1]):
                old, new = self.window[j, c], self.window[j, c, self.block :]
                for n in range(self.reach):
                    old[n] = new[n]
        self.position = 0

    def _heard(self) -> Array:
        """At least the last ``length`` samples of each input, oldest first."""
        return self.window[..., : self.reach + self.position]

    def saved_state(self) -> dict[str, Array]:
        return {"past": np.array(self._heard()[..., : -self.length - 1 : -1].reshape(-1, self.length).T)}

    def restore_state(self, values: dict[str, Array]) -> None:
        past = values["past"].T.reshape(*self.window.shape[:2], -1)[..., ::-1]
        self._hear(np.pad(past, [(0, 0), (0, 0), (2 * self.block + LANES, 0)]))

    def _hear(self, past: Array) -> None:
        self.window[..., : self.reach], self.position = past[..., -self.reach :], 0


class Partitioned(Direct):
    """Spectra have their real and imaginary parts apart, and are padded to whole registers, so that the products
    vectorise."""

    history: Array = state()
    newest: Index = state(0)
    ahead: Array = scratch()
    spectrum: Array = scratch()
    total: Array = scratch()
    signal: Array = scratch()

    def __init__(self, taps: Array, columns: int) -> None:
        block = max(power_of_two(2 * taps.shape[-1] ** 0.5), SHORTEST_BLOCK) * (2 if taps.size > MOST_CACHED else 1)
        super().__init__(taps, columns, block)
        (outputs, inputs, length), bins = taps.shape, block + LANES
        self.tail = np.zeros((outputs, inputs, (length - 1) // block, 2, bins))
        self.history = np.zeros((inputs, columns, *self.tail.shape[2:]))
        self.ahead, self.total = np.zeros((outputs, columns, block)), np.zeros((2, bins))
        self.spectrum, self.signal = np.zeros(block + 1, complex), np.zeros(2 * block)
        self._load_tail(taps.reshape(-1))

    def _load_tail(self, taps: Array) -> None:
        outputs, inputs, partitions = self.tail.shape[:3]
        for i in range(outputs):
            for j in range(inputs):
                response = taps[(i * inputs + j) * self.length :][: self.length]
                for partition in range(partitions):
                    piece = response[(partition + 1) * self.block :][: self.block]
                    self.signal[: len(piece)] = piece
                    self.signal[len(piece) :] = 0.0
                    self._transform(self.tail[i, j, partition], self.signal)

    def _transform(self, parts: Array, signal: Array) -> None:
        rfft_into(self.spectrum, signal)
        parts[0, : self.block + 1], parts[1, : self.block + 1] = self.spectrum.real, self.spectrum.imag

    @unchecked
    def _from_tail(self, output: int, column: int, position: int) -> Any:
        return self.ahead[output, column, position]

    def _next_block(self) -> None:
        self.newest = (self.newest + 1) % self.history.shape[2]
        for j in range(len(self.window)):
            for c in range(self.window.shape[1]):
                self._transform(self.history[j, c, self.newest], self.window[j, c])
        self._look_ahead()
        self._slide()

    def _look_ahead(self) -> None:
        (outputs, columns), (inputs, partitions) = self.y.shape, self.tail.shape[1:3]
        for i in range(outputs):
            for c in range(columns):
                flat(self.total)[:] = 0.0
                for j in range(inputs):
                    for age in range(partitions):
                        place = self.newest - age if age <= self.newest else self.newest - age + partitions
                        _add_product(self.total, self.tail[i, j, age], self.history[j, c, place])
                for k in range(len(self.spectrum)):
                    self.spectrum[k] = complex(self.total[0, k], self.total[1, k])
                irfft_into(self.signal, self.spectrum)
                self.ahead[i, c] = self.signal[self.block :]

    def _heard(self) -> Array:
        spectra = np.roll(self.history[..., 0, :] + 1j * self.history[..., 1, :], -1 - self.newest, axis=2)
        pairs = np.fft.irfft(spectra, 2 * self.block)  # each holds a block, after the one before it
        blocks = pairs[..., : self.block].reshape(*pairs.shape[:2], -1)
        return np.concatenate([blocks, super()._heard()], axis=-1)

    def _hear(self, past: Array) -> None:
        super()._hear(past)
        for age in range(self.history.shape[2]):
            end = past.shape[-1] - age * self.block
            spectra = np.fft.rfft(past[..., end - 2 * self.block : end])
            self.history[:, :, -age, :, : self.block + 1] = np.stack([spectra.real, spectra.imag], axis=2)
        self.newest = 0
        self._look_ahead()


class _Tunable(Direct):
    """Its taps come with each sample. New ones apply to the whole past."""

    loaded: Array = scratch()
    is_loaded: bool = scratch(False)

    def __init__(self, taps: Array, *sizes: int) -> None:
        super().__init__(taps, *sizes)
        self.loaded = np.zeros(taps.size)

    def _load(self, taps: Array) -> None:
        self._load_head(taps)

    def _follow(self, taps: Array) -> None:
        if _count_changes(taps, self.loaded) or not self.is_loaded:
            self.loaded[:], self.is_loaded, self.is_ahead = taps, True, False
            self._load(self.loaded)

    @unchecked
    def push_through(self, x: Any, taps: Array, may_be_new: bool) -> Array:
        if may_be_new or not self.is_loaded:
            self._follow(taps)
        return self.push(x)

    def push_many_through(self, x: Array, taps: Array, out: Array) -> None:
        self._follow(taps)
        self.push_many(x, out)


class TunableDirect(_Tunable):
    head: Array = scratch()


class TunablePartitioned(_Tunable, Partitioned):
    head: Array = scratch()
    tail: Array = scratch()

    def _load(self, taps: Array) -> None:
        self._load_head(taps)
        self._load_tail(taps)
        self._look_ahead()


@unchecked
def _count_changes(new: Array, old: Array) -> int:
    changes = 0
    for k in range(len(new)):
        changes += new[k] != old[k]
    return changes


@unchecked
def _add_product(total: Array, one: Array, other: Array) -> None:
    real, imaginary, a, b, c, d = total[0], total[1], one[0], one[1], other[0], other[1]
    for k in range(len(real)):
        real[k], imaginary[k] = real[k] + a[k] * c[k] - b[k] * d[k], imaginary[k] + a[k] * d[k] + b[k] * c[k]
