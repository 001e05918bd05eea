"""Recorded noise as a source."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np

from ...runtime import Array, Context, Source, derived, require
from ..files.arrays import full_scale
from ..files.selection import Selection
from ..files.sound import Sound, conditioned, open_sound


class NoiseSource(Source):
    """A recording: a sound file, a .mat, .npy or .npz file, or an array. A longer run repeats it.

    It is resampled to the graph's rate and otherwise used as it is, full scale being 1. ``band`` (low, high) adds a
    causal 4th-order Butterworth band-pass, and ``level`` scales the result to that RMS. ``channel`` counts from 1.
    ``fs`` is the rate of an array, or of a file that stores none. An array with several columns gives a vector.

        g.x = NoiseSource("fan.wav", band=(50, 1500))
    """

    sound: Any
    band: tuple[float, float] | None = None
    level: float | None = None
    channel: int | None = None
    fs: float | None = None
    samples: Any = derived()
    gain: float = derived()

    def check(self) -> None:
        require(self.level is None or 0 < self.level < math.inf, "a level must be above 0.")
        if self.band is not None:
            require(len(self.band) == 2, "a band is (low, high), in Hz.")
            self.band = (float(self.band[0]), float(self.band[1]))
        if self.is_file:
            Selection.parse(self.sound)
            return
        array = np.asarray(self.sound)
        array = array[0] if array.ndim == 2 and len(array) == 1 else array  # a row, as MATLAB saves one
        require(
            array.dtype.kind in "iuf" and array.ndim in (1, 2) and array.size, "expected a file or an array of samples."
        )
        require(np.isfinite(array).all(), "the array holds NaN or infinity.")
        if array.ndim == 2 and self.channel is not None:
            require(1 <= self.channel <= array.shape[1], f"the array's channels are 1 to {array.shape[1]}.")
        self.sound = full_scale(array)

    @property
    def is_file(self) -> bool:
        return isinstance(self.sound, str | Path)

    @property
    def name(self) -> str:
        return Path(self.sound).name if self.is_file else "array"

    def caption(self) -> str:
        return self.name if self.is_file else "NoiseSource"

    def load(self, fs: float) -> Array:
        """The whole recording at a rate, as a graph would get it."""
        samples, gain = self._prepare(fs)
        return gain * samples[:]

    def _prepare(self, fs: float) -> tuple[Array | Sound, float]:
        if self.is_file:
            sound = open_sound(self.sound, fs, self.channel, self.fs, self.band)
            return sound, self.level / sound.rms if self.level else 1.0
        samples = self.sound[:, self.channel - 1] if self.sound.ndim == 2 and self.channel else self.sound
        if self.band or self.fs not in (None, fs):
            samples = np.apply_along_axis(
                lambda column: np.concatenate([*conditioned(iter([column.copy()]), self.fs or fs, fs, self.band)]),
                0,
                samples,
            )
        if self.level is None:
            return samples, 1.0
        require(samples.any(), "the array is silent, so it cannot be brought to a level.")
        return samples, self.level / float(np.sqrt(np.mean(samples**2)))

    def setup(self, context: Context) -> None:
        self.samples, self.gain = self._prepare(context.fs)
        context.require(len(self.samples), "it is too short to give one sample at this rate.")
        context.lasts(len(self.samples))
        if self.samples[:1].ndim == 2:
            context.produce(self.samples.shape[1])

    def read(self, start: int, count: int) -> Array:
        start %= len(self.samples)
        piece = self.samples[start : start + count]
        if len(piece) < count:
            again = self.samples[: count - len(piece)]
            piece = np.concatenate([piece, again[np.arange(count - len(piece)) % len(again)]])
        return piece if self.gain == 1 else self.gain * piece
