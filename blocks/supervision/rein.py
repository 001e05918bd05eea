"""Slowing down a learner whose own step is too large."""

from __future__ import annotations

import math
from typing import ClassVar

from ...runtime import Block, Context, Real, Sample, Value, derived, squared_norm, state
from ..signal.parts import TINY, Average

LEVEL_SECONDS = 0.05
UNSTABLE = 2.0  # an error with this many times the noise's power
TIGHTENING_SECONDS, EASING_SECONDS = 0.2, 8.0
TIGHTEST, LEAST_SHARE = 0.01, 1e-4


class Rein(Block):
    """The share of its error that a learner is shown. To an LMS filter, that is a smaller step.

    ``left`` is the error that the learner would leave if all its output were played. While that has over twice the
    power of ``d_hat``, the share falls, at once by as much as the error has grown, and for good by e in 0.2 s. It
    returns to 1 by e in 8 s. A learner that is stable is shown all of it.

        g.y = b.Rein()(left=g.e, d_hat=g.x)
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("left", "d_hat")
    error: Average = derived()
    noise: Average = derived()
    tightening: float = derived()
    easing: float = derived()
    slack: float = state(1.0)
    share: float = state(1.0)

    def setup(self, context: Context) -> None:
        self.error, self.noise = Average(LEVEL_SECONDS * context.fs), Average(LEVEL_SECONDS * context.fs)
        self.tightening = math.exp(-1 / (TIGHTENING_SECONDS * context.fs))
        self.easing = math.exp(1 / (EASING_SECONDS * context.fs))

    def output(self) -> Sample:
        return self.share

    def update(self, left: Real[Value], d_hat: Real[Value]) -> None:
        error, allowed = self.error.push(squared_norm(left)), UNSTABLE * self.noise.push(squared_norm(d_hat)) + TINY
        if error > allowed:
            self.slack = max(self.slack * self.tightening, TIGHTEST)
            self.share = max(self.slack * math.sqrt(allowed / error), LEAST_SHARE)
        else:
            self.share = self.slack = min(self.slack * self.easing, 1.0)
