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
    dot,
    squared_norm,
    state,
)
from ..design.responses import check_model, effective_length, mean_delay, power_of_two
from ..signal.frames import FrameBuffer
from ..signal.parts import TINY, Average, MovingSum, Peak, Quietest

LARGEST_STEP = 0.3
NEWEST_SHARE, FASTEST_RISE = 0.15, 1.25  # for each frame
LEVEL_SAMPLES, SHORTEST_FRAME = 32, 512
ONSET_MARGIN = 0.7  # so that the ripple of steady sound counts for little


class Normaliser(Block):
    """The normalised error: e(n) / (|xf(n)|² + regularisation taps floor), over ``taps`` samples.

    The floor is the recent peak power of x, times ``model_energy``, plus the least power of e so far. It stops the step
    from growing without bound in a pause, and scales with the signals. With ``memory`` seconds, |xf|² is held at its
    recent peak.

    taps: The length of the filter that adapts, in samples.
    model_energy: The sum of squares of the secondary path's model.
    regularisation: The size of the floor. 0 gives the textbook rule.
    memory: For how many seconds the energy is held at its peak.
    onset: The share of the taps over which xf's power is also taken, so that the step shrinks at once when a sound
        starts. 0 leaves that out.

        g.y = b.Normaliser(32)(g.x, b.FIR(model)(g.x), g.e)
    """

    taps: Count
    model_energy: NonNegative = 1.0
    regularisation: NonNegative = 0.01
    memory: NonNegative = 0.0
    onset: Fraction = 0.0
    newest: Average = derived()
    energy: MovingSum = derived()
    held: Peak = derived()
    reference: Average = derived()
    loudest: Peak = derived()
    error: Quietest = derived()

    def setup(self, context: Context) -> None:
        self.energy, self.held, self.loudest = MovingSum(self.taps), Peak(self.memory * context.fs), Peak(context.fs)
        self.newest = Average(self.onset * self.taps)
        self.reference, self.error = Average(LEVEL_SAMPLES), Quietest(LEVEL_SAMPLES)

    def output(self, x: Real[Value], xf: Real[Value], e: Real[Value]) -> Value:
        loudest, quietest = self.loudest.push(self.reference.push(squared_norm(x))), self.error.push(squared_norm(e))
        floor = self.model_energy * loudest + quietest
        energy = self.energy.push(squared_norm(xf))
        if self.onset:
            energy = max(energy, ONSET_MARGIN * self.taps * self.newest.push(squared_norm(xf)))
        energy = self.held.push(energy)
        return e * (1 / (energy + self.regularisation * self.taps * floor + TINY))


class StableStep(Block):
    """The largest normalised step, up to ``limit``, at which filtered-x LMS keeps a stability margin.

    To the error, the adapting filter is a feedback loop of gain G(z) = step S(z) Σ r(k) z^-k / var(xf), summed over
    k ≥ 1, with r(k) = E[x(n) xf(n - k)]. The step keeps |1 + G| above ``margin`` at every frequency, for the spectrum
    of the last few frames. It also allows for the path's delay in the weights' own loop. That is the mean
    behaviour, so only the share ``caution`` of it is used. It falls at once and rises slowly.

    model: The controller's copy of the secondary path.
    limit: The largest step that it gives.
    margin: The least distance that the loop keeps from instability.
    caution: The share of that step which is used.
    taps: The length of the filter that adapts, in samples.

        g.y = b.StableStep(model)(b.FrameBuffer(512)(g.x))
    """

    model: Reals
    limit: NonNegative = LARGEST_STEP
    margin: Fraction = 0.4
    caution: NonNegative = 0.24
    taps: Count = 256
    window: Array = derived()
    response: Array = derived()
    gains: Array = derived()
    lag_window: Array = derived()
    delay: float = derived()
    power: Array = state()
    step: float = state()

    def check(self) -> None:
        check_model(self.model)

    def setup(self, context: Context) -> None:
        length = context.length("frame")
        self.window, self.response = scipy.signal.get_window("hann", length), np.fft.rfft(self.model, 2 * length)
        self.lag_window = (
            np.fft.ifftshift(np.maximum(1 - np.abs(np.arange(-length, length)) / self.taps, 0)) / self.taps
        )
        self.gains, self.power, self.delay = np.abs(self.response) ** 2, np.zeros(length + 1), mean_delay(self.model)
        self.step = min(self.limit, 1 / effective_length(self.model, 0.05))  # safe for any tone

    def output(self, frame: Frame[Vector]) -> Sample:
        heard = np.abs(np.fft.rfft(self.window * frame, 2 * len(frame))) ** 2
        if dot(heard, self.gains) > TINY:  # loud and quiet frames count alike, as they do in NLMS
            self.power += NEWEST_SHARE * (heard / dot(heard, self.gains) - self.power)
            largest = min(self.largest_for_the_loop(), self.largest_for_the_weights())
            self.step = min(self.caution * largest, FASTEST_RISE * self.step, self.limit)
        return self.step

    def largest_for_the_loop(self) -> float:
        lags = np.fft.irfft(self.power * np.conj(self.response))
        lags[0] = 0.0
        lags[len(self.window) :] = 0.0
        loop, step = np.fft.rfft(lags) * self.response * (len(self.window) / dot(self.power, self.gains)), math.inf
        for gain in loop:
            reach = gain.real**2 - (1 - self.margin**2) * abs(gain) ** 2
            if gain.real < 0 < reach:  # the smaller root of |1 + step gain| = margin
                step = min(step, (-gain.real - math.sqrt(reach)) / abs(gain) ** 2)
        return step

    def largest_for_the_weights(self) -> float:
        """The strongest mode is an integrator behind the path's delay D, so step share (2 D + 1) must stay below π."""
        lags = np.fft.irfft(self.power * self.gains)
        strongest = 0.0
        for mode in np.fft.rfft(lags * self.lag_window):
            strongest = max(strongest, mode.real)
        return math.pi / (strongest / lags[0] * (2 * self.delay + 1))


def stable_step(model: Array, taps: int, x: Signal) -> Signal:
    length = power_of_two(max(2 * effective_length(model, 1e-3), 2 * taps, SHORTEST_FRAME))
    return StableStep(model, taps=taps)(FrameBuffer(length, length // 2)(x))
