"""Network layers as blocks, laid out as torch lays them out. Weights and sums are float32, as in training."""

from __future__ import annotations

import math
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from ...runtime import (
    Array,
    Axes,
    Block,
    Context,
    Count,
    Frame,
    Matrix,
    Part,
    Real,
    Sample,
    Value,
    Vector,
    Within,
    add_scaled,
    derived,
    dot,
    dots_into,
    flat,
    require,
    scratch,
    squared_norm,
    state,
    unchecked,
)
from ..signal.parts import TINY

ACTIVATIONS = ("identity", "relu", "elu", "tanh", "logistic")
IDENTITY, RELU, ELU, TANH, LOGISTIC = range(len(ACTIVATIONS))
# Unlike an Array parameter, these keep their own precision.
Weights = Annotated[np.ndarray, Axes((2,))]
Kernels = Annotated[np.ndarray, Axes((3,))]
Biases = Annotated[np.ndarray, Axes((1,))]


@unchecked
def logistic(value: float) -> float:
    return 0.5 + 0.5 * math.tanh(0.5 * value)


class Affine(Part):
    """activation(weights v + bias)."""

    staged: Array = scratch()
    result: Array = scratch()

    def __init__(self, weights: Any, bias: Any = None, activation: str = "identity") -> None:
        require(activation in ACTIVATIONS, f"an activation is one of {', '.join(ACTIVATIONS)}, not {activation!r}.")
        self.weights = np.asarray(weights, np.float32)
        self.bias = np.zeros(len(self.weights)) if bias is None else np.asarray(bias, float)
        require(self.bias.shape == self.weights.shape[:1], "weights need a row, and bias a value, for each output.")
        self.activation = ACTIVATIONS.index(activation)
        self.staged, self.result = np.zeros(self.weights.shape[1], np.float32), np.zeros(len(self.weights))

    def apply(self, v: Array) -> Array:
        self.staged[:] = v
        return self.apply_single(self.staged)

    def apply_single(self, v: Array) -> Array:
        """For a vector that is float32 already."""
        dots_into(self.result, v, self.weights)
        self.activate(self.result)
        return self.result

    def apply_many(self, rows: Array, out: Array) -> None:
        """The weights are read once for several rows, and that is most of the work."""
        staged = np.empty((len(rows), len(self.staged)), np.float32)
        flat(staged)[:] = flat(rows)
        dots_into(out, staged, self.weights)
        for row in range(len(out)):
            self.activate(out[row])

    @unchecked
    def activate(self, values: Array) -> None:
        for k in range(len(values)):
            values[k] = self.activated(values[k] + self.bias[k])

    @unchecked
    def activated(self, value: float) -> float:
        if self.activation == RELU:
            return max(value, 0.0)
        if self.activation == ELU and value < 0:
            return math.expm1(value)
        if self.activation == TANH:
            return math.tanh(value)
        return logistic(value) if self.activation == LOGISTIC else value


def _expect_values(context: Context, port: str, count: int) -> None:
    found = context.wire_type(port)
    context.require(
        found.shape and found.size == count, f"the input '{port}' takes a vector of {count}, and is {found}."
    )


class Dense(Block):
    """A fully connected layer: y = activation(weights v + bias). A matrix input counts as its rows end to end.

    weights: A row for each output.
    bias: A value for each output. The default is zeros.
    activation: "identity", "relu", "elu", "tanh" or "logistic".

        g.y = b.Dense(np.ones((2, 3)), activation="tanh")(g.v)
    """

    memoryless: ClassVar[bool] = True
    weights: Weights
    bias: Biases | None = None
    activation: str = "identity"
    layer: Affine = derived()

    def setup(self, context: Context) -> None:
        self.layer = Affine(self.weights, self.bias, self.activation)
        _expect_values(context, "v", len(self.layer.staged))
        context.produce(len(self.layer.result))

    def output(self, v: Real[Value]) -> Vector:
        return self.layer.apply(flat(v))

    def chunk(self, v: Array, out: Array) -> None:
        self.layer.apply_many(v, out)


class Conv(Block):
    """A 1-D convolution along a frame, padded by half its kernel. Its input and output have a row for each channel.

    y[o, p] = activation(Σ weights[o, i, k] v[i, stride p + k - ⌊kernel / 2⌋] + bias[o]).

    weights: Shaped (out, in, kernel); or for a transposed convolution, (in, out, kernel).
    bias: A value for each output channel.
    stride: The step along the frame.
    activation: As for Dense.
    expand_to: Makes it the transposed convolution whose output has this length.

        g.y = b.Conv(np.ones((4, 1, 7)), np.zeros(4), stride=2)(g.frame)
    """

    weights: Kernels
    bias: Biases
    stride: Count = 1
    activation: str = "identity"
    expand_to: Count | None = None
    layer: Affine = derived()
    inputs: int = derived()
    margin: int = derived()
    spacing: int = derived()
    hop: int = derived()
    padded: Array = scratch()  # place after place, so that what the kernel covers is one slice
    result: Array = scratch()

    def setup(self, context: Context) -> None:
        """A transposed convolution is a plain one, with the kernel reversed and with zeros between the inputs."""
        weights = self.weights.transpose(1, 2, 0)[:, ::-1] if self.expand_to else self.weights.transpose(0, 2, 1)
        (outputs, kernel, inputs), found = weights.shape, context.wire_type("v")
        fits = found.shape and found.size % inputs == 0 and found.shape[:-1] in ((), (inputs,))
        context.require(fits, f"it takes {inputs} channel(s), and is given {found}.")
        self.inputs, length = inputs, found.size // inputs
        self.margin = (kernel - 1) // 2 if self.expand_to else kernel // 2
        self.spacing, self.hop = (self.stride, 1) if self.expand_to else (1, self.stride)
        places = self.expand_to or (length - kernel % 2) // self.stride + 1
        rows = max((length - 1) * self.spacing, (places - 1) * self.hop) + kernel
        context.afford(rows, inputs)
        context.produce((outputs, places))
        self.layer = Affine(weights.reshape(outputs, -1), self.bias, self.activation)
        self.padded, self.result = np.zeros(rows * inputs, np.float32), np.zeros((outputs, places))

    @unchecked
    def output(self, v: Frame[Real[Value]]) -> Matrix:
        inputs, covered = self.inputs, len(self.layer.staged)
        values, length = flat(v), v.size // inputs
        for channel in range(inputs):
            for place in range(length):
                self.padded[(self.margin + place * self.spacing) * inputs + channel] = values[channel * length + place]
        for place in range(self.result.shape[1]):
            first = place * self.hop * inputs
            self.result[:, place] = self.layer.apply_single(self.padded[first : first + covered])
        return self.result


class Recurrent(Block):
    """
    input_weights: torch's ``weight_ih``.
    input_bias: torch's ``bias_ih``.
    hidden_weights: torch's ``weight_hh``.
    hidden_bias: torch's ``bias_hh``.
    """

    gates: ClassVar[int]
    input_weights: Weights
    input_bias: Biases
    hidden_weights: Weights
    hidden_bias: Biases
    from_input: Affine = derived()
    from_hidden: Affine = derived()
    hidden: Array = state()

    def setup(self, context: Context) -> None:
        self.from_input = Affine(self.input_weights, self.input_bias)
        self.from_hidden = Affine(self.hidden_weights, self.hidden_bias)
        self.hidden = np.zeros(self.hidden_weights.shape[1])
        rows = self.gates * len(self.hidden)
        context.require(len(self.input_weights) == len(self.hidden_weights) == rows, f"its weights need {rows} rows.")
        _expect_values(context, "v", len(self.from_input.staged))
        context.produce(len(self.hidden))

    def step(self, a: Array, b: Array) -> None:
        """``a`` and ``b`` are the gates' sums over the input and over the hidden state."""
        raise NotImplementedError

    def output(self, v: Frame[Real[Value]]) -> Vector:
        self.step(self.from_input.apply(flat(v)), self.from_hidden.apply(self.hidden))
        return self.hidden

    def chunk(self, v: Array, out: Array) -> None:
        from_inputs = np.empty((len(v), len(self.from_input.result)))
        self.from_input.apply_many(v, from_inputs)
        for frame in range(len(v)):
            self.step(from_inputs[frame], self.from_hidden.apply(self.hidden))
            out[frame] = self.hidden


class GRU(Recurrent):
    """A gated recurrent unit, one step a frame: h = (1 - z) tanh(Wn v + r Un h) + z h, with logistic gates r and z.

        g.y = b.GRU(np.ones((6, 64)), np.zeros(6), np.ones((6, 2)), np.zeros(6))(g.frame)

    Source: Cho and others, "Learning Phrase Representations using RNN Encoder-Decoder for Statistical Machine
    Translation".
    """

    gates: ClassVar[int] = 3

    @unchecked
    def step(self, a: Array, b: Array) -> None:
        size = len(self.hidden)
        for k in range(size):
            reset, keep = logistic(a[k] + b[k]), logistic(a[size + k] + b[size + k])
            self.hidden[k] = (1 - keep) * math.tanh(a[2 * size + k] + reset * b[2 * size + k]) + keep * self.hidden[k]


class LSTM(Recurrent):
    """Long short-term memory, one step a frame: c = f c + i tanh(Wg v + Ug h), and h = o tanh(c), with logistic gates.

        g.y = b.LSTM(np.ones((8, 64)), np.zeros(8), np.ones((8, 2)), np.zeros(8))(g.frame)

    Source: Hochreiter and Schmidhuber, "Long Short-Term Memory".
    """

    gates: ClassVar[int] = 4
    cell: Array = state()

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.cell = np.zeros(len(self.hidden))

    @unchecked
    def step(self, a: Array, b: Array) -> None:
        size = len(self.hidden)
        for k in range(size):
            new = logistic(a[k] + b[k]) * math.tanh(a[2 * size + k] + b[2 * size + k])
            self.cell[k] = logistic(a[size + k] + b[size + k]) * self.cell[k] + new
            self.hidden[k] = logistic(a[3 * size + k] + b[3 * size + k]) * math.tanh(self.cell[k])


class CausalAttention(Block):
    """Attention over the last few frames: each head's softmax(Q·K / √size) weights those frames' V.

    Its input holds Q, K and V end to end.

    heads: The number of heads.
    frames: How many frames it attends to, this one included.

        g.y = b.CausalAttention(heads=2)(g.frame[:48])

    Source: the duct paper, eq. 16 to 20.
    """

    heads: Count = 4
    frames: Annotated[int, Within(1, 4096)] = 8
    memory: Array = state()
    count: int = state(0)
    scores: Array = scratch()
    result: Array = scratch()

    def setup(self, context: Context) -> None:
        length = context.length("qkv")
        context.require(
            length % (3 * self.heads) == 0, f"its input does not divide into Q, K and V for {self.heads} heads."
        )
        self.memory, self.scores = np.zeros((self.frames, length)), np.zeros(self.frames)
        self.result = np.zeros(length // 3)
        context.produce(length // 3)

    def output(self, qkv: Frame[Vector]) -> Vector:
        self.memory[self.count % self.frames] = qkv
        self.count = self.count + 1 if self.count < self.frames else self.frames + (self.count + 1) % self.frames
        width, scores = len(self.result), self.scores[: min(self.count, self.frames)]
        size, self.result[:] = width // self.heads, 0.0
        for first in range(0, width, size):
            for frame in range(len(scores)):
                scores[frame] = dot(qkv[first : first + size], self.memory[frame, width + first :]) / math.sqrt(size)
            _softmax(scores)
            for frame in range(len(scores)):
                add_scaled(self.result[first : first + size], scores[frame], self.memory[frame, 2 * width + first :])
        return self.result


def _softmax(scores: Array) -> None:
    highest, total = -math.inf, 0.0
    for score in scores:
        highest = max(highest, score)
    for k in range(len(scores)):
        scores[k] = math.exp(scores[k] - highest)
        total += scores[k]
    for k in range(len(scores)):
        scores[k] /= total


class Levelled(NamedTuple):
    frame: Vector
    level: Sample


class UnitLevel(Block):
    """A frame divided by its RMS, and that RMS, so that a network never meets the level.

    g.y, g.level = b.UnitLevel()(g.frame)
    """

    def output(self, frame: Frame[Vector]) -> Levelled:
        level = math.sqrt(squared_norm(frame) / len(frame))
        return Levelled(frame / (level + TINY), level)


def weights_of(arrays: dict[str, Array], layer: str) -> tuple[Array, Array]:
    return arrays[f"{layer}.weight"], arrays[f"{layer}.bias"]


def recurrent_weights(arrays: dict[str, Array], layer: str, depth: int = 0) -> tuple[Array, Array, Array, Array]:
    a, b, c, d = (arrays[f"{layer}.{part}_l{depth}"] for part in ("weight_ih", "bias_ih", "weight_hh", "bias_hh"))
    return a, b, c, d
