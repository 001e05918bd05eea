"""The duct paper's time-delay estimator: it finds a delay and a gain in the plant, and takes them out of the filter."""

from __future__ import annotations

import cmath
import math
from typing import ClassVar, NamedTuple

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Frame,
    Sample,
    Scope,
    Signal,
    Vector,
    Wiring,
    add_scaled,
    derived,
    dot,
    state,
    unchecked,
)
from ..signal.filters import FIR, VariableFIR
from ..signal.parts import TINY
from .fourier import ErrorFourierAnalyzer, PreFourierAnalyzer

SEARCH = 8  # samples either way, in one frame
LONGEST_SHIFT = 12
SINC_HALF = 8
ENGAGING_ERROR = 0.05  # of the noise's power. On a voiced sound, any small error looks like a delay and a gain


class Correction(NamedTuple):
    delay: Sample
    gain: Sample


class PhaseTracker(Block):
    """The ``delay``, in samples, and the ``gain`` that the plant has gained (eq. 29 to 32).

    ``predicted`` (R) is the anti-noise that the filter was designed to deliver, so R - E is what arrived. Each frame,
    the peak of c(t) = Re Σ (R - E) conj(R) e^(jωt) / Σ |R|² gives what is still uncompensated, and ``rate`` of it is
    taken on. Frames whose error a delay and a gain do not explain, and sudden loud ones, are skipped. It does
    nothing until one that they do explain is within 13 dB of the noise.
    """

    rate: float = 0.2
    per_hertz: float = derived()
    cross: Array = state()
    phasors: Array = state()
    usual: float = state(0.0)
    engaged: bool = state(False)
    delay: float = state(0.0)
    gain: float = state(1.0)

    def setup(self, context: Context) -> None:
        context.same_length("predicted", "error")
        context.expect("predicted", 2 * context.length("frequencies"))
        self.per_hertz, self.cross = 2 * math.pi / context.fs, np.zeros(context.length("frequencies"), complex)
        self.phasors = np.zeros((2, len(self.cross)), complex)

    def output(self, predicted: Frame[Vector], error: Frame[Vector], frequencies: Frame[Vector]) -> Correction:
        power = dot(predicted, predicted)
        steady = TINY < power < 1.5 * self.usual
        self.usual = power if self.usual < 1e-3 * power else self.usual + (min(power, 2 * self.usual) - self.usual) / 16
        if steady:
            arrived = 0.0
            for k in range(len(self.cross)):
                wanted = complex(predicted[2 * k], -predicted[2 * k + 1])
                delivered = wanted - complex(error[2 * k], -error[2 * k + 1])
                self.cross[k] = delivered * wanted.conjugate() / power
                arrived += abs(delivered) ** 2 / power
            lag, gain = self.peak(frequencies, self.peak(frequencies, 0.0, 0.25, 4 * SEARCH)[0], 0.01, 20)
            unexplained, left = arrived - gain**2, dot(error, error) / power
            if gain > 0 and unexplained < min(0.3 * arrived, 0.7 * left) and (self.engaged or left > ENGAGING_ERROR):
                self.engaged = True
                self.delay = min(max(self.delay + self.rate * lag, -LONGEST_SHIFT), LONGEST_SHIFT)
                self.gain = min(max(self.gain * min(max(gain, 0.6), 1.65) ** self.rate, 0.5), 2.0)
        return Correction(self.delay, self.gain)

    @unchecked
    def peak(self, frequencies: Array, centre: float, spacing: float, reach: int) -> tuple[float, float]:
        """The best lag on a grid, and c there."""
        first, terms, turns = centre - spacing * reach, self.phasors[0], self.phasors[1]
        for k in range(len(terms)):
            terms[k] = self.cross[k] * cmath.rect(1.0, self.per_hertz * frequencies[k] * first)
            turns[k] = cmath.rect(1.0, self.per_hertz * frequencies[k] * spacing)
        best, highest = (first, 0.0), -math.inf
        for index in range(2 * reach + 1):
            lag, match = first + spacing * index, 0.0
            for k in range(len(terms)):
                match += terms[k].real
                terms[k] *= turns[k]
            score = match * (1 - 0.002 * lag * lag)  # of equal peaks, the nearest
            if score > highest:
                best, highest = (lag, match), score
        return best


class TapShifter(Block):
    """The taps, made earlier by ``delay`` samples with a windowed sinc, and divided by ``gain``.

    A filter whose first 20 taps hold over 1 % of its energy has no lead to give up, and passes unchanged.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("delay", "gain")
    shifted: Array = state()

    def setup(self, context: Context) -> None:
        self.shifted = np.zeros(context.length("taps"))

    def output(self, taps: Frame[Vector], delay: Sample, gain: Sample) -> Vector:
        self.shifted[:] = 0.0
        if dot(taps[: LONGEST_SHIFT + SINC_HALF], taps) > 0.01 * dot(taps, taps):
            add_scaled(self.shifted, 1.0, taps)
            return self.shifted
        for shift in range(math.floor(delay) - SINC_HALF + 1, math.floor(delay) + SINC_HALF + 1):
            angle = math.pi * (shift - delay)
            weight = (math.sin(angle) / angle if angle else 1.0) * math.cos(angle / (2 * SINC_HALF)) ** 2 / gain
            count = max(len(taps) - abs(shift), 0)
            add_scaled(self.shifted[max(-shift, 0) :][:count], weight, taps[max(shift, 0) :])
        return self.shifted


class PhaseTrackingFilter(Wiring):
    """Applies frame-rate ``taps`` to x, with the plant's change of delay and gain taken out (the paper's Figure 5).

    ``trained_path`` is the secondary path that the taps were made for, and ``e`` the error that this output leaves.
    ``tones`` goes to the two analyzers. Record ``delay`` and ``gain`` inside it to see what it found.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    trained_path: Array
    tones: int | None = None
    rate: float = 0.2

    def wire(self, g: Scope, x: Signal, taps: Signal, e: Signal) -> Signal:
        g.predicted = FIR(self.trained_path)(VariableFIR()(x, taps))
        g.pre, g.frequencies = PreFourierAnalyzer(self.tones)(g.predicted)
        g.error = ErrorFourierAnalyzer(self.tones)(e, g.frequencies)
        g.delay, g.gain = PhaseTracker(self.rate)(g.pre, g.error, g.frequencies)
        return VariableFIR()(x, TapShifter()(taps, g.delay, g.gain))
