"""A reference and an error microphone that were recorded together, with the control off."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...runtime import require
from ..plants.plant import NO_MONITORS, Plant
from .recording import NoiseSource

LENGTH_TOLERANCE = 0.01  # recorders and resamplers may add or drop a little at the end


@dataclass(frozen=True, eq=False)
class Pair:
    """Goes wherever a noise does, and takes the place of the plant's primary path.

    Each side is a file, an array or a NoiseSource. All channels of the reference are used, unless one is chosen. Its
    ``band`` applies to both sides, and its ``level`` scales both by one gain.
    """

    reference: Any
    disturbance: Any

    def on(self, plant: Plant) -> tuple[NoiseSource, Plant]:
        """The noise, and a plant that plays the disturbance."""
        x, d = (s if isinstance(s, NoiseSource) else NoiseSource(s) for s in (self.reference, self.disturbance))
        _, speakers, mics = plant.channels
        x, d = x.with_channels(None), d.but(band=d.band or x.band, level=None).with_channels(mics)
        plain, after = x.but(level=None).load_beside(d, plant.fs)
        samples = min(len(plain), len(after))
        require(
            max(len(plain), len(after)) <= samples * (1 + LENGTH_TOLERANCE),
            f"{x.name} lasts {len(plain) / plant.fs:.4g} s and {d.name} {len(after) / plant.fs:.4g} s. "
            "A pair must be recorded together.",
        )
        references, recorded_mics = math.prod(plain.shape[1:]), math.prod(after.shape[1:])
        require(recorded_mics == mics, f"{d.name} has {recorded_mics} channel(s), and this plant needs {mics}.")
        require(plain.any() or not x.level, f"{x.name} is silent, so it cannot be brought to a level.")
        gain = x.level / np.sqrt(np.mean(plain**2)) if x.level else 1.0
        is_multichannel = max(references, speakers, mics) > 1
        after = after.reshape(len(after), -1) if is_multichannel else after.reshape(-1)
        recorded = NoiseSource(gain * after[:samples], label=d.name)
        noise = NoiseSource(gain * plain[:samples].squeeze(), label=x.name)
        recordings = {"recorded": recorded, "recorded_reference": noise, **NO_MONITORS}  # the noise there is unknown
        return noise, plant.but(primary=None, reference=None, references=references, **recordings)
