"""The sound that training hears."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...runtime import Array, require
from ..design.spectral import Designer, noise_spectrum
from ..plants.plant import Plant
from ..sources.corpus import random_equaliser
from .model import TrainedModel

SHORTEST_CLIP = 2048


class Clips:
    """Clips at the plant's rate. The last ``validation`` share of each is kept apart, to choose when to stop."""

    def __init__(self, clips: Sequence[Array], validation: float = 0.2) -> None:
        require(0 < validation < 1, "the validation share lies between 0 and 1.")
        require(clips, "training needs at least one recording.")
        for number, clip in enumerate(clips, 1):
            require(
                clip.ndim == 1 and len(clip) >= SHORTEST_CLIP,
                f"recording {number} has under {SHORTEST_CLIP} samples, too few to train on.",
            )
        cuts = [min(max(round(len(clip) * (1 - validation)), 1), len(clip) - 1) for clip in clips]
        self.training = [clip[:cut] for clip, cut in zip(clips, cuts, strict=True) if clip[:cut].any()]
        self.validation = [clip[cut:] for clip, cut in zip(clips, cuts, strict=True) if clip[cut:].any()]
        require(
            self.training and self.validation, "the recordings are silent in the part for training or for validation."
        )

    def spectra(self, taps: int) -> list[Array]:
        return [noise_spectrum(clip, max(2048, taps)) for clip in self.training]

    def pooled_filter(self, plant: Plant, taps: int) -> tuple[Array, Array]:
        """The one Wiener filter that is best for all clips, and the spectrum that it is designed for."""
        designer = Designer(plant, taps)
        spectrum = designer.pooled_spectrum(self.spectra(taps))
        return designer.design(spectrum), spectrum

    def batch(self, random: np.random.Generator, count: int, length: int) -> Array:
        """Random training segments. Half are recoloured, and some mixed with another, so that few clips go far."""
        segments, others = (_segments(self.training, random, count, length) for _ in range(2))
        for row in np.flatnonzero(random.random(count) < 0.5):
            level = np.linalg.norm(segments[row])
            mixed = segments[row] + (random.random() < 0.3) * others[row] * level / (
                np.linalg.norm(others[row]) + 1e-30
            )
            coloured = np.fft.irfft(np.fft.rfft(mixed) * random_equaliser(random, length // 2 + 1, 6.0), length)
            segments[row] = coloured * level / (np.linalg.norm(coloured) + 1e-30)
        return segments

    def validation_batch(self, count: int, length: int) -> Array:
        return _segments(self.validation, np.random.default_rng(0), count, length)


def _segments(clips: list[Array], random: np.random.Generator, count: int, length: int) -> Array:
    rows = []
    for index in np.resize(random.permutation(len(clips)), count):
        start = random.integers(max(len(clips[index]) - length, 0) + 1)
        rows.append(np.resize(clips[index][start : start + length], length))
    return np.array(rows)


def train_wiener(clips: Clips, plant: Plant, taps: int, seed: int = 0) -> TrainedModel:
    """One fixed filter for all the clips. Nothing in it is random, so the seed has no effect."""
    # To a linear filter, a saturating primary path is the linear one with less gain.
    gain = np.mean([plant.radiated(clip) @ clip / (clip @ clip) for clip in clips.training])
    return TrainedModel("wiener", plant, taps, {"weights": gain * clips.pooled_filter(plant, taps)[0]})
