"""Keeping a model that is identified online from doing harm."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ...runtime import Array, Block, Context, Frame, Positive, Reals, Sample, Vector, derived, state
from ..design.responses import power_of_two
from ..signal.parts import TINY
from .solver import smooth

REVIEW_SECONDS = 0.25
REVIEWS = 16  # over which the size of a move is averaged
SIGNIFICANT = 4.0  # times the variance that chance gives
REACH = 3.0  # bins
MOST_COUNTED = 2**30  # so that firmware's 32 bits never overflow


class SignificantChange(Block):
    """Passes on a model that adapts, but only those of its changes that stand out from its own jitter.

    Where the noise is strong and the loudspeaker weak, that jitter is larger than the path, and a filter that adapts
    through it runs away. At each frequency, the change D since the last full measurement is multiplied by
    max(1 - 4 variance / |D|², 0). While ``urgency`` is above 0, the model passes as it is.

    initial: The model to start from.
    memory: The identifier's memory, in samples.

        g.y = b.SignificantChange(np.ones(64), 1000.0)(g.frame, 0.0)
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("urgency",)
    initial: Reals
    memory: Positive
    size: int = derived()
    interval: int = derived()
    reviews: float = derived()
    anchor: Array = state()
    last: Array = state()
    shown: Array = state()
    jitter: Array = state()
    count: int = state(0)
    wait: int = state(0)

    def setup(self, context: Context) -> None:
        hop = context.wire_type("model").hop or 1
        context.expect("model", len(self.initial))
        context.produce(len(self.initial))
        self.size, self.interval = 2 * power_of_two(len(self.initial)), max(round(REVIEW_SECONDS * context.fs / hop), 1)
        self.reviews = max(self.memory / (2 * self.interval * hop), 1.0)
        self.anchor = self.last = self.shown = self.initial
        self.jitter = np.zeros(self.size // 2 + 1)

    def output(self, model: Frame[Vector], urgency: Sample) -> Vector:
        self.wait -= 1
        if urgency > 0:
            self.anchor[:], self.last[:], self.shown[:], self.count = model, model, model, 0
        elif self.wait <= 0:
            self.wait, self.count = self.interval, self.count + 1
            move = np.abs(np.fft.rfft(model - self.last, self.size)) ** 2
            self.jitter += (move - self.jitter) / min(self.count, REVIEWS)
            self.last[:] = model
            change = np.fft.rfft(model - self.anchor, self.size)
            power, variance = np.abs(change) ** 2, min(self.count, self.reviews) * self.jitter
            smooth(power, REACH)
            smooth(variance, REACH)
            kept = np.maximum(1 - SIGNIFICANT * variance / (power + TINY), 0.0)
            self.shown[:] = self.anchor + np.fft.irfft(change * kept)[: len(model)]
            self.count = min(self.count, MOST_COUNTED)
        return self.shown
