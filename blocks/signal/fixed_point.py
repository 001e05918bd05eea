"""Converters, and filters on integers. A word of 16 bits is Q15, and one of 32 is Q31.

Coefficients are rounded to the nearest, and a sum of products is exact. It is then cut down, towards minus infinity,
and saturates, as in CMSIS-DSP.
"""

from __future__ import annotations

import math
from typing import Annotated, ClassVar

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Count,
    Element,
    Fraction,
    Interface,
    Label,
    Positive,
    Reals,
    Rows,
    Sample,
    Scope,
    Signal,
    Wiring,
    Within,
    derived,
    learned,
    require,
    state,
)
from ...runtime.language.words import Word
from ..design.responses import check_sections, check_taps
from ..design.word_lengths import SHORT_WORD, arranged, as_fractions, as_rows, quantised, response_error_db, words
from .curves import Curve
from .parts import DelayLine

Bits = Annotated[int, Within(2, 32)]
Shift = Annotated[int, Within(0, 30)]
SPOILED_DB = -10.0  # a response that is off by more is no longer the one that was asked for


def sum_of_products(a: Array, b: Array, bits: int, dropped: int) -> int:
    """Σ a b, without its lowest ``dropped`` bits. It is exact wherever it fits the word."""
    high, low = 0, 0
    for k in range(len(a)):
        product = int(a[k]) * int(b[k])
        if bits <= SHORT_WORD:
            low += product
        else:
            high, low = high + (product >> 31), low + (product & ((1 << 31) - 1))
    if bits > SHORT_WORD:
        high, low = min(max(high + (low >> 31), -(1 << 32)), (1 << 32) - 1), low & ((1 << 31) - 1)
    return ((high << 31) + low) >> dropped


class OnWords(Block):
    """A block whose output is a word of ``bits`` bits. A run counts how often it saturates."""

    word: Word = derived()

    def setup(self, context: Context) -> None:
        self.word = Word(self.parameters()["bits"])
        context.produce(None, dtype=int, bits=self.word.bits)


class Converter(Curve):
    """An ideal converter: x is rounded to the nearest of 2^bits levels, and clipped at full scale.

    y = q clip(round(x / q), -2^(bits - 1), 2^(bits - 1) - 1), where q = full_scale / 2^(bits - 1).

    bits: Its word length.
    full_scale: The size at which it clips.

        g.y = b.Converter(12)(g.x)
    """

    bits: Bits = 16
    full_scale: Positive = 1.0

    def curve(self, x: float) -> float:
        levels = 2.0 ** (self.bits - 1)
        return min(max(np.floor(x / self.full_scale * levels + 0.5), -levels), levels - 1) * (self.full_scale / levels)


class ToFixed(OnWords):
    """A converter's integer: x 2^(bits - 1) / full_scale, rounded to the nearest, and saturated.

    bits: The word length.
    full_scale: The size of x at which it saturates.

        g.y = b.ToFixed(16)(g.x)
    """

    bits: Bits = 16
    full_scale: Positive = 1.0

    def output(self, x: Sample) -> Label:
        levels = 2.0 ** (self.bits - 1)
        return self.word.fit(math.floor(min(max(x * (levels / self.full_scale) + 0.5, -2 * levels), 2 * levels)))


class FixedFIR(OnWords):
    """An FIR filter on integers: y(n) = Σ taps[k] x(n - k), cut down and saturated.

    While all taps are below 1, it equals arm_fir_q15 and q31.

    response: The taps, as real numbers. If any reaches 1, they are scaled down, and the sum is scaled up again.
    bits: The word length of the taps, the input and the output.

        g.y = b.FixedFIR(model)(b.ToFixed()(g.x))
    """

    response: Reals
    bits: Bits = 16
    taps: Array = derived()
    shift: int = derived()
    line: DelayLine = derived()

    def check(self) -> None:
        check_taps(len(self.response))

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.taps, self.shift = quantised(self.response, self.bits)
        self.line = DelayLine(len(self.taps), words(0, self.bits))

    def output(self, x: Label) -> Label:
        self.line.push(self.word.fit(x))
        return self.word.fit(sum_of_products(self.taps, self.line.recent(), self.bits, self.bits - 1 - self.shift))


class FixedBiquads(OnWords):
    """Second-order sections on integers, in direct form I. It equals arm_biquad_cascade_df1_q15 and q31.

    Each gives y(n) = b0 x(n) + b1 x(n - 1) + b2 x(n - 2) - a1 y(n - 1) - a2 y(n - 2), cut down and saturated. The
    sections are first ordered and scaled, so that no sine clips between them. A filter that rounding makes unstable,
    or spoils, is refused. Poles far below the sample rate need 32 bits.

    sos: A row [b0, b1, b2, a0, a1, a2] for each section, as SciPy lays them out.
    bits: The word length of the coefficients and of every signal.

        g.y = b.FixedBiquads(scipy.signal.butter(2, 0.2, output="sos"))(b.ToFixed()(g.x))
    """

    sos: Rows
    bits: Bits = 16
    sections: Array = derived()
    shift: int = derived()
    memory: Array = state()

    def check(self) -> None:
        check_sections(self.sos)

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.sections, self.shift = quantised(arranged(as_rows(self.sos), self.bits), self.bits)
        a1, a2 = np.ldexp(-1.0 * self.sections[:, 3:].T, self.shift + 1 - self.bits)
        context.require(
            ((a2 < 1) & (abs(a1) < 1 + a2)).all(), f"with {self.bits} bits a section is unstable. Use more."
        )
        off = self.rounding_db()
        context.require(off < SPOILED_DB, f"with {self.bits} bits its response is off by {off:.0f} dB. Use more.")
        self.memory = words(np.zeros(self.sections.shape), self.bits)

    def rounding_db(self) -> float:
        """Once it is set up: the largest error of its response, against the peak."""
        rounded = np.ldexp(1.0 * self.sections, self.shift + 1 - self.bits)
        return response_error_db(as_fractions(as_rows(self.sos)), as_fractions(rounded))

    def output(self, x: Label) -> Label:
        value = self.word.fit(x)
        for k in range(len(self.sections)):
            past = self.memory[k]  # three inputs and two outputs, newest first
            past[2], past[1], past[0] = past[1], past[0], value
            value = self.word.fit(sum_of_products(self.sections[k], past, self.bits, self.bits - 1 - self.shift))
            past[4], past[3] = past[3], value
        return value


class FixedFxLMS(OnWords):
    """Filtered-x LMS on integers: y(n) = w(n)·x(n), and then w(n+1) = w(n) + step e(n) xf(n), where xf = model * x.

    Sums are cut down. Each change of a weight is rounded to the nearest, so it stops adapting once step e xf is below
    half of the weights' last bit. Everything saturates.

    model: The controller's copy of the secondary path.
    taps: The length of the control filter, in samples.
    step: The step size, for signals whose full scale is 1. It is at most 1.
    bits: The word length of the weights and of every signal.
    shift: The weights reach 2 to this power.

        g.y = b.FixedFxLMS(model, taps=32, step=0.1)(b.ToFixed()(g.x), b.ToFixed()(g.e))
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    model: Reals
    taps: Count = 256
    step: Fraction = 0.01
    bits: Bits = 16
    shift: Shift = 1
    path: Array = derived()
    path_shift: int = derived()
    gain: int = derived()
    gain_shift: int = derived()
    w: Array = learned()
    reference: DelayLine = derived()
    filtered: DelayLine = derived()

    def check(self) -> None:
        require(self.shift < self.bits - 1, f"with {self.bits} bits, the shift is at most {self.bits - 2}.")

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.path, self.path_shift = quantised(self.model, self.bits)
        fraction, exponent = math.frexp(self.step / 2)
        self.gain = min(round(fraction * 2 ** (self.bits - 1)), self.word.highest)
        self.gain_shift = min(self.bits - 2 + self.shift - exponent, 62)
        self.w, zero = words(np.zeros(self.taps), self.bits), words(0, self.bits)
        self.reference, self.filtered = DelayLine(max(self.taps, len(self.path)), zero), DelayLine(self.taps, zero)

    def output(self, x: Label) -> Label:
        self.reference.push(self.word.fit(x))
        return self.word.fit(sum_of_products(self.w, self.reference.recent(), self.bits, self.bits - 1 - self.shift))

    def update(self, e: Label) -> None:
        heard = sum_of_products(self.path, self.reference.recent(), self.bits, self.bits - 1 - self.path_shift)
        self.filtered.push(self.word.fit(heard))
        scaled, xf = rounded(self.gain * self.word.fit(e), self.bits - 1), self.filtered.recent()
        for k in range(self.taps):
            self.w[k] = self.word.fit(int(self.w[k]) + rounded(scaled * int(xf[k]), self.gain_shift))


def rounded(value: int, dropped: int) -> int:
    """Without its lowest bits, to the nearest, with a half going up."""
    return ((value >> (dropped - 1)) + 1) >> 1


class InFixedPoint(Wiring):
    """A block on integers behind converters, so that it takes and gives real signals. It has the block's own inputs.

    block: A block with a parameter ``bits`` and one output.
    bits: The word length, for the block and the converters. The default is the block's.
    full_scale: The size at which the converters clip.

        g.y = b.InFixedPoint(b.FixedFIR(model), bits=12)(g.x)
    """

    block: Element
    bits: Bits | None = None
    full_scale: Positive = 1.0

    def check(self) -> None:
        has_bits = "bits" in self.block.parameters() and not self.block.interface().bundle
        require(has_bits, f"{self.block.caption()} has no parameter 'bits', or has several outputs.")

    @property
    def adaptation_inputs(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.block.adaptation_inputs

    def interface(self) -> Interface:
        return self.block.interface().untyped()

    def wire(self, g: Scope, *inputs: Signal) -> Signal:
        bits = self.bits or self.block.parameters()["bits"]
        g.inner = self.block.but(bits=bits)(*map(ToFixed(bits, self.full_scale), inputs))
        return g.inner * (self.full_scale / 2 ** (bits - 1))
