"""Keeping a model that is identified online from doing harm."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ...runtime import Array, Block, Context, Frame, Positive, Reals, Sample, Vector, derived, state
from ..design.responses import power_of_two
from ..signal.parts import TINY, Average
from .bursts import SLOW_SECONDS, BurstGate
from .solver import smooth

REVIEW_SECONDS = 0.25
REVIEWS = 16  # over which the size of a move is averaged
SIGNIFICANT = 4.0  # times the variance that chance gives
REACH = 3.0  # bins
MOST_COUNTED = 2**30  # so that firmware's 32 bits never overflow
ALARM_SAMPLES, ALARM_SECONDS, SILENT_SECONDS = 256, 0.1, 2.0
SHORTFALL, COHERENT = 0.7, 0.5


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


class RunawayAlarm(Block):
    """1, or 0 for two seconds once the controller seems to be adding to the noise through a model that is wrong.

    Then d_hat has leapt above its usual share of x, and the error follows the anti-noise that the model expects,
    anti = d_hat - e. That is, ⟨e anti⟩ > 0.7 ⟨anti²⟩ and ⟨e anti⟩² > 0.5 ⟨e²⟩ ⟨anti²⟩, for 0.1 s on end.

        g.y = b.RunawayAlarm()(g.x, g.e, g.e)
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("x", "e", "d_hat")
    patience: int = derived()
    silence: int = derived()
    reference: Average = derived()
    error: Average = derived()
    anti: Average = derived()
    match: Average = derived()
    bursts: BurstGate = derived()
    suspected: int = state(0)
    silent: int = state(0)

    def setup(self, context: Context) -> None:
        self.reference, self.error, self.anti, self.match = (Average(ALARM_SAMPLES) for _ in range(4))
        self.patience, self.silence = round(ALARM_SECONDS * context.fs), round(SILENT_SECONDS * context.fs)
        self.bursts = BurstGate(context.fs, SLOW_SECONDS)

    def output(self) -> Sample:
        return 0.0 if self.silent else 1.0

    def update(self, x: Sample, e: Sample, d_hat: Sample) -> None:
        anti = d_hat - e
        error, power, match = self.error.push(e * e), self.anti.push(anti * anti), self.match.push(e * anti)
        has_leapt = 0 < self.bursts.push(error + 2 * match + power, self.reference.push(x * x)) < 1
        follows = match > SHORTFALL * power and match * match > COHERENT * error * power
        self.suspected = self.suspected + 1 if has_leapt and follows and not self.silent else 0
        self.silent = self.silence if self.suspected > self.patience else max(self.silent - 1, 0)
