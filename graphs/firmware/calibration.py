"""Measuring the secondary path on the device."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...blocks.design.responses import power_of_two
from ...runtime import Array, Block, Context, Index, Real, Value, derived, dot, element, flat, like, scratch, state

MOST_LAPS = 2**20


class Calibration(Block):
    """Plays a noise from each loudspeaker in turn, averages what is heard over its laps, and correlates the two.

    The noise changes its sign at each lap, so an offset cancels. Its spectrum is flat, so the correlation is exact.
    The interrupt only adds one value for each microphone.

    shape: That of the model.
    """

    shape: tuple[int, ...]
    noise: Array = derived()  # two laps, the first with its sign turned
    period: int = derived()
    fs: float = derived()
    example: Any = derived()
    is_running: bool = state(False)
    level: float = state(0.0)
    laps: Index = state(0)
    lap: Index = state(0)
    position: Index = state(0)
    speaker: Index = state(0)
    sums: Array = state()
    played: Array = scratch()

    def setup(self, context: Context) -> None:
        mics, speakers, taps = (1, 1, *self.shape)[-3:]
        self.period, self.fs = power_of_two(2 * taps), context.fs
        spectrum = np.zeros(self.period + 1, complex)
        spectrum[1::2] = np.exp(2j * np.pi * np.random.default_rng(0).random(self.period // 2))
        self.noise = np.fft.irfft(spectrum) / np.fft.irfft(spectrum).std()
        self.sums, self.played = np.zeros((mics, speakers, self.period)), np.zeros(speakers)
        self.example = np.zeros(self.shape[1:-1])[()]
        context.produce(self.shape[1:-1])

    def prepare(self, level: float, seconds: float) -> None:
        """Each loudspeaker has a first lap that is not counted, and then an even number."""
        pairs = seconds * self.fs / (2 * self.period * len(self.played))
        self.level, self.laps = level, 2 * int(min(pairs, MOST_LAPS) if pairs > 1 else 1)
        self.lap, self.position, self.speaker = 0, 0, 0
        flat(self.sums)[:] = 0.0

    def sign(self) -> float:
        return -1.0 if self.lap & 1 else 1.0

    def output(self) -> Value:
        self.played[:] = 0.0
        if self.is_running:
            self.played[self.speaker] = self.level * self.sign() * self.noise[self.period + self.position]
        return like(self.played, self.example)

    def update(self, e: Real[Value]) -> None:
        if not self.is_running:
            return
        for mic in range(len(self.sums)):
            if self.lap and math.isfinite(element(e, mic)):
                self.sums[mic, self.speaker, self.position] += self.sign() * element(e, mic)
        self.position += 1
        if self.position == self.period:
            self.position, self.lap = 0, self.lap + 1
        if self.lap > self.laps:
            self.lap, self.speaker = 0, self.speaker + 1
            self.is_running = self.speaker < len(self.played)

    def solve_into(self, model: Array) -> None:
        """The error is the noise less the loudspeaker's sound, so the sign is turned."""
        taps, sums, scale = self.shape[-1], flat(self.sums), -1 / (self.level * self.laps * self.period)
        for path in range(len(sums) // self.period):
            for lag in range(taps):
                heard = sums[path * self.period : (path + 1) * self.period]
                flat(model)[path * taps + lag] = scale * dot(heard, self.noise[self.period - lag :])
