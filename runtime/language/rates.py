"""The blocks that join two clocks, and the input through which a running simulation is fed."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

from .block import Block, Source
from .context import Context
from .parameters import Count, coerced
from .ports import Value


class Downsample(Block):
    """Keeps samples 0, factor, 2 factor, ... of its input: y(n) = x(factor n). It does not filter.

    What reads its output runs at that lower rate.

    factor: The input's rate over the output's.

        g.y = b.Downsample(4)(g.x)
    """

    factor: Count

    def _period_ratio(self) -> int:
        return self.factor

    def setup(self, context: Context) -> None:
        context.pass_on("x")
        hop = context.wire_type("x").hop
        if hop and hop % self.factor == 0:
            context.fire_every(hop // self.factor)

    def output(self, x: Value) -> Value:
        return x

    def caption(self) -> str:
        return f"\N{DOWNWARDS ARROW}{self.factor}"


class Upsample(Block):
    """Holds each sample of its input for ``factor`` samples, from the same instant: y(n) = x(n // factor).

    factor: The output's rate over the input's. No signal can be faster than its graph.

        g.y = b.Upsample(4)(b.Downsample(4)(g.x))
    """

    factor: Count

    def _period_ratio(self) -> Fraction:
        return Fraction(1, self.factor)

    def setup(self, context: Context) -> None:
        context.pass_on("x")

    def output(self, x: Value) -> Value:
        return x

    def caption(self) -> str:
        return f"\N{UPWARDS ARROW}{self.factor}"


class Input(Source):
    """A signal that the caller supplies through ``Simulation.feed``.

    length: The length of a vector, or the shape of a matrix. Without it, the signal is a sample.
    label: Whether it carries integers.
    hop: Makes it a frame-rate wire with this many samples a frame, fed a row for each frame.
    complex: Whether it carries complex numbers.

        g.y = b.Input(3)
    """

    length: Any = None
    label: bool = False
    hop: Count | None = None
    complex: bool = False

    def check(self) -> None:
        sizes = [] if self.length is None else self.length if isinstance(self.length, tuple) else [self.length]
        shape = tuple(coerced(size, Count, "Input's length") for size in sizes)
        self.length = shape[0] if len(shape) == 1 else shape or None

    def setup(self, context: Context) -> None:
        context.produce(self.length, dtype=complex if self.complex else int if self.label else float)
        if self.hop is not None:
            context.fire_every(self.hop)
