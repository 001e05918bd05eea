"""The least-mean-squares family: one filter, and the wirings that differ in what error they give it."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from ...runtime import Array, Block, Context, Sample, Scope, Signal, Wiring, derived, require, state, unchecked
from ..signal.design import check_response, check_taps
from ..signal.filters import FIR
from ..signal.parts import TINY, Average, DelayLine, Peak
from .step import Normaliser, stable_step

PEAK_MEMORY_SECONDS = 5.0


class LMSFilter(Block):
    """y(n) = w(n)·x(n);  w(n+1) = leak w(n) + step e(n) xf(n). ``initial`` gives the first weights."""

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("xf", "e")
    taps: int
    step: float = 1.0
    leak: float = 1.0
    initial: Array | None = None
    w: Array = state()
    from_past: float = state(0.0)
    reference: DelayLine = derived()
    filtered: DelayLine = derived()

    def check(self) -> None:
        check_adaptation(self.taps, self.step, self.leak)
        require(self.initial is None or self.initial.shape == (self.taps,), f"initial must hold {self.taps} weights.")

    def setup(self, context: Context) -> None:
        self.w = np.zeros(self.taps) if self.initial is None else self.initial
        self.reference, self.filtered = DelayLine(self.taps), DelayLine(self.taps)

    def output(self, x: Sample) -> Sample:
        self.reference.amend(x)
        return self.from_past + self.w[0] * x

    @unchecked
    def update(self, xf: Sample, e: Sample) -> None:
        # The next output's sum rides along, with 0 for the sample to come, so the weights are read once a sample.
        self.filtered.push(xf)
        self.reference.push(0.0)
        scale, leak, total = self.step * e, self.leak, 0.0
        w, u, x = self.w, self.filtered.recent(), self.reference.recent()
        for age in range(len(w) - 1, -1, -1):  # oldest first: loading a sample that was just stored stalls
            k = np.uint64(age)  # spares the test for a negative index
            weight = leak * w[k] + scale * u[k]
            w[k] = weight
            total += weight * x[k]
        self.from_past = total

    def caption(self) -> str:
        return "LMS filter W"


def check_adaptation(taps: int, step: float | None, leak: float = 1.0) -> None:
    check_taps(taps)
    require(step is None or 0 <= step < math.inf, f"a step must be 0 or more, not {step}.")
    require(0 < leak <= 1, f"leak multiplies the weights each sample, so it lies in (0, 1]; 1 is none. It is {leak}.")


class FilteredX(Wiring):
    """What the filtered-x controllers share. ``model`` is the controller's copy of the secondary path.

    Without a ``step``, a StableStep block chooses one from the reference as it runs.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    model: Array
    taps: int = 256
    step: float | None = None
    leak: float = 1.0

    def check(self) -> None:
        check_response(self.model)
        check_adaptation(self.taps, self.step, self.leak)

    def normaliser(self, **options: Any) -> Normaliser:
        return Normaliser(self.taps, float(self.model @ self.model), **options)

    def stepped(self, g: Scope, x: Signal, e: Signal) -> Signal:
        g.mu = stable_step(self.model, self.taps, x) if self.step is None else self.step
        return g.mu * e


class FxLMS(FilteredX):
    """y(n) = w(n)·x(n);  w(n+1) = leak w(n) + step e(n) xf(n),  xf = model * x.

    Without a ``step``, it takes the stable normalised step divided by the recent peak of |xf|².

        g.y = FxLMS(taps=256, step=1e-4, model=s)(x=g.x, e=g.e)
    """

    def wire(self, g: Scope, x: Signal, e: Signal) -> Signal:
        g.xf = FIR(self.model)(x)
        if self.step is None:
            g.scaled = self.stepped(g, x, self.normaliser(memory=PEAK_MEMORY_SECONDS)(x, g.xf, e))
            g.filter = LMSFilter(self.taps, leak=self.leak)(x, g.xf, g.scaled)
        else:
            g.filter = LMSFilter(self.taps, self.step, self.leak)(x, g.xf, e)
        return g.filter


class FxNLMS(FilteredX):
    """FxLMS with the step divided by |xf(n)|² and a floor that follows the signals' level: see Normaliser.

    ``regularisation=0`` gives the textbook rule. Without a ``step``, it chooses a stable one as it runs.
    """

    regularisation: float = 0.01

    def wire(self, g: Scope, x: Signal, e: Signal) -> Signal:
        g.xf = FIR(self.model)(x)
        g.scaled = self.stepped(g, x, self.normaliser(regularisation=self.regularisation)(x, g.xf, e))
        g.filter = LMSFilter(self.taps, leak=self.leak)(x, g.xf, g.scaled)
        return g.filter


class MixedNorm(Block):
    """The slope of mix |u|^p + (1 - mix) |u|^q at u = e / rms(e), scaled so that p = q = 2 returns e itself."""

    p: float = 2.0
    q: float = 1.5
    mix: float = 0.5
    power: Average = derived()

    def check(self) -> None:
        require(min(self.p, self.q) >= 1 and 0 <= self.mix <= 1, "p and q are at least 1, and mix lies from 0 to 1.")

    def setup(self, context: Context) -> None:
        self.power = Average(0.1 * context.fs)

    def output(self, e: Sample) -> Sample:
        scale = math.sqrt(self.power.push(e * e) + TINY)
        size = abs(e) / scale
        slope = self.mix * self.p * size ** (self.p - 1) + (1 - self.mix) * self.q * size ** (self.q - 1)
        return math.copysign(scale * slope / 2, e)


class FxGMN(FilteredX):
    """Filtered-x generalised mixed norm: w += step [mix p |e|^(p-1) + (1 - mix) q |e|^(q-1)] sign(e) xf.

    The error is measured against its own RMS and the step is normalised, so that the level does not matter. The duct
    paper cites this method without defining it; this is the usual mixed-norm rule, not confirmed against its source.
    """

    p: float = 2.0
    q: float = 1.5
    mix: float = 0.5

    def wire(self, g: Scope, x: Signal, e: Signal) -> Signal:
        g.shaped = MixedNorm(self.p, self.q, self.mix)(e)
        return FxNLMS(self.model, self.taps, self.step, self.leak)(x, g.shaped)


class Trigonometric(Block):
    """One channel of a functional link: sin(kπu) or cos(kπu) - 1 of u = x / peak, times peak / kπ.

    The scaling keeps every channel the size of x at any level.
    """

    order: int
    cosine: bool = False
    peak: Peak = derived()

    def setup(self, context: Context) -> None:
        self.peak = Peak(12 * PEAK_MEMORY_SECONDS * context.fs)

    def output(self, x: Sample) -> Sample:
        scale = self.peak.push(abs(x)) / (self.order * math.pi) + TINY
        return scale * (math.cos(x / scale) - 1 if self.cosine else math.sin(x / scale))

    def caption(self) -> str:
        return f"{'cos' if self.cosine else 'sin'} {self.order}\N{GREEK SMALL LETTER PI}x"


class FLANN(FilteredX):
    """Functional-link network: x, sin(kπx) and cos(kπx) for k up to ``order``, each with its own filtered-x LMS.

    The linear channel takes the whole step, and the others share the fraction ``link_step`` of it.
    """

    order: int = 1
    link_step: float = 0.1

    def wire(self, g: Scope, x: Signal, e: Signal) -> Signal:
        g.xf = FIR(self.model)(x)
        g.scaled = self.stepped(g, x, self.normaliser()(x, g.xf, e))
        y = LMSFilter(self.taps, leak=self.leak)(x, g.xf, g.scaled)
        for order in range(1, self.order + 1):
            for cosine in (False, True):
                link, step = Trigonometric(order, cosine)(x), self.link_step / (2 * self.order)
                y = y + LMSFilter(self.taps, step, self.leak)(link, FIR(self.model)(link), g.scaled)
        return y
