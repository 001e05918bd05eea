"""Training sound played through the plant's model offline, where a correction can be judged by the error it leaves."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from ....runtime import Array
from ...design.responses import causal_filter
from ...plants.plant import Plant
from ..clips import Clip, Clips
from ..model import WORTHWHILE_DB

MOST_SAMPLES = 640_000
SLOPE_STEP = 1e-4
WORTHWHILE = 10 ** (-WORTHWHILE_DB / 10)  # what validation error must fall to, for an addition to be kept


class Rehearsal:
    """All clips end to end, training parts first. Each sample's weight makes every clip count alike in dB.

    The joins are not real, so up to ``settling`` samples after each have no weight.
    """

    def __init__(self, clips: Clips, plant: Plant, start: Array, settling: int = 0) -> None:
        parts = [*clips.training, *clips.validation]
        share = min(MOST_SAMPLES / sum(len(part.x) for part in parts), 1.0)
        parts = [part.part(0, max(round(share * len(part.x)), 1)) for part in parts]
        self.plant, self.x = plant, np.concatenate([part.x for part in parts])
        self.d = (
            np.concatenate([d for _, d in parts if d is not None]) if clips.is_recorded else plant.disturbance(self.x)
        )
        self.is_recorded = clips.is_recorded
        self.part = np.repeat(np.arange(len(parts)), [len(part.x) for part in parts])
        self.training = self.part < len(clips.training)
        counts = np.concatenate([np.arange(len(part.x)) >= min(settling, len(part.x) // 4) for part in parts])
        left = np.bincount(self.part, counts * self.error(causal_filter(start, self.x)) ** 2)
        self.weights = counts / (left + 1e-9 * left.mean() + 1e-300)[self.part]

    def error(self, y: Array) -> Array:
        return self.d - causal_filter(self.plant.model, self.plant.loudspeaker(y))

    def slope(self, y: Array) -> Array:
        """Of the loudspeaker's curves, at each sample of a drive."""
        if not self.plant.drive_curves():
            return np.ones_like(y)
        step = SLOPE_STEP * y.std() + 1e-300
        return (self.plant.loudspeaker(y + step) - self.plant.loudspeaker(y - step)) / (2 * step)

    def validation_losses(self, error: Array, labels: Array, count: int) -> Array:
        held = ~self.training
        return np.bincount(labels[held], (self.weights * error**2)[held], count)

    def stretches(self, x: Array, chosen: Array) -> list[Clip]:
        """The unbroken stretches of training sound in which ``chosen`` holds, the longest first."""
        marks = np.where(chosen & self.training & (self.weights > 0), self.part, -1)
        edges = np.flatnonzero(np.diff(marks, prepend=-2, append=-2))
        spans = sorted(
            (slice(a, b) for a, b in itertools.pairwise(edges) if marks[a] >= 0), key=lambda s: s.start - s.stop
        )
        return [Clip(x[span], self.d[span] if self.is_recorded else None) for span in spans]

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
        return causal_filter(plant.model, self.rehearsal.slope(y) * self.onward(self.carrier * change))

    def blame(self, error: Array, y: Array) -> Array:
        """The error carried back in time to this stage's output: the adjoint of ``effect``, less the carrier."""
        plant = self.rehearsal.plant
        return self.onward(self.rehearsal.slope(y)[::-1] * causal_filter(plant.model, error[::-1]))[::-1]
