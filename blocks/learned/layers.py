"""Network layers as blocks, laid out as torch lays them out. Weights and sums are float32, as in training."""

from __future__ import annotations

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Frame,
    Part,
    Sample,
    Vector,
    copy_into,
    derived,
    dot,
    require,
    state,
    unchecked,
)
from ..signal.parts import TINY

ACTIVATIONS = ("identity", "relu", "elu", "tanh", "logistic")


@unchecked
def dot32(a: Array, b: Array) -> float:
    total = np.float32(0.0)
    for k in range(len(a)):
        total += a[k] * b[k]
    return float(total)


def logistic(value: float) -> float:
    return 0.5 + 0.5 * math.tanh(0.5 * value)


class Affine(Part):
    """activation(weights v + bias)."""

    staged: Array = state()
    result: Array = state()

    def __init__(self, weights: Any, bias: Any = None, activation: str = "identity") -> None:
        require(activation in ACTIVATIONS, f"an activation is one of {', '.join(ACTIVATIONS)}, not {activation!r}.")
        self.weights = np.asarray(weights, np.float32)
        self.bias = np.zeros(len(self.weights)) if bias is None else np.asarray(bias, float)
        require(
            self.weights.ndim == 2 and self.bias.shape == self.weights.shape[:1],
            "weights need a row, and bias a value, for each output.",
        )
        self.activation = ACTIVATIONS.index(activation)
        self.staged, self.result = np.zeros(self.weights.shape[1], np.float32), np.zeros(len(self.weights))

    def apply(self, v: Array) -> Array:
        for k in range(len(self.staged)):
            self.staged[k] = v[k]
        for row in range(len(self.result)):
            value = dot32(self.weights[row], self.staged) + self.bias[row]
            if self.activation == 1:
                value = max(value, 0.0)
            elif self.activation == 2 and value < 0:
                value = math.expm1(value)
            elif self.activation == 3:
                value = math.tanh(value)
            elif self.activation == 4:
                value = logistic(value)
            self.result[row] = value
        return self.result


class Dense(Block):
    """y = activation(weights v + bias). The activation is identity, relu, elu, tanh or logistic."""

    memoryless: ClassVar[bool] = True
    weights: np.ndarray
    bias: np.ndarray | None = None
    activation: str = "identity"
    layer: Affine = derived()

    def setup(self, context: Context) -> None:
        self.layer = Affine(self.weights, self.bias, self.activation)
        context.expect("v", len(self.layer.staged))
        context.produce(len(self.layer.result))

    def output(self, v: Vector) -> Vector:
        return self.layer.apply(v)


class Conv(Block):
    """A 1-D convolution along a frame, padded by half its kernel. Channels lie end to end.

    ``weights`` are shaped (out, in, kernel). With ``expand_to`` it is the transposed convolution that gives that
    length, and they are shaped (in, out, kernel).
    """

    weights: np.ndarray
    bias: np.ndarray
    stride: int = 1
    activation: str = "identity"
    expand_to: int | None = None
    layer: Affine = derived()
    sources: Array = derived()
    patch: Array = state()
    result: Array = state()

    def setup(self, context: Context) -> None:
        context.require(
            np.ndim(self.weights) == 3 and self.stride >= 1, "it takes 3-D weights and a stride of 1 or more."
        )
        weights = self.weights.transpose(1, 0, 2) if self.expand_to else self.weights
        outputs, inputs, kernel = weights.shape
        length, extra = divmod(context.length("v"), inputs)
        context.require(not extra, f"its input does not divide into {inputs} channels.")
        offsets = np.arange(kernel) - kernel // 2
        if self.expand_to:
            places, between = np.divmod(np.arange(self.expand_to)[:, None] - offsets, self.stride)
            places[between > 0] = -1
        else:
            places = np.arange(0, length + 1 - kernel % 2, self.stride)[:, None] + offsets
        inside = ((places >= 0) & (places < length))[:, None]
        self.sources = np.where(inside, places[:, None] + length * np.arange(inputs)[:, None], -1).reshape(
            len(places), -1
        )
        self.layer = Affine(weights.reshape(outputs, -1), self.bias, self.activation)
        self.patch, self.result = np.zeros(inputs * kernel), np.zeros(outputs * len(places))
        context.produce(len(self.result))

    def output(self, v: Frame[Vector]) -> Vector:
        for place in range(len(self.sources)):
            for k in range(len(self.patch)):
                self.patch[k] = v[self.sources[place, k]] if self.sources[place, k] >= 0 else 0.0
            for channel, value in enumerate(self.layer.apply(self.patch)):
                self.result[channel * len(self.sources) + place] = value
        return self.result


class Recurrent(Block):
    """What GRU and LSTM share: one step a frame, with torch's weights and order of gates."""

    input_weights: np.ndarray
    input_bias: np.ndarray
    hidden_weights: np.ndarray
    hidden_bias: np.ndarray
    from_input: Affine = derived()
    from_hidden: Affine = derived()
    hidden: Array = state()
    cell: Array = state()

    def setup(self, context: Context) -> None:
        self.from_input = Affine(self.input_weights, self.input_bias)
        self.from_hidden = Affine(self.hidden_weights, self.hidden_bias)
        self.hidden, self.cell = np.zeros((2, len(self.from_hidden.staged)))
        context.expect("v", len(self.from_input.staged))
        context.produce(len(self.hidden))


class GRU(Recurrent):
    """A gated recurrent unit: h = (1 - z) tanh(Wn v + r Un h) + z h, with logistic gates r and z."""

    def output(self, v: Frame[Vector]) -> Vector:
        a, b, size = self.from_input.apply(v), self.from_hidden.apply(self.hidden), len(self.hidden)
        for k in range(size):
            reset, keep = logistic(a[k] + b[k]), logistic(a[size + k] + b[size + k])
            self.hidden[k] = (1 - keep) * math.tanh(a[2 * size + k] + reset * b[2 * size + k]) + keep * self.hidden[k]
        return self.hidden


class LSTM(Recurrent):
    """Long short-term memory: c = f c + i tanh(Wg v + Ug h);  h = o tanh(c), with logistic gates i, f and o."""

    def output(self, v: Frame[Vector]) -> Vector:
        a, b, size = self.from_input.apply(v), self.from_hidden.apply(self.hidden), len(self.hidden)
        for k in range(size):
            new = logistic(a[k] + b[k]) * math.tanh(a[2 * size + k] + b[2 * size + k])
            self.cell[k] = logistic(a[size + k] + b[size + k]) * self.cell[k] + new
            self.hidden[k] = logistic(a[3 * size + k] + b[3 * size + k]) * math.tanh(self.cell[k])
        return self.hidden


class CausalAttention(Block):
    """Eq. 16 to 20: each head's softmax(Q·K / √size) over the last ``frames`` frames, this one included, weights their
    V.

    Its input holds Q, K and V end to end.
    """

    heads: int = 4
    frames: int = 8
    memory: Array = state()
    scores: Array = state()
    result: Array = state()
    count: int = state(0)

    def setup(self, context: Context) -> None:
        length = context.length("qkv")
        context.require(
            length % (3 * self.heads) == 0, f"its input does not divide into Q, K and V for {self.heads} heads."
        )
        self.memory, self.scores, self.result = (
            np.zeros((self.frames, length)),
            np.zeros(self.frames),
            np.zeros(length // 3),
        )
        context.produce(length // 3)

    def output(self, qkv: Frame[Vector]) -> Vector:
        copy_into(self.memory[self.count % self.frames], qkv)
        self.count += 1
        width, seen = len(self.result), min(self.count, self.frames)
        size = width // self.heads
        for first in range(0, width, size):
            highest, total = -math.inf, 0.0
            for frame in range(seen):
                self.scores[frame] = dot(qkv[first : first + size], self.memory[frame, width + first :]) / math.sqrt(
                    size
                )
                highest = max(highest, self.scores[frame])
            for frame in range(seen):
                self.scores[frame] = math.exp(self.scores[frame] - highest)
                total += self.scores[frame]
            for k in range(first, first + size):
                self.result[k] = 0.0
                for frame in range(seen):
                    self.result[k] += self.scores[frame] / total * self.memory[frame, 2 * width + k]
        return self.result


class Levelled(NamedTuple):
    frame: Vector
    level: Sample


class UnitLevel(Block):
    """A frame divided by its RMS, and that RMS, so that a network never meets the level."""

    scaled: Array = state()

    def setup(self, context: Context) -> None:
        self.scaled = np.zeros(context.length("frame"))

    def output(self, frame: Frame[Vector]) -> Levelled:
        level = math.sqrt(dot(frame, frame) / len(frame))
        for n in range(len(frame)):
            self.scaled[n] = frame[n] / (level + TINY)
        return Levelled(self.scaled, level)


def weights_of(arrays: dict[str, Array], layer: str) -> tuple[Array, Array]:
    return arrays[f"{layer}.weight"], arrays[f"{layer}.bias"]


def recurrent_weights(arrays: dict[str, Array], layer: str, depth: int = 0) -> tuple[Array, Array, Array, Array]:
    a, b, c, d = (arrays[f"{layer}.{part}_l{depth}"] for part in ("weight_ih", "bias_ih", "weight_hh", "bias_hh"))
    return a, b, c, d
