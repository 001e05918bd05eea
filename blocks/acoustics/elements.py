"""Acoustic paths, and the curves of loudspeakers and converters. The sign convention is e = d - S*y."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from typing import Any, ClassVar

import numpy as np

from ...runtime import NonNegative, Paths, Positive, Real, Scope, Signal, Value, Wiring, coerced, require, sample_rate
from ..signal.curves import Curve
from ..signal.filters import path_filter
from ..sources.generated import Burst


class AcousticPath(Wiring):
    """Any acoustic path, such as that from the loudspeaker back to a reference microphone: y = response*x.

    response: Its impulse response. For several channels it is shaped (microphones, sources, taps).
    changed: The response that takes its place at ``change_at``, or a list of them.
    change_at: When that happens, in seconds, or a rising list of times.
    fs: The rate in Hz that the response is for. If it is given, a graph at another rate refuses the path.

        g.y = b.AcousticPath(model)(g.x)
    """

    acoustic: ClassVar[bool] = True
    response: Paths
    changed: Any = None
    change_at: Any = None
    fs: Positive | None = None

    def check(self) -> None:
        require((self.changed is None) == (self.change_at is None), "give both changed and change_at, or neither.")
        if self.changed is None:
            return
        times, later = (self.change_at, self.changed) if np.ndim(self.change_at) else ([self.change_at], [self.changed])
        require(
            np.iterable(later) and len([*later]) == len(times), "changed needs a response for each time in change_at."
        )
        self.change_at = tuple(coerced(time, NonNegative, "change_at") for time in times)
        self.changed = tuple(coerced(response, Paths, "a changed path") for response in later)
        require(sorted(self.change_at) == list(self.change_at), "the times in change_at must rise.")
        channels = {response.shape[:-1] for response in (self.response, *self.changed)}
        require(len(channels) == 1, "a path cannot change its number of channels.")

    def response_at(self, seconds: float) -> Any:
        return (self.response, *(self.changed or ()))[np.searchsorted(self.change_at or (), seconds, "right")]

    def wire(self, g: Scope, x: Signal) -> Signal:
        rate = sample_rate(g)
        made_for = self.fs or rate
        require(made_for == rate, f"this path was made for {made_for:g} Hz, and the graph runs at {rate:g} Hz.")
        if not self.changed:
            return path_filter(self.response)(x)
        spans = itertools.pairwise([0.0, *self.change_at, math.inf])
        for number, (response, span) in enumerate(zip((self.response, *self.changed), spans, strict=True)):
            setattr(g, f"state{number}", Burst(*span)(path_filter(response)(x)))
        return functools.reduce(operator.add, (getattr(g, f"state{k}") for k in range(len(self.changed) + 1)))


class PrimaryPath(AcousticPath):
    """The path from the noise source to the error microphone: d = P*x.

    g.y = b.PrimaryPath(model)(g.x)
    """

    def caption(self) -> str:
        return "Primary path P"


class SecondaryPath(AcousticPath):
    """The true path from the controller's output to the error microphone: anti = S*y.

    g.y = b.SecondaryPath(model)(g.x)
    """

    def caption(self) -> str:
        return "Secondary path S"


class Limit(Curve):
    """A hard limit, as a converter or an amplifier has: y(n) = clip(x(n), -limit, limit).

    limit: The largest size of the output, in the unit of x.

        g.y = b.Limit(0.2)(g.x)
    """

    acoustic: ClassVar[bool] = True
    limit: Positive

    def curve(self, x: float) -> float:
        return min(max(x, -self.limit), self.limit)


class Loudspeaker(Curve):
    """A loudspeaker that saturates as the scaled error function does: f(y) = η √(π/2) erf(y / (η √2)).

    eta2: η², in the unit of y squared. A smaller one saturates sooner.

        g.y = b.Loudspeaker(0.1)(g.x)

    Source: Zhang and Wang, "Deep ANC: A deep learning approach to active noise control".
    """

    acoustic: ClassVar[bool] = True
    eta2: Positive

    def curve(self, x: float) -> float:
        return math.sqrt(self.eta2 * math.pi / 2) * math.erf(x / math.sqrt(2 * self.eta2))

    def output(self, y: Real[Value]) -> Value:
        return self.each(y)


class Saturation(Curve):
    """A soft limit: y(n) = limit tanh(x(n) / limit). Before a primary path, it makes that path nonlinear.

    limit: The size that y never reaches, in the unit of x.

        g.y = b.Saturation(0.5)(g.x)
    """

    acoustic: ClassVar[bool] = True
    limit: Positive

    def curve(self, x: float) -> float:
        return self.limit * math.tanh(x / self.limit)
