"""Mixing two controllers, and holding one back when it does harm."""

from __future__ import annotations

import math
from typing import ClassVar

from ...runtime import (
    Block,
    Context,
    Fraction,
    NonNegative,
    Positive,
    Reals,
    Sample,
    Scope,
    Signal,
    Wiring,
    derived,
    state,
)
from ..signal.filters import FIR
from ..signal.parts import TINY, Average

CLAMP = 4.0
DIFFERENCE_SAMPLES, ERROR_SAMPLES = 100, 256
LOWEST = 1 / (1 + math.exp(CLAMP))


class ConvexCombiner(Block):
    """Mixes two controllers: y = mix a + (1 - mix) b, where mix is a sigmoid that follows the gradient of e².

    ``a_heard`` and ``b_heard`` are the two outputs through the secondary path's model. The sigmoid is stretched so that
    mix reaches exactly 0 and 1. ``gate`` scales the step: wire 1, or a branch's burst gate. Probe ``mix`` to watch it.

    step: How fast the mix moves. It is normalised, so the level does not matter.
    initial: The first mix.

        g.y = b.ConvexCombiner()(g.x, -g.x, b.FIR(model)(g.x), b.FIR(model)(-g.x), g.e, 1.0)

    Source: the duct paper, eq. 12 to 14.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("a_heard", "b_heard", "e", "gate")
    step: NonNegative = 0.1
    initial: Fraction = 0.5
    difference_power: Average = derived()
    error_power: Average = derived()
    sigma: float = state()
    mix: float = state()

    def setup(self, context: Context) -> None:
        self.difference_power, self.error_power = Average(DIFFERENCE_SAMPLES), Average(ERROR_SAMPLES)
        sigmoid = LOWEST + self.initial * (1 - 2 * LOWEST)
        self.mix, self.sigma = self.initial, math.log(sigmoid / (1 - sigmoid))

    def output(self, a: Sample, b: Sample) -> Sample:
        return self.mix * a + (1 - self.mix) * b

    def update(self, a_heard: Sample, b_heard: Sample, e: Sample, gate: Sample) -> None:
        difference = a_heard - b_heard
        spread, power = self.difference_power.push(difference**2) + TINY, self.error_power.push(e * e)
        slope = e * difference / (spread + power) / (1 + e * e / (spread + 4 * power)) ** 2
        sigmoid = LOWEST + self.mix * (1 - 2 * LOWEST)
        self.sigma = min(max(self.sigma + self.step * gate * slope * sigmoid * (1 - sigmoid), -CLAMP), CLAMP)
        self.mix = (1 / (1 + math.exp(-self.sigma)) - LOWEST) / (1 - 2 * LOWEST)


class _Throttle(Block):
    adaptation_inputs: ClassVar[tuple[str, ...]] = ("heard", "d_hat")
    memory: float
    match: Average = derived()
    power: Average = derived()
    smooth: Average = derived()
    gain: float = state(1.0)

    def setup(self, context: Context) -> None:
        self.match, self.power = Average(self.memory * context.fs), Average(self.memory * context.fs)
        self.smooth = Average(self.memory * context.fs / 4)

    def output(self, y: Sample) -> Sample:
        return self.gain * y

    def update(self, heard: Sample, d_hat: Sample) -> None:
        best = (self.match.push(heard * d_hat) + TINY) / (self.power.push(heard * heard) + TINY)
        self.gain = self.smooth.push(min(max(best / 0.7, 0.0), 1.0))

    def caption(self) -> str:
        return "throttle"


class Guard(Wiring):
    """Turns a controller's output y down when it adds more noise than it removes, and otherwise leaves it alone.

    The gain is clip(<d_hat yf> / <yf²> / 0.7, 0, 1), with yf = model * y, averaged over ``memory`` seconds.

    model: The controller's copy of the secondary path.
    memory: How long it averages, in seconds.

        g.y = b.Guard(model)(g.x, g.e)
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    model: Reals
    memory: Positive = 0.25

    def wire(self, g: Scope, y: Signal, e: Signal) -> Signal:
        g.sent = _Throttle(self.memory)(y, FIR(self.model)(y), e + FIR(self.model)(g.sent))
        return g.sent
