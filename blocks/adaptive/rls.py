"""Recursive least squares, plain and with a correntropy kernel."""

from __future__ import annotations

import math
from typing import Annotated, ClassVar

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    NonNegative,
    Positive,
    Real,
    Reals,
    Sample,
    Scope,
    Signal,
    Value,
    Within,
    add_scaled,
    derived,
    dot,
    learned,
    scratch,
    squared_norm,
    state,
    unchecked,
)
from ..design.responses import energy_of
from ..signal.parts import TINY, Average, DelayLine, Peak
from .learner import Learner

MOST_TAPS = 4096  # the cost and the memory grow as the square
ERROR_SECONDS = 0.25
LEVEL_SAMPLES, LEVEL_PEAK_SECONDS = 32, 2.0
ROUNDING = 1e-6
Taps = Annotated[int, Within(1, MOST_TAPS)]
Forgetting = Annotated[float, Within(0, 1, above=True)]
Width = Annotated[float, Within(0, math.inf, above=True)]


class RLSFilter(Block):
    """Recursive least squares: y = w·x. Then, with u the taps of xf and err = target - w·u,

    k = ψ P u / (forgetting + ψ uᵀP u),  w += k err,  P = (P - k uᵀP) / forgetting,

    where ψ = exp(-err² / 2 (width rms)²) / level², and rms follows the error. Forgetting pauses while P's trace is
    above its first value, so that P cannot blow up in bands where there is no sound.

    taps: The length of the filter, in samples.
    forgetting: How much of the past is kept each sample.
    regularisation: P starts as the identity divided by this.
    width: An error this many times its RMS counts for less. The default counts all alike.

        g.y = b.RLSFilter(16)(g.x, g.x, g.e, 1.0)

    Source: Haykin, "Adaptive Filter Theory".
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("xf", "target", "level")
    taps: Taps
    forgetting: Forgetting = 1.0
    regularisation: Positive = 0.01
    width: Width = math.inf
    reference: DelayLine = derived()
    filtered: DelayLine = derived()
    error_power: Average = derived()
    w: Array = learned()
    inverse: Array = state()
    gain: Array = scratch()
    last_gain: Array = state()
    last_scale: float = state(0.0)
    growth: float = state(1.0)

    def setup(self, context: Context) -> None:
        self.reference, self.filtered = DelayLine(self.taps), DelayLine(self.taps)
        self.error_power = Average(ERROR_SECONDS * context.fs)
        self.w, self.gain, self.last_gain = np.zeros((3, self.taps))
        self.inverse = np.eye(self.taps)[np.tril_indices(self.taps)] / self.regularisation

    def output(self, x: Sample) -> Sample:
        self.reference.push(x)
        return dot(self.w, self.reference.recent())

    def update(self, xf: Sample, target: Sample, level: Sample) -> None:
        self.filtered.push(xf)
        u = self.filtered.recent()
        error = target - dot(self.w, u)
        kernel = math.exp(-0.5 * (error / self.width) ** 2 / (self.error_power.push(error * error) + TINY))
        trace = self.sweep(u)
        scale = kernel / (self.forgetting * level**2 + kernel * max(dot(u, self.gain), 0.0) + TINY)
        add_scaled(self.w, scale * error, self.gain)
        self.last_gain[:], self.last_scale = self.gain, scale
        self.growth = 1 / self.forgetting if trace * self.regularisation <= self.taps * (1 + ROUNDING) else 1.0

    @unchecked
    def sweep(self, u: Array) -> float:
        """One pass over P's lower triangle: apply the last sample's update, and form gain = P u. Returns the trace."""
        gain, last, growth, trace = self.gain, self.last_gain, self.growth, 0.0
        for i in range(self.taps):
            row = self.inverse[i * (i + 1) // 2 :]
            shrink, ui, total = growth * self.last_scale * last[i], u[i], 0.0
            for j in range(i):
                value = growth * row[j] - shrink * last[j]
                row[j] = value
                total += value * u[j]
                gain[j] += value * ui
            row[i] = growth * row[i] - shrink * last[i]
            gain[i] = total + row[i] * ui
            trace += row[i]
        return trace


class RecentLevel(Block):
    """The recent peak of the RMS of x. Dividing by it makes least squares blind to the level.

    y = gain √peak(⟨x²⟩), where the average spans 32 samples, and the peak falls by a factor of e in 2 s.

    gain: Multiplies the result.

        g.y = b.RecentLevel()(g.x)
    """

    gain: NonNegative = 1.0
    power: Average = derived()
    peak: Peak = derived()

    def setup(self, context: Context) -> None:
        self.power, self.peak = Average(LEVEL_SAMPLES), Peak(LEVEL_PEAK_SECONDS * context.fs)

    def output(self, x: Real[Value]) -> Sample:
        return self.gain * math.sqrt(self.peak.push(self.power.push(squared_norm(x))))


class FxRLS(Learner):
    """Filtered-x RLS in the modified form: it rebuilds d from e and the model, and fits the present weights to that.

    d_hat = e + model * y. An RLSFilter gives y = w·x, with the w that makes Σ forgetting^age (d_hat - w·xf)² least.

    taps: The length of the control filter, in samples. The cost grows as its square.
    forgetting: Goes to its RLSFilter, as do the next two.
    regularisation: See RLSFilter. With much less, its first few samples can make a bang.
    width: See RLSFilter.
    supervised: Whether offsets are taken out, and it is supervised, as the system of this name is.

        g.y = b.FxRLS(model, taps=32)(x=g.x, e=g.e)

    Source: Kuo and Morgan, "Active Noise Control Systems: Algorithms and DSP Implementations".
    """

    model: Reals
    taps: Taps = 256
    forgetting: Forgetting = 0.99998
    regularisation: Positive = 3.0
    width: Width = math.inf
    supervised: bool = False

    def is_supervised(self) -> bool:
        return self.supervised

    def controlled(self, g: Scope, x: Signal) -> Signal:
        g.level = RecentLevel(np.sqrt(energy_of(self.model)))(g.reference)
        return RLSFilter(self.taps, self.forgetting, self.regularisation, self.width)(x, g.xf, g.d_hat, g.level)


class FxRMC(FxRLS):
    """Filtered-x recursive maximum correntropy: FxRLS in which an error far past ``width`` times its RMS counts little.

    Each error err counts by ψ = exp(-err² / 2 (width rms)²).

    The source's rule for adapting the kernel was not found. Here the kernel follows the error's RMS.

        g.y = b.FxRMC(model, taps=32)(x=g.x, e=g.e)
    """

    width: Width = 3.0
