"""Choosing an LMS step that is stable, whatever the noise and its level."""

from __future__ import annotations

import math

import numpy as np
import scipy

from ...runtime import (
    Array,
    Block,
    Context,
    Count,
    Fraction,
    Frame,
    NonNegative,
    Real,
    Reals,
    Sample,
    Signal,
    Value,
    Vector,
    derived,
    irfft_into,
    rfft_into,
    scratch,
    squared_norm,
    state,
)
from ..design.responses import effective_length, power_of_two
from ..signal.frames import FrameBuffer
from ..signal.parts import TINY, Average, MovingSum, Peak, Quietest


class Normaliser(Block):
    """The normalised error: e(n) / (|xf(n)|² + regularisation taps floor), over ``taps`` samples.

    The floor is the recent peak power of x, times ``model_energy``, plus the least power of e so far. It stops the step
    from growing without bound in a pause, and scales with the signals. With ``memory`` seconds, |xf|² is held at its
    recent peak.

    taps: The length of the filter that adapts.
    model_energy: The sum of squares of the secondary path's model.
    regularisation: The size of the floor. 0 gives the textbook rule.
    memory: For how many seconds the energy is held at its peak.

        g.y = b.Normaliser(32)(g.x, b.FIR(model)(g.x), g.e)
    """

    taps: Count
    model_energy: NonNegative = 1.0
    regularisation: NonNegative = 0.01
    memory: NonNegative = 0.0
    energy: MovingSum = derived()
    held: Peak = derived()
    reference: Average = derived()
    loudest: Peak = derived()
    error: Quietest = derived()

    def setup(self, context: Context) -> None:
        self.energy, self.held, self.loudest = MovingSum(self.taps), Peak(self.memory * context.fs), Peak(context.fs)
        self.reference, self.error = Average(32), Quietest(32)

    def output(self, x: Real[Value], xf: Real[Value], e: Real[Value]) -> Value:
        floor = self.model_energy * self.loudest.push(self.reference.push(squared_norm(x))) + self.error.push(
            squared_norm(e)
        )
        energy = self.held.push(self.energy.push(squared_norm(xf)))
        return e * (1 / (energy + self.regularisation * self.taps * floor + TINY))


class StableStep(Block):
    """The largest normalised step, up to ``limit``, at which filtered-x LMS keeps a stability margin.

    To the error, the adapting filter is a feedback loop of gain G(z) = step S(z) Σ r(k) z^-k / var(xf), summed over
    k ≥ 1, with r(k) = E[x(n) xf(n - k)]. The step keeps |1 + G| above ``margin`` at every frequency, for the spectrum
    of the last few frames. That is the mean behaviour, so only the share ``caution`` of it is used. It falls at once
    and rises slowly.

    model: The controller's copy of the secondary path.
    limit: The largest step that it gives.
    margin: The least distance that the loop keeps from instability.
    caution: The share of that step which is used.

        g.y = b.StableStep(model)(b.FrameBuffer(512)(g.x))
    """

    model: Reals
    limit: NonNegative = 0.3
    margin: Fraction = 0.4
    caution: NonNegative = 0.24
    window: Array = derived()
    response: Array = derived()
    power: Array = state()
    signal: Array = scratch()
    spectrum: Array = scratch()
    step: float = state()

    def setup(self, context: Context) -> None:
        length = context.length("frame")
        self.window = scipy.signal.get_window("hann", length)
        self.response = np.fft.rfft(self.model, 2 * length)
        self.signal, self.power, self.spectrum = (
            np.zeros(2 * length),
            np.zeros(length + 1),
            np.zeros(length + 1, complex),
        )
        self.step = min(self.limit, 1 / effective_length(self.model, 0.05))  # safe for any tone

    def output(self, frame: Frame[Vector]) -> Sample:
        if self.hear(frame):
            self.step = min(self.caution * self.largest_step(), 1.25 * self.step, self.limit)
        return self.step

    def hear(self, frame: Array) -> bool:
        """Fold a frame into the running spectrum. Loud and quiet frames count alike, as they do in NLMS."""
        self.signal[:] = 0.0
        for n in range(len(frame)):
            self.signal[n] = self.window[n] * frame[n]
        rfft_into(self.spectrum, self.signal)
        filtered = 0.0
        for k in range(len(self.power)):
            filtered += abs(self.spectrum[k] * self.response[k]) ** 2
        if filtered < TINY:
            return False
        for k in range(len(self.power)):
            self.power[k] += 0.15 * (abs(self.spectrum[k]) ** 2 / filtered - self.power[k])
        return True

    def largest_step(self) -> float:
        variance = 0.0
        for k in range(len(self.power)):
            self.spectrum[k] = self.power[k] * self.response[k].conjugate()
            variance += self.power[k] * abs(self.response[k]) ** 2 / len(self.window)
        irfft_into(self.signal, self.spectrum)
        self.signal[0] = 0.0
        self.signal[len(self.window) :] = 0.0
        rfft_into(self.spectrum, self.signal)
        step = math.inf
        for k in range(len(self.power)):
            gain = self.spectrum[k] * self.response[k] / variance
            reach = gain.real**2 - (1 - self.margin**2) * abs(gain) ** 2
            if gain.real < 0 < reach:  # the smaller root of |1 + step gain| = margin
                step = min(step, (-gain.real - math.sqrt(reach)) / abs(gain) ** 2)
        return step


def stable_step(model: Array, taps: int, x: Signal) -> Signal:
    length = power_of_two(max(2 * effective_length(model, 1e-3), 2 * taps, 512))
    return StableStep(model)(FrameBuffer(length, length // 2)(x))
