"""Generated noise. Any sample can be made from the seed and its index alone, so runs resume exactly."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import scipy

from ...runtime import (
    MAX_SECONDS,
    Array,
    Block,
    Context,
    Count,
    Finite,
    NonNegative,
    Positive,
    Scope,
    Signal,
    Source,
    Value,
    Wiring,
    Within,
    derived,
    finite_array,
    like,
    require,
    scratch,
    state,
)

PAGE = 4096
WORD = 0xFFFFFFFF


@functools.lru_cache(maxsize=32)  # a chunk seldom ends where a page does
def _page(seed: int, page: int) -> Array:
    return np.random.default_rng([seed, page]).standard_normal(PAGE)


def _paged(make: Callable[[int], Array], start: int, count: int) -> Array:
    """Samples out of whole pages, so that neither they nor their rounding depend on the chunking."""
    pages = range(start // PAGE, (start + count - 1) // PAGE + 1)
    return np.concatenate([np.zeros(0), *map(make, pages)])[start % PAGE :][:count]


def white_samples(seed: int, start: int, count: int) -> Array:
    return _paged(functools.partial(_page, seed), start, count)


class WhiteNoise(Source):
    """Gaussian white noise: x(n) = level w(n), where w has unit variance.

    It is seeded by the run's seed and this block's name.

    level: Its RMS, with a full scale of 1.
    channels: Makes it a vector of this many independent noises.

        g.y = b.WhiteNoise(0.1)
    """

    level: Finite = 1.0
    channels: Count | None = None
    seed: int = derived()

    def setup(self, context: Context) -> None:
        self.seed = context.seed
        context.produce(self.channels)

    def read(self, start: int, count: int) -> Array:
        width = self.channels or 1
        noise = self.level * white_samples(self.seed, start * width, count * width)
        return noise.reshape(count, width) if self.channels else noise


class AlphaStable(Source):
    """White noise with impulses. It is symmetric, and its characteristic function is exp(-|scale t|^alpha).

    alpha: The lower it is, the wilder the impulses. 2 gives Gaussian noise, and 1 Cauchy noise.
    scale: Its size, with a full scale of 1. Below an alpha of 2 it has no RMS.

        g.y = b.AlphaStable(1.6, scale=0.02)

    Source: Chambers, Mallows and Stuck, "A method for simulating stable random variables".
    """

    alpha: Annotated[float, Within(0.1, 2)] = 1.6
    scale: Positive = 0.02
    seed: int = derived()

    def setup(self, context: Context) -> None:
        self.seed = context.seed
        context.produce(None)

    def read(self, start: int, count: int) -> Array:
        one, other = white_samples(self.seed, 2 * start, 2 * count).reshape(count, 2).T
        angle, waiting, alpha = np.pi * (scipy.special.ndtr(one) - 0.5), -scipy.special.log_ndtr(other), self.alpha
        spread = (np.cos((1 - alpha) * angle) / waiting) ** (1 / alpha - 1)
        return self.scale * np.sin(alpha * angle) / np.cos(angle) ** (1 / alpha) * spread


class PseudoNoise(Block):
    """Uniform white noise: x(n) = level √12 (word(n) / (2³² - 1) - 1/2).

    The words come from a 32-bit xorshift generator, so that exported code makes the very same samples.

    level: Its RMS, with a full scale of 1.
    channels: Makes it a vector of this many independent noises.

        g.y = b.PseudoNoise(0.1)

    Source: Marsaglia, "Xorshift RNGs".
    """

    level: Finite = 1.0
    channels: Count | None = None
    example: Any = derived()
    word: int = state()
    y: Array = scratch()

    def setup(self, context: Context) -> None:
        self.word = context.seed % WORD + 1  # a word of 0 would stay 0
        self.y, self.example = np.zeros(self.channels or 1), np.zeros(self.channels or ())[()]
        context.produce(self.channels)

    def output(self) -> Value:
        for k in range(len(self.y)):
            word = self.word ^ (self.word << 13) & WORD
            word ^= word >> 17
            self.word = word ^ (word << 5) & WORD
            self.y[k] = self.level * math.sqrt(12.0) * (self.word / WORD - 0.5)
        return like(self.y, self.example)


class PinkNoise(Source):
    """Gaussian noise whose power density is in proportion to 1 / max(f, corner).

    level: Its RMS, with a full scale of 1.
    corner: The frequency in Hz below which its power is flat.

        g.y = b.PinkNoise(0.1)
    """

    level: Finite = 1.0
    corner: Positive = 20.0
    seed: int = derived()
    shape: Array = derived()

    def setup(self, context: Context) -> None:
        self.seed = context.seed
        gains = np.maximum(np.fft.rfftfreq(PAGE, 1 / context.fs), self.corner) ** -0.5
        shape = np.fft.fftshift(np.fft.irfft(gains)) * scipy.signal.get_window("hann", PAGE)
        self.shape = self.level * shape / np.linalg.norm(shape)

    def read(self, start: int, count: int) -> Array:
        def shaped(page: int) -> Array:
            return scipy.signal.fftconvolve(white_samples(self.seed, page * PAGE, 2 * PAGE - 1), self.shape, "valid")

        return _paged(shaped, start, count)


class Tone(Source):
    """A sine wave: x(n) = amplitude sin(2π frequency n / fs + phase).

    frequency: In Hz, below half the sample rate.
    amplitude: Its peak, with a full scale of 1.
    phase: In radians.

        g.y = b.Tone(120)
    """

    frequency: NonNegative
    amplitude: Finite = 1.0
    phase: Finite = 0.0
    advance: float = derived()

    def setup(self, context: Context) -> None:
        context.require(self.frequency < context.fs / 2, f"the frequency must be below {context.fs / 2:g} Hz.")
        self.advance = 2 * np.pi * self.frequency / context.fs

    def read(self, start: int, count: int) -> Array:
        return self.amplitude * np.sin(self.advance * np.arange(start, start + count) + self.phase)

    def caption(self) -> str:
        return f"Tone {self.frequency:g} Hz"


class Harmonics(Source):
    """The partials of a fundamental that may wander: x is in proportion to Σ k^-rolloff sin(k θ + φ[k]).

    θ is the fundamental's phase, and each φ is seeded. Partials that would pass half the sample rate are left out.

    fundamental: In Hz. At time t it is fundamental (1 + drift sin(2π drift_rate t)).
    partials: How many there are.
    missing: The numbers of those to leave out.
    level: The RMS of their sum, with a full scale of 1.
    rolloff: How fast their amplitudes fall: 1 is 6 dB an octave.
    drift: How far the fundamental wanders, as a share of itself.
    drift_rate: How often it wanders, in Hz.

        g.y = b.Harmonics(97.3, level=0.1)
    """

    fundamental: Positive
    partials: Annotated[int, Within(1, 4096)] = 8
    missing: tuple[int, ...] = ()
    level: Finite = 1.0
    rolloff: Annotated[float, Within(-10, 10)] = 1.0
    drift: Finite = 0.0
    drift_rate: Positive = 0.2
    fs: float = derived()
    orders: Array = derived()
    phases: Array = derived()

    def check(self) -> None:
        require(finite_array(self.missing, "missing").ndim == 1, "missing is a list of the partials' numbers.")

    def setup(self, context: Context) -> None:
        self.fs = context.fs
        highest = int(min(self.partials, np.ceil(self.fs / 2 / (self.fundamental * (1 + abs(self.drift)))) - 1))
        self.orders = np.array([k for k in range(1, highest + 1) if k not in self.missing], float)
        context.require(len(self.orders), f"none of its partials lies below {self.fs / 2:g} Hz.")
        self.phases = np.random.default_rng(context.seed).uniform(0, 2 * np.pi, len(self.orders))

    def read(self, start: int, count: int) -> Array:
        times, wobble = np.arange(start, start + count) / self.fs, 2 * np.pi * self.drift_rate
        angle = 2 * np.pi * self.fundamental * (times + self.drift * (1 - np.cos(wobble * times)) / wobble)
        amplitudes = self.orders**-self.rolloff
        amplitudes *= self.level * np.sqrt(2) / np.linalg.norm(amplitudes)
        return (np.sin(np.outer(angle, self.orders) + self.phases) * amplitudes).sum(axis=1)


class Burst(Block):
    """Lets a signal of any shape through for a while: y = x for start ≤ t < stop, and otherwise 0.

    start: When it opens, in seconds.
    stop: When it shuts, in seconds.

        g.y = b.Burst(8.6, 10.5)(b.WhiteNoise(0.3))
    """

    start: Finite
    stop: float = math.inf
    first: int = derived()
    end: int = derived()
    last_edge: int = derived()
    now: int = state(0)

    def check(self) -> None:
        require(self.start <= self.stop, "a burst must start before it stops.")

    def setup(self, context: Context) -> None:
        self.first, end = (math.ceil(min(max(time, 0), MAX_SECONDS) * context.fs) for time in (self.start, self.stop))
        self.last_edge = self.first if self.stop > MAX_SECONDS else end
        self.end = self.last_edge + (self.stop > MAX_SECONDS)

    def output(self, x: Value) -> Value:
        gain = 1.0 if self.first <= self.now < self.end else 0.0
        self.now = min(self.now + 1, self.last_edge)  # so that no counter overflows
        return gain * x

    def caption(self) -> str:
        return f"Burst {self.start:g}-{self.stop:g} s" if self.stop < math.inf else f"on from {self.start:g} s"


class Whistle(Wiring):
    """Interference: x = whistle + hiss, a warbling tone and Gaussian noise of equal power.

    At time t, the tone is at frequency (1 + 0.05 sin(2π 3 t)).

    level: The RMS of the two together, with a full scale of 1.
    frequency: The whistle's mean, in Hz.

        g.y = b.Whistle(0.3)

    Source: "A New Hybrid Adaptive Self-Loading Filter and GRU-Net for Active Noise Control in a Right-Angle Bending
    Pipe of an Air Conditioner".
    """

    level: Finite = 1.0
    frequency: Positive = 1100.0

    def wire(self, g: Scope) -> Signal:
        g.whistle = Harmonics(self.frequency, partials=1, level=self.level / 2**0.5, drift=0.05, drift_rate=3.0)
        g.hiss = WhiteNoise(self.level / 2**0.5)
        return g.whistle + g.hiss


class AirConditioner(Wiring):
    """An air conditioner: x = fan + hum + flow.

    The fan has 11 drifting partials, the motor hums at 120 Hz, and the flow is pink noise.

    level: About its RMS, with a full scale of 1.
    fundamental: The fan's, in Hz.

        g.y = b.AirConditioner()
    """

    level: Finite = 0.1
    fundamental: Positive = 97.3

    def wire(self, g: Scope) -> Signal:
        g.fan = Harmonics(self.fundamental, 14, (4, 7, 11), 0.8 * self.level, rolloff=0.7, drift=0.02)
        g.hum = Tone(120.0, 0.4 * self.level)
        g.flow = PinkNoise(0.5 * self.level, corner=80.0)
        return g.fan + g.hum + g.flow
