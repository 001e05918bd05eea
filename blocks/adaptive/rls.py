"""Recursive least squares, plain and with a correntropy kernel."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Sample,
    Scope,
    Signal,
    Wiring,
    add_scaled,
    copy_into,
    derived,
    dot,
    require,
    state,
    unchecked,
)
from ..signal.design import check_response, check_taps
from ..signal.filters import FIR
from ..signal.parts import TINY, Average, DelayLine, Peak

MOST_TAPS = 4096  # the cost and the memory grow as the square


class RLSFilter(Block):
    """y = w·x. Then, with u the taps of xf, err = target - w·u and ψ = exp(-err² / 2 (width rms)²) / level²:

    k = ψ P u / (forgetting + ψ uᵀP u);  w += k err;  P = (P - k uᵀP) / forgetting;  P(0) = I / regularisation.
    rms follows the error. Forgetting pauses while P's trace is above its first value, so that P cannot blow up in bands
    where there is no sound.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("xf", "target", "level")
    taps: int
    forgetting: float = 1.0
    regularisation: float = 0.01
    width: float = math.inf
    reference: DelayLine = derived()
    filtered: DelayLine = derived()
    error_power: Average = derived()
    w: Array = state()
    inverse: Array = state()
    gain: Array = state()
    last_gain: Array = state()
    last_scale: float = state(0.0)
    growth: float = state(1.0)

    def check(self) -> None:
        check_taps(self.taps, MOST_TAPS)
        require(0 < self.forgetting <= 1, "forgetting lies in (0, 1].")
        require(self.regularisation > 0 and self.width > 0, "regularisation and width must be above 0.")

    def setup(self, context: Context) -> None:
        self.reference, self.filtered, self.error_power = (
            DelayLine(self.taps),
            DelayLine(self.taps),
            Average(context.fs / 4),
        )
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
        copy_into(self.last_gain, self.gain)
        self.last_scale = scale
        self.growth = 1 / self.forgetting if trace * self.regularisation <= self.taps * (1 + 1e-9) else 1.0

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
    """The recent peak of the RMS of x, times ``gain``. Dividing by it makes least squares blind to the level."""

    gain: float = 1.0
    power: Average = derived()
    peak: Peak = derived()

    def setup(self, context: Context) -> None:
        self.power, self.peak = Average(32), Peak(2 * context.fs)

    def output(self, x: Sample) -> Sample:
        return self.gain * math.sqrt(self.peak.push(self.power.push(x * x)))


class FxRLS(Wiring):
    """Filtered-x RLS in the modified form: it rebuilds d from e and the model, and fits the present weights to that."""

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    model: Array
    taps: int = 256
    forgetting: float = 0.99998
    regularisation: float = 0.01
    width: float = math.inf

    def check(self) -> None:
        check_response(self.model)

    def wire(self, g: Scope, x: Signal, e: Signal) -> Signal:
        g.xf = FIR(self.model)(x)
        g.d_hat = e + FIR(self.model)(g.filter)
        g.level = RecentLevel(float(np.linalg.norm(self.model)))(x)
        g.filter = RLSFilter(self.taps, self.forgetting, self.regularisation, self.width)(x, g.xf, g.d_hat, g.level)
        return g.filter


class FxRMC(FxRLS):
    """Filtered-x recursive maximum correntropy: FxRLS in which an error far past ``width`` times its RMS counts little.

    The source's rule for adapting the kernel was not found. Here the kernel follows the error's RMS.
    """

    width: float = 3.0
