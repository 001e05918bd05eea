"""The limit that (multiple) coherence sets: no linear controller removes what its references do not carry."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..blocks.design.path_fitting import density, fit_paths
from ..blocks.design.responses import power_of_two
from ..runtime import Array, require
from .scores import decibels

SAMPLES_A_WEIGHT = 16
EARLY = 0.25  # of the taps lie before time 0, since coherence does not ask for causality
SEGMENT_SECONDS, FEWEST_SEGMENTS = 0.25, 16


@dataclass
class CoherenceLimit:
    """``coherence`` is the share of the noise at the error microphones that the references explain, by frequency.

    ``limit_db`` is what that leaves in all. ``paths`` lead from the references, and start ``early`` samples before 0.
    """

    frequencies: Array
    coherence: Array
    limit_db: float
    paths: Array
    early: int

    def __str__(self) -> str:
        return f"Coherence with the reference limits any feedforward filter to {self.limit_db:.1f} dB."


def coherence_limit(x: Array, d: Array, fs: float, taps: int) -> CoherenceLimit:
    """From what a fitted filter leaves, since Welch's estimate of coherence mistakes a delay for noise."""
    taps = min(round(taps / (1 - EARLY)), len(x) // (SAMPLES_A_WEIGHT * x.shape[1]))
    require(taps >= 4 and x.any() and d.any(), "the pair is too short, or silent, to tell its coherence.")
    early = int(EARLY * taps)
    later = np.pad(d, [(early, 0), (0, 0)])[: len(d)]
    fitted = fit_paths(x, later, taps, taps)
    size = min(power_of_two(SEGMENT_SECONDS * fs), power_of_two(len(d) / FEWEST_SEGMENTS))
    left, whole = (
        np.einsum("aak->k", density(signal, max(size, 4))).real for signal in (fitted.residual, later[taps:])
    )
    left = np.minimum(left / (1 - fitted.paths[0].size / len(fitted.residual)), whole)
    coherence = np.minimum(1 - left / (whole + 1e-300), 1 - 1e-12)
    frequencies = np.linspace(0, fs / 2, len(left))
    return CoherenceLimit(frequencies, coherence, float(decibels(left.sum(), whole.sum())), fitted.paths, early)
