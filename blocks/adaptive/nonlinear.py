"""Filtered-x LMS with another norm of the error, or with functions of the reference."""

from __future__ import annotations

import functools
import math
import operator
from typing import Annotated, Any

from ...runtime import Block, Context, Fraction, NonNegative, Sample, Scope, Signal, Within, derived
from ..signal.filters import FIR
from ..signal.parts import TINY, Average, Peak
from .lms import FilteredX, LMSFilter

Norm = Annotated[float, Within(1, 16)]
Order = Annotated[int, Within(0, 32)]
LEVEL_SECONDS = 0.1
PEAK_SECONDS = 60.0


class MixedNorm(Block):
    """The slope of mix |u|^p + (1 - mix) |u|^q at u = e / rms(e), scaled so that p = q = 2 returns e itself.

    p: The first norm.
    q: The second norm.
    mix: The first norm's share.

        g.y = b.MixedNorm()(g.e)
    """

    p: Norm = 2.0
    q: Norm = 1.5
    mix: Fraction = 0.5
    power: Average = derived()

    def setup(self, context: Context) -> None:
        self.power = Average(LEVEL_SECONDS * context.fs)

    def output(self, e: Sample) -> Sample:
        scale = math.sqrt(self.power.push(e * e) + TINY)
        size = abs(e) / scale
        slope = self.mix * self.p * size ** (self.p - 1) + (1 - self.mix) * self.q * size ** (self.q - 1)
        return math.copysign(scale * slope / 2, e)


class FxGMN(FilteredX):
    """Filtered-x generalised mixed norm: w += step [mix p |e|^(p-1) + (1 - mix) q |e|^(q-1)] sign(e) xf.

    The error is measured against its own RMS and the step is normalised, so that the level does not matter. The duct
    paper cites this method without defining it. This is the usual mixed-norm rule, not confirmed against its source.

    p: The first norm.
    q: The second norm.
    mix: The first norm's share.

        g.y = b.FxGMN(model)(x=g.x, e=g.e)
    """

    p: Norm = 2.0
    q: Norm = 1.5
    mix: Fraction = 0.5

    def normalised_error(self, g: Scope, e: Signal, **options: float) -> Signal:
        g.shaped = MixedNorm(self.p, self.q, self.mix)(e)
        return super().normalised_error(g, g.shaped)


class Trigonometric(Block):
    """One channel of a functional link: sin(kπu) or cos(kπu) - 1 of u = x / peak, times peak / kπ.

    The scaling keeps every channel the size of x at any level.

    order: The k in those functions.
    cosine: Whether it is the cosine.

        g.y = b.Trigonometric(1)(g.x)
    """

    order: Annotated[int, Within(1, 32)]
    cosine: bool = False
    peak: Peak = derived()

    def setup(self, context: Context) -> None:
        self.peak = Peak(PEAK_SECONDS * context.fs)

    def output(self, x: Sample) -> Sample:
        scale = self.peak.push(abs(x)) / (self.order * math.pi) + TINY
        return scale * (math.cos(x / scale) - 1 if self.cosine else math.sin(x / scale))

    def caption(self) -> str:
        return f"{'cos' if self.cosine else 'sin'} {self.order}\N{GREEK SMALL LETTER PI}x"


class FLANN(FilteredX):
    """A functional-link network: x, sin(kπx) and cos(kπx), each with a filtered-x LMS filter of its own.

    y = Σ w[c]·link[c](x), and then w[c] += step[c] e (model * link[c](x)), where e is normalised as in FxNLMS.

    order: The highest k.
    link_step: The linear channel takes the whole step, and the others share this fraction of it.

        g.y = b.FLANN(model)(x=g.x, e=g.e)

    Source: Das and Panda, "Active mitigation of nonlinear noise processes using a novel filtered-s LMS algorithm".
    """

    order: Order = 1
    link_step: NonNegative = 0.1

    def filters(self, g: Scope, x: Signal, kind: type[LMSFilter], *more: Signal) -> Any:
        outputs = [super().filters(g, x, kind, *more)]
        for order in range(1, self.order + 1):
            for cosine in (False, True):
                link, step = Trigonometric(order, cosine)(x), self.link_step / (2 * self.order)
                outputs.append(kind(self.taps, step, self.leak)(link, FIR(self.model)(link), g.scaled, *more))
        total = functools.partial(functools.reduce, operator.add)
        return total(outputs) if kind is LMSFilter else map(total, zip(*outputs, strict=True))
