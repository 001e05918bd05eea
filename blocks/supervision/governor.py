"""The first line of defence, which takes the secondary path's model at its word."""

from __future__ import annotations

import math
from typing import ClassVar, NamedTuple

from ...runtime import (
    Block,
    Context,
    NonNegative,
    Part,
    Positive,
    Real,
    Sample,
    Value,
    derived,
    like,
    squared_norm,
    state,
)
from ..signal.parts import TINY, Average, Peak, inner
from .fader import Fader

USELESS, ENOUGH = 0.1, 0.7  # best gains that are played as 0, and as 1. Harm begins at a half
CHANCE = 0.02  # by which other sound, as loud as the anti-noise, scatters the best gain
STEADY_SECONDS, QUICK_SECONDS = 0.2, 0.01
SLACK = 0.5  # of the noise's power, which a controller may add for a moment
GLIDE_SECONDS = 0.001, 0.008  # the shortest, and the longest on the way down


class Forecast(Part):
    """What each gain would have left of the recent noise: ⟨(d_hat - gain heard)²⟩."""

    def __init__(self, memory: float) -> None:
        self.noise, self.match, self.power = Average(memory), Average(memory), Average(memory)

    def push(self, noise: float, match: float, power: float) -> None:
        self.noise.push(noise)
        self.match.push(match)
        self.power.push(power)

    def best_gain(self) -> float:
        return self.match.value / (self.power.value + TINY)

    def largest_gain(self) -> float:
        """The one that adds SLACK to the noise."""
        best = self.best_gain()
        return best + math.sqrt(best * best + (SLACK * self.noise.value + TINY) / (self.power.value + TINY))


class Governed(NamedTuple):
    sent: Value
    gain: Sample


class Governor(Block):
    """The gain at which a controller does no harm, if the model is right. It follows ⟨d_hat heard⟩ / ⟨heard²⟩, up to 1.

    ``heard`` is the controller's output y through the model, before this gain, and ``d_hat`` is the noise as the model
    rebuilds it. The gain also falls where it would add half to the noise's power over 10 ms, and never passes
    ``allowed``. ``sent`` is y times that gain. Below the ``corner`` it follows a change slowly, for a softer click.

    model_energy: The sum of squares of the secondary path's model.
    corner: Where the loudspeaker begins to play, in radians a sample.

        g.y, g.gain = b.Governor()(y=g.x, heard=g.x, d_hat=g.e + g.x, allowed=1.0)
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("heard", "d_hat", "allowed")
    model_energy: Positive = 1.0
    corner: NonNegative = 0.0
    fader: Fader = derived()
    steady: Forecast = derived()
    quick: Forecast = derived()
    present: Average = derived()
    sent: Peak = derived()
    fastest: float = derived()
    slowest: float = derived()
    aim: float = state(0.0)
    gain: float = state(0.0)
    is_closing: bool = state(False)

    def setup(self, context: Context) -> None:
        self.steady, self.quick = Forecast(STEADY_SECONDS * context.fs), Forecast(QUICK_SECONDS * context.fs)
        self.present = Average(QUICK_SECONDS * context.fs)
        self.fastest, self.slowest = (-math.expm1(-1 / (seconds * context.fs)) for seconds in GLIDE_SECONDS)
        self.sent = Peak(STEADY_SECONDS * context.fs)
        self.fader = Fader(context.length("y"), self.corner)
        context.expect("d_hat", context.shape("heard"))
        context.produce(context.shape("y"), "sent")

    def output(self, y: Real[Value]) -> Governed:
        wanted = squared_norm(self.fader.shape(y))
        power = self.gain * self.gain * wanted
        if self.is_closing and power > self.sent.value:  # an unstable loop can grow faster than the gain glides
            share, power = math.sqrt(self.sent.value / power), self.sent.value
            self.aim, self.gain = share * self.aim, share * self.gain
        self.sent.push(power)
        self.present.push(wanted)
        return Governed(like(self.fader.restore(self.gain), y), self.gain)

    def update(self, heard: Real[Value], d_hat: Real[Value], allowed: Sample) -> None:
        noise, match, power = squared_norm(d_hat), inner(d_hat, heard), squared_norm(heard)
        self.steady.push(noise, match, power)
        self.quick.push(noise, match, power)
        chance = CHANCE * math.sqrt(self.steady.noise.value / (self.steady.power.value + TINY))
        useful = max(self.steady.best_gain() + chance - USELESS, 0.0) / (ENOUGH - USELESS)
        wanted = allowed * min(useful, self.quick.largest_gain(), 1.0)
        present, self.is_closing = self.present.value, 2 * abs(wanted) < abs(self.gain)
        rate = self.fastest * math.sqrt(self.quick.power.value / (self.model_energy * present + TINY))
        if abs(wanted) < abs(self.gain):
            rate = max(rate, self.slowest)
        rate = min(rate, 1.0)
        self.aim += rate * (wanted - self.aim)
        self.gain += rate * (self.aim - self.gain)
