"""The blocks of the acoustic side. The sign convention is e = d - S*y."""

from __future__ import annotations

import math
from typing import ClassVar

from ...runtime import Array, Block, Sample, Scope, Signal, Wiring, require, sample_rate
from ..signal.design import check_response
from ..signal.filters import FIR, MatrixFIR
from ..sources.generated import Burst, WhiteNoise


class AcousticPath(Wiring):
    """Any acoustic path, such as that from the loudspeaker back to a reference microphone.

    ``response`` is an impulse response, or for several channels an array shaped (microphones, sources, taps). From
    ``change_at`` seconds on, ``changed`` takes its place. Give ``fs`` to have a graph at another rate refuse the path.
    """

    acoustic: ClassVar[bool] = True
    response: Array
    changed: Array | None = None
    change_at: float | None = None
    fs: float | None = None

    def check(self) -> None:
        require((self.changed is None) == (self.change_at is None), "give both changed and change_at, or neither.")
        for response in (self.response, self.changed):
            if response is not None:
                check_response(response, 3 if self.response.ndim == 3 else 1)

    def wire(self, g: Scope, x: Signal) -> Signal:
        path = MatrixFIR if self.response.ndim == 3 else FIR
        if self.fs is not None:
            require(
                self.fs == sample_rate(g),
                f"this path was made for {self.fs:g} Hz, and the graph runs at {sample_rate(g):g} Hz.",
            )
        if self.changed is None or self.change_at is None:
            return path(self.response)(x)
        g.switched = Burst(self.change_at)(1.0)
        return (1 - g.switched) * path(self.response)(x) + g.switched * path(self.changed)(x)


class PrimaryPath(AcousticPath):
    """From the noise source to the error microphone: d = P*x. The parameters are AcousticPath's.

    g.d = PrimaryPath(p)(g.x)
    """

    def caption(self) -> str:
        return "Primary path P"


class SecondaryPath(AcousticPath):
    """The true path from the controller's output to the error microphone: S*y. The parameters are AcousticPath's."""

    def caption(self) -> str:
        return "Secondary path S"


class ErrorMic(Wiring):
    """e(n) = d(n) - anti(n), plus white sensor noise of RMS ``noise``. For several microphones, give ``channels``.

    g.e = ErrorMic()(g.d, SecondaryPath(s)(g.y))
    """

    acoustic: ClassVar[bool] = True
    noise: float = 0.0
    channels: int | None = None

    def check(self) -> None:
        require(0 <= self.noise < math.inf, "sensor noise is an RMS level, 0 or more.")

    def wire(self, g: Scope, d: Signal, anti: Signal) -> Signal:
        if not self.noise:
            return d - anti
        g.hiss = WhiteNoise(self.noise, self.channels)
        return d - anti + g.hiss

    def signs_of_inputs(self) -> str:
        return "+-"


class Loudspeaker(Block):
    """A saturating loudspeaker, the scaled error function: f(y) = η √(π/2) erf(y / (η √2)), with η² = ``eta2``.

    Reference: Zhang and Wang, Deep ANC, 2021.
    """

    acoustic: ClassVar[bool] = True
    eta2: float

    def check(self) -> None:
        require(0 < self.eta2 < math.inf, "eta2 must be above 0 and finite.")

    def output(self, y: Sample) -> Sample:
        return math.sqrt(self.eta2 * math.pi / 2) * math.erf(y / math.sqrt(2 * self.eta2))


class Saturation(Block):
    """y(n) = limit tanh(x(n) / limit). Before a primary path, it makes that path nonlinear."""

    acoustic: ClassVar[bool] = True
    limit: float

    def check(self) -> None:
        require(0 < self.limit < math.inf, "the limit must be above 0 and finite.")

    def output(self, x: Sample) -> Sample:
        return self.limit * math.tanh(x / self.limit)
