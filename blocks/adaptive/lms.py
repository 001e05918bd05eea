"""The least-mean-squares family: one filter, and the wirings that differ in what error they give it."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Count,
    NonNegative,
    Paths,
    Real,
    Sample,
    Scope,
    Signal,
    Value,
    Wiring,
    Within,
    add_scaled,
    derived,
    element,
    flat,
    like,
    scratch,
    state,
    unchecked,
)
from ...runtime.language.kernels import adapt_and_filter
from ..design.responses import effective_length
from ..signal.filters import FIR, path_filter
from ..signal.parts import ChannelLines
from ..signal.recursive import audible, centred
from .guard import Restraint
from .step import LARGEST_STEP, Normaliser, stable_step

PEAK_MEMORY_SECONDS = 5.0
RESTRAINT_SECONDS = 0.1
ONSET = 1 / 8
MULTICHANNEL_REACH = 2.0  # the step times the paths' length
Leak = Annotated[float, Within(0, 1, above=True)]


class LMSFilter(Block):
    """The least-mean-squares filter: y(n) = w(n)·x(n), and then w(n+1) = leak w(n) + step e(n) xf(n).

    With several channels, x has a value for each reference r, e for each microphone m, and xf is shaped (m, speaker l)
    and then as x is. Then y[l] = Σ w[l, r]·x[r], and w[l, r] moves by step Σ e[m] xf[m, l, r].

    taps: The length of the filter, in samples.
    step: The step size.
    leak: Multiplies the weights each sample, so 1 is no leak.
    initial: The first weights, shaped (speaker, reference, tap) for several channels. The default is zeros.

        g.y = b.LMSFilter(32, step=0.01)(g.x, b.FIR(model)(g.x), g.e)

    Source: Widrow and Stearns, "Adaptive Signal Processing".
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("xf", "e")
    taps: Count
    step: NonNegative = 1.0
    leak: Leak = 1.0
    initial: Paths | None = None
    w: Array = state()
    from_past: Array = state()
    y: Array = scratch()
    reference: ChannelLines = derived()
    filtered: ChannelLines = derived()
    example: Any = derived()

    def setup(self, context: Context) -> None:
        x, xf = context.wire_type("x"), context.wire_type("xf")
        channels = xf.shape[: len(xf.shape) - len(x.shape)]
        fits = len(x.shape) <= 1 and len(channels) in (0, 2) and xf.shape[len(channels) :] == x.shape
        context.require(fits, f"'x' is {x}, so 'xf' must be that, or that for each microphone and speaker. It is {xf}.")
        context.expect("e", channels[:1])
        speakers = channels[1] if channels else 1
        shape = (speakers, x.size, self.taps) if xf.shape else (self.taps,)
        context.require(self.initial is None or self.initial.shape == shape, f"initial must be shaped {shape}.")
        self.reference, self.filtered = ChannelLines(self.taps, x.size), ChannelLines(self.taps, xf.size)
        self.w = np.zeros(shape) if self.initial is None else self.initial
        self.from_past, self.y, self.example = np.zeros((speakers, 1)), np.zeros(speakers), np.zeros(channels[1:])[()]
        context.produce(channels[1:])

    @unchecked
    def output(self, x: Real[Value]) -> Value:
        self.reference.amend(x)
        references = len(self.reference.samples)
        for speaker in range(len(self.from_past)):
            y = self.from_past[speaker, 0]
            for reference in range(references):
                y += flat(self.w)[(speaker * references + reference) * self.taps] * element(x, reference)
            self.y[speaker] = y
        return like(self.y, self.example)

    def update(self, xf: Real[Value], e: Real[Value]) -> None:
        self.adapt(xf, e, self.leak)

    @unchecked
    def adapt(self, xf: Value, e: Value, leak: float) -> None:
        # The next output's sum rides along, with 0 for the sample to come, so the weights are read once a sample.
        self.filtered.push(xf)
        references, speakers = len(self.reference.samples), len(self.from_past)
        pairs = speakers * references
        for speaker in range(speakers):
            total = 0.0
            for reference in range(references):
                pair = speaker * references + reference
                w = flat(self.w)[pair * self.taps : (pair + 1) * self.taps]
                for mic in range(1, len(self.filtered.samples) // pairs):
                    add_scaled(w, self.step * element(e, mic) / leak, self.filtered.recent(mic * pairs + pair))
                scale = self.step * element(e, 0)
                total += adapt_and_filter(w, leak, scale, self.filtered.recent(pair), self.reference.recent(reference))
            self.from_past[speaker, 0] = total
        self.reference.advance()

    def caption(self) -> str:
        return "LMS filter W"


class _RestrainedFilter(LMSFilter):
    adaptation_inputs: ClassVar[tuple[str, ...]] = ("xf", "e", "keep")

    def update(self, xf: Real[Value], e: Real[Value], keep: Sample) -> None:  # type: ignore[override]
        self.adapt(xf, e, self.leak * keep)


class FilteredX(Wiring):
    """
    model: The controller's copy of the secondary path. For several channels it is shaped (mic, speaker, tap).
    taps: The length of the control filter, in samples.
    step: The step size. Without one it looks after itself: a StableStep chooses the step from the reference, offsets
        are taken out, and a Restraint stops any harm. With one, it is the textbook rule and no more.
    leak: Multiplies the weights each sample, so 1 is no leak.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    model: Paths
    taps: Count = 256
    step: NonNegative | None = None
    leak: Leak = 1.0

    def normalise(self, g: Scope, x: Signal, e: Signal, **options: Any) -> Signal:
        """``x`` is the reference as it came, so that the thump with which an offset starts counts as loud."""
        onset, level = (ONSET, audible(g, self.model, x)) if self.step is None else (0.0, x)
        return Normaliser(self.taps, float(np.square(self.model).sum()), onset=onset, **options)(level, g.xf, e)

    def sensed(self, g: Scope, x: Signal, e: Signal) -> tuple[Signal, Signal]:
        """The reference and the error that it works from. Defines ``xf`` too."""
        if self.step is None:
            g.centred, g.error = centred(self.model, x), audible(g, self.model, e)
            x, e = g.centred, g.error
        g.xf = FIR(self.model)(x)
        return x, e

    def stepped(self, g: Scope, x: Signal, e: Signal) -> Signal:
        g.mu = stable_step(self.model, self.taps, x) if self.step is None else self.step
        return g.mu * e

    def adapted(self, g: Scope, x: Signal, xf: Signal, e: Signal, **options: Any) -> Signal:
        if self.step is None:
            return _RestrainedFilter(self.taps, leak=self.leak, **options)(x, xf, e, g.keep)
        return LMSFilter(self.taps, leak=self.leak, **options)(x, xf, e)

    def restrained(self, g: Scope, y: Signal) -> Signal:
        if self.step is None:
            g.keep = Restraint(RESTRAINT_SECONDS)(path_filter(self.model)(y), g.error)
        return y


class FxLMS(FilteredX):
    """Filtered-x LMS: y(n) = w(n)·x(n), and then w(n+1) = leak w(n) + step e(n) xf(n), where xf = model * x.

    Without a ``step``, it takes the stable normalised step divided by the recent peak of |xf|².

        g.y = b.FxLMS(model, taps=256, step=1e-4)(x=g.x, e=g.e)

    Source: Kuo and Morgan, "Active Noise Control Systems: Algorithms and DSP Implementations".
    """

    def wire(self, g: Scope, x: Signal, e: Signal) -> Signal:
        reference, error = self.sensed(g, x, e)
        if self.step is None:
            g.scaled = self.stepped(g, reference, self.normalise(g, x, error, memory=PEAK_MEMORY_SECONDS))
            g.filter = self.adapted(g, reference, g.xf, g.scaled)
        else:
            g.filter = self.adapted(g, reference, g.xf, e, step=self.step)
        return self.restrained(g, g.filter)


class FxNLMS(FilteredX):
    """Normalised filtered-x LMS: FxLMS with the step divided by |xf(n)|² plus a floor.

    regularisation: The size of that floor, which follows the signals' level: see Normaliser. 0 gives the textbook rule.

        g.y = b.FxNLMS(model)(x=g.x, e=g.e)

    Source: Kuo and Morgan, "Active Noise Control Systems: Algorithms and DSP Implementations".
    """

    regularisation: NonNegative = 0.01

    def wire(self, g: Scope, x: Signal, e: Signal) -> Signal:
        reference, error = self.sensed(g, x, e)
        g.scaled = self.stepped(g, reference, self.normalise(g, x, error, regularisation=self.regularisation))
        g.filter = self.adapted(g, reference, g.xf, g.scaled)
        return self.restrained(g, g.filter)


class MultichannelFxLMS(FilteredX):
    """Filtered-x LMS for any numbers of references, loudspeakers and microphones, from given first weights.

    y[l] = Σ w[l, r]·x[r], and then w[l, r] += step Σ e[m] (model[m, l] * x[r]), for references r, loudspeakers l and
    microphones m.

    ``model`` is shaped (mic, speaker, tap), and the weights (speaker, reference, tap). With one reference, x may be a
    sample. Without a ``step``, it takes a normalised one that is small against the paths' length.

    normalised: Whether the step is divided by the energy in all of xf.
    memory: For how many seconds that energy is held at its peak.
    initial: The first weights. The default is zeros.

        g.y = b.MultichannelFxLMS(np.ones((3, 2, 8)))(g.x, g.v)

    Source: Elliott, Stothers and Nelson, "A multiple error LMS algorithm and its application to the active control of
    sound and vibration".
    """

    normalised: bool = False
    memory: NonNegative = 0.0
    initial: Paths | None = None

    def wire(self, g: Scope, x: Signal, e: Signal) -> Signal:
        step = (
            min(MULTICHANNEL_REACH / effective_length(self.model, 0.05), LARGEST_STEP)
            if self.step is None
            else self.step
        )
        reference, error = self.sensed(g, x, e)
        g.scaled = self.normalise(g, x, error, memory=self.memory) if self.normalised or self.step is None else e
        g.filter = self.adapted(g, reference, g.xf, g.scaled, step=step, initial=self.initial)
        return self.restrained(g, g.filter)
