"""A generated engine: its speed, its noise, and the pulses from its crankshaft."""

from __future__ import annotations

import math
from typing import Annotated

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Count,
    NonNegative,
    Reals,
    Sample,
    Scope,
    Signal,
    Source,
    Wiring,
    Within,
    derived,
    require,
    state,
)
from ..analyzers.fourier import Oscillator
from .generated import WhiteNoise

Missing = Annotated[int, Within(0, 1024)]
Rpm = Annotated[float, Within(0, 1e6)]


class _RunUp(Source):
    first: float
    last: float
    seconds: float
    samples: float = derived()

    def setup(self, context: Context) -> None:
        self.samples = self.seconds * context.fs
        context.produce(None)

    def read(self, start: int, count: int) -> Array:
        share = 1 - np.abs(np.arange(start, start + count) / self.samples % 2 - 1)
        return self.first + (self.last - self.first) * share

    def caption(self) -> str:
        return "Run-up"


class Engine(Wiring):
    """The noise of an engine that speeds up and slows down again: x = Σ a[k] cos(orders[k] θ) + rumble.

    θ is the crankshaft's angle, and a[k] falls as 1 / orders[k]. The signal ``rpm`` inside is its speed.

    first: Its speed at the start, in rpm.
    last: Its speed after ``seconds``.
    seconds: How long the run-up takes.
    orders: The tones, in cycles for each turn. Four cylinders give 2, 4 and 6.
    level: The RMS of the tones together.
    rumble: The RMS of white noise that is added.

        g.y = b.Engine(1200, 4500, seconds=30)
    """

    first: Rpm = 1200.0
    last: Rpm = 4500.0
    seconds: Annotated[float, Within(1e-3, 1e6)] = 30.0
    orders: Reals = (2.0, 4.0, 6.0)  # type: ignore[assignment]
    level: NonNegative = 0.1
    rumble: NonNegative = 1e-3

    def check(self) -> None:
        require(self.orders.min() > 0, "each order is above 0.")

    def wire(self, g: Scope) -> Signal:
        sizes = 2**0.5 * self.level / self.orders / np.linalg.norm(1 / self.orders)
        g.rpm = _RunUp(self.first, self.last, self.seconds)
        g.waves = Oscillator()(g.rpm * (self.orders / 60))
        return g.waves @ np.kron(sizes, [1, 0]) + WhiteNoise(self.rumble)()


class _Wheel(Block):
    teeth: int
    missing: int
    per_rpm: float = derived()
    place: float = state(0.0)  # in teeth
    shift: float = state(0.0)

    def setup(self, context: Context) -> None:
        self.per_rpm = self.teeth / (60 * context.fs)

    def output(self, rpm: Sample, shift: Sample) -> Sample:
        before = self.place
        self.place = (self.place + self.per_rpm * rpm) % self.teeth
        if math.floor(self.place) != math.floor(before):
            self.shift = shift
        is_on_tooth = abs(self.place % 1 - 0.5 - self.shift) < 0.25
        return 1.0 if is_on_tooth and self.place < self.teeth - self.missing else 0.0

    def caption(self) -> str:
        return "Toothed wheel"


class Crankshaft(Wiring):
    """The pulses of a sensor at a toothed wheel that turns at ``rpm``: 1 while a tooth passes, and 0 between teeth.

    teeth: How many teeth the wheel has room for.
    missing: How many of them, side by side, are left out to mark a turn.
    jitter: The RMS error in each tooth's place, as a share of their spacing.

        g.y = b.Crankshaft(teeth=12, missing=1)(3000.0)
    """

    teeth: Count = 60
    missing: Missing = 0
    jitter: NonNegative = 0.0

    def check(self) -> None:
        require(self.missing < self.teeth, "a wheel needs a tooth that is not missing.")

    def wire(self, g: Scope, rpm: Signal) -> Signal:
        return _Wheel(self.teeth, self.missing)(rpm, WhiteNoise(self.jitter)())
