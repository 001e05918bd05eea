"""Small pieces of state that many blocks share."""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any

import numpy as np

from ...runtime import MAX_VALUES, Array, Index, Part, element, flat, require, scratch, state, unchecked

TINY = 1e-30  # keeps 0/0 out of a ratio of powers. It is below any sound's, and float32 can hold it
DIGITAL_SILENCE = 1e-12  # against the power of the sound that follows
STAGGER = 8  # values between rows: a power of two apart, their newest samples would all fight for one place in a cache


def _check_length(length: Any, values: int) -> None:
    fits = isinstance(length, Integral) and 1 <= int(length) * values <= MAX_VALUES
    require(
        fits, f"a delay line holds a whole number of samples, from 1 to {MAX_VALUES // max(values, 1)}, not {length}."
    )


@unchecked
def inner(one: Any, other: Any) -> float:
    """The sum of the products of two real values of one shape, which may be samples."""
    total = 0.0
    for k in range(np.size(one)):
        total += element(one, k) * element(other, k)
    return total


class DelayLine(Part):
    """The last ``length`` values, newest first. Each is stored twice, so that they are always one slice.

    They are samples, or have the shape and type of ``example``. After ``push(x)``, recent()[k] = x(n - k).

        self.past = b.DelayLine(32)  # in setup
        self.past.push(x)  # in output
        return self.weights @ self.past.recent()
    """

    samples: Array = state()
    position: Index = state(0)

    def __init__(self, length: int, example: Any = 0.0) -> None:
        _check_length(length, np.size(example))
        self.length = int(length)
        self.samples = np.zeros((2 * length, *np.shape(example)), np.asarray(example).dtype)

    @unchecked
    def push(self, x: Any) -> None:
        self.position = (self.position if self.position else self.length) - 1
        self.amend(x)

    @unchecked
    def amend(self, x: Any) -> None:
        """Overwrite the newest value."""
        position = self.position
        self.samples[position] = x
        self.samples[position + self.length] = x

    @unchecked
    def recent(self) -> Array:
        return self.samples[self.position : self.position + self.length]

    def saved_state(self) -> dict[str, Array]:
        return {"past": np.array(self.recent())}

    def restore_state(self, values: dict[str, Array]) -> None:
        self.samples[:], self.position = np.concatenate([values["past"]] * 2), 0


class ChannelLines(Part):
    """A delay line for each element of a wire, so that each channel's past is one slice."""

    samples: Array = state()
    position: Index = state(0)

    def __init__(self, length: int, channels: int, dtype: Any = float) -> None:
        _check_length(length, channels)
        self.length, self.stride = int(length), 2 * int(length) + STAGGER * (channels > 1)
        self.samples = np.zeros((channels, self.stride), dtype)

    @unchecked
    def advance(self) -> None:
        """Make room for a new value, which is 0 until it is amended."""
        self.position = position = (self.position if self.position else self.length) - 1
        for channel in range(len(self.samples)):
            self.samples[channel, position] = 0.0

    @unchecked
    def amend(self, x: Any) -> None:
        position = self.position
        for channel in range(len(self.samples)):
            self.samples[channel, position] = self.samples[channel, position + self.length] = element(x, channel)

    @unchecked
    def push(self, x: Any) -> None:
        self.position = (self.position if self.position else self.length) - 1
        self.amend(x)

    @unchecked
    def recent(self, channel: int) -> Array:
        return self.samples[channel, self.position : self.position + self.length]

    @unchecked
    def onwards(self, channel: int) -> Array:
        """A channel's past, and each later one's a ``stride`` further on."""
        return flat(self.samples)[channel * self.stride + self.position :]

    def saved_state(self) -> dict[str, Array]:
        return {"past": np.array(self.samples[:, self.position : self.position + self.length].T)}

    def restore_state(self, values: dict[str, Array]) -> None:
        self.samples[:, : 2 * self.length], self.position = np.tile(values["past"].T, 2), 0


class MovingSum(Part):
    """The sum of the last ``length`` values, none of which is negative."""

    total: float = scratch(0.0)
    of_this_lap: float = scratch(0.0)

    def __init__(self, length: int) -> None:
        self.line = DelayLine(length)

    def term(self, value: float) -> float:
        return value

    def push(self, value: float) -> float:
        oldest = self.line.recent()[-1]
        self.line.push(value)
        self.total += self.term(value) - self.term(oldest)
        self.of_this_lap += self.term(value)
        if self.line.position == 0:  # afresh once a lap, so that rounding cannot pile up
            self.total, self.of_this_lap = self.of_this_lap, 0.0
        return max(self.total, self.term(value))

    def restore_state(self, values: dict[str, Array]) -> None:
        super().restore_state(values)
        self.total, self.of_this_lap = float(sum(map(self.term, self.line.recent()))), 0.0


class Energy(MovingSum):
    """The sum of squares of the last ``length`` samples."""

    def term(self, value: float) -> float:
        return value * value


class Average(Part):
    """An exponential average over about ``memory`` samples. Until that many have come, it is their plain mean.

    ``push(x)`` does value += (x - value) / memory, and gives the new value.

        self.power = b.Average(0.1 * context.fs)  # in setup
        return self.power.push(x * x)  # in output
    """

    value: float = state(0.0)
    count: float = state(0.0)

    def __init__(self, memory: float) -> None:
        self.memory = max(float(memory), 1.0)
        self.rate = 1 / self.memory

    def push(self, x: float) -> float:
        rate = self.rate
        if self.count != self.memory:
            self.count = min(self.count + 1.0, self.memory)
            rate = 1 / self.count
        self.value += rate * (x - self.value)
        return self.value


class Peak(Part):
    """The largest recent value: it rises at once, and falls by a factor of e in ``memory`` samples."""

    value: float = state(0.0)

    def __init__(self, memory: float) -> None:
        self.fall = -math.expm1(-1 / memory) if memory > 0 else 1.0

    def push(self, x: float) -> float:
        self.value = max(x, self.value - self.fall * self.value)
        return self.value


class Quietest(Part):
    """The lowest that an Average has been since it filled: a sensor's own noise, or less.

    It starts afresh after digital silence, which says nothing of the sensor.
    """

    value: float = state(0.0)

    def __init__(self, memory: float) -> None:
        self.average = Average(memory)

    def push(self, x: float) -> float:
        if self.value < DIGITAL_SILENCE * x:
            self.average.count = 0.0
        filled = self.average.count == self.average.memory
        self.value = min(self.value, self.average.push(x)) if filled else self.average.push(x)
        return self.value
