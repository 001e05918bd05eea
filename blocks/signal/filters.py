"""Linear filters and delays."""

from __future__ import annotations

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Frame,
    Sample,
    Scope,
    Signal,
    Value,
    Vector,
    Wiring,
    copy_into,
    derived,
    dot,
    require,
    state,
)
from .convolver import Convolver, TunableConvolver
from .design import check_fraction, check_response, check_taps
from .parts import DelayLine


class FIR(Block):
    """y(n) = Σ response[k] x(n - k). Past 512 taps the tail goes by FFT, with no latency.

    g.xf = FIR(model)(g.x)
    """

    response: Array
    convolver: Convolver = derived()

    def check(self) -> None:
        check_response(self.response)

    def setup(self, context: Context) -> None:
        self.convolver = Convolver(self.response)

    def output(self, x: Sample) -> Sample:
        return self.convolver.push(x)

    def chunk(self, x: Array, out: Array) -> None:
        self.convolver.push_many(x, out)


class _Retuned(Block):
    """The filter inside VariableFIR. ``edition`` changes when the taps do."""

    convolver: TunableConvolver = derived()
    loaded: float = state(0.0)

    def setup(self, context: Context) -> None:
        self.convolver = TunableConvolver(np.zeros(context.length("taps")))

    def output(self, x: Sample, taps: Vector, edition: Sample) -> Sample:
        if edition != self.loaded:
            self.convolver.load(taps)
            self.loaded = edition
        return self.convolver.push(x)

    def caption(self) -> str:
        return "FIR"


class _Edition(Block):
    """Counts the frames in which a vector differs from the one before."""

    last: Array = state()
    count: float = state(0.0)

    def setup(self, context: Context) -> None:
        self.last = np.zeros(context.length("taps"))

    def output(self, taps: Frame[Vector]) -> Sample:
        for k in range(len(taps)):
            if taps[k] != self.last[k]:
                copy_into(self.last, taps)
                self.count += 1.0
                break
        return self.count

    def caption(self) -> str:
        return "changed?"


class VariableFIR(Wiring):
    """y(n) = Σ taps(n)[k] x(n - k), with taps from a frame-rate wire. They switch at the frame's edge.

    For taps that change every sample, use ``Dot()(taps, TapLine(length)(x))``.
    """

    def wire(self, g: Scope, x: Signal, taps: Signal) -> Signal:
        return _Retuned()(x, taps, _Edition()(taps))


class IIR(Block):
    """Σ denominator[k] y(n - k) = Σ numerator[k] x(n - k), in transposed direct form II. It must be stable."""

    numerator: Array
    denominator: Array
    forward: Array = derived()
    backward: Array = derived()
    memory: Array = state()

    def check(self) -> None:
        check_fraction(self.numerator, self.denominator)

    def setup(self, context: Context) -> None:
        size = max(len(self.numerator), len(self.denominator))
        self.forward = np.pad(self.numerator, (0, size - len(self.numerator))) / self.denominator[0]
        self.backward = np.pad(self.denominator, (0, size - len(self.denominator))) / self.denominator[0]
        self.memory = np.zeros(size)

    def output(self, x: Sample) -> Sample:
        y = self.forward[0] * x + self.memory[0]
        for k in range(1, len(self.memory)):
            self.memory[k - 1] = self.memory[k] + self.forward[k] * x - self.backward[k] * y
        return y


class Delay(Block):
    """y(n) = x(n - samples). It reads its input only in ``update``, so it breaks a loop."""

    samples: int = 1
    line: DelayLine = derived()

    def check(self) -> None:
        require(self.samples >= 1, "a delay is at least 1 sample.")
        check_taps(self.samples)

    def setup(self, context: Context) -> None:
        self.line = DelayLine(self.samples)

    def output(self) -> Sample:
        return self.line.recent()[-1]

    def update(self, x: Sample) -> None:
        self.line.push(x)

    def caption(self) -> str:
        return "z\N{SUPERSCRIPT MINUS}" + str(self.samples).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))


class TapLine(Block):
    """The vector [x(n), x(n - 1), ..., x(n - taps + 1)], every sample."""

    taps: int
    line: DelayLine = derived()

    def check(self) -> None:
        check_taps(self.taps)

    def setup(self, context: Context) -> None:
        self.line = DelayLine(self.taps)

    def output(self, x: Sample) -> Vector:
        self.line.push(x)
        return self.line.recent()


class MatrixFIR(Block):
    """y[i](n) = Σ response[i, j, k] x[j](n - k): a filter from each input channel j to each output channel i.

    With one input channel, ``x`` may be a sample.
    """

    response: Array
    inputs: Array = state()
    position: int = state(0)
    outputs: Array = state()

    def check(self) -> None:
        check_response(self.response, 3)

    def setup(self, context: Context) -> None:
        outputs, inputs, taps = self.response.shape
        found = context.length("x")
        context.require(found == inputs, f"its paths have {inputs} input channel(s), and it is given {found}.")
        self.inputs, self.outputs = np.zeros((inputs, 2 * taps)), np.zeros(outputs)
        context.produce(outputs)

    def output(self, x: Value) -> Vector:
        self.position = push_rows(self.inputs, self.position, x)
        for i in range(len(self.outputs)):
            total = 0.0
            for j in range(len(self.inputs)):
                total += dot(self.response[i, j], self.inputs[j, self.position :])
            self.outputs[i] = total
        return self.outputs


def push_rows(lines: Array, position: int, values: Value) -> int:
    """Push one value into each row of doubled delay lines, and return the new position of the newest."""
    length = lines.shape[1] // 2
    position = (position if position else length) - 1
    lines[:, position] = values
    lines[:, position + length] = values
    return position
