"""Mixing two controllers."""

from __future__ import annotations

import math
from typing import ClassVar

from ...runtime import (
    Block,
    Context,
    Fraction,
    NonNegative,
    Sample,
    derived,
    learned,
)
from ..signal.parts import TINY, Average

CLAMP = 4.0
OUTLIER = 4.0  # a squared error past this many times its mean counts for less and less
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
    sigma: float = learned()
    mix: float = learned()

    def setup(self, context: Context) -> None:
        self.difference_power, self.error_power = Average(DIFFERENCE_SAMPLES), Average(ERROR_SAMPLES)
        sigmoid = LOWEST + self.initial * (1 - 2 * LOWEST)
        self.mix, self.sigma = self.initial, math.log(sigmoid / (1 - sigmoid))

    def output(self, a: Sample, b: Sample) -> Sample:
        return self.mix * a + (1 - self.mix) * b

    def update(self, a_heard: Sample, b_heard: Sample, e: Sample, gate: Sample) -> None:
        difference = a_heard - b_heard
        spread, power = self.difference_power.push(difference**2) + TINY, self.error_power.push(e * e)
        slope = e * difference / (spread + power) / (1 + e * e / (spread + OUTLIER * power)) ** 2
        sigmoid = LOWEST + self.mix * (1 - 2 * LOWEST)
        self.sigma = min(max(self.sigma + self.step * gate * slope * sigmoid * (1 - sigmoid), -CLAMP), CLAMP)
        self.mix = (1 / (1 + math.exp(-self.sigma)) - LOWEST) / (1 - 2 * LOWEST)
