"""Filters with feedback inside."""

from __future__ import annotations

import functools

import numpy as np
import scipy

from ...runtime import (
    Array,
    Block,
    Context,
    Element,
    Positive,
    Real,
    Rows,
    Scope,
    Signal,
    Value,
    Wiring,
    derived,
    element,
    like,
    sample_rate,
    scratch,
    state,
)
from ..design.responses import check_fraction, check_sections, plays_dc
from .delays import Delayed

RUMBLE_HZ = 4.0
TO_DIFFERENCES = np.array([[1, 2, 1], [0, 1, 1], [0, 0, 1]])  # a quadratic in z, as one in z - 1


class IIR(Block):
    """Σ denominator[k] y(n - k) = Σ numerator[k] x(n - k), in transposed direct form II, for each element of x.

    It must be stable. Past order 4 or so, Biquads keep more precision. If the numerator starts with 0, a loop through
    it needs no Delay.

    numerator: The coefficients of x, real or complex.
    denominator: The coefficients of y.

        g.y = b.IIR([0.1], [1, -0.9])(g.x)
    """

    numerator: Array
    denominator: Array
    forward: Array = derived()
    backward: Array = derived()
    memory: Array = state()
    y: Array = scratch()

    def check(self) -> None:
        check_fraction(self.numerator, self.denominator)

    def setup(self, context: Context) -> None:
        size = max(len(self.numerator), len(self.denominator))
        self.forward = np.pad(self.numerator, (0, size - len(self.numerator))) / self.denominator[0]
        self.backward = np.pad(self.denominator, (0, size - len(self.denominator))) / self.denominator[0]
        dtype = np.result_type(self.forward, self.backward, context.dtype("x"))
        context.afford(context.length("x"), size)
        self.memory, self.y = np.zeros((context.length("x"), size), dtype), np.zeros(context.length("x"), dtype)
        context.produce(context.shape("x"), dtype=dtype)

    def output(self, x: Value) -> Value:
        for channel in range(len(self.memory)):
            memory, value = self.memory[channel], element(x, channel)
            y = self.y[channel] = self.forward[0] * value + memory[0]
            for k in range(1, len(memory)):
                memory[k - 1] = memory[k] + self.forward[k] * value - self.backward[k] * y
        return like(self.y, x)

    def without_feedthrough(self) -> Element | None:
        if self.numerator[0] or type(self).output is not IIR.output:
            return None
        return Delayed(self.but(numerator=self.numerator[min(1, len(self.numerator) - 1) :]))


class Biquads(Block):
    """A cascade of second-order sections, for each element of x.

    Each gives y(n) = b0 x(n) + b1 x(n - 1) + b2 x(n - 2) - a1 y(n - 1) - a2 y(n - 2), and must be stable. It is
    worked out in powers of z - 1, so that poles and zeros far below the sample rate stay where they are in float32.

    sos: A row [b0, b1, b2, a0, a1, a2] for each section, as SciPy lays them out.

        g.y = b.Biquads(scipy.signal.butter(4, 0.2, output="sos"))(g.x)
    """

    sos: Rows
    sections: Array = derived()
    memory: Array = state()
    y: Array = scratch()

    def check(self) -> None:
        check_sections(self.sos)

    def setup(self, context: Context) -> None:
        self.sections = ((self.sos / self.sos[:, 3:4]).reshape(-1, 3) @ TO_DIFFERENCES).reshape(-1, 6)
        dtype = np.result_type(float, context.dtype("x"))
        self.memory = np.zeros((context.length("x"), len(self.sos), 2), dtype)
        self.y = np.zeros(context.length("x"), dtype)
        context.produce(context.shape("x"), dtype=dtype)

    def output(self, x: Value) -> Value:
        for channel in range(len(self.memory)):
            value = 1.0 * element(x, channel)
            for k in range(len(self.sections)):
                section, memory = self.sections[k], self.memory[channel, k]
                b0, b1, b2, a1, a2 = section[0], section[1], section[2], section[4], section[5]
                y = b0 * value + memory[0]
                memory[0] += b1 * value - a1 * y + memory[1]
                memory[1] += b2 * value - a2 * y
                value = y
            self.y[channel] = value
        return like(self.y, x)

    def saved_state(self) -> dict[str, Array]:
        """That of transposed direct form II."""
        return {"memory": np.diff(self.memory, prepend=0)}

    def restore_state(self, values: dict[str, Array]) -> None:
        self.memory[...] = np.cumsum(values["memory"], axis=-1)

    def without_feedthrough(self) -> Element | None:
        late = np.flatnonzero(self.sos[:, 0] == 0)
        if not len(late) or type(self).output is not Biquads.output:
            return None
        sooner = np.array(self.sos)
        sooner[late[0], :3] = np.roll(sooner[late[0], :3], -1)
        return Delayed(self.but(sos=sooner))


class Feedback(Wiring):
    """A filter as a feedback controller: y = K e. Its input is called e, so a system wires it to the error microphone.

    block: The filter K.

        g.y = b.Feedback(b.IIR([0.1], [1, -0.9]))(g.e)
    """

    block: Element

    def wire(self, g: Scope, e: Signal) -> Signal:
        return self.block(e)

    def caption(self) -> str:
        return self.block.caption()


class DCBlocker(Block):
    """Takes the offset out of each element of x: y = x - A(A(x)), where A is a running average.

    An average of an average leaves a tone almost untouched: its error falls as the square of the frequency. Each starts
    as the plain mean so far, so an offset is gone from the first sample.

    seconds: The memory of each average.

        g.y = b.DCBlocker()(g.x)
    """

    seconds: Positive = 0.3
    memory: float = derived()
    count: float = state(0.0)
    mean: Array = state()
    offset: Array = state()
    y: Array = scratch()

    def setup(self, context: Context) -> None:
        self.memory = max(self.seconds * context.fs, 1.0)
        self.mean, self.offset, self.y = np.zeros((3, context.length("x")))
        context.produce(context.shape("x"))

    def output(self, x: Real[Value]) -> Value:
        self.count = min(self.count + 1, self.memory)
        rate = 1 / self.count
        for k in range(len(self.y)):
            self.mean[k] += rate * (element(x, k) - self.mean[k])
            self.offset[k] += rate * (self.mean[k] - self.offset[k])
            self.y[k] = element(x, k) - self.offset[k]
        return like(self.y, x)


def centred(model: Array, signal: Signal) -> Signal:
    """Without its offset, unless the loudspeaker that has this model could cancel one."""
    return signal if plays_dc(model) else DCBlocker()(signal)


def audible(g: Scope, model: Array, signal: Signal) -> Signal:
    """The same for a signal that is only learned from. A plain high-pass forgets a thump sooner."""
    return signal if plays_dc(model) else _against_rumble(sample_rate(g))(signal)


@functools.lru_cache(maxsize=16)  # designing it would be a fifth of the time that a graph takes to build
def _against_rumble(fs: float) -> IIR:
    return IIR(*scipy.signal.butter(1, min(RUMBLE_HZ, fs / 16), "highpass", fs=fs))
