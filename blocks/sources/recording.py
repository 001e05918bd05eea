"""Recorded noise as a source."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ...runtime import Array, Context, Count, Positive, Reals, Source, coerced, derived, finite_array, require
from ..design.responses import delayed
from ..files.selection import Selection
from ..files.series import full_scale
from ..files.sound import Channels, Sound, conditioned, decode, open_sound
from ..files.table import WHOLE


class NoiseSource(Source):
    """A recording, from a file or an array. A longer run repeats it: x(n) = sound[n mod length].

    It is resampled to its graph's rate and otherwise used as it is, with a full scale of 1.

    sound: A file's name, or an array with a row for each sample. Rows may be vectors or matrices, and complex.
    band: The pair (low, high) in Hz, for a causal Butterworth band-pass of order 4.
    level: Scales the result to this RMS, with a full scale of 1.
    channel: Which channel, from 1, or a list of them. The default is a file's first, and all of an array's.
    fs: The rate in Hz of an array, or of a file that stores none.
    label: What results call it. The default is the file's name.

        g.y = b.NoiseSource("fan.wav", band=(50, 1500))
    """

    sound: Any
    band: tuple[float, float] | None = None
    level: Positive | None = None
    channel: Any = None
    fs: Positive | None = None
    label: str = ""
    samples: Any = derived()
    gain: float = derived()

    def check(self) -> None:
        if self.band is not None:
            band = coerced(self.band, Reals, "a band")
            require(len(band) == 2, "a band is (low, high), in Hz.")
            self.band = (float(band[0]), float(band[1]))
        if isinstance(self.channel, list | tuple | range):
            self.channel = tuple(coerced(number, Count, "a channel") for number in self.channel) or None
        else:
            self.channel = coerced(self.channel, Count | None, "the channel")
        if self.is_file:
            Selection.parse(self.sound)
            return
        require(np.iterable(self.sound) and finite_array(self.sound, "the array").size, "expected a file or an array.")
        array = np.asarray(self.sound)
        array = array[0] if array.ndim == 2 and len(array) == 1 else array  # a row, as MATLAB saves one
        if array.ndim <= 2 and self.channel is not None:
            channels = array.size // len(array)
            require(np.max(self.channel) <= channels, f"the array's channels are 1 to {channels}.")
        self.sound = array if array.dtype.kind == "c" else full_scale(array)

    @property
    def is_file(self) -> bool:
        return isinstance(self.sound, str | Path)

    @property
    def name(self) -> str:
        return self.label or (Path(self.sound).name if self.is_file else "array")

    def caption(self) -> str:
        return self.name if self.is_file or self.label else "NoiseSource"

    def with_channels(self, count: int | None) -> NoiseSource:
        """A file with no channel chosen gives all that it has, which must be ``count`` if that is above 1."""
        if not self.is_file or self.channel or count == 1:
            return self
        series = decode(Selection.parse(self.sound), None, self.fs)
        if series.is_chosen:
            return self
        found = series.channels
        require(count in (None, found), f"{self.name} has {found} channel(s), and this plant needs {count}.")
        return self.but(channel=range(1, found + 1)) if found > 1 else self

    def load(self, fs: float) -> Array:
        """The whole recording at a rate, as a graph would get it."""
        samples, gain = self._prepare(fs)
        return gain * samples[:]

    def load_beside(self, other: NoiseSource, fs: float) -> tuple[Array, Array]:
        """Both recordings from one instant, if they are channels of one file that says when each starts."""
        sources = self, other
        is_one_file = self.is_file and other.is_file and len({Selection.parse(s.sound).path for s in sources}) == 1
        starts = [source._prepare(fs)[0].start if is_one_file else 0.0 for source in sources]  # type: ignore[union-attr]
        late = [(max(starts) - start) * fs for start in starts]
        first, second = (
            delayed(source.load(fs).T, -(round(n) if abs(n - round(n)) < WHOLE else n)).T
            for source, n in zip(sources, late, strict=True)
        )
        return first, second

    def _prepare(self, fs: float) -> tuple[Array | Sound | Channels, float]:
        if self.is_file:
            is_several = isinstance(self.channel, tuple)
            opened = [open_sound(self.sound, fs, n, self.fs, self.band) for n in np.ravel(self.channel).tolist()]
            sound = Channels(opened) if is_several else opened[0]
            return sound, self.level / sound.rms if self.level else 1.0
        samples = self.sound[:, np.subtract(self.channel, 1)] if self.sound.ndim == 2 and self.channel else self.sound
        if self.band or self.fs not in (None, fs):
            require(samples.dtype.kind != "c", "a complex array cannot be resampled or band-passed.")
            samples = np.apply_along_axis(
                lambda column: np.concatenate([*conditioned(iter([column.copy()]), self.fs or fs, fs, self.band)]),
                0,
                samples,
            )
        if self.level is None:
            return samples, 1.0
        require(samples.any(), "the array is silent, so it cannot be brought to a level.")
        return samples, self.level / float(np.sqrt(np.mean(abs(samples) ** 2)))

    def setup(self, context: Context) -> None:
        self.samples, self.gain = self._prepare(context.fs)
        context.require(len(self.samples), "it is too short to give one sample at this rate.")
        context.lasts(len(self.samples))
        context.produce(self.samples[:1].shape[1:], dtype=self.samples[:1].dtype)

    def read(self, start: int, count: int) -> Array:
        start %= len(self.samples)
        piece = self.samples[start : start + count]
        if len(piece) < count:
            again = self.samples[: count - len(piece)]
            piece = np.concatenate([piece, again[np.arange(count - len(piece)) % len(again)]])
        return piece if self.gain == 1 else self.gain * piece
