"""Small pieces of state that many blocks share."""

from __future__ import annotations

import numpy as np

from ...runtime import Array, Part, dot, state, unchecked

TINY = 1e-200  # keeps 0/0 out of a ratio of powers, at no level that sound has


class DelayLine(Part):
    """The last ``length`` samples, newest first. Each is stored twice, so that they are always one slice."""

    samples: Array = state()
    position: int = state(0)

    def __init__(self, length: int) -> None:
        self.length = length
        self.samples = np.zeros(2 * length)

    @unchecked
    def push(self, x: float) -> None:
        self.position = (self.position if self.position else self.length) - 1
        self.amend(x)

    @unchecked
    def amend(self, x: float) -> None:
        """Overwrite the newest sample."""
        position = self.position
        self.samples[position] = x
        self.samples[position + self.length] = x

    @unchecked
    def recent(self) -> Array:
        return self.samples[self.position : self.position + self.length]


class Energy(Part):
    """The sum of squares of the last ``length`` samples."""

    total: float = state(0.0)

    def __init__(self, length: int) -> None:
        self.line = DelayLine(length)

    def push(self, x: float) -> float:
        oldest = self.line.recent()[-1]
        self.line.push(x)
        self.total += x * x - oldest * oldest
        if self.line.position == 0:  # afresh once a lap, so that rounding cannot pile up
            self.total = dot(self.line.recent(), self.line.recent())
        return max(self.total, x * x)


class Average(Part):
    """An exponential average over about ``memory`` samples. Until that many have come, it is their plain mean."""

    value: float = state(0.0)
    count: float = state(0.0)

    def __init__(self, memory: float) -> None:
        self.memory = max(float(memory), 1.0)

    def push(self, x: float) -> float:
        self.count = min(self.count + 1.0, self.memory)
        self.value += (x - self.value) / self.count
        return self.value


class Peak(Part):
    """The largest recent value: it rises at once, and falls by a factor of e in ``memory`` samples."""

    value: float = state(0.0)

    def __init__(self, memory: float) -> None:
        self.keep = float(np.exp(-1 / memory)) if memory > 0 else 0.0

    def push(self, x: float) -> float:
        self.value = max(x, self.keep * self.value)
        return self.value


class Quietest(Part):
    """The lowest that an Average has been since it filled: a sensor's own noise, or less."""

    value: float = state(0.0)

    def __init__(self, memory: float) -> None:
        self.average = Average(memory)

    def push(self, x: float) -> float:
        filled = self.average.count == self.average.memory
        self.value = min(self.value, self.average.push(x)) if filled else self.average.push(x)
        return self.value
