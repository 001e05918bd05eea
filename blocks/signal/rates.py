"""Running a block at a lower rate than its graph, as a controller runs behind its converters."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy

from ...runtime import (
    Array,
    Element,
    Interface,
    Paths,
    Positive,
    Rows,
    Scope,
    Signal,
    Wiring,
    coerced,
    require,
    sample_rate,
)
from ...runtime.language.rates import Downsample, Upsample
from ..design.responses import effective_length
from .recursive import Biquads

PASSBAND = 0.4  # of the lower rate
RINGING = 400  # samples at the lower rate, by which two converter filters have died away


@functools.cache
def converter_filter(factor: int) -> Array:
    """An elliptic low-pass of order 6, flat to 0.1 dB and then 60 dB down. It delays low frequencies by 1.4 samples."""
    return scipy.signal.ellip(6, 0.1, 60, PASSBAND, fs=factor, output="sos")


class AtRate(Wiring):
    """A block that runs at a lower rate. It has the block's own inputs and outputs, at the rate of what it is wired to.

    Each input passes a causal low-pass and is sampled. Each output is held and passes the same low-pass. Their delay is
    real, so a controller's model must include it: see ``path_at_rate``. The block's own signals are under ``inner``.

    block: Any block or wiring.
    fs: Its rate in Hz, which must divide that of its inputs.
    sos: The low-pass, as second-order sections at the higher rate. The default is elliptic, and flat to 0.4 ``fs``.

        g.y = b.AtRate(b.FxNLMS(model), fs=1000)(x=g.x, e=g.e)
    """

    block: Element
    fs: Positive
    sos: Rows | None = None

    @property
    def adaptation_inputs(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.block.adaptation_inputs

    def interface(self) -> Interface:
        return self.block.interface().untyped()

    def wire(self, g: Scope, *inputs: Signal) -> Any:
        factor = _factor(sample_rate(g), self.fs)
        low_pass = Biquads(converter_filter(factor) if self.sos is None else self.sos) if factor > 1 else lambda x: x
        sampled = [Downsample(factor)(low_pass(x)) for x in inputs]
        inner = self.block(*sampled) if inputs else _Clocked(self.block)(Downsample(factor)(0.0))
        bundle = self.interface().bundle
        g.inner = inner[0] if bundle else inner
        results = [low_pass(Upsample(factor)(y)) for y in (inner if bundle else [inner])]
        return bundle(*results) if bundle else results[0]

    def caption(self) -> str:
        return f"{self.block.caption()} at {self.fs:g} Hz"


class _Clocked(Wiring):
    """A source at the rate of ``clock``."""

    source: Element

    def wire(self, g: Scope, clock: Signal) -> Signal:
        return self.source()


def _factor(fs: float, lower: float) -> int:
    factor = round(fs / lower) if lower > 1e-9 * fs else 0
    require(factor and np.isclose(factor * lower, fs), f"{lower:g} Hz does not divide {fs:g} Hz.")
    return factor


def path_at_rate(path: Array, fs: float, lower: float, sos: Array | None = None) -> Array:
    """A path at ``fs`` as a block in ``AtRate(block, lower)`` meets it: from its output, to an input of its own."""
    path, factor = coerced(path, Paths, "the path"), _factor(fs, lower)
    if factor == 1:
        return path
    sections = converter_filter(factor) if sos is None else sos
    held = scipy.signal.lfilter(np.ones(factor), 1, np.pad(path, [(0, 0)] * (path.ndim - 1) + [(0, RINGING * factor)]))
    seen = scipy.signal.sosfilt(np.concatenate([sections, sections]), held)[..., ::factor]
    return seen[..., : effective_length(seen, 1e-10)]
