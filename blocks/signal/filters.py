"""Filters with a finite impulse response."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar

import numpy as np

from ...runtime import (
    MAX_VALUES,
    Array,
    Block,
    Context,
    Count,
    Element,
    Index,
    Sample,
    Scope,
    Signal,
    Value,
    Wiring,
    Within,
    derived,
    flat,
    like,
    require,
    state,
)
from ..design.responses import check_taps
from .convolver import convolver
from .delays import Delay, Delayed


class FIR(Block):
    """A filter with a finite impulse response: y(n) = Σ response[k] x(n - k).

    It filters each element of a vector or a matrix. Past 512 taps the tail goes by FFT, with no latency. If the first
    tap is 0, a loop through it needs no Delay.

    response: The taps, real or complex. With more axes, taps last, it is a bank of filters, and each filters all of x.

        g.y = b.FIR(model)(g.x)
    """

    response: Array
    convolver: Any = derived()
    example: Any = derived()

    def check(self) -> None:
        require(
            self.response.ndim and self.response.size, f"expected taps, not an array of shape {self.response.shape}."
        )
        check_taps(self.response.shape[-1])

    def setup(self, context: Context) -> None:
        *bank, length = self.response.shape
        self._prepare(context, self.response.reshape(-1, 1, length), (*bank, *context.shape("x")))

    def _prepare(self, context: Context, taps: Array, shape: tuple[int, ...]) -> None:
        context.afford(context.length("x"), 4 * taps.shape[-1])
        context.produce(shape, dtype=np.result_type(taps, context.dtype("x")))
        self.convolver = convolver(context, taps, context.length("x") // taps.shape[1])
        self.example = np.zeros(shape)[()]

    def output(self, x: Value) -> Value:
        return like(self.convolver.push(x), self.example)

    def chunk(self, x: Array, out: Array) -> None:
        self.convolver.push_many(x, out)

    def without_feedthrough(self) -> Element | None:
        if self.response[..., 0].any() or type(self).output is not FIR.output:
            return None
        return Delayed(self.but(response=self.response[..., min(1, self.response.shape[-1] - 1) :]))


class MatrixFIR(FIR):
    """A filter from each input channel j to each output channel i: y[i](n) = Σ response[i, j, k] x[j](n - k).

    With one input channel, x may be a sample. If x is a matrix, each of its columns is filtered.

    response: The taps, shaped (outputs, inputs, taps).

        g.y = b.MatrixFIR(np.ones((2, 3, 8)))(g.v)
    """

    def check(self) -> None:
        require(self.response.ndim == 3, f"expected taps shaped (outputs, inputs, taps), not {self.response.shape}.")
        super().check()

    def setup(self, context: Context) -> None:
        self._prepare(context, self.response, (len(self.response), *columns_for(context, self.response.shape[1])))


def path_filter(path: Array) -> FIR:
    """For one impulse response, or a matrix of them."""
    return (MatrixFIR if path.ndim == 3 else FIR)(path)


def columns_for(context: Context, inputs: int) -> tuple[int, ...]:
    """The shape of ``x`` after its first axis, which must have a place for each input of a matrix of filters."""
    found, *columns = context.shape("x") or (1,)
    context.require(found == inputs, f"its paths have {inputs} input channel(s), and it is given {found}.")
    return tuple(columns)


class VariableFIR(Block):
    """A filter whose taps come on a frame-rate wire: y(n) = Σ taps(n)[k] x(n - k). They switch at the frame's edge.

    A vector of taps filters each element of x. Taps shaped (outputs, inputs, taps) act as in MatrixFIR. For taps that
    change every sample, write ``taps @ TapLine(length)(x)``.

        g.y = b.VariableFIR()(g.x, g.frame)
    """

    steady_inputs: ClassVar[tuple[str, ...]] = ("taps",)
    convolver: Any = derived()
    example: Any = derived()
    hop: int = derived()
    age: Index = state(0)

    def setup(self, context: Context) -> None:
        taps = context.wire_type("taps")
        context.require(
            len(taps.shape) in (1, 3), f"'taps' is a vector or is shaped (outputs, inputs, taps), not {taps}."
        )
        context.require(taps.hop or not taps.period, "'taps' must be a frame-rate signal. Put a Hold before it.")
        columns = context.shape("x") if len(taps.shape) == 1 else columns_for(context, taps.shape[1])
        matrix = np.zeros((1, 1, *taps.shape)[-3:], np.result_type(taps.number, float))
        self.convolver = convolver(context, matrix, int(np.prod(columns)), tunable=True)
        self.hop, self.example = taps.hop or MAX_VALUES, np.zeros((*taps.shape[:-2], *columns))[()]
        context.produce(np.shape(self.example), dtype=self.convolver.y.dtype)

    def output(self, x: Value, taps: Value) -> Value:
        is_edge, self.age = self.age == 0, self.age + 1 if self.age + 1 < self.hop else 0
        return like(self.convolver.push_through(x, flat(taps), is_edge), self.example)

    def chunk(self, x: Array, taps: Any, out: Array) -> None:
        self.age = (self.age + len(x)) % self.hop
        self.convolver.push_many_through(x, flat(taps), out)


class _Ramp(Block):
    """From 0 to 1 over each frame of ``taps``, along half a cosine."""

    values: Array = derived()
    age: Annotated[int, Within(-1, MAX_VALUES)] = state(-1)

    def setup(self, context: Context) -> None:
        hop = context.wire_type("taps").hop or 1
        self.values = np.sin(np.pi / 2 * np.arange(1, hop + 1) / hop) ** 2

    def output(self, taps: Value) -> Sample:
        self.age = self.age + 1 if self.age + 1 < len(self.values) else 0
        return self.values[self.age]

    def caption(self) -> str:
        return "ramp"


class FadingFIR(Wiring):
    """A VariableFIR that makes no click: over each frame, it fades from the last frame's taps to the present ones.

    y = old*x + r (new*x - old*x), where r = sin²(π (k + 1) / (2 hop)) at sample k of the frame.

    hop: The samples in a frame of ``taps``.

        g.y = b.FadingFIR(64)(g.x, g.frame)
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("taps",)
    hop: Count

    def wire(self, g: Scope, x: Signal, taps: Signal) -> Signal:
        g.old, g.new = VariableFIR()(x, Delay(self.hop)(taps)), VariableFIR()(x, taps)
        return g.old + _Ramp()(taps) * (g.new - g.old)
