"""Finding tones and following them: the duct paper's Fourier analyzers and its self-loading filter."""

from __future__ import annotations

import cmath
import math
from typing import NamedTuple

import numpy as np
import scipy

from ...runtime import (
    Array,
    Block,
    Context,
    Frame,
    Sample,
    Scope,
    Signal,
    Value,
    Vector,
    Wiring,
    add_scaled,
    derived,
    dot,
    require,
    rfft_into,
    state,
)
from ..signal.frames import FrameBuffer, Hold
from ..signal.parts import TINY


class Spectra(NamedTuple):
    amplitudes: Vector
    frequencies: Vector


class Spectrum(Block):
    """The FFT of a Hann-windowed frame: a Fourier analyzer at every bin.

    ``amplitudes`` holds a and b for each bin in turn, for a cos + b sin, and ``frequencies`` the bins in Hz.
    """

    window: Array = derived()
    frequencies: Array = derived()
    signal: Array = state()
    spectrum: Array = state()
    amplitudes: Array = state()

    def setup(self, context: Context) -> None:
        length = context.length("frame")
        self.window = scipy.signal.get_window("hann", length) * 4 / length
        self.frequencies = np.fft.rfftfreq(length, 1 / context.fs)
        self.signal, self.spectrum = np.zeros(length), np.zeros(length // 2 + 1, complex)
        self.amplitudes = np.zeros(2 * len(self.spectrum))

    def output(self, frame: Frame[Vector]) -> Spectra:
        for n in range(len(frame)):
            self.signal[n] = self.window[n] * frame[n]
        rfft_into(self.spectrum, self.signal)
        for k in range(len(self.spectrum)):
            self.amplitudes[2 * k], self.amplitudes[2 * k + 1] = self.spectrum[k].real, -self.spectrum[k].imag
        return Spectra(self.amplitudes, self.frequencies)


class RunningSpectrum(Block):
    """The power in each bin of a Spectrum, averaged over about ``frames`` frames, and scaled to a sum of 1."""

    frames: int = 16
    power: Array = state()
    shares: Array = state()

    def setup(self, context: Context) -> None:
        self.power, self.shares = np.zeros((2, context.length("amplitudes") // 2))

    def output(self, amplitudes: Frame[Vector]) -> Vector:
        total = TINY
        for k in range(len(self.power)):
            self.power[k] += (amplitudes[2 * k] ** 2 + amplitudes[2 * k + 1] ** 2 - self.power[k]) / self.frames
            total += self.power[k]
        for k in range(len(self.power)):
            self.shares[k] = self.power[k] / total
        return self.shares


class _Peaks(Block):
    tones: int
    lock: int
    levels: Array = state()
    found: Array = state()
    heard: int = state(0)

    def setup(self, context: Context) -> None:
        self.levels, self.found = np.zeros(context.length("frequencies")), np.zeros(self.tones)

    def output(self, amplitudes: Frame[Vector], frequencies: Frame[Vector]) -> Vector:
        if dot(amplitudes, amplitudes) < TINY or 0 < self.lock <= self.heard:
            return self.found
        self.heard += 1
        for k in range(len(self.levels)):
            kept = self.levels[k] if self.lock else 0.0
            self.levels[k] = kept + amplitudes[2 * k] ** 2 + amplitudes[2 * k + 1] ** 2 + TINY
        ceiling = math.inf
        for tone in range(self.tones):
            peak = self.highest_below(ceiling)
            if peak:
                ceiling = self.levels[peak]
                a, b, c = math.log(self.levels[peak - 1]), math.log(ceiling), math.log(self.levels[peak + 1])
                self.found[tone] = frequencies[1] * (peak + 0.5 * (a - c) / (a - 2 * b + c - 1e-12))
        return self.found

    def highest_below(self, ceiling: float) -> int:
        best = 0
        for k in range(1, len(self.levels) - 1):
            level = self.levels[k]
            if (
                self.levels[k - 1] < level < ceiling
                and level >= self.levels[k + 1]
                and (not best or level > self.levels[best])
            ):
                best = k
        return best

    def caption(self) -> str:
        return "strongest peaks"


class FrequencyTracker(Wiring):
    """The ``tones`` strongest frequencies of the last frame in Hz, as a vector, refined between bins by a parabola.

    With ``lock``, it averages that many frames of sound at the start, and then stays.
    """

    tones: int = 1
    length: int = 256
    lock: int = 0

    def check(self) -> None:
        require(self.tones >= 1 and self.length >= 8, "a tracker needs at least one tone and 8 samples.")

    def wire(self, g: Scope, x: Signal) -> Signal:
        return _Peaks(self.tones, self.lock)(*Spectrum()(FrameBuffer(self.length)(x)))


class Oscillator(Block):
    """[cos φ, sin φ] for each frequency on its input, in Hz. The phase φ runs on without a jump when one changes."""

    per_hertz: float = derived()
    frequencies: Array = state()
    tuned_to: Array = state()
    turns: Array = state()
    phasors: Array = state()
    waves: Array = state()

    def setup(self, context: Context) -> None:
        self.per_hertz, tones = 2 * math.pi / context.fs, context.length("frequency")
        self.frequencies, self.tuned_to = np.zeros((2, tones))
        self.turns, self.phasors = np.ones((2, tones), complex)
        self.waves = np.zeros(2 * tones)

    def output(self, frequency: Value) -> Vector:
        self.frequencies[:] = frequency
        for k in range(len(self.phasors)):
            if self.frequencies[k] != self.tuned_to[k]:
                self.tuned_to[k] = self.frequencies[k]
                self.turns[k] = cmath.rect(1.0, self.per_hertz * self.frequencies[k])
            cos, sin = self.phasors[k].real, self.phasors[k].imag
            self.waves[2 * k], self.waves[2 * k + 1] = cos, sin
            self.phasors[k] *= self.turns[k] * (1.5 - 0.5 * (cos * cos + sin * sin))  # holds its length at 1
        return self.waves


class Analysed(NamedTuple):
    tone: Sample
    amplitudes: Vector


class FourierAnalyzer(Block):
    """Eq. 21 to 28: tone = c·waves;  c += step (v - tone) waves. ``waves`` comes from an Oscillator."""

    step: float = 0.02
    amplitudes: Array = state()

    def setup(self, context: Context) -> None:
        self.amplitudes = np.zeros(context.length("waves"))
        context.require(
            0 <= self.step * len(self.amplitudes) < 4, "the step times the number of tones must be below 2."
        )

    def output(self, waves: Vector) -> Analysed:
        return Analysed(dot(self.amplitudes, waves), self.amplitudes)

    def update(self, waves: Vector, v: Sample) -> None:
        add_scaled(self.amplitudes, self.step * (v - dot(self.amplitudes, waves)), waves)


class ErrorFourierAnalyzer(Wiring):
    """Eq. 25 to 28: once a frame, the amplitudes of e at the frequencies of a matching PreFourierAnalyzer."""

    tones: int | None = None
    length: int = 256
    step: float = 0.02

    def wire(self, g: Scope, e: Signal, frequencies: Signal) -> Signal:
        if self.tones is None:
            return Spectrum()(FrameBuffer(self.length)(e)).amplitudes
        g.tone, g.amplitudes = FourierAnalyzer(self.step)(Oscillator()(frequencies), e)
        return Hold(self.length)(g.amplitudes)


class PreFourierAnalyzer(Wiring):
    """Eq. 21 to 24: once a frame, the amplitudes of x and their frequencies.

    ``tones=1`` follows the strongest tone, as the paper does, and a larger number that many. By default it takes every
    bin of the frame's FFT.
    """

    tones: int | None = None
    length: int = 256
    step: float = 0.02

    def wire(self, g: Scope, x: Signal) -> Spectra:
        if self.tones is None:
            return Spectrum()(FrameBuffer(self.length)(x))
        g.frequencies = FrequencyTracker(self.tones, self.length)(x)
        return Spectra(ErrorFourierAnalyzer(self.tones, self.length, self.step)(x, g.frequencies), g.frequencies)


class SelfLoadingFilter(Wiring):
    """Eq. 48 to 51: the strongest tone of x, to be added to x. Its frequency is fixed from the first sound."""

    step: float = 0.05

    def wire(self, g: Scope, x: Signal) -> Signal:
        g.frequency = FrequencyTracker(lock=4)(x)
        return FourierAnalyzer(self.step)(Oscillator()(g.frequency), x).tone
