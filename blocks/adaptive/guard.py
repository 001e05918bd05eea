"""Holding a controller back when it does harm."""

from __future__ import annotations

from typing import ClassVar

from ...runtime import (
    Block,
    Context,
    Paths,
    Positive,
    Real,
    Sample,
    Scope,
    Signal,
    Value,
    Wiring,
    derived,
    element,
    state,
)
from ..signal.filters import path_filter
from ..signal.parts import TINY, Average, Peak
from ..signal.recursive import audible

ENOUGH = 0.7  # a best gain above this is left at 1. Harm begins at a half
GLIDE_SECONDS = 0.005
PEAK_SECONDS, OPENING_SECONDS = 10.0, 0.25


class _BestGain(Block):
    """
    memory: How long it averages, in seconds.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("heard", "e", "allowed")
    memory: Positive = 0.25
    channels: int = derived()
    glide: float = derived()
    match: Average = derived()
    power: Average = derived()
    gain: float = state(1.0)

    def setup(self, context: Context) -> None:
        self.match, self.power = Average(self.memory * context.fs), Average(self.memory * context.fs)
        self.channels, self.glide = context.length("heard"), min(1 / (GLIDE_SECONDS * context.fs), 1.0)
        context.expect("e", context.shape("heard"))

    def output(self) -> Sample:
        return self.gain

    def wanted(self, heard: Value, e: Value, played: float) -> float:
        """``played`` is the share of ``heard`` that is in e."""
        match, power = 0.0, 0.0
        for m in range(self.channels):
            match, power = match + element(heard, m) * element(e, m), power + element(heard, m) ** 2
        best = (self.match.push(match + played * power) + TINY) / (self.power.push(power) + TINY)
        return min(max(best / ENOUGH, 0.0), 1.0)


class Throttle(_BestGain):
    """The gain at which a controller does no harm: clip(⟨d_hat heard⟩ / ⟨heard²⟩ / 0.7, 0, allowed).

    ``heard`` is the controller's output through the secondary path's model, before this gain, and so
    d_hat = e + gain heard. The gain glides, so it makes no click.

        g.y = b.Throttle()(g.x, g.e, 1.0)
    """

    def update(self, heard: Real[Value], e: Real[Value], allowed: Sample) -> None:
        self.gain += self.glide * (min(self.wanted(heard, e, self.gain), allowed) - self.gain)


class Restraint(_BestGain):
    """The factor by which an adaptive filter's weights must shrink each sample, so that they do no harm.

    keep = 1 - glide (1 - clip(⟨d_hat heard⟩ / ⟨heard²⟩ / 0.7, 0, 1)), where d_hat = e + heard, and glide is a sample's
    share of 5 ms.

    It is a Throttle that acts on the weights, so that they cannot wind up behind it. While they do good, it is 1.

        g.y = b.Restraint()(g.x, g.e)
    """

    def update(self, heard: Real[Value], e: Real[Value]) -> None:
        self.gain = 1 - self.glide * (1 - self.wanted(heard, e, 1.0))
        self.match.value *= self.gain
        self.power.value *= self.gain**2


class Headroom(Block):
    """The gain that keeps y from clipping: min(1, limit / peak), where the peak of |y| falls slowly.

    Clipping spreads a loud rumble, which the loudspeaker hardly plays, over frequencies that it plays well. The gain
    starts at 0 and opens over a quarter of a second, while it learns the first peaks.

    limit: The largest drive.

        g.y = b.Headroom(0.1)(g.x)
    """

    limit: Positive
    peak: Peak = derived()
    rise: float = derived()
    opening: float = state(0.0)

    def setup(self, context: Context) -> None:
        self.peak, self.rise = Peak(PEAK_SECONDS * context.fs), 1 / (OPENING_SECONDS * context.fs)

    def output(self, y: Sample) -> Sample:
        self.opening = min(self.opening + self.rise, 1.0)
        return self.opening * self.limit / max(self.peak.push(abs(y)), self.limit)


class Guard(Wiring):
    """Turns a controller's output y down when it adds more noise than it removes, and otherwise leaves it alone.

    sent = gain y, where gain = clip(⟨d_hat heard⟩ / ⟨heard²⟩ / 0.7, 0, 1), heard = model * y, and ⟨⟩ is a recent
    average.

    It is a Throttle with a fixed model.

    model: The controller's copy of the secondary path.
    memory: How long it averages, in seconds.

        g.y = b.Guard(model)(g.x, g.e)
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    model: Paths
    memory: Positive = 0.25

    def wire(self, g: Scope, y: Signal, e: Signal) -> Signal:
        g.gain = Throttle(self.memory)(path_filter(self.model)(y), audible(g, self.model, e), 1.0)
        g.sent = g.gain * y
        return g.sent
