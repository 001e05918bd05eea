"""Finding tones and following them: the duct paper's Fourier analyzers and its self-loading filter."""

from __future__ import annotations

import cmath
import math
from typing import Annotated, NamedTuple

import numpy as np
import scipy

from ...runtime import (
    MAX_TAPS,
    Array,
    Block,
    Complex,
    Context,
    Count,
    Frame,
    NonNegative,
    Real,
    Sample,
    Scope,
    Signal,
    Value,
    Vector,
    Wiring,
    Within,
    add_scaled,
    derived,
    dot,
    element,
    flat,
    rfft_into,
    scratch,
    squared_norm,
    state,
)
from ...runtime.language.background import Handover
from ...runtime.language.state import temporary
from ..signal.frames import FrameBuffer, Hold
from ..signal.parts import TINY

Tones = Annotated[int, Within(1, 256)]
FrameLength = Annotated[int, Within(8, MAX_TAPS)]
FLAT_PEAK = 1e-6  # keeps a parabola through three equal levels from having no vertex
LOCKING_FRAMES = 4
MEMORY_GROWTH = 0.2  # for each frame at first, so that the edge with which a sound starts is soon forgotten


class Spectra(NamedTuple):
    amplitudes: Complex[Vector]
    frequencies: Vector


class Spectrum(Block):
    """The FFT of a Hann-windowed frame, which is a Fourier analyzer at every bin.

    X[k] = (4 / N) Σ hann(n) frame(n) exp(-2πj k n / N), for a frame of N samples.

    ``amplitudes`` is complex: a tone a cos + b sin on a bin gives a - jb there. ``frequencies`` has the bins in Hz.

        g.y, g.bins = b.Spectrum()(g.frame)
    """

    window: Array = derived()
    frequencies: Array = derived()

    def setup(self, context: Context) -> None:
        length = context.length("frame")
        self.window = scipy.signal.get_window("hann", length) * 4 / length
        self.frequencies = np.fft.rfftfreq(length, 1 / context.fs)

    def output(self, frame: Frame[Vector]) -> Spectra:
        return Spectra(np.fft.rfft(self.window * frame), self.frequencies)


class RunningSpectrum(Block):
    """The recent average of the power in each bin of a Spectrum, scaled to a sum of 1.

    power += (|X|² - power) / frames, and then y = power / Σ power.

    frames: About how many frames the average remembers.

        g.y = b.RunningSpectrum()(b.Spectrum()(g.frame).amplitudes)
    """

    frames: Count = 16
    power: Array = state()

    def setup(self, context: Context) -> None:
        self.power = np.zeros(context.length("amplitudes"))

    def output(self, amplitudes: Frame[Complex[Vector]]) -> Vector:
        self.power += (np.abs(amplitudes) ** 2 - self.power) / self.frames
        return self.power / (self.power.sum() + TINY)


class CrossSpectrum(Block):
    """The recent average of X Xᴴ, where X is the FFT of a Hann-windowed frame with a column for each channel.

    It is shaped (channel, channel, bin), and scaled to a mean power of 1.

    frames: About how many frames the average remembers.

        g.y = b.CrossSpectrum()(b.FrameBuffer(64)(g.v))
    """

    frames: Count = 16
    window: Array = derived()
    power: Array = state()
    memory: float = state(1.0)
    spectra: Array = temporary()
    signal: Array = temporary()

    def setup(self, context: Context) -> None:
        context.require(context.shape("frame"), "it takes a frame of samples, not one.")
        length = context.shape("frame")[0]
        channels, bins = context.length("frame") // length, length // 2 + 1
        context.produce((channels, channels, bins), dtype=complex)
        self.window, self.signal = scipy.signal.get_window("hann", length), np.zeros(length)
        self.power, self.spectra = np.zeros((channels, channels, bins), complex), np.zeros((channels, bins), complex)

    def output(self, frame: Frame[Real[Value]]) -> Value:
        channels, total, self.memory = len(self.spectra), 0.0, min(self.memory + MEMORY_GROWTH, self.frames)
        for i in range(channels):
            for n in range(len(self.signal)):
                self.signal[n] = self.window[n] * element(frame, n * channels + i)
            rfft_into(self.spectra[i], self.signal)
        for i in range(channels):
            for j in range(channels):
                self.power[i, j] += (self.spectra[i] * np.conj(self.spectra[j]) - self.power[i, j]) * (1 / self.memory)
            total += self.power[i, i].real.mean() / channels
        return flat(self.power) * (1 / (total + TINY))


class _Peaks(Block):
    tones: int
    lock: int
    levels: Array = state()
    found: Array = state()
    heard: int = state(0)

    def setup(self, context: Context) -> None:
        self.levels, self.found = np.zeros(context.length("frequencies")), np.zeros(self.tones)

    def output(self, amplitudes: Frame[Complex[Vector]], frequencies: Frame[Vector]) -> Vector:
        if 0 < self.lock <= self.heard or squared_norm(amplitudes) < TINY:
            return self.found
        self.heard += 1
        for k in range(len(self.levels)):
            self.levels[k] = (self.levels[k] if self.lock else 0.0) + squared_norm(amplitudes[k]) + TINY
        ceiling = math.inf
        for tone in range(self.tones):
            peak = self.highest_below(ceiling)
            if peak:
                ceiling = self.levels[peak]
                a, b, c = math.log(self.levels[peak - 1]), math.log(ceiling), math.log(self.levels[peak + 1])
                self.found[tone] = frequencies[1] * (peak + 0.5 * (a - c) / min(a - 2 * b + c, -FLAT_PEAK))
        return self.found

    def highest_below(self, ceiling: float) -> int:
        best, levels = 0, self.levels
        for k in range(1, len(levels) - 1):
            is_peak = levels[k - 1] < levels[k] < ceiling and levels[k] >= levels[k + 1]
            if is_peak and (not best or levels[k] > levels[best]):
                best = k
        return best

    def caption(self) -> str:
        return "strongest peaks"


class FrequencyTracker(Wiring):
    """The strongest frequencies of the last frame in Hz, as a vector, refined between bins by a parabola.

    f = (k + (a - c) / (2 (a - 2 b + c))) fs / length, where a, b and c are the log powers of the bins k - 1, k and k +
    1 at a peak.

    tones: How many frequencies it gives.
    length: The samples in a frame.
    lock: If above 0, it averages this many frames of sound at the start, and then stays.

        g.y = b.FrequencyTracker(tones=2)(g.x)
    """

    tones: Tones = 1
    length: FrameLength = 256
    lock: Annotated[int, Within(0)] = 0

    def wire(self, g: Scope, x: Signal) -> Signal:
        return _Peaks(self.tones, self.lock)(*Spectrum()(FrameBuffer(self.length)(x)))


class Oscillator(Block):
    """The pair [cos φ, sin φ] for each frequency on its input, in Hz. When one changes, its phase φ does not jump.

    g.y = b.Oscillator()(120.0)
    """

    per_hertz: float = derived()
    phasors: Array = state()
    tuned_to: Array = scratch()
    turns: Array = scratch()
    waves: Array = scratch()

    def setup(self, context: Context) -> None:
        self.per_hertz, tones = 2 * math.pi / context.fs, context.length("frequency")
        self.tuned_to, self.waves = np.zeros(tones), np.zeros(2 * tones)
        self.turns, self.phasors = np.ones((2, tones), complex)

    def output(self, frequency: Real[Value]) -> Vector:
        for k in range(len(self.phasors)):
            if element(frequency, k) != self.tuned_to[k]:
                self.tuned_to[k] = element(frequency, k)
                self.turns[k] = cmath.rect(1.0, self.per_hertz * self.tuned_to[k])
            phasor = self.phasors[k]
            self.waves[2 * k], self.waves[2 * k + 1] = phasor.real, phasor.imag
            self.phasors[k] = phasor * self.turns[k] * (1.5 - 0.5 * squared_norm(phasor))  # holds its length at 1
        return self.waves


class Analysed(NamedTuple):
    tone: Sample
    amplitudes: Vector


class FourierAnalyzer(Block):
    """Fits the waves of an Oscillator to v: tone = c·waves, and then c += step (v - tone) waves.

    step: The step size. Times the number of tones, it must be below 2.

        g.y, g.weights = b.FourierAnalyzer()(b.Oscillator()(120.0), g.x)

    Source: the duct paper, eq. 21 to 28.
    """

    step: NonNegative = 0.02
    amplitudes: Array = state()

    def setup(self, context: Context) -> None:
        self.amplitudes = np.zeros(context.length("waves"))
        context.require(self.step * len(self.amplitudes) < 4, "the step times the number of tones must be below 2.")

    def output(self, waves: Vector) -> Analysed:
        return Analysed(dot(self.amplitudes, waves), self.amplitudes)

    def update(self, waves: Vector, v: Sample) -> None:
        add_scaled(self.amplitudes, self.step * (v - dot(self.amplitudes, waves)), waves)


class _FrameAnalyzer(Wiring):
    """
    tones: How many of the strongest tones it follows. The paper has 1. The default is every bin of the frame's FFT.
    length: The samples in a frame.
    step: The step size of the analyzer that follows tones.
    """

    tones: Tones | None = None
    length: FrameLength = 256
    step: NonNegative = 0.02


class ErrorFourierAnalyzer(_FrameAnalyzer):
    """Once a frame, the complex amplitudes of e at the frequencies that a matching PreFourierAnalyzer gives.

        g.y = b.ErrorFourierAnalyzer()(g.e, b.PreFourierAnalyzer()(g.x).frequencies)

    Source: the duct paper, eq. 25 to 28.
    """

    def wire(self, g: Scope, e: Signal, frequencies: Signal) -> Signal:
        if self.tones is None:
            return Spectrum()(FrameBuffer(self.length)(e)).amplitudes
        g.tone, g.amplitudes = FourierAnalyzer(self.step)(Oscillator()(frequencies), e)
        g.held = Hold(self.length)(g.amplitudes)
        return g.held[::2] - 1j * g.held[1::2]


class PreFourierAnalyzer(_FrameAnalyzer):
    """Once a frame, the complex amplitudes of x, and their frequencies in Hz.

        g.y, g.bins = b.PreFourierAnalyzer()(g.x)

    Source: the duct paper, eq. 21 to 24.
    """

    def wire(self, g: Scope, x: Signal) -> Spectra:
        if self.tones is None:
            return Spectrum()(FrameBuffer(self.length)(x))
        g.frequencies = FrequencyTracker(self.tones, self.length)(x)
        return Spectra(ErrorFourierAnalyzer(self.tones, self.length, self.step)(x, g.frequencies), g.frequencies)


class SelfLoadingFilter(Wiring):
    """The strongest tone of x, which ASL-FxLMS adds to x. The tone's frequency is fixed from the first sound.

    step: The step size of its FourierAnalyzer.

        g.y = g.x + b.SelfLoadingFilter()(g.x)

    Source: the duct paper, eq. 48 to 51.
    """

    step: NonNegative = 0.05

    def wire(self, g: Scope, x: Signal) -> Signal:
        g.frequency = FrequencyTracker(lock=LOCKING_FRAMES)(x)
        return FourierAnalyzer(self.step)(Oscillator()(Handover()(g.frequency)), x).tone
