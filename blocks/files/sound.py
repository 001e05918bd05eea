"""Recordings. A file is decoded and resampled in pieces, so its length costs no memory."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import tempfile
import threading
import weakref
from collections.abc import Iterator

import numpy as np
import scipy
import soxr

from ...runtime import MAX_RATE, MAX_SECONDS, Array, require
from ...runtime.storage.files import PathLike
from .readers import read
from .selection import Selection
from .series import Request, Series, full_scale

IN_MEMORY_BYTES = 2**21
LOUDEST, SAME_TIME = 1e6, 1e-7


def decode(selection: Selection, channel: int | None = None, fs: float | None = None) -> Series:
    """``channel`` counts the file's signals, in the place of any number after its name.

    ``fs`` is the rate of a file that states none.
    """
    series = read(Request(dataclasses.replace(selection, numbers=()) if channel else selection, channel or 1, fs))
    if not (series.fs or fs):
        raise selection.error("it stores no sample rate. Give one (--noise-fs), or save a variable called fs in it.")
    return dataclasses.replace(series, pieces=map(full_scale, series), fs=series.fs or fs)


def conditioned(pieces: Iterator[Array], own_fs: float, fs: float, band: tuple[float, float] | None) -> Iterator[Array]:
    """Resample, then band-pass with a causal 4th-order Butterworth filter."""
    require(0 < own_fs <= MAX_RATE, f"a sample rate must be above 0 and at most {MAX_RATE} Hz, not {own_fs:g}.")
    if own_fs != fs:
        pieces = _resampled(pieces, own_fs, fs)
    if band is None:
        yield from pieces
        return
    require(0 < band[0] < band[1] < fs / 2, f"a band must rise, and lie between 0 and {fs / 2:g} Hz, half the rate.")
    sections = scipy.signal.butter(4, band, "bandpass", fs=fs, output="sos")
    memory = np.zeros((len(sections), 2))
    for piece in filter(len, pieces):
        filtered, memory = scipy.signal.sosfilt(sections, piece, zi=memory)
        yield filtered


def _resampled(pieces: Iterator[Array], own_fs: float, fs: float) -> Iterator[Array]:
    require(fs / own_fs <= 1000, f"a recording at {own_fs:g} Hz is too slow to resample to {fs:g} Hz.")
    stream = soxr.ResampleStream(own_fs, fs, 1, dtype="float64", quality="VHQ")
    for piece in pieces:
        yield stream.resample_chunk(piece)
    yield stream.resample_chunk(np.zeros(0), last=True)


class Sound:
    """A recording made ready at one rate. It waits in a temporary file, and is sliced like an array."""

    def __init__(self, selection: Selection, decoder: Series, fs: float, band: tuple[float, float] | None) -> None:
        self._file, self._lock = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.start, self._samples, energy, checksum = decoder.start, 0, 0.0, hashlib.sha256()
        for piece in conditioned(_checked(selection, decoder), decoder.fs or fs, fs, band):
            self._file.write(content := piece.tobytes())
            checksum.update(content)
            self._samples, energy = self._samples + len(piece), energy + float(np.square(piece).sum())
            require(self._samples <= MAX_SECONDS * fs, f"a recording lasts at most {MAX_SECONDS} seconds.")
        if not energy:
            raise selection.error(f"it is too short to give any sound at {fs:g} Hz.")
        self.rms, self._checksum = (energy / self._samples) ** 0.5, checksum.hexdigest()

    def __fingerprint__(self) -> str:
        return self._checksum

    def __len__(self) -> int:
        return self._samples

    def __getitem__(self, part: slice) -> Array:
        start, stop, _ = part.indices(self._samples)
        with self._lock:
            self._file.seek(8 * start)
            return np.frombuffer(self._file.read(8 * max(stop - start, 0)))


class Channels:
    """Several channels of one recording, side by side."""

    def __init__(self, sounds: list[Sound]) -> None:
        is_alike = len({len(sound) for sound in sounds}) == 1 and np.ptp([sound.start for sound in sounds]) < SAME_TIME
        require(is_alike, "its channels do not all start and end together. Choose them one by one.")
        self.start = sounds[0].start
        self.sounds, self.rms = sounds, float(np.mean([sound.rms**2 for sound in sounds])) ** 0.5

    def __len__(self) -> int:
        return len(self.sounds[0])

    def __getitem__(self, part: slice) -> Array:
        return np.column_stack([sound[part] for sound in self.sounds])


def _checked(selection: Selection, decoder: Series) -> Iterator[Array]:
    count, peak = 0, 0.0
    for piece in decoder:
        wrong = np.flatnonzero(~(np.abs(piece) <= LOUDEST))
        if len(wrong):
            seconds = (count + wrong[0]) / (decoder.fs or 1)
            raise selection.error(f"it holds NaN, infinity or a value beyond {LOUDEST:g}, first at {seconds:.4g} s.")
        count, peak = count + len(piece), max(peak, np.abs(piece).max())
        yield piece
    if not count:
        raise selection.error("it holds no samples.")
    if not peak:
        others = f"channel {decoder.channel} of {decoder.channels} is silent. Choose another."
        raise selection.error("it is silent." if decoder.channels == 1 else others)


def open_sound(
    name: PathLike, fs: float, channel: int | None, own_fs: float | None, band: tuple[float, float] | None
) -> Sound:
    selection = Selection.parse(name)
    return _open(selection, selection.version(), fs, channel, own_fs, band)


@functools.lru_cache(maxsize=16)
def _open(
    selection: Selection,
    version: object,
    fs: float,
    channel: int | None,
    own_fs: float | None,
    band: tuple[float, float] | None,
) -> Sound:
    return Sound(selection, decode(selection, channel, own_fs), fs, band)
