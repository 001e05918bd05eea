"""Recordings. A file is decoded and resampled in pieces, so its length costs no memory."""

from __future__ import annotations

import functools
import hashlib
import re
import tempfile
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy
import soundfile
import soxr

from ...runtime import Array, require
from ...runtime.limits import MAX_RATE, MAX_SECONDS
from ...runtime.storage.files import PathLike
from .arrays import ARRAY_SUFFIXES, ArrayFile, choose_column, full_scale
from .selection import AbsentError, Selection

PIECE = 2**16
IN_MEMORY_BYTES = 2**21
LOUDEST = 1e6
UNKNOWN_LENGTH = 0x7F000000  # programs that write to a pipe put a number above this in the header
SOUND_SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au", ".caf", ".w64", ".rf64")


@dataclass
class Decoder:
    """One channel of a file, at the file's own rate."""

    fs: float
    channel: int
    channels: int
    pieces: Iterator[Array]


def decode(selection: Selection, channel: int | None = None, fs: float | None = None) -> Decoder:
    """``fs`` is the rate of a file that stores none."""
    numbers = selection.numbers if channel is None else (channel,)
    if selection.suffix in ARRAY_SUFFIXES:
        return _decode_array(selection, numbers or (1,), fs)
    if selection.variable or len(numbers) > 1:
        raise selection.error("a sound file has no variables. Only a channel can follow its name, as in :2.")
    try:
        with selection.path.open("rb") as file:
            info = soundfile.info(file)
    except soundfile.LibsndfileError as error:
        raise selection.error(f"it holds no sound that can be read: {error.error_string}") from None
    channel = numbers[0] if numbers else 1
    if not 1 <= channel <= info.channels:
        raise selection.error(f"it has no channel {channel}. Its channels are 1 to {info.channels}.", AbsentError)
    short = re.search(r"(?:data|SSND) *: (\d+) \(should be (\d+)\)", info.extra_info)
    if (short and int(short[2]) + 8 < int(short[1]) < UNKNOWN_LENGTH) or "end-of-stream" in info.extra_info.lower():
        raise selection.error("the file is cut off: it ends before its header says it should.")
    return Decoder(info.samplerate, channel, info.channels, _sound_pieces(selection, channel))


def _sound_pieces(selection: Selection, channel: int) -> Iterator[Array]:
    try:
        with selection.path.open("rb") as file, soundfile.SoundFile(file) as sound:
            count = 0
            while len(piece := sound.read(PIECE, always_2d=True)):
                count += len(piece)
                yield np.ascontiguousarray(piece[:, channel - 1])
            if count < 0.98 * sound.frames:  # an MP3's stated length is an estimate
                raise selection.error("the file is cut off: it ends before its header says it should.")
    except soundfile.LibsndfileError as error:
        raise selection.error(f"the file is cut off or damaged: {error.error_string}") from None


def _decode_array(selection: Selection, numbers: tuple[int, ...], fs: float | None) -> Decoder:
    file = ArrayFile(selection)
    array = file.choose(selection.variable)
    rate = file.fs or fs
    if rate is None:
        raise selection.error("it stores no sample rate. Give one (--noise-fs), or save a variable called fs in it.")
    samples = full_scale(choose_column(selection, array, numbers))
    return Decoder(rate, numbers[0], array.size // len(samples), iter([samples]))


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

    def __init__(self, selection: Selection, decoder: Decoder, fs: float, band: tuple[float, float] | None) -> None:
        self._file, self._lock = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._samples, energy, checksum = 0, 0.0, hashlib.sha256()
        for piece in conditioned(_checked(selection, decoder), decoder.fs, fs, band):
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


def _checked(selection: Selection, decoder: Decoder) -> Iterator[Array]:
    count, peak = 0, 0.0
    for piece in decoder.pieces:
        wrong = np.flatnonzero(~(np.abs(piece) <= LOUDEST))
        if len(wrong):
            seconds = (count + wrong[0]) / decoder.fs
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
    status = selection.path.stat()
    return _open(
        selection, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns), fs, channel, own_fs, band
    )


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
