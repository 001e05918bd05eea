"""The duct paper's time-delay estimator: it finds a delay and a gain in the plant, and takes them out of the filter."""

from __future__ import annotations

import cmath
import math
from typing import ClassVar, NamedTuple

import numpy as np

from ...runtime import (
    Array,
    Block,
    Complex,
    Context,
    Count,
    Fraction,
    Frame,
    Part,
    Reals,
    Sample,
    Scope,
    Signal,
    Vector,
    Wiring,
    add_scaled,
    derived,
    learned,
    scratch,
    squared_norm,
    state,
    unchecked,
)
from ...runtime.language.background import Handover
from ..signal.filters import FIR, FadingFIR, VariableFIR
from ..signal.parts import TINY
from .fourier import ErrorFourierAnalyzer, PreFourierAnalyzer, Tones

COARSE_LAGS, COARSE_SPACING = 32, 0.25  # either way, so it searches 8 samples in one frame
FINE_LAGS, FINE_SPACING = 20, 0.01
NEARNESS = 0.002  # a peak counts for this much less for each squared sample of lag
LONGEST_SHIFT = 12
LOWEST_GAIN, HIGHEST_GAIN = 0.5, 2.0
LARGEST_GAIN_STEP = 1.65
USUAL_FRAMES = 16
LOUD_FRAME = 1.5  # times the usual power
QUIET_START = 1e-3  # a usual power this far below a frame's was only the silence before the sound
UNEXPLAINED_OF_ARRIVED, UNEXPLAINED_OF_ERROR = 0.3, 0.7
ENGAGING_ERROR = 0.05  # of the noise's power. On a voiced sound, any small error looks like a delay and a gain
SINC_HALF = 8
EARLY_ENERGY = 0.01


class Correction(NamedTuple):
    delay: Sample
    gain: Sample


class _LagGrid(Part):
    """Lags ``spacing`` apart, and ``reach`` either way. Its phasors are kept while its centre and frequencies stay."""

    centre: float = scratch(0.0)
    frequencies: Array = scratch()
    starts: Array = scratch()
    turns: Array = scratch()
    terms: Array = scratch()

    def __init__(self, spacing: float, reach: int, bins: int, fs: float) -> None:
        self.spacing, self.reach, self.per_hertz = spacing, reach, 2 * math.pi / fs
        self.frequencies = np.zeros(bins)
        self.starts, self.turns, self.terms = np.ones((3, bins), complex)

    def peak(self, cross: Array, frequencies: Array, centre: float) -> tuple[float, float]:
        """The best lag, and c there."""
        first = centre - self.spacing * self.reach
        for k in range(len(cross)):
            if centre != self.centre or frequencies[k] != self.frequencies[k]:
                self.frequencies[k], angle = frequencies[k], self.per_hertz * frequencies[k]
                self.starts[k], self.turns[k] = cmath.rect(1.0, angle * first), cmath.rect(1.0, angle * self.spacing)
            self.terms[k] = cross[k] * self.starts[k]
        self.centre, best, highest = centre, (first, 0.0), -math.inf
        for index in range(2 * self.reach + 1):
            lag, match = first + self.spacing * index, _sum_and_turn(self.terms, self.turns)
            if match * (1 - NEARNESS * lag * lag) > highest:
                best, highest = (lag, match), match * (1 - NEARNESS * lag * lag)
        return best


class PhaseTracker(Block):
    """Finds the delay, in samples, and the gain that the plant has gained since its filter was designed.

    ``predicted`` (R) is the spectrum of the anti-noise that the filter was designed to deliver, so R - E is what
    arrived. Each frame, the peak of c(t) = Re Σ (R - E) conj(R) e^(jωt) / Σ |R|² gives what is still uncompensated.
    It skips sudden loud frames, and those whose error a delay and a gain do not explain. It does nothing until one that
    they do explain is within 13 dB of the noise.

    rate: The share of each frame's finding that it takes on.

        g.pre, g.bins = b.PreFourierAnalyzer()(g.x)
        g.y, g.gain = b.PhaseTracker()(g.pre, b.ErrorFourierAnalyzer()(g.e, g.bins), g.bins)

    Source: the duct paper, eq. 29 to 32.
    """

    rate: Fraction = 0.2
    coarse: _LagGrid = derived()
    fine: _LagGrid = derived()
    usual: float = state(0.0)
    engaged: bool = state(False)
    delay: float = learned(0.0)
    gain: float = learned(1.0)

    def setup(self, context: Context) -> None:
        for port in ("predicted", "error"):
            context.expect(port, context.length("frequencies"))
        self.coarse = _LagGrid(COARSE_SPACING, COARSE_LAGS, context.length("frequencies"), context.fs)
        self.fine = _LagGrid(FINE_SPACING, FINE_LAGS, context.length("frequencies"), context.fs)

    def output(
        self, predicted: Frame[Complex[Vector]], error: Frame[Complex[Vector]], frequencies: Frame[Vector]
    ) -> Correction:
        power = squared_norm(predicted)
        is_steady = TINY < power < LOUD_FRAME * self.usual
        if self.usual < QUIET_START * power:
            self.usual = power
        else:
            self.usual += (min(power, 2 * self.usual) - self.usual) / USUAL_FRAMES
        if is_steady:
            delivered = predicted - error
            cross = delivered * np.conj(predicted) * (1 / power)
            lag, gain = self.fine.peak(cross, frequencies, self.coarse.peak(cross, frequencies, 0.0)[0])
            arrived, left = squared_norm(delivered) / power, squared_norm(error) / power
            is_explained = arrived - gain * gain < min(UNEXPLAINED_OF_ARRIVED * arrived, UNEXPLAINED_OF_ERROR * left)
            if gain > 0 and is_explained and (self.engaged or left > ENGAGING_ERROR):
                self.take_on(lag, gain)
        return Correction(self.delay, self.gain)

    def take_on(self, lag: float, gain: float) -> None:
        self.engaged, gain = True, min(max(gain, 1 / LARGEST_GAIN_STEP), LARGEST_GAIN_STEP)
        self.delay = min(max(self.delay + self.rate * lag, -LONGEST_SHIFT), LONGEST_SHIFT)
        self.gain = min(max(self.gain * gain**self.rate, LOWEST_GAIN), HIGHEST_GAIN)


@unchecked
def _sum_and_turn(terms: Array, turns: Array) -> float:
    total = 0.0
    for k in range(len(terms)):
        total += terms[k].real
        terms[k] *= turns[k]
    return total


class TapShifter(Block):
    """Makes a filter's taps earlier by ``delay`` samples, with a windowed sinc, and divides them by ``gain``.

    y[k] = Σ taps[k + m] sinc(m - delay) window(m - delay) / gain, over the 16 whole m nearest to the delay.

    A filter whose first 20 taps hold over 1 % of its energy has no lead to give up, and passes unchanged.

        g.y = b.TapShifter()(g.frame, 2.3, 0.7)
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("delay", "gain")
    shifted: Array = scratch()

    def setup(self, context: Context) -> None:
        self.shifted = np.zeros(context.length("taps"))
        context.produce(len(self.shifted))

    def output(self, taps: Frame[Vector], delay: Sample, gain: Sample) -> Vector:
        if squared_norm(taps[: LONGEST_SHIFT + SINC_HALF]) > EARLY_ENERGY * squared_norm(taps):
            self.shifted[:] = taps
            return self.shifted
        self.shifted[:] = 0.0
        for shift in range(math.floor(delay) - SINC_HALF + 1, math.floor(delay) + SINC_HALF + 1):
            angle = math.pi * (shift - delay)
            weight = (math.sin(angle) / angle if angle else 1.0) * math.cos(angle / (2 * SINC_HALF)) ** 2 / gain
            count = max(len(taps) - abs(shift), 0)
            add_scaled(self.shifted[max(-shift, 0) :][:count], weight, taps[max(shift, 0) :])
        return self.shifted


class PhaseTrackingFilter(Wiring):
    """Applies frame-rate ``taps`` to x, with the plant's change of delay and gain taken out.

    y(n) = (taps * x)(n + delay) / gain, made causal by shifting the taps.

    ``e`` is the error that this output leaves. Record ``delay`` and ``gain`` inside it to see what it found.
    It works in the background, so each frame's taps count from the next frame.

    trained_path: The secondary path that the taps were made for.
    tones: Goes to its two analyzers.
    rate: Goes to its PhaseTracker.
    hop: The samples in a frame of ``taps``. Each frame's taps fade in over it, so that they make no click.

        g.y = b.PhaseTrackingFilter(model)(g.x, g.frame, g.e)

    Source: the duct paper, Figure 5.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    trained_path: Reals
    tones: Tones | None = None
    rate: Fraction = 0.2
    hop: Count = 256

    def wire(self, g: Scope, x: Signal, taps: Signal, e: Signal) -> Signal:
        g.predicted = FIR(self.trained_path)(VariableFIR()(x, Handover()(taps)))
        g.pre, g.frequencies = PreFourierAnalyzer(self.tones)(g.predicted)
        g.error = ErrorFourierAnalyzer(self.tones)(e, g.frequencies)
        g.delay, g.gain = PhaseTracker(self.rate)(g.pre, g.error, g.frequencies)
        return FadingFIR(self.hop)(x, Handover()(TapShifter()(taps, g.delay, g.gain)))
