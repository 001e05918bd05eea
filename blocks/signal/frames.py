"""From the sample rate to a frame rate, and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Count,
    Frame,
    Index,
    Label,
    Part,
    Scope,
    Signal,
    Value,
    Vector,
    Wiring,
    derived,
    scratch,
    state,
    unchecked,
)


class Ring(Part):
    """The last ``length`` values, and ``spare`` more, so that a frame can still be read so many samples after it
    ended."""

    samples: Array = state()
    position: Index = state(0)

    def __init__(self, length: int, spare: int, example: Any) -> None:
        self.length, self.samples = length, np.zeros((length + spare, *np.shape(example)), np.asarray(example).dtype)

    @unchecked
    def push(self, x: Any) -> None:
        self.samples[self.position] = x
        self.position = self.position + 1 if self.position + 1 < len(self.samples) else 0

    @unchecked
    def ending_at(self, end: int) -> Array:
        """Oldest first, up to the place ``end``."""
        frame, older = np.empty_like(self.samples[: self.length]), max(self.length - end, 0)
        frame[:older] = self.samples[len(self.samples) - older :]
        frame[older:] = self.samples[end + older - self.length : end]
        return frame

    def recent(self) -> Array:
        """Newest first."""
        return self.ending_at(self.position)[::-1]

    def saved_state(self) -> dict[str, Array]:
        return {"past": np.array(self.recent())}

    def restore_state(self, values: dict[str, Array]) -> None:
        self.samples[: self.length], self.position = values["past"][::-1], self.length


class FrameBuffer(Block):
    """Once a frame, the samples before the present one, oldest first. Its first frame is zeros.

    At n = 0, hop, 2 hop, ..., it gives y = [x(n - length), ..., x(n - 1)].

    A vector input gives a matrix with a row for each time.

    length: The samples in a frame.
    hop: The samples from one frame to the next. The default is ``length``.

        g.y = b.FrameBuffer(256)(g.x)
    """

    length: Count
    hop: Count | None = None
    line: Ring = derived()
    interval: int = derived()
    age: Index = scratch(0)
    edge: Index = scratch(0)

    def setup(self, context: Context) -> None:
        self.interval = self.hop or self.length
        context.fire_every(self.interval)
        context.produce((self.length, *context.shape("x")), dtype=context.dtype("x"))
        self.line = Ring(self.length, self.interval, context.zeros("x"))

    def output(self) -> Value:
        return self.line.ending_at(self.line.position)

    def late_output(self) -> Value:
        """The same frame, at any time until the next is due. So the background can copy it, and the interrupt need
        not."""
        return self.line.ending_at(self.edge)

    def update(self, x: Value) -> None:
        if self.age == 0:
            self.edge = self.line.position
        self.age = self.age + 1 if self.age + 1 < self.interval else 0
        self.line.push(x)

    def caption(self) -> str:
        return f"FrameBuffer {self.length}"


class Hold(Block):
    """Takes its input at samples 0, hop, 2 hop, ..., and holds it in between. That makes a frame-rate signal.

    y(n) = x(hop ⌊n / hop⌋).

    hop: The samples in a frame.

        g.y = b.Hold(64)(g.x)
    """

    hop: Count

    def setup(self, context: Context) -> None:
        context.fire_every(self.hop)
        context.pass_on("x")

    def output(self, x: Value) -> Value:
        return x


class _OverlapAdd(Block):
    """The sum of what all frames so far hold for the coming hop."""

    hop: int = derived()
    pending: Array = state()

    def setup(self, context: Context) -> None:
        frame = context.wire_type("frame")
        context.require(frame.shape, f"it plays a vector or a matrix, and is given {frame}.")
        self.hop, dtype = frame.hop or 1, np.result_type(frame.number, float)
        self.pending = np.zeros((frame.shape[0] + self.hop, *frame.shape[1:]), dtype)
        context.produce((self.hop, *frame.shape[1:]), dtype=dtype)

    def output(self, frame: Frame[Value]) -> Value:
        for k in range(len(frame)):
            self.pending[k] = self.pending[k + self.hop] + frame[k]
        return self.pending[: self.hop]

    def caption(self) -> str:
        return "overlap-add"


class _Serial(Block):
    position: int = state(-1)

    def setup(self, context: Context) -> None:
        context.produce(context.shape("piece")[1:], dtype=context.dtype("piece"))

    def output(self, piece: Value) -> Value:
        self.position = self.position + 1 if self.position + 1 < len(piece) else 0
        return piece[self.position]

    def caption(self) -> str:
        return "one by one"


class FramePlayer(Wiring):
    """Plays each frame from the sample at which it arrives. Frames that are longer than their hop overlap and add.

    y(n) = Σ frame[m][n - m hop], summed over the frames m that reach sample n.

    g.y = b.FramePlayer()(g.frame)
    """

    def wire(self, g: Scope, frame: Signal) -> Signal:
        return _Serial()(_OverlapAdd()(frame))


class CrossFade(Block):
    """A weight for each of several branches. The weights sum to 1, and glide to the branch that ``label`` names.

    Each sample, the sum of the other branches' weights falls by 1 / samples, and weights[label] = 1 - that sum.

    choices: The number of branches.
    samples: How long a whole glide takes, in samples.

        g.y = b.CrossFade(3)(g.label)
    """

    choices: Count
    samples: Count = 256
    weights: Array = state()

    def setup(self, context: Context) -> None:
        self.weights = np.zeros(self.choices)
        self.weights[0] = 1.0

    def output(self, label: Label) -> Vector:
        others = 1.0 - self.weights[label]
        if others > 0.0:
            remaining = max(others - 1.0 / self.samples, 0.0)
            self.weights *= remaining / others
            self.weights[label] = 1.0 - remaining
        return self.weights
