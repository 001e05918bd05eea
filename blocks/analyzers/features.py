"""Describing a window of noise by a few numbers, for a classifier."""

from __future__ import annotations

import math

import numpy as np

from ...runtime import (
    Array,
    Block,
    Complex,
    Context,
    Count,
    Frame,
    Matrix,
    NonNegative,
    Real,
    Scope,
    Signal,
    Value,
    Vector,
    Wiring,
    derived,
    flat,
    require,
    scratch,
    squared_norm,
    unchecked,
)
from ..signal.parts import TINY
from ..signal.vectors import Stack
from .fourier import Spectrum
from .vmd import VMD, ModeCount

FEATURE_SETS = ("entropy", "modes", "bands")
LEAST_SHARE = 1e-9  # of the energy, so that silence has a logarithm


def random_windows(clip: Array, count: int, length: int = 512, seed: int = 0) -> Array:
    """The paper's random-step slip: ``count`` windows, a row each, that advance through a clip by random steps."""
    require(len(clip) >= length, f"a clip of {len(clip)} samples is shorter than one window of {length}.")
    steps = np.cumsum(np.random.default_rng(seed).random(count))
    starts = (steps / steps[-1] * (len(clip) - length)).astype(int)
    return np.asarray(clip, float)[starts[:, None] + np.arange(length)]


class Normalise(Block):
    """Gives a window zero mean and unit deviation. Silence gives zeros.

    y = (frame - mean) / deviation.

    It is for a classifier only, because a window's scale is known only when the window is over.

    min_max: Spread the window over 0 to 1 instead, as the room paper does.

        g.y = b.Normalise()(g.frame)
    """

    min_max: bool = False

    def output(self, frame: Frame[Vector]) -> Vector:
        low, high = frame.min(), frame.max()
        offset, scale = (low, high - low) if self.min_max else (frame.mean(), frame.std())
        return (frame - offset) * (1 / scale if high > low and scale > 0 else 0.0)


class ApproximateEntropy(Block):
    """The approximate entropy, Φ(order) - Φ(order + 1), of each row of ``modes``. For one signal, give it twice.

    Φ(m) = mean(ln C[i]), where C[i] is the share of all runs of m samples that match the run at i.

    A run of samples counts as matching itself.

    order: How many samples make a run.
    tolerance: Two runs match if they differ nowhere by more than this many deviations of ``frame``.

        g.y = b.ApproximateEntropy()(b.VMD()(g.frame).modes, g.frame)

    Source: Pincus, "Approximate entropy as a measure of system complexity".
    """

    order: Count = 2
    tolerance: NonNegative = 0.2
    streaks: Array = scratch()
    short_matches: Array = scratch()
    long_matches: Array = scratch()
    entropies: Array = scratch()

    def setup(self, context: Context) -> None:
        length, total = context.length("frame"), context.length("modes")
        context.require(total % length == 0 and self.order < length, "modes holds whole frames, longer than the order.")
        self.streaks, self.short_matches, self.long_matches = np.zeros((3, length), np.int64)
        self.entropies = np.zeros(total // length)
        context.produce(len(self.entropies))

    def output(self, modes: Frame[Real[Value]], frame: Frame[Vector]) -> Vector:
        radius, runs = self.tolerance * frame.std(), len(frame) - self.order + 1
        for k in range(len(self.entropies)):
            self.count_matches(flat(modes)[k * len(frame) : (k + 1) * len(frame)], radius)
            short, long = self.short_matches[:runs], self.long_matches[: runs - 1]
            self.entropies[k] = _mean_log_share(short) - _mean_log_share(long)
        return self.entropies

    @unchecked
    def count_matches(self, x: Array, radius: float) -> None:
        """From the end back. ``streaks[lag]`` is for how many samples from i on x stays near x that far ahead."""
        streaks, order = self.streaks, self.order
        for i in range(len(x) - 1, -1, -1):
            here, later, short, long = x[i], x[i + 1 :], self.short_matches[i + 1 :], self.long_matches[i + 1 :]
            streaks[len(later)], shorts, longs = 0, 1, 1
            for lag in range(len(later)):
                streak = streaks[lag] + 1 if abs(here - later[lag]) <= radius else 0
                streaks[lag] = streak
                short[lag] += streak >= order
                long[lag] += streak > order
                shorts += streak >= order
                longs += streak > order
            self.short_matches[i], self.long_matches[i] = shorts, longs


def _mean_log_share(matches: Array) -> float:
    total = 0.0
    for count in matches:
        total += math.log(count / len(matches))
    return total / len(matches)


class ModeEnergies(Block):
    """For each mode of a VMD, the log of its centre frequency; and then for each, the log of its share of the energy.

    g.y = b.ModeEnergies()(*b.VMD()(g.frame))
    """

    features: Array = scratch()

    def setup(self, context: Context) -> None:
        context.expect("frequencies", context.shape("modes")[0])
        self.features = np.zeros(2 * context.length("frequencies"))

    def output(self, modes: Frame[Matrix], frequencies: Frame[Vector]) -> Vector:
        total = squared_norm(modes) + TINY
        for k in range(len(modes)):
            self.features[k] = math.log(abs(frequencies[k]) + 1.0)
            self.features[len(modes) + k] = math.log(squared_norm(modes[k]) / total + LEAST_SHARE)
        return self.features


class BandEnergies(Block):
    """The log of the share of a Spectrum's energy in each of several bands, which are evenly spaced in log frequency.

    y[band] = ln(Σ |X[k]|² over the band / Σ |X[k]|² over all bins).

    bands: The number of bands. Those that would be narrower than a bin are left out.

        g.y = b.BandEnergies()(b.Spectrum()(g.frame).amplitudes)
    """

    bands: Count = 20
    edges: Array = derived()
    features: Array = scratch()

    def setup(self, context: Context) -> None:
        self.edges = np.unique(np.geomspace(1, context.length("amplitudes"), self.bands + 1).round().astype(int))
        self.features = np.zeros(len(self.edges) - 1)

    def output(self, amplitudes: Frame[Complex[Vector]]) -> Vector:
        total = squared_norm(amplitudes) + TINY
        for k in range(len(self.features)):
            band = amplitudes[self.edges[k] : self.edges[k + 1]]
            self.features[k] = math.log(squared_norm(band) / total + LEAST_SHARE)
        return self.features


class NoiseFeatures(Wiring):
    """The features of a window, for a classifier.

    kind: "entropy" is the room paper's: the approximate entropy of each VMD mode. "modes" adds each mode's centre
        frequency and energy. "bands" is band energies, with no VMD.
    modes: The number of VMD modes.
    min_max: Goes to its Normalise block.

        g.y = b.NoiseFeatures("bands")(g.frame)

    Source: the room paper, section 2.2.
    """

    kind: str = "entropy"
    modes: ModeCount = 6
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
