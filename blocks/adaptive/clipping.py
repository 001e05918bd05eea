"""Driving a loudspeaker that saturates."""

from __future__ import annotations

import math

import numpy as np

from ...runtime import Array, Block, Context, Sample, derived, dot, require
from ..signal.design import check_response, effective_length, power_of_two
from ..signal.parts import DelayLine

HEADROOM = 0.9995  # of the loudspeaker's limit; the limit itself needs an infinite drive
LONGEST_SHAPER = 2048


def speaker_limit(eta2: float) -> float:
    return HEADROOM * math.sqrt(eta2 * math.pi / 2)


class InverseLoudspeaker(Block):
    """The drive that makes a Loudspeaker with this ``eta2`` give u, or come as near to it as it can."""

    eta2: float

    def check(self) -> None:
        require(0 < self.eta2 < math.inf, "eta2 must be above 0 and finite.")

    def output(self, u: Sample) -> Sample:
        wanted = min(abs(u) / math.sqrt(self.eta2 * math.pi / 2), HEADROOM)
        root = math.sqrt(-math.pi / 4 * math.log1p(-wanted * wanted))  # within a few per cent, and never above
        for _ in range(4):
            root -= (math.erf(root) - wanted) * math.sqrt(math.pi) / 2 * math.exp(root * root)
        return math.copysign(root * math.sqrt(2 * self.eta2), u)


class ClipShaper(Block):
    """Keeps a signal within ±``limit``, and makes up for what it clips in the samples that follow.

    u(n) = clip(v(n) - Σ m[k] q(n - k)),  q = u - v, with m the minimum-phase filter that has the magnitude of
    ``model``. So each sample makes the clipping error at the microphone as small as it can. Until it clips, u = v.
    """

    model: Array
    limit: float
    shape: Array = derived()
    errors: DelayLine = derived()

    def check(self) -> None:
        check_response(self.model)
        require(self.limit > 0, "the limit must be above 0.")

    def setup(self, context: Context) -> None:
        size = 16 * power_of_two(len(self.model))
        power = np.abs(np.fft.rfft(self.model, size)) ** 2
        cepstrum = np.fft.irfft(np.log(power + 0.1 * power.mean()))[: size // 2]  # the floor keeps it out of deep nulls
        cepstrum[0] = 0.0
        shape = np.fft.irfft(np.exp(np.fft.rfft(cepstrum, size)))
        self.shape = shape[1 : min(effective_length(shape, 1e-4), LONGEST_SHAPER) + 1]
        self.errors = DelayLine(len(self.shape))

    def output(self, v: Sample) -> Sample:
        u = min(max(v - dot(self.shape, self.errors.recent()), -self.limit), self.limit)
        self.errors.push(u - v)
        return u
