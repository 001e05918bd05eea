"""The blocks behind the operators on signals, and the input through which a running simulation is fed."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from .block import Block, Source
from .errors import require
from .ports import Kind, Sample, Value, Vector
from .state import derived

if TYPE_CHECKING:
    from .context import Context


class Constant(Block):
    """y(n) = value. A number used as a signal becomes one of these."""

    value: float

    def output(self) -> Sample:
        return self.value

    def caption(self) -> str:
        return f"{self.value:g}"


class Gain(Block):
    """y(n) = gain x(n), for a sample or a vector. Also written ``gain * x``."""

    memoryless: ClassVar[bool] = True
    gain: float

    def output(self, x: Value) -> Value:
        return self.gain * x

    def caption(self) -> str:
        return f"\N{MULTIPLICATION SIGN} {self.gain:.3g}"


class Add(Block):
    """y(n) = ±a(n) ± b(n), for samples or vectors. Also written ``a + b`` and ``a - b``."""

    memoryless: ClassVar[bool] = True
    signs: str = "++"
    first: float = derived()
    second: float = derived()

    def check(self) -> None:
        require(len(self.signs) == 2 and set(self.signs) <= set("+-"), "Add takes two signs, such as '+-'.")

    def setup(self, context: Context) -> None:
        context.same_length("a", "b")
        self.first, self.second = (1.0 if sign == "+" else -1.0 for sign in self.signs)

    def output(self, a: Value, b: Value) -> Value:
        return self.first * a + self.second * b

    def signs_of_inputs(self) -> str:
        return self.signs


class Product(Block):
    """y(n) = a(n) b(n), for samples or vectors. Also written ``a * b``."""

    memoryless: ClassVar[bool] = True

    def setup(self, context: Context) -> None:
        context.same_length("a", "b")

    def output(self, a: Value, b: Value) -> Value:
        return a * b

    def caption(self) -> str:
        return "\N{MULTIPLICATION SIGN}"


class Select(Block):
    """y(n) = v(n)[index]. Also written ``v[index]``."""

    memoryless: ClassVar[bool] = True
    index: int

    def setup(self, context: Context) -> None:
        length = context.length("v")
        context.require(-length <= self.index < length, f"index {self.index} is outside a vector of {length}.")

    def output(self, v: Vector) -> Sample:
        return v[self.index]

    def caption(self) -> str:
        return f"[{self.index}]"


class Input(Source):
    """A signal that the caller supplies through ``Simulation.feed``.

    It carries samples, vectors of ``length``, or labels. With ``hop`` it is a frame-rate wire, fed a row per frame.
    """

    length: int | None = None
    label: bool = False
    hop: int | None = None

    def setup(self, context: Context) -> None:
        context.produce(self.length, kind=Kind.LABEL if self.label else None)
        if self.hop is not None:
            context.fire_every(self.hop)
