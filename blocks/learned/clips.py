"""The sound that training hears."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...runtime import Array, require
from ..design.path_fitting import fit_paths
from ..design.spectral import Designer, Noise, noise_spectrum
from ..plants.plant import Plant
from ..sources.corpus import random_equaliser
from .model import TrainedModel

SHORTEST_CLIP = 2048
SAMPLES_A_TAP = 8  # at least, when a path is fitted to one recording
RECOLOURED, MIXED, COLOUR_DB = 0.5, 0.3, 6.0


class Clip(NamedTuple):
    """The reference, and d if it was recorded. Otherwise d follows from the measured primary path."""

    x: Array
    d: Array | None = None

    def part(self, start: int, stop: int | None = None) -> Clip:
        return Clip(self.x[start:stop], None if self.d is None else self.d[start:stop])

    def disturbance(self, plant: Plant) -> Array:
        return plant.disturbance(self.x) if self.d is None else self.d

    def noise(self, designer: Designer) -> Noise:
        spectrum = noise_spectrum(self.x, max(SHORTEST_CLIP, designer.taps))
        if self.d is None:
            return designer.noise(spectrum)
        affordable = len(self.x) // (SAMPLES_A_TAP * designer.plant.references)
        reach = min(designer.taps + designer.plant.model.shape[-1], max(affordable, 1))
        x, d = (signal.reshape(len(signal), -1) for signal in (self.x, self.d))
        return designer.noise(spectrum, fit_paths(x, d, reach, reach).paths)


class Clips:
    """Clips at the plant's rate. The last ``validation`` share of each is kept apart, to choose when to stop."""

    def __init__(self, clips: Sequence[Clip], validation: float = 0.2) -> None:
        require(0 < validation < 1, "the validation share lies between 0 and 1.")
        require(clips, "training needs at least one recording.")
        require(len({clip.d is None for clip in clips}) == 1, "train on recorded pairs or on noises, not on both.")
        self.training: list[Clip] = []
        self.validation: list[Clip] = []
        for number, clip in enumerate(clips, 1):
            samples = len(clip.x)
            require(
                samples >= SHORTEST_CLIP, f"recording {number} has under {SHORTEST_CLIP} samples, too few to train on."
            )
            cut = min(max(round(samples * (1 - validation)), 1), samples - 1)
            self.training += [clip.part(0, cut)] if clip.x[:cut].any() else []
            self.validation += [clip.part(cut)] if clip.x[cut:].any() else []
        require(
            self.training and self.validation, "the recordings are silent in the part for training or for validation."
        )
        self.is_recorded = clips[0].d is not None

    def pooled_filter(self, plant: Plant, taps: int) -> tuple[Array, Noise]:
        """The one Wiener filter that is best for all clips, and the noise that it is designed for."""
        designer = Designer(plant, taps)
        noise = designer.pooled([clip.noise(designer) for clip in self.training])
        return designer.design(noise), noise

    def gain(self, plant: Plant) -> float:
        """About how large a control filter must be."""
        ratios = [clip.disturbance(plant).std() / clip.x.std() for clip in self.training] if self.is_recorded else None
        return float((np.median(ratios) if ratios else np.linalg.norm(plant.primary)) / np.linalg.norm(plant.model))

    def batch(self, random: np.random.Generator, count: int, length: int) -> list[Clip]:
        """Random training segments. Where d can be computed, half are recoloured or mixed, so that few clips go far."""
        segments, others = (_segments(self.training, random, count, length) for _ in range(2))
        for row in () if self.is_recorded else np.flatnonzero(random.random(count) < RECOLOURED):
            x, other = segments[row].x, others[row].x
            mixed = x + (random.random() < MIXED) * _as_loud(other, x)
            colour = random_equaliser(random, length // 2 + 1, COLOUR_DB)
            segments[row] = Clip(_as_loud(np.fft.irfft(np.fft.rfft(mixed.T) * colour, length).T, x))
        return segments

    def validation_batch(self, count: int, length: int) -> list[Clip]:
        return _segments(self.validation, np.random.default_rng(0), count, length)


def _as_loud(signal: Array, other: Array) -> Array:
    return signal * np.linalg.norm(other) / (np.linalg.norm(signal) + 1e-30)


def _segments(clips: list[Clip], random: np.random.Generator, count: int, length: int) -> list[Clip]:
    """A clip that is too short is repeated."""
    found = []
    for index in np.resize(random.permutation(len(clips)), count):
        x, d = clips[index]
        rows = (random.integers(max(len(x) - length, 0) + 1) + np.arange(length)) % len(x)
        found.append(Clip(x[rows], None if d is None else d[rows]))
    return found


def train_wiener(clips: Clips, plant: Plant, taps: int, seed: int = 0) -> TrainedModel:
    """One fixed filter for all the clips. Nothing in it is random, so the seed has no effect."""
    # To a linear filter, a saturating primary path is the linear one with less gain.
    gains = [1.0 if clips.is_recorded else np.vdot(plant.radiated(x), x) / np.vdot(x, x) for x, _ in clips.training]
    return TrainedModel("wiener", plant, taps, {"weights": np.mean(gains) * clips.pooled_filter(plant, taps)[0]})
