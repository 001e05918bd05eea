"""Joining signals, and working on each channel of a vector."""

from __future__ import annotations

import functools
from typing import ClassVar

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Element,
    Sample,
    Scope,
    Signal,
    Value,
    Vector,
    Wiring,
    derived,
    dot,
    require,
    state,
)
from ...runtime.arithmetic import Add


class Sum(Wiring):
    """The sum of any number of inputs. ``signs`` has a + or a - for each, and defaults to all +.

    g.e = Sum("+-+")(g.d, g.anti, g.hiss)
    """

    signs: str = ""

    def wire(self, g: Scope, *inputs: Signal) -> Signal:
        signs = self.signs or "+" * len(inputs)
        require(
            len(signs) == len(inputs) and set(signs) <= set("+-"),
            f"Sum needs a + or - for each of {len(inputs)} inputs.",
        )
        total = inputs[0] if signs[0] == "+" else -inputs[0]
        for sign, term in zip(signs[1:], inputs[1:], strict=True):
            total = Add("+" + sign)(total, term)
        return total

    def signs_of_inputs(self) -> str:
        return self.signs


class _Join(Block):
    memoryless: ClassVar[bool] = True
    joined: Array = state()
    split: int = derived()

    def setup(self, context: Context) -> None:
        self.split = context.length("first")
        self.joined = np.zeros(self.split + context.length("second"))

    def output(self, first: Value, second: Value) -> Vector:
        self.joined[: self.split] = first
        self.joined[self.split :] = second
        return self.joined

    def caption(self) -> str:
        return "join"


class _AsVector(Block):
    memoryless: ClassVar[bool] = True
    vector: Array = state()

    def setup(self, context: Context) -> None:
        self.vector = np.zeros(context.length("x"))

    def output(self, x: Value) -> Vector:
        self.vector[:] = x
        return self.vector

    def caption(self) -> str:
        return "vector"


class Stack(Wiring):
    """One vector from samples and vectors, end to end.

    g.x = Stack()(g.fan, g.pump)
    """

    def wire(self, g: Scope, *inputs: Signal) -> Signal:
        return functools.reduce(_Join(), inputs) if len(inputs) > 1 else _AsVector()(inputs[0])


class PerChannel(Wiring):
    """A copy of a one-input block on each of the first ``channels`` elements of a vector."""

    block: Element
    channels: int

    def wire(self, g: Scope, x: Signal) -> Signal:
        return Stack()(*(self.block(x[channel]) for channel in range(self.channels)))

    def caption(self) -> str:
        return f"{self.channels} \N{MULTIPLICATION SIGN} {self.block.caption()}"


class Dot(Block):
    """y(n) = a(n)·b(n), for two vectors of one length."""

    memoryless: ClassVar[bool] = True

    def setup(self, context: Context) -> None:
        context.same_length("a", "b")

    def output(self, a: Vector, b: Vector) -> Sample:
        return dot(a, b)


class Pick(Block):
    """The elements of a vector at ``indices``, in that order."""

    memoryless: ClassVar[bool] = True
    indices: Array
    places: Array = derived()
    picked: Array = state()

    def setup(self, context: Context) -> None:
        length, self.places = context.length("v"), self.indices.astype(np.int64).ravel()
        context.require(
            ((-length <= self.places) & (self.places < length)).all(), f"an index is outside a vector of {length}."
        )
        self.picked = np.zeros(len(self.places))

    def output(self, v: Vector) -> Vector:
        for k in range(len(self.places)):
            self.picked[k] = v[self.places[k]]
        return self.picked
