"""A-weighting (IEC 61672-1) and third-octave bands (IEC 61260-1, base ten)."""

from __future__ import annotations

import numpy as np

from ...runtime import Array

A_POLES = (20.598997, 20.598997, 107.65265, 737.86223, 12194.217, 12194.217)  # in Hz; it has four zeros at 0
REFERENCE_HZ = 1000.0
HALF_BAND = 10**0.05


def a_weighting(frequencies: Array) -> Array:
    """The gain in amplitude at each frequency in Hz. It is 1 at 1 kHz."""

    def gain(f: Array) -> Array:
        return f**4 / np.prod([np.hypot(f, pole) for pole in A_POLES], axis=0)

    return gain(np.asarray(frequencies, float)) / gain(np.array(REFERENCE_HZ))


def third_octaves(low: float, high: float) -> Array:
    """The exact centres in Hz of the bands that reach into a range."""
    first, last = (10 * np.log10(edge / REFERENCE_HZ) for edge in (low, high))
    return REFERENCE_HZ * 10 ** (np.arange(np.floor(first + 0.5), np.ceil(last - 0.5) + 1) / 10)


def band_weights(frequencies: Array, centres: Array) -> Array:
    """How many Hz of each band each frequency stands for, shaped (band, frequency).

    Multiplied by a power density, it gives each band's power.
    """
    edges = np.concatenate([frequencies[:1], (frequencies[1:] + frequencies[:-1]) / 2, frequencies[-1:]])
    return np.diff(np.clip(edges, centres[:, None] / HALF_BAND, centres[:, None] * HALF_BAND))
