"""Delays."""

from __future__ import annotations

from ...runtime import Block, Context, Count, Element, Scope, Signal, Value, Wiring, derived
from .parts import DelayLine


class Delay(Block):
    """y(n) = x(n - samples), for any shape. It reads its input only in ``update``, so it breaks a loop.

    A frame-rate signal that is delayed by a whole number of its hops stays a frame-rate signal.

    samples: The delay, in samples.

        g.y = b.Delay(1)(g.x)
    """

    samples: Count = 1
    line: DelayLine = derived()

    def setup(self, context: Context) -> None:
        hop = context.wire_type("x").hop
        if hop and self.samples % hop == 0:
            context.fire_every(hop, update=True)
        self.line = DelayLine(
            self.samples // hop if hop and self.samples % hop == 0 else self.samples, context.zeros("x")
        )
        context.pass_on("x")

    def output(self) -> Value:
        return self.line.recent()[-1]

    def update(self, x: Value) -> None:
        self.line.push(x)

    def caption(self) -> str:
        return "z\N{SUPERSCRIPT MINUS}" + str(self.samples).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))


class Delayed(Wiring):
    """A block of one input, with a delay of one sample before it."""

    block: Element

    def wire(self, g: Scope, x: Signal) -> Signal:
        return self.block(Delay(1)(x))


class TapLine(Block):
    """The recent past as one value, newest first: [x(n), x(n - 1), ..., x(n - taps + 1)].

    A sample gives a vector, and a vector gives a matrix with a row for each time.

    taps: How many values it holds.

        g.y = b.TapLine(32)(g.x)
    """

    taps: Count
    line: DelayLine = derived()

    def setup(self, context: Context) -> None:
        self.line = DelayLine(self.taps, context.zeros("x"))
        context.produce((self.taps, *context.shape("x")), dtype=context.dtype("x"))

    def output(self, x: Value) -> Value:
        self.line.push(x)
        return self.line.recent()
