"""Microphones, and their own noise."""

from __future__ import annotations

import math
from typing import Annotated, ClassVar

from ...runtime import (
    Block,
    Context,
    Count,
    NonNegative,
    Real,
    Sample,
    Scope,
    Signal,
    Value,
    Wiring,
    Within,
    derived,
    squared_norm,
)
from ..signal.parts import Average
from ..sources.generated import WhiteNoise


class _LevelSoFar(Block):
    power: Average = derived()
    channels: int = derived()

    def setup(self, context: Context) -> None:
        self.power, self.channels = Average(math.inf), context.length("sound")

    def output(self, sound: Real[Value]) -> Sample:
        return math.sqrt(self.power.push(squared_norm(sound) / self.channels))

    def caption(self) -> str:
        return "RMS so far"


class _Microphone(Wiring):
    """
    noise: The RMS of its own white noise, in the unit of the sound.
    channels: The number of microphones, if there are several, so that each has noise of its own.
    snr_db: It also adds white noise this many dB below the RMS of its first input so far.
    """

    acoustic: ClassVar[bool] = True
    noise: NonNegative = 0.0
    channels: Count | None = None
    snr_db: Annotated[float, Within(-100, math.inf)] = math.inf

    def hissing(self, g: Scope, total: Signal, sound: Signal) -> Signal:
        if self.noise:
            g.hiss = WhiteNoise(self.noise, self.channels)
            total = total + g.hiss
        if self.snr_db < math.inf:
            g.floor = _LevelSoFar()(sound) * WhiteNoise(10 ** (-self.snr_db / 20), self.channels)
            total = total + g.floor
        return total


class ErrorMic(_Microphone):
    """The error microphone: e(n) = d(n) - anti(n), plus its own noise.

    g.y = b.ErrorMic()(g.x, b.SecondaryPath(model)(g.e))
    """

    def wire(self, g: Scope, d: Signal, anti: Signal) -> Signal:
        return self.hissing(g, d - anti, d)

    def signs_of_inputs(self) -> str:
        return "+-"


class ReferenceMic(_Microphone):
    """The reference microphone: x(n) = sound(n) + feedback(n), plus its own noise.

    g.y = b.ReferenceMic(noise=1e-3)(g.x, b.AcousticPath(model)(g.e))
    """

    def wire(self, g: Scope, sound: Signal, feedback: Signal) -> Signal:
        return self.hissing(g, sound + feedback, sound)

    def signs_of_inputs(self) -> str:
        return "++"
