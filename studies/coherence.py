"""The limit that (multiple) coherence sets: no linear controller removes what its references do not carry."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..blocks.design.alignment import arrivals
from ..blocks.design.path_fitting import density
from ..blocks.design.responses import filtered, onsets, power_of_two
from ..blocks.design.wiener import WienerFit
from ..runtime import Array, require

SAMPLES_A_WEIGHT, FEWEST_TAPS, MOST_WEIGHTS, MOST_SAMPLES = 4, 32, 2**13, 2**17
EARLY = 0.25  # of the taps lie before the strongest arrival, since coherence does not ask for causality
WORTH_MORE, PATIENCE = 0.97, 3  # of what is left; doublings of the taps that bring less before it stops
EXACT, NOTABLE = 1e-9, 0.03  # of the noise's power
SEGMENT_SECONDS, FEWEST_SEGMENTS = 0.25, 16


@dataclass
class CoherenceLimit:
    """``coherence`` is the share of the noise at the error microphones that the references explain, by frequency.

    ``limit_db`` is what that leaves in all. ``onsets`` has, for each microphone, the first sample at which sound comes
    from a reference that matters.
    """

    frequencies: Array
    coherence: Array
    limit_db: float
    onsets: Array

    def __str__(self) -> str:
        if self.limit_db < 10 * np.log10(10 * EXACT):
            return "The references explain all of the noise, so coherence sets no limit."
        return f"Coherence with the reference limits any feedforward filter to {self.limit_db:.1f} dB."


class _Fit(NamedTuple):
    """The share that is ``left`` on fresh sound. Tap 0 of each of the ``paths`` is at the lag in ``firsts``."""

    left: float
    paths: Array
    firsts: Array
    inputs: Array
    residual: Array


def _fit(x: Array, d: Array, lags: Array, taps: int) -> _Fit:
    """Each reference has its taps around its own lag. Samples for which it would wrap round are not fitted."""
    firsts = lags - int(EARLY * taps)
    start, stop = max(firsts.max(), 0) + taps, len(d) + min(firsts.min(), 0)
    inputs, paths = np.column_stack([np.roll(*pair) for pair in zip(x.T, firsts, strict=True)])[:stop], []
    for column in d[:stop].T:
        fit = WienerFit(1, x.shape[1], taps)
        fit.skip(inputs.T[None, :, :start])
        fit.add(inputs.T[None, :, start:], column[None, start:])
        paths.append(fit.solve()[0])
    residual = (d[:stop] - filtered(np.array(paths), inputs))[start:]
    residual /= max(1 - taps * x.shape[1] / len(residual), 0.1) ** 0.5  # what the fit took by chance
    left = np.square(residual).sum() / np.square(d[start:stop]).sum()
    return _Fit(max(left, EXACT), np.array(paths), firsts, inputs, residual)


def _best_fit(x: Array, d: Array, lags: Array) -> _Fit:
    best, taps, most = _fit(x, d, lags, FEWEST_TAPS), FEWEST_TAPS, min(len(x) // SAMPLES_A_WEIGHT, MOST_WEIGHTS)
    while (taps := 2 * taps) * x.shape[1] <= most and taps <= best.paths.shape[-1] << PATIENCE and best.left > EXACT:
        best = longer if (longer := _fit(x, d, lags, taps)).left < WORTH_MORE * best.left else best
    return best


def coherence_limit(x: Array, d: Array, fs: float) -> CoherenceLimit:
    """From what the best filter of any length leaves, since Welch's estimate mistakes a delay for noise.

    More references leave fewer samples for each weight, so the best few alone are tried too.
    """
    require(
        len(x) >= 16 * FEWEST_TAPS and x.any() and d.any(), "the pair is too short, or silent, to tell its coherence."
    )
    x, d = x[:MOST_SAMPLES, x[:MOST_SAMPLES].any(axis=0)], d[:MOST_SAMPLES]
    x, reach = x / np.sqrt(np.mean(x**2, axis=0)), len(x) // 8
    strengths = (arrivals(column[:, None], d)[len(x) - reach : len(x) + reach] for column in x.T)
    lags = np.array([np.argmax(strength) - reach for strength in strengths])
    alone = [_best_fit(x[:, [k]], d, lags[[k]]) for k in range(x.shape[1])]
    order = np.argsort([fit.left for fit in alone], kind="stable")
    best = alone[order[0]]
    for count in sorted({min(2**k, len(order)) for k in range(1, len(order).bit_length() + 1)} - {1}):
        if (
            best.left > EXACT
            and (more := _best_fit(x[:, order[:count]], d, lags[order[:count]])).left < WORTH_MORE * best.left
        ):
            best = more
    size = max(min(power_of_two(SEGMENT_SECONDS * fs), power_of_two(len(d) / FEWEST_SEGMENTS)), 4)
    left, whole = (np.einsum("aak->k", density(signal, size)).real / len(signal) for signal in (best.residual, d))
    coherence = np.clip(1 - left / (whole + 1e-300), 0, 1 - 1e-12)
    parts = np.array(
        [[filtered(path, signal).var() for path, signal in zip(row, best.inputs.T, strict=True)] for row in best.paths]
    )
    starts = np.where(parts >= NOTABLE * parts.max(axis=1, keepdims=True), onsets(best.paths) + best.firsts, len(x))
    limit_db = float(10 * np.log10(min(best.left, 1)))
    return CoherenceLimit(np.linspace(0, fs / 2, len(left)), coherence, limit_db, starts.min(axis=1))
