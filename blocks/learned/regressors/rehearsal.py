"""Training sound played through the plant's model offline, where a correction can be judged by the error it leaves."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ....runtime import Array
from ...design.responses import causal_filter
from ...plants.plant import Plant
from ..clips import Clips

MOST_SAMPLES = 640_000
WORTHWHILE = 10 ** (-0.1 / 10)  # what validation error must fall to, for an addition to be kept


class Rehearsal:
    """All clips end to end, training parts first. Each sample's weight makes every clip count alike in dB."""

    def __init__(self, clips: Clips, plant: Plant, start: Array) -> None:
        parts = [*clips.training, *clips.validation]
        share = min(MOST_SAMPLES / sum(map(len, parts)), 1.0)
        parts = [part[: max(round(share * len(part)), 1)] for part in parts]
        self.plant, self.x = plant, np.concatenate(parts)
        self.d = plant.disturbance(self.x)
        self.part = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        self.training = self.part < len(clips.training)
        left = np.bincount(self.part, self.error(causal_filter(start, self.x)) ** 2)
        self.weights = 1 / (left + 1e-9 * left.mean() + 1e-300)[self.part]

    def error(self, y: Array) -> Array:
        return self.d - causal_filter(self.plant.model, self.plant.loudspeaker(y))

    def validation_losses(self, error: Array, labels: Array, count: int) -> Array:
        held = ~self.training
        return np.bincount(labels[held], (self.weights * error**2)[held], count)

    def validation_loss(self, error: Array) -> float:
        return float((self.weights * error**2)[~self.training].sum())


@dataclass
class Stage:
    """A place where a regressor acts: y = then * (signal + carrier prediction(lags of ``source``))."""

    rehearsal: Rehearsal
    source: Array
    signal: Array
    carrier: Array
    lags: int
    then: Array | None = None

    @property
    def features(self) -> Array:
        padded = np.pad(self.source.astype(np.float32), (self.lags - 1, 0))
        return np.lib.stride_tricks.sliding_window_view(padded, self.lags)[:, ::-1]

    def onward(self, signal: Array) -> Array:
        return signal if self.then is None else causal_filter(self.then, signal)

    def control(self, prediction: Array) -> Array:
        return self.onward(self.signal + self.carrier * prediction)

    def effect(self, change: Array, y: Array) -> Array:
        """What a small change in the prediction takes off the error."""
        plant = self.rehearsal.plant
        return causal_filter(plant.model, plant.loudspeaker_slope(y) * self.onward(self.carrier * change))

    def blame(self, error: Array, y: Array) -> Array:
        """The error carried back in time to this stage's output: the adjoint of ``effect``, less the carrier."""
        plant = self.rehearsal.plant
        return self.onward(plant.loudspeaker_slope(y)[::-1] * causal_filter(plant.model, error[::-1]))[::-1]
