"""The duct paper's adaptive filters: ASL-FxLMS's update, the fine-tune filter, and the parts around them."""

from __future__ import annotations

from typing import ClassVar, NamedTuple

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Count,
    NonNegative,
    Sample,
    Scope,
    Signal,
    Wiring,
    derived,
    learned,
    scratch,
    state,
    unchecked,
)
from ...runtime.language.kernels import adapt_and_filter_both
from ..signal.filters import VariableFIR
from ..signal.parts import TINY, Average, Energy
from .bursts import BurstGate

FAST_SAMPLES = 32
ERROR_WEIGHT, FLOOR = 2.0, 0.01  # in the norm, against the power of xf


class Adapted(NamedTuple):
    y: Sample
    gate: Sample


class RobustLMS(Block):
    """The adaptive filter of ASL-FxLMS, normalised and protected against bursts:

    y = w·x;  err = target - w·u;  w += step gate (err u - effort y x) / norm, with u the taps of xf, and
    norm = |u|² + effort |x|² + taps var(xf) (0.01 + 2 var(err) / var(d_hat)).

    The gate closes during a burst. ``effort`` keeps the filter out of bands where the loudspeaker is too weak for its
    model to be trusted. While ``restart`` is above 0, the weights stay at zero.

    taps: The length of the filter, in samples.
    step: The normalised step size.
    effort: The penalty on the output's power, against the error's.
    protected: Whether the gate and the terms that guard against bursts are used.

        g.y, g.gate = b.RobustLMS(32)(g.x, b.FIR(model)(g.x), g.e, g.e, 0.0)

    Source: the duct paper, eq. 47 and 56.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("xf", "target", "d_hat", "restart")
    taps: Count = 256
    step: NonNegative = 0.3
    effort: NonNegative = 0.0
    protected: bool = True
    reference: Energy = derived()
    filtered: Energy = derived()
    error_power: Average = derived()
    fast_power: Average = derived()
    slow_power: Average = derived()
    noise_power: Average = derived()
    bursts: BurstGate = derived()
    w: Array = learned()
    y: float = state(0.0)
    gate: float = state(0.0)
    y_from_past: float = scratch(0.0)
    fit_from_past: float = scratch(0.0)

    def setup(self, context: Context) -> None:
        self.w, self.reference, self.filtered = np.zeros(self.taps), Energy(self.taps), Energy(self.taps)
        self.error_power, self.fast_power, self.bursts = (
            Average(FAST_SAMPLES),
            Average(FAST_SAMPLES),
            BurstGate(context.fs),
        )
        self.slow_power, self.noise_power = Average(context.fs), Average(context.fs)

    def output(self, x: Sample) -> Adapted:
        self.reference.push(x)
        self.y = self.w[0] * x + self.y_from_past
        return Adapted(self.y, self.gate)

    def update(self, xf: Sample, target: Sample, d_hat: Sample, restart: Sample) -> None:
        energy, error = self.filtered.push(xf), target - (self.w[0] * xf + self.fit_from_past)
        power = self.error_power.push(error * error)
        path_ratio = self.slow_power.push(xf * xf) / (self.noise_power.push(d_hat * d_hat) + TINY)
        if restart > 0:
            self.w[:], self.y_from_past, self.fit_from_past = 0.0, 0.0, 0.0
            self.bursts.restart()
            return
        self.gate = 1.0
        if self.protected:
            self.gate = self.bursts.push(power, max(energy / self.taps, self.fast_power.push(xf * xf)))
            energy += self.taps * (ERROR_WEIGHT * power * path_ratio + FLOOR * self.slow_power.value)
        scale = self.step * self.gate / (energy + self.effort * max(self.reference.total, 0.0) + TINY)
        self.move(scale * error, -scale * self.effort * self.y)

    @unchecked
    def move(self, along_u: float, along_x: float) -> None:
        """It also finds the next sample's two sums, as far as the past gives them."""
        u, x = self.filtered.line.recent(), self.reference.line.recent()
        self.fit_from_past, self.y_from_past = adapt_and_filter_both(self.w, along_u, u, along_x, x)

    def restore_state(self, values: dict[str, Array]) -> None:
        super().restore_state(values)
        self.move(0.0, 0.0)


class FineTuneFilter(Wiring):
    """A small adaptive correction to the output of a trained controller: y = y_fixed + w·x.

    ``model`` is a frame-rate wire with the secondary path's model. A RobustLMS fits w to d_hat - model * y_fixed.

    taps: The length of the correction, in samples.
    step: Its normalised step size.
    effort: The penalty on its power.

        g.y, g.gate = b.FineTuneFilter(32)(g.x, 0.5 * g.x, b.FIR(model)(g.x), g.e, b.Constant(model), 0.0)

    Source: the duct paper, eq. 33 and 34.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("xf", "d_hat", "model", "restart")
    taps: Count = 256
    step: NonNegative = 0.03
    effort: NonNegative = 0.0

    def wire(
        self, g: Scope, x: Signal, y_fixed: Signal, xf: Signal, d_hat: Signal, model: Signal, restart: Signal
    ) -> Adapted:
        g.remainder = d_hat - VariableFIR()(y_fixed, model)
        g.correction, g.gate = RobustLMS(self.taps, self.step, self.effort)(x, xf, g.remainder, d_hat, restart)
        return Adapted(y_fixed + g.correction, g.gate)


class DisturbanceEstimator(Wiring):
    """The noise as it would be with no control: d_hat = e + model * y, where y is all that the loudspeaker is sent.

    ``model`` is a frame-rate wire. For a fixed model, write ``e + FIR(model)(y)``.

        g.y = b.DisturbanceEstimator()(g.e, g.x, g.frame)

    Source: the duct paper, eq. 15.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("model",)

    def wire(self, g: Scope, e: Signal, y: Signal, model: Signal) -> Signal:
        return e + VariableFIR()(y, model)
