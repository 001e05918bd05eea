"""Driving a loudspeaker that saturates."""

from __future__ import annotations

import math

import numpy as np

from ...runtime import Array, Block, Context, Positive, Real, Reals, Sample, Value, derived, dot
from ..design.responses import check_model, effective_length, power_of_two
from ..signal.curves import Curve
from ..signal.parts import DelayLine

HEADROOM = 0.9995  # of the loudspeaker's limit; the limit itself needs an infinite drive
LONGEST_SHAPER = 2048
NEWTON_STEPS = 4
NULL_FLOOR = 0.1  # of the path's mean power: keeps the shaper out of its deep nulls


def speaker_limit(eta2: float) -> float:
    return HEADROOM * math.sqrt(eta2 * math.pi / 2)


class InverseLoudspeaker(Curve):
    """The drive that makes a Loudspeaker give u, or come as near to it as it can: y = η √2 erf⁻¹(u / (η √(π/2))).

    eta2: The loudspeaker's η².

        g.y = b.InverseLoudspeaker(0.1)(g.x)
    """

    eta2: Positive

    def curve(self, x: float) -> float:
        wanted = min(abs(x) / math.sqrt(self.eta2 * math.pi / 2), HEADROOM)
        root = math.sqrt(-math.pi / 4 * math.log1p(-wanted * wanted))  # within a few per cent, and never above
        for _ in range(NEWTON_STEPS):
            root -= (math.erf(root) - wanted) * math.sqrt(math.pi) / 2 * math.exp(root * root)
        return math.copysign(root * math.sqrt(2 * self.eta2), x)

    def output(self, u: Real[Value]) -> Value:
        return self.each(u)


class ClipShaper(Block):
    """Keeps a signal within ±``limit``, and makes up for what it clips in the samples that follow:

    u(n) = clip(v(n) - Σ m[k] q(n - k)), where q = u - v.

    m is the minimum-phase filter that has the model's magnitude. So each sample makes the clipping error at the
    microphone as small as it can. Until it clips, u = v.

    model: The controller's copy of the secondary path.
    limit: The largest size of the output.

        g.y = b.ClipShaper(model, 0.2)(g.x)
    """

    model: Reals
    limit: Positive
    shape: Array = derived()
    errors: DelayLine = derived()

    def check(self) -> None:
        check_model(self.model)

    def setup(self, context: Context) -> None:
        size = 16 * power_of_two(len(self.model))
        power = np.abs(np.fft.rfft(self.model, size)) ** 2
        cepstrum = np.fft.irfft(np.log(power + NULL_FLOOR * power.mean()))[: size // 2]
        cepstrum[0] = 0.0
        shape = np.fft.irfft(np.exp(np.fft.rfft(cepstrum, size)))
        self.shape = shape[1 : min(effective_length(shape, 1e-4), LONGEST_SHAPER) + 1]
        self.errors = DelayLine(len(self.shape))

    def output(self, v: Sample) -> Sample:
        u = min(max(v - dot(self.shape, self.errors.recent()), -self.limit), self.limit)
        self.errors.push(u - v)
        return u
