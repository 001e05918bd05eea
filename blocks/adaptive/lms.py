"""The least-mean-squares family: one filter, and the wirings that differ in what error they give it."""

from __future__ import annotations

from dataclasses import field
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Count,
    NonNegative,
    Paths,
    Positive,
    Real,
    Sample,
    Scope,
    Signal,
    Value,
    Within,
    add_scaled,
    derived,
    dot,
    element,
    flat,
    learned,
    like,
    scratch,
    state,
    unchecked,
)
from ...runtime.language.kernels import adapt_and_filter, add_rows
from ..design.responses import energy_of
from ..signal.parts import ChannelLines
from .learner import Learner
from .step import AutomaticStep, Normaliser

PEAK_MEMORY_SECONDS, BRIEF_MEMORY_SECONDS = 5.0, 0.2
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
    w: Array = learned()
    from_past: Array = state()
    y: Array = scratch()
    scales: Array = scratch()
    reference: ChannelLines = derived()
    filtered: ChannelLines = derived()
    example: Any = derived()

    def setup(self, context: Context) -> None:
        context.produce(self.prepare(context)[1])

    def prepare(self, context: Context) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Returns the shapes of the error and of the drive."""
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
        self.scales = np.zeros((context.length("e"), 1))
        return channels[:1], channels[1:]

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

    @unchecked
    def update(self, xf: Real[Value], e: Real[Value]) -> None:
        # The next output's sum rides along, with 0 for the sample to come, so the weights are read once a sample.
        self.filtered.push(xf)
        references, speakers, leak = len(self.reference.samples), len(self.from_past), self.leak
        pairs = speakers * references
        for mic in range(1, len(self.scales)):
            self.scales[mic, 0] = self.step * element(e, mic) / leak
        for speaker in range(speakers):
            total = 0.0
            for reference in range(references):
                pair = speaker * references + reference
                w = flat(self.w)[pair * self.taps : (pair + 1) * self.taps]
                if len(self.scales) > 1:
                    add_rows(
                        w, flat(self.scales)[1:], self.filtered.onwards(pairs + pair), pairs * self.filtered.stride
                    )
                scale = self.step * element(e, 0)
                total += adapt_and_filter(w, leak, scale, self.filtered.recent(pair), self.reference.recent(reference))
            self.from_past[speaker, 0] = total
        self.reference.advance()

    @unchecked
    def row(self, weights: Array, pair: int) -> Array:
        """The taps from one reference to one loudspeaker."""
        return flat(weights)[pair * self.taps : (pair + 1) * self.taps]

    def caption(self) -> str:
        return "LMS filter W"


class Shadowed(NamedTuple):
    y: Value
    fit: Value


class ShadowedFilter(LMSFilter):
    """A filter that learns aside, and plays the average of what it has learned: y = w·x and fit = shadow·xf.

    Then shadow = leak shadow + step mu e xf, and w follows it with a lag of seconds / mu. Give it e = d_hat - fit.
    The shadow's loop has no delay, so it can take a large step. The average leaves out the jitter of that step.

    seconds: How long the weights take to follow the shadow, while mu is 1.

        g.y, g.fit = b.ShadowedFilter(32, step=0.01)(g.x, b.FIR(model)(g.x), g.e, 1.0)
    """

    seconds: Positive = 0.0015
    shadow: Array = learned()
    age: int = state(0)
    fit: Array = scratch()
    hop: int = derived()
    blend: float = derived()
    heard: Any = derived()

    def setup(self, context: Context) -> None:
        mics, speakers = self.prepare(context)
        self.shadow, self.fit, self.heard = self.w.copy(), np.zeros(mics or 1), np.zeros(mics)[()]
        self.hop = max(round(self.seconds * context.fs), 1)
        self.blend = self.hop / (self.seconds * context.fs)
        context.produce(speakers, "y")
        context.produce(mics, "fit")

    @unchecked
    def output(self, x: Real[Value], xf: Real[Value]) -> Shadowed:  # type: ignore[override]
        self.reference.push(x)
        self.filtered.push(xf)
        references, pairs = len(self.reference.samples), len(self.y) * len(self.reference.samples)
        self.y[:], self.fit[:] = 0.0, 0.0
        for pair in range(pairs):
            self.y[pair // references] += dot(self.row(self.w, pair), self.reference.recent(pair % references))
            for mic in range(len(self.fit)):
                self.fit[mic] += dot(self.row(self.shadow, pair), self.filtered.recent(mic * pairs + pair))
        return Shadowed(like(self.y, self.example), like(self.fit, self.heard))

    @unchecked
    def update(self, e: Real[Value], mu: Sample) -> None:  # type: ignore[override]
        w, shadow, pairs = flat(self.w), flat(self.shadow), len(self.filtered.samples) // len(self.fit)
        for mic in range(len(self.fit)):
            for pair in range(pairs):
                add_scaled(
                    self.row(shadow, pair), self.step * mu * element(e, mic), self.filtered.recent(mic * pairs + pair)
                )
        self.age += 1
        if self.age == self.hop:
            self.age, kept, blend = 0, self.leak**self.hop, min(mu * self.blend, 1.0)
            for k in range(len(w)):
                shadow[k] *= kept
                w[k] += blend * (shadow[k] - w[k])


class FilteredX(Learner):
    """
    step: The step size. With one, it is the textbook rule and no more. Without one, it learns aside in a
        ShadowedFilter with an AutomaticStep, offsets are taken out, and it is supervised.
    leak: Multiplies the weights each sample, so 1 is no leak.
    initial: The first weights. The default is zeros.
    """

    step: NonNegative | None = None
    leak: Leak = 1.0
    initial: Paths | None = field(default=None, kw_only=True)

    def is_supervised(self) -> bool:
        return self.step is None

    def normalised_error(self, g: Scope, e: Signal, **options: float) -> Signal:
        return Normaliser(self.taps, energy_of(self.model), **options)(g.reference, g.xf, e)

    def filters(self, g: Scope, x: Signal, kind: type[LMSFilter], *more: Signal) -> Any:
        """The outputs of a filter of this kind, which adapts to ``g.scaled``."""
        return kind(self.taps, leak=self.leak, initial=self.initial)(x, g.xf, g.scaled, *more)

    def textbook(self, g: Scope, x: Signal, e: Signal) -> Signal:
        g.mu = self.step
        g.scaled = g.mu * self.normalised_error(g, e)
        return self.filters(g, x, LMSFilter)

    def controlled(self, g: Scope, x: Signal) -> Signal:
        g.mu = AutomaticStep(self.taps)(xf=g.xf, error=g.supervisor.left, d_hat=g.d_hat)
        g.scaled = g.supervisor.learning * self.normalised_error(g, g.d_hat - g.fit)
        y, g.fit = self.filters(g, x, ShadowedFilter, g.mu)
        return y


class FxLMS(FilteredX):
    """Filtered-x LMS: y(n) = w(n)·x(n), and then w(n+1) = leak w(n) + step e(n) xf(n), where xf = model * x.

    Without a ``step``, it takes a normalised one divided by the recent peak of |xf|².

        g.y = b.FxLMS(model, taps=256, step=1e-4)(x=g.x, e=g.e)

    Source: Kuo and Morgan, "Active Noise Control Systems: Algorithms and DSP Implementations".
    """

    def normalised_error(self, g: Scope, e: Signal, **options: float) -> Signal:
        return super().normalised_error(g, e, memory=PEAK_MEMORY_SECONDS)

    def textbook(self, g: Scope, x: Signal, e: Signal) -> Signal:
        return LMSFilter(self.taps, self.step or 0.0, self.leak, self.initial)(x, g.xf, e)


class FxNLMS(FilteredX):
    """Normalised filtered-x LMS: FxLMS with the step divided by |xf(n)|² plus a floor.

    Without a ``step``, |xf|² is held at its peak for a moment, so that the lulls in a sound do not count most.

    regularisation: The size of that floor, which follows the signals' level: see Normaliser. 0 gives the textbook rule.

        g.y = b.FxNLMS(model)(x=g.x, e=g.e)

    Source: Kuo and Morgan, "Active Noise Control Systems: Algorithms and DSP Implementations".
    """

    regularisation: NonNegative = 0.01

    def normalised_error(self, g: Scope, e: Signal, **options: float) -> Signal:
        memory = BRIEF_MEMORY_SECONDS if self.is_supervised() else 0.0
        return super().normalised_error(g, e, regularisation=self.regularisation, memory=memory)


class MultichannelFxLMS(FilteredX):
    """Filtered-x LMS for any numbers of references, loudspeakers and microphones, from given first weights.

    y[l] = Σ w[l, r]·x[r], and then w[l, r] += step Σ e[m] (model[m, l] * x[r]), for references r, loudspeakers l and
    microphones m.

    ``model`` is shaped (mic, speaker, tap), and the weights (speaker, reference, tap). With one reference, x may be a
    sample. Without a ``step``, it takes a normalised one.

    normalised: Whether the step is divided by the energy in all of xf.
    memory: For how many seconds that energy is held at its peak.

        g.y = b.MultichannelFxLMS(np.ones((3, 2, 8)))(g.x, g.v)

    Source: Elliott, Stothers and Nelson, "A multiple error LMS algorithm and its application to the active control of
    sound and vibration".
    """

    normalised: bool = False
    memory: NonNegative = 0.0

    def normalised_error(self, g: Scope, e: Signal, **options: float) -> Signal:
        return super().normalised_error(g, e, memory=self.memory)

    def filters(self, g: Scope, x: Signal, kind: type[LMSFilter], *more: Signal) -> Any:
        return kind(self.taps, 1.0 if self.step is None else self.step, self.leak, self.initial)(
            x, g.xf, g.scaled, *more
        )

    def textbook(self, g: Scope, x: Signal, e: Signal) -> Signal:
        g.scaled = self.normalised_error(g, e) if self.normalised else e
        return self.filters(g, x, LMSFilter)
