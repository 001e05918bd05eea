"""Taking wanted sound, such as music, off what a controller hears."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Paths,
    Real,
    Sample,
    Scope,
    Signal,
    Value,
    Wiring,
    derived,
    element,
    like,
    scratch,
    squared_norm,
    state,
)
from ..design.responses import as_matrix, check_model, effective_length, energy_of
from ..signal.filters import path_filter
from ..signal.parts import TINY, Average, DelayLine

STEP = 0.5
TRIAL_SECONDS = 0.1
PROVED = 0.7  # of the error's power, which a correction must get below on fresh sound
TAIL, SPARE_TAPS = 1e-4, 32


class _Correction(Block):
    """Learns what a model leaves of one channel of playback. Its filter is used only once it has proved itself."""

    taps: int
    path_energy: float
    past: DelayLine = derived()
    loudness: Average = derived()
    trial: int = derived()
    learning: Array = state()
    on_trial: Array = state()
    proved: Array = state()
    left_on_trial: float = state(0.0)
    left: float = state(0.0)
    count: int = state(0)
    y: Array = scratch()

    def setup(self, context: Context) -> None:
        self.past, self.loudness = DelayLine(self.taps), Average(self.taps)
        self.trial = max(round(TRIAL_SECONDS * context.fs), self.taps)
        self.learning, self.on_trial, self.proved = np.zeros((3, context.length("e"), self.taps))
        self.y = np.zeros(context.length("e"))
        context.produce(context.shape("e"))

    def output(self, playback: Sample, e: Real[Value]) -> Value:
        self.past.push(playback)
        recent = self.past.recent()
        floor = self.taps * self.loudness.push(squared_norm(e)) / self.path_energy + TINY
        step = STEP / (squared_norm(recent) + floor)
        for mic in range(len(self.y)):
            heard = element(e, mic)
            self.y[mic] = heard + self.proved[mic] @ recent
            self.left_on_trial += (heard + self.on_trial[mic] @ recent) ** 2
            self.learning[mic] -= step * (heard + self.learning[mic] @ recent) * recent
        self.left += squared_norm(self.y)
        self.count += 1
        if self.count == self.trial:
            if self.left_on_trial < PROVED * self.left:
                self.proved[:] = self.on_trial
            self.on_trial[:] = self.learning
            self.left, self.left_on_trial, self.count = 0.0, 0.0, 0
        return like(self.y, e)

    def caption(self) -> str:
        return "Correction"


class PlaybackCanceller(Wiring):
    """The error without the playback that the loudspeakers add to it: y = e + (model + correction)*playback.

    The correction starts at 0. It is learned aside by NLMS, and used once it has done better on fresh sound. So an
    exact model stays exact, and a wrong one is put right.

    model: The copy of the path from the playback to the microphones. For several it is shaped (mic, channel, tap).

        g.y = b.PlaybackCanceller(model)(playback=g.x, e=g.e)
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    model: Paths

    def check(self) -> None:
        check_model(self.model)

    def wire(self, g: Scope, playback: Signal, e: Signal) -> Signal:
        left = g.modelled = e + path_filter(self.model)(playback)
        correction = _Correction(effective_length(self.model, TAIL) + SPARE_TAPS, energy_of(self.model))
        channels = as_matrix(self.model).shape[1]
        for channel in range(channels):
            left = correction(playback[channel] if channels > 1 else playback, left)
        return left
