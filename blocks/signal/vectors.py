"""Joining signals, and working on each channel of a vector."""

from __future__ import annotations

import functools
from typing import ClassVar

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Count,
    Element,
    Rearrangement,
    Sample,
    Scope,
    Signal,
    Value,
    Vector,
    Wiring,
    derived,
    dot,
    element,
    require,
    scratch,
)
from ...runtime.language.arithmetic import Add

MOST_COPIES = 1024


class Sum(Wiring):
    """The sum of any number of inputs.

    y(n) = Σ ±input[k](n).

    signs: A + or a - for each input. The default is all +.

        g.y = b.Sum("+-+")(g.x, g.e, g.x)
    """

    signs: str = ""

    def wire(self, g: Scope, *inputs: Signal) -> Signal:
        signs = self.signs or "+" * len(inputs)
        fits = len(signs) == len(inputs) and set(signs) <= set("+-")
        require(fits, f"Sum needs a + or - for each of {len(inputs)} inputs.")
        total = inputs[0] if signs[0] == "+" else -inputs[0]
        for sign, term in zip(signs[1:], inputs[1:], strict=True):
            total = Add("+" + sign)(total, term)
        return total

    def signs_of_inputs(self) -> str:
        return self.signs


class _Join(Block):
    memoryless: ClassVar[bool] = True
    split: int = derived()
    joined: Array = scratch()

    def setup(self, context: Context) -> None:
        self.split, dtype = context.length("first"), np.result_type(context.dtype("first"), context.dtype("second"))
        self.joined = np.zeros(self.split + context.length("second"), dtype)
        context.produce(len(self.joined), dtype=dtype)

    def output(self, first: Value, second: Value) -> Value:
        for k in range(self.split):
            self.joined[k] = element(first, k)
        for k in range(len(self.joined) - self.split):
            self.joined[self.split + k] = element(second, k)
        return self.joined

    def caption(self) -> str:
        return "join"


class Stack(Wiring):
    """One vector from samples and vectors, end to end. For a matrix with a row for each signal, use ``np.stack``.

    g.y = b.Stack()(g.x, g.v)
    """

    def wire(self, g: Scope, *inputs: Signal) -> Signal:
        return functools.reduce(_Join(), inputs) if len(inputs) > 1 else inputs[0].ravel()


class PerChannel(Wiring):
    """A copy of a block on each element of a vector. Most built-in blocks take vectors themselves, and need none.

    y[k] = block(x[k]).

    block: A block with one input and one output.
    channels: How many elements, from the first.

        g.y = b.PerChannel(b.RecentLevel(), 3)(g.v)
    """

    block: Element
    channels: Count

    def wire(self, g: Scope, x: Signal) -> Signal:
        require(self.channels <= MOST_COPIES, f"it makes at most {MOST_COPIES} copies of a block.")
        return Stack()(*(self.block(x[channel]) for channel in range(self.channels)))

    def caption(self) -> str:
        return f"{self.channels} \N{MULTIPLICATION SIGN} {self.block.caption()}"


class Dot(Block):
    """y(n) = a(n)·b(n), for two real vectors of one length. ``a @ b`` does the same for any numbers.

    g.y = b.Dot()(g.v, g.v)
    """

    memoryless: ClassVar[bool] = True

    def setup(self, context: Context) -> None:
        context.same_length("a", "b")

    def output(self, a: Vector, b: Vector) -> Sample:
        return dot(a, b)


class Pick(Rearrangement):
    """Some elements of a vector, as a vector.

    y[k] = v[indices[k]].

    indices: Their places, from 0, in the order wanted.

        g.y = b.Pick([2, 0])(g.v)
    """

    indices: Array

    def check(self) -> None:
        whole = (
            self.indices.dtype.kind == "f" and not (self.indices % 1).any() and abs(self.indices).max(initial=0) < 2**62
        )
        require(whole, "indices are whole numbers.")

    def arranged(self, places: Array) -> Array:
        return places[self.indices.astype(np.int64).ravel()]
