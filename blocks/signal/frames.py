"""From the sample rate to a frame rate, and back."""

from __future__ import annotations

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Frame,
    Label,
    Sample,
    Scope,
    Signal,
    Value,
    Vector,
    Wiring,
    derived,
    require,
    state,
)
from .design import check_taps
from .parts import DelayLine


class FrameBuffer(Block):
    """Every ``hop`` samples, the ``length`` samples before the present one, oldest first. ``hop`` defaults to
    ``length``.

    g.frame = FrameBuffer(256)(g.x)
    """

    length: int
    hop: int | None = None
    line: DelayLine = derived()

    def check(self) -> None:
        check_taps(self.length)

    def setup(self, context: Context) -> None:
        self.line = DelayLine(self.length)
        context.fire_every(self.length if self.hop is None else self.hop)

    def output(self) -> Vector:
        return self.line.recent()[::-1]

    def update(self, x: Sample) -> None:
        self.line.push(x)

    def caption(self) -> str:
        return f"FrameBuffer {self.length}"


class Hold(Block):
    """Takes its input at samples 0, hop, 2 hop, ..., and holds it in between: a frame-rate wire."""

    hop: int

    def setup(self, context: Context) -> None:
        context.fire_every(self.hop)

    def output(self, x: Value) -> Value:
        return x


class _OverlapAdd(Block):
    """The sum of what all frames so far hold for the coming hop."""

    pending: Array = state()
    ready: Array = state()

    def setup(self, context: Context) -> None:
        length, hop = context.length("frame"), context.wire_type("frame").hop or 1
        self.pending, self.ready = np.zeros(length + hop), np.zeros(hop)

    def output(self, frame: Frame[Vector]) -> Vector:
        hop = len(self.ready)
        for k in range(len(frame)):
            self.pending[k] = self.pending[k + hop] + frame[k]
        for k in range(hop):
            self.ready[k] = self.pending[k]
        return self.ready

    def caption(self) -> str:
        return "overlap-add"


class _Serial(Block):
    position: int = state(-1)

    def output(self, piece: Vector) -> Sample:
        self.position = (self.position + 1) % len(piece)
        return piece[self.position]

    def caption(self) -> str:
        return "one by one"


class FramePlayer(Wiring):
    """Plays each frame from the sample at which it arrives. Frames longer than their hop overlap and add."""

    def wire(self, g: Scope, frame: Signal) -> Signal:
        return _Serial()(_OverlapAdd()(frame))


class CrossFade(Block):
    """A weight for each of ``choices`` branches. They sum to 1, and glide to the chosen one in ``samples`` samples."""

    choices: int
    samples: int = 256
    weights: Array = state()

    def check(self) -> None:
        require(self.choices >= 1 and self.samples >= 1, "a cross-fade needs at least one choice and one sample.")

    def setup(self, context: Context) -> None:
        self.weights = np.zeros(self.choices)
        self.weights[0] = 1.0

    def output(self, label: Label) -> Vector:
        others = 1.0 - self.weights[label]
        if others > 0.0:
            remaining = max(others - 1.0 / self.samples, 0.0)
            for k in range(self.choices):
                self.weights[k] *= remaining / others
            self.weights[label] = 1.0 - remaining
        return self.weights
