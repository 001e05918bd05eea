"""A sound card, and a stream on it that only ever fades in and out."""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import soundfile

from ...runtime import AntiphaseError, Array, Count, Within, check_rate, coerced, require

FADE_SECONDS, POLL_SECONDS, SAVE_SECONDS, DEAD_SECONDS = 0.05, 0.02, 0.5, 2.0
SWITCH_SECONDS = 1e-4  # how long another thread of Python's may keep a callback waiting
TIMED_BLOCKS = 2**18
Job = Callable[[Array], Array]


def sounddevice() -> Any:
    try:
        return importlib.import_module("sounddevice")
    except ImportError:
        raise AntiphaseError("a sound card needs sounddevice. Install it with: pip install 'antiphase[live]'") from None
    except OSError:
        raise AntiphaseError("a sound card needs PortAudio. On Debian or Ubuntu: apt install libportaudio2") from None


def devices() -> list[dict[str, Any]]:
    """The sound cards, with their numbers of channels."""
    library = sounddevice()
    return [
        {"number": card["index"], "name": card["name"], "driver": library.query_hostapis(card["hostapi"])["name"]}
        | {
            "inputs": card["max_input_channels"],
            "outputs": card["max_output_channels"],
            "fs": card["default_samplerate"],
        }
        for card in library.query_devices()
    ]


@dataclass(frozen=True)
class SoundCard:
    """A card, and what is plugged into it. Channels count from 1.

    ``device`` is its number in ``devices()`` or a part of its name. No sample that is played is larger than ``limit``.
    """

    device: int | str | None = None
    fs: float = 16000
    block: int = 128
    speakers: Sequence[int] = (1,)
    references: Sequence[int] = ()
    mics: Sequence[int] = (1,)
    limit: float = 0.5

    def __post_init__(self) -> None:
        check_rate(self.fs)
        coerced(self.block, Annotated[int, Within(8, 2**14)], "the block")
        coerced(self.limit, Annotated[float, Within(0, 1, above=True)], "the limit")
        for name in ("speakers", "references", "mics"):
            object.__setattr__(self, name, tuple(coerced(n, Count, "a channel") for n in np.ravel(getattr(self, name))))
        require(self.speakers and self.mics, "it needs a loudspeaker and an error microphone.")
        for channels in (self.speakers, self.inputs):
            require(len(set(channels)) == len(channels), "a channel is named twice.")

    @property
    def inputs(self) -> tuple[int, ...]:
        return *self.references, *self.mics

    def split(self, recorded: Array) -> list[Array]:
        """Rows of a recording, as what the references and the microphones heard, and what was played."""
        return np.split(recorded, [len(self.references), len(self.inputs)], axis=1)


class Stream:
    """It stays open, so that its latency stays. All that it hears and plays goes to the WAV file ``record``."""

    def __init__(self, card: SoundCard, record: Path) -> None:
        self.card, self.record, self.samples, self.dropouts = card, record, 0, 0
        self.seconds: deque[float] = deque(maxlen=TIMED_BLOCKS)  # that each callback took
        self._job: Job | None = None
        self._error: Exception | None = None
        self._gain, self._aim, self._last = 0.0, 0.0, np.zeros((1, len(card.speakers)))
        self._blocks: deque[Array] = deque()
        self._heard, self._played = np.subtract(card.inputs, 1), np.subtract(card.speakers, 1)
        self._ramp = np.arange(1, card.block + 1)[:, None] / (FADE_SECONDS * card.fs)
        self._saved_at = self._called_at = time.monotonic()
        soundfile.write(record, np.zeros((0, len(card.inputs) + len(card.speakers))), round(card.fs), "FLOAT")

    def callback(self, heard: Array, played: Array, frames: int, times: Any, status: Any) -> None:
        began, job, inputs = time.perf_counter(), self._job, np.nan_to_num(heard[:, self._heard].astype(float))
        self.dropouts += bool(status) and self.samples > 0
        wanted = self._last
        if job:
            try:
                wanted = np.clip(job(inputs), -self.card.limit, self.card.limit)
            except Exception as error:  # its last value fades out
                self._error, self._job, self._aim = error, None, 0.0
        gains = np.clip(self._gain + (self._ramp if self._aim else -self._ramp), 0, 1)
        played[:] = 0
        played[:, self._played] = drive = gains * wanted
        self._blocks.append(np.hstack([inputs, drive]))
        self._gain, self._last, self._called_at = gains[-1, 0], wanted[-1:], time.monotonic()
        self.samples += frames
        self.seconds.append(time.perf_counter() - began)

    def wait(self) -> None:
        """For a moment. It raises what went wrong meanwhile."""
        time.sleep(POLL_SECONDS)
        if time.monotonic() > self._saved_at + SAVE_SECONDS:
            self.save()
        if self._error:
            raise self._error
        require(self.is_alive(), "the sound card has stopped. Was it unplugged, or did its server end?")

    def is_alive(self) -> bool:
        if time.monotonic() > self._called_at + DEAD_SECONDS:
            time.sleep(10 * POLL_SECONDS)  # this thread may have kept it waiting
        return time.monotonic() < self._called_at + DEAD_SECONDS

    def save(self) -> None:
        """The file is closed each time, so that it is whole if the process is killed."""
        blocks, self._saved_at = [self._blocks.popleft() for _ in range(len(self._blocks))], time.monotonic()
        with soundfile.SoundFile(self.record, "r+") as file:
            file.seek(0, soundfile.SEEK_END)
            file.write(np.concatenate([np.zeros((0, file.channels)), *blocks]))

    def recorded(self, start: int, stop: int) -> Array:
        self.save()
        return soundfile.read(self.record, start=start, stop=stop, always_2d=True)[0]

    @contextlib.contextmanager
    def playing(self, job: Job) -> Iterator[int]:
        """Gives the sample by which it began. However it ends, the sound fades out."""
        gc.disable()
        try:
            start, self._job, self._aim = self.samples, job, 1.0
            yield start
        finally:
            self._aim = 0.0
            while self._gain and self.is_alive():
                time.sleep(POLL_SECONDS)
            self._job = None
            gc.enable()

    def hear(self, seconds: float, sound: Array | None = None) -> Array:
        """The recording of a sound, or of silence."""
        count, position = round(seconds * self.card.fs), 0
        padded = np.zeros((count + self.card.block, len(self.card.speakers)))
        padded[:count] = 0 if sound is None else sound

        def job(inputs: Array) -> Array:
            nonlocal position
            position = min(position + len(inputs), len(padded))
            return padded[position - len(inputs) : position]

        with self.playing(job) as start:
            while self.samples < start + count:
                self.wait()
        return self.recorded(start, self.samples)


@contextlib.contextmanager
def opened(card: SoundCard, record: Path) -> Iterator[Stream]:
    library, usual = sounddevice(), sys.getswitchinterval()
    channels = max(card.inputs), max(card.speakers)
    stream: Any = None
    try:
        native = library.Stream(
            card.fs,
            card.block,
            card.device,
            channels,
            "float32",
            "low",
            callback=lambda *given: stream.callback(*given),
        )
    except (library.PortAudioError, ValueError) as error:
        raise AntiphaseError(
            f"the sound card cannot be opened at {card.fs:g} Hz with {channels[0]} input(s) and {channels[1]} "
            f"output(s): {error}. 'antiphase devices' lists the cards."
        ) from None
    try:
        stream = Stream(card, record)
        sys.setswitchinterval(SWITCH_SECONDS)
        native.start()
        yield stream
    finally:
        sys.setswitchinterval(usual)
        closing = threading.Thread(target=lambda: (native.abort(), native.close()), daemon=True)
        if not stream or stream.is_alive():
            closing.start()
            closing.join(DEAD_SECONDS)
        if closing.is_alive() or not closing.ident:  # PortAudio would wait for ever for a server that has gone
            atexit.unregister(library._exit_handler)
        if stream:
            stream.save()
