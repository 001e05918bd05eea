"""Sound files, decoded in pieces, so that their length costs no memory."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import threading
from collections.abc import Iterator
from typing import IO

import numpy as np
import soundfile

from ...runtime import Array
from .selection import AbsentError, Selection
from .series import CUT_OFF, Request, Series, library

PIECE = 2**16
UNKNOWN_LENGTHS = range(0x7F000000, 2**32)  # programs that write to a pipe put one of these in the header
UNKNOWN_FRAMES = 2**62
WHOLE = 0.98  # of the stated length, which compressed formats only estimate
CODEC_PADDING = 4096  # samples that an MP4's stated length may count, and its decoder drop
STATED_SIZE = re.compile(r"^ *(?:data|SSND|Data Size|Riff size|riff) *: (\d+) \(should be (\d+)\)", re.MULTILINE)
PRIMING = 1024  # samples that an AAC encoder puts first. Only an MP4 tells its decoder to drop them
ID3_HEADER = 10


class _Forward(soundfile.SoundFile):
    """soundfile seeks after each read, and a seek puts some decoders off."""

    def seekable(self) -> bool:
        return False


def _channel(request: Request, count: int) -> int:
    selection = request.selection
    if selection.variable or len(selection.numbers) > 1:
        raise selection.error("a sound file has no variables. Only a channel can follow its name, as in :2.")
    if not (selection.numbers or request.channel or count == 1):
        raise selection.error(f"it has {count} channels. Choose one by adding :1..{count}.")
    (channel,) = selection.numbers or (request.channel or 1,)
    if not 1 <= channel <= count:
        raise selection.error(f"it has no channel {channel}. Its channels are 1 to {count}.", AbsentError)
    return channel


def is_sound(selection: Selection) -> bool:
    with selection.path.open("rb") as file, contextlib.suppress(soundfile.LibsndfileError):
        return bool(soundfile.info(file))
    return False


def read_sound(request: Request) -> Series:
    selection = request.selection
    try:
        with selection.path.open("rb") as file:
            info = soundfile.info(file)
    except soundfile.LibsndfileError as error:
        raise selection.error(f"it holds no sound that can be read: {error.error_string}") from None
    channel, sizes = _channel(request, info.channels), STATED_SIZE.findall(info.extra_info)
    is_short = any(int(found) + 8 < int(stated) and int(stated) not in UNKNOWN_LENGTHS for stated, found in sizes)
    if is_short or "end-of-stream" in info.extra_info.lower():
        raise selection.error(CUT_OFF)
    pieces = _sound_pieces(selection, channel, is_piped=info.format == "MP3")
    return Series(pieces, info.samplerate, "its header", channel, info.channels, bool(selection.numbers))


def _sound_pieces(selection: Selection, channel: int, *, is_piped: bool) -> Iterator[Array]:
    try:
        with selection.path.open("rb") as file, _Forward(_piped(file) if is_piped else file) as sound:
            count = 0
            while len(piece := sound.read(PIECE, always_2d=True)):
                count += len(piece)
                yield np.ascontiguousarray(piece[:, channel - 1])
            if count < WHOLE * sound.frames < WHOLE * UNKNOWN_FRAMES:
                raise selection.error(CUT_OFF)
    except soundfile.LibsndfileError as error:
        raise selection.error(f"the file is cut off or damaged: {error.error_string}") from None


def _piped(file: IO[bytes]) -> int:
    """An MP3's frames in a pipe. Given a file, libsndfile guesses the length from the first frame, and stops there."""
    tag = file.read(ID3_HEADER)
    file.seek(ID3_HEADER + sum(byte << 7 * k for k, byte in enumerate(tag[:5:-1])) if tag.startswith(b"ID3") else 0)
    reading, writing = os.pipe()

    def feed() -> None:
        with contextlib.suppress(OSError, ValueError), open(writing, "wb") as pipe:  # the reader may stop early
            shutil.copyfileobj(file, pipe)

    threading.Thread(target=feed, daemon=True).start()
    return reading


def read_mp4(request: Request) -> Series:
    """The container is named, so that FFmpeg cannot take the file for a playlist and open others."""
    selection = request.selection
    av, container = library("av", selection), "aac" if selection.suffix == ".aac" else "mp4"
    with selection.path.open("rb") as file, av.open(file, format=container) as opened:
        if not opened.streams.audio:
            raise selection.error("it holds no sound.")
        stream = opened.streams.audio[0]
        first, seconds = next(opened.decode(stream)), float((stream.duration or 0) * stream.time_base)
        rate, count = first.sample_rate, len(first.layout.channels)
    channel = _channel(request, count)

    def pieces() -> Iterator[Array]:
        doubles, samples = av.AudioResampler("dblp"), 0
        try:
            with selection.path.open("rb") as file, av.open(file, format=container) as opened:
                for frame in (part for coded in opened.decode(audio=0) for part in doubles.resample(coded)):
                    samples += frame.samples
                    if container == "mp4" or samples > PRIMING:
                        yield frame.to_ndarray()[channel - 1]
        except av.FFmpegError as error:
            raise selection.error(f"the file is cut off or damaged: {error.strerror}.") from None
        if container == "mp4" and samples + CODEC_PADDING < WHOLE * seconds * rate:
            raise selection.error(CUT_OFF)

    return Series(pieces(), rate, "its header", channel, count, bool(selection.numbers))
