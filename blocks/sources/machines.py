"""Noise for a plant with several sources."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy

from ...runtime import Array, require
from .generated import Harmonics

RAMP_SECONDS = 1.0


def taking_turns(sounds: Sequence[Array], fs: float, seconds: float) -> Array:
    """A column for each machine. One runs at a time, for ``seconds``, and takes a second to start and to stop.

    Each plays the start of its sound, which must be that long.
    """
    samples = round(seconds * fs)
    require(
        len(sounds) and all(np.ndim(s) == 1 and len(s) >= samples > 0 for s in sounds),
        f"each sound must be one channel of {seconds:g} s.",
    )
    envelope = scipy.signal.windows.tukey(samples, min(2 * RAMP_SECONDS / seconds, 1))
    return scipy.linalg.block_diag(*((envelope * sound[:samples])[:, None] for sound in sounds))


def machine_noises(fs: float, seconds: float, seed: int = 0, level: float = 0.1) -> list[Array]:
    """A pump, a fan, a grinder and a jet of air. Another seed gives other sound from the same machines."""
    samples, random = round(seconds * fs), np.random.default_rng(seed)

    def band(low: float, high: float) -> Array:
        sections = scipy.signal.butter(2, [min(low, 0.2 * fs), min(high, 0.45 * fs)], "bandpass", fs=fs, output="sos")
        noise = scipy.signal.sosfilt(sections, random.standard_normal(samples))
        return noise / noise.std()

    def tones(fundamental: float, partials: int) -> Array:
        return Harmonics(fundamental, partials, drift=0.02).process(fs=fs, samples=samples, seed=seed)

    sounds = [tones(49, 6) + 0.3 * band(40, 300), 0.7 * tones(97, 10) + band(80, 600), band(250, 1100), band(100, 3000)]
    return [level * sound / sound.std() for sound in sounds]
