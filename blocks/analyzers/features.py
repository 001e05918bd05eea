"""Describing a window of noise by a few numbers, for a classifier."""

from __future__ import annotations

import math

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Frame,
    Scope,
    Signal,
    Vector,
    Wiring,
    derived,
    dot,
    require,
    state,
    unchecked,
)
from ..signal.parts import TINY
from ..signal.vectors import Stack
from .fourier import Spectrum
from .vmd import VMD

FEATURE_SETS = ("entropy", "modes", "bands")


def random_windows(clip: Array, count: int, length: int = 512, seed: int = 0) -> Array:
    """The paper's random-step slip: ``count`` windows, a row each, that advance through a clip by random steps."""
    require(len(clip) >= length, f"a clip of {len(clip)} samples is shorter than one window of {length}.")
    steps = np.cumsum(np.random.default_rng(seed).random(count))
    starts = (steps / steps[-1] * (len(clip) - length)).astype(int)
    return np.asarray(clip, float)[starts[:, None] + np.arange(length)]


class Normalise(Block):
    """A window with zero mean and unit deviation or, with ``min_max``, spread over 0 to 1. Silence gives zeros.

    It is for the classifier only: a window's scale is known only when the window is over.
    """

    min_max: bool = False
    window: Array = state()

    def setup(self, context: Context) -> None:
        self.window = np.zeros(context.length("frame"))

    def output(self, frame: Frame[Vector]) -> Vector:
        low, high = frame.min(), frame.max()
        offset, scale = (low, high - low) if self.min_max else (frame.mean(), frame.std())
        for n in range(len(frame)):
            self.window[n] = (frame[n] - offset) / scale if high > low and scale > 0 else 0.0
        return self.window


class ApproximateEntropy(Block):
    """Pincus's approximate entropy, Φ(order) - Φ(order + 1), of each mode in ``modes``.

    Two runs of samples match if they differ nowhere by more than ``tolerance`` times the deviation of ``frame``. A run
    matches itself. For one signal, give it as both inputs.
    """

    order: int = 2
    tolerance: float = 0.2
    streaks: Array = state()
    matches: Array = state()
    entropies: Array = state()

    def setup(self, context: Context) -> None:
        length, total = context.length("frame"), context.length("modes")
        context.require(
            total % length == 0 and 1 <= self.order < length, "modes holds whole frames, longer than the order."
        )
        self.streaks, self.matches = np.zeros(length, np.int64), np.zeros((2, length), np.int64)
        self.entropies = np.zeros(total // length)
        context.produce(len(self.entropies))

    def output(self, modes: Frame[Vector], frame: Frame[Vector]) -> Vector:
        radius = self.tolerance * frame.std()
        for k in range(len(self.entropies)):
            self.count_matches(modes[k * len(frame) : (k + 1) * len(frame)], radius)
            runs, entropy = len(frame) - self.order + 1, 0.0
            for i in range(runs):
                entropy += math.log(self.matches[0, i] / runs) / runs
            for i in range(runs - 1):
                entropy -= math.log(self.matches[1, i] / (runs - 1)) / (runs - 1)
            self.entropies[k] = entropy
        return self.entropies

    @unchecked
    def count_matches(self, x: Array, radius: float) -> None:
        """From the end back. ``streaks[lag]`` is for how many samples from i on x stays near x that far ahead."""
        streaks, order = self.streaks, self.order
        for i in range(len(x) - 1, -1, -1):
            here, later, short, long = x[i], x[i + 1 :], self.matches[0, i + 1 :], self.matches[1, i + 1 :]
            streaks[len(later)], shorts, longs = 0, 1, 1
            for lag in range(len(later)):
                streak = streaks[lag] + 1 if abs(here - later[lag]) <= radius else 0
                streaks[lag] = streak
                short[lag] += streak >= order
                long[lag] += streak > order
                shorts += streak >= order
                longs += streak > order
            self.matches[0, i], self.matches[1, i] = shorts, longs


class ModeEnergies(Block):
    """For each mode, the log of its centre frequency, and then for each the log of its share of the energy."""

    features: Array = state()

    def setup(self, context: Context) -> None:
        self.features = np.zeros(2 * context.length("frequencies"))

    def output(self, modes: Frame[Vector], frequencies: Frame[Vector]) -> Vector:
        count, total = len(frequencies), dot(modes, modes) + TINY
        length = len(modes) // count
        for k in range(count):
            self.features[k] = math.log(frequencies[k] + 1.0)
            self.features[count + k] = math.log(
                dot(modes[k * length : (k + 1) * length], modes[k * length :]) / total + 1e-9
            )
        return self.features


class BandEnergies(Block):
    """The log of the share of a Spectrum's energy in each of about ``bands`` log-spaced bands."""

    bands: int = 20
    edges: Array = derived()
    features: Array = state()

    def setup(self, context: Context) -> None:
        self.edges = 2 * np.unique(
            np.geomspace(1, context.length("amplitudes") // 2, self.bands + 1).round().astype(int)
        )
        self.features = np.zeros(len(self.edges) - 1)

    def output(self, amplitudes: Frame[Vector]) -> Vector:
        total = dot(amplitudes, amplitudes) + TINY
        for k in range(len(self.features)):
            band = amplitudes[self.edges[k] : self.edges[k + 1]]
            self.features[k] = math.log(dot(band, band) / total + 1e-9)
        return self.features


class NoiseFeatures(Wiring):
    """The features of a window. ``kind`` is one of:

    ``entropy``: the paper's, the approximate entropy of each VMD mode.
    ``modes``: those, and each mode's centre frequency and energy.
    ``bands``: energies in log-spaced bands, with no VMD.
    """

    kind: str = "entropy"
    modes: int = 6
    min_max: bool = False

    def check(self) -> None:
        require(self.kind in FEATURE_SETS, f"the features are one of {', '.join(FEATURE_SETS)}, not {self.kind!r}.")

    def wire(self, g: Scope, frame: Signal) -> Signal:
        g.window = Normalise(self.min_max)(frame)
        if self.kind == "bands":
            return BandEnergies()(Spectrum()(g.window).amplitudes)
        g.modes, g.frequencies = VMD(self.modes)(g.window)
        g.entropies = ApproximateEntropy()(g.modes, g.window)
        return g.entropies if self.kind == "entropy" else Stack()(g.entropies, ModeEnergies()(g.modes, g.frequencies))
