"""Measuring the paths through a sound card, while the noise is on."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import scipy

from ...blocks.design import identification
from ...blocks.design.alignment import find_lag
from ...blocks.design.damage import clipped
from ...blocks.design.identification import Identified
from ...blocks.design.path_fitting import fit_paths
from ...blocks.design.responses import as_matrix, filtered, power_of_two
from ...runtime import AntiphaseError, Array, Within, coerced, require
from ...runtime.storage.files import PathLike
from ...runtime.storage.results import results_folder
from ..measuring import write_path
from .card import SoundCard, Stream, opened

LEVEL, SECONDS, CHECK_SECONDS = 0.05, 5.0, 1.0
FADE_SECONDS, LAST_SECONDS = 0.5, 0.3  # it fades in, and ends in silence, in which the path dies away
NOISE_PATH_SECONDS, SAMPLES_A_TAP = 0.06, 16
SIGNIFICANT, ENVELOPE_TAPS = 4.0, 33  # times what noise adds to a tap
STEADY_GAINS, ATTEMPTS = (0.6, 1.6), 3
Level = Annotated[float, Within(0, 0.5, above=True)]


class Measured(NamedTuple):
    """Both go from what the card plays to what it hears. ``feedback`` is None if the references hear none of it."""

    secondary: Identified
    feedback: Array | None


def _probed(stream: Stream, seconds: float, level: float) -> list[Array]:
    """A recording with no dropout, of a noise from each loudspeaker."""
    card, random = stream.card, np.random.default_rng(stream.samples)
    times = np.arange(round((seconds + LAST_SECONDS) * card.fs))[:, None] / card.fs
    fade = np.clip(np.minimum(times / min(FADE_SECONDS, seconds / 4), (seconds - times) / (FADE_SECONDS / 10)), 0, 1)
    for _ in range(ATTEMPTS):
        before, noise = stream.dropouts, random.uniform(-1, 1, (len(times), len(card.speakers)))
        recorded = stream.hear(seconds + LAST_SECONDS, min(level * 3**0.5, card.limit) * fade * noise)
        if stream.dropouts == before:
            return card.split(recorded)
    raise AntiphaseError("the sound card keeps dropping samples. Use a larger block, and close other programs.")


def _without_noise(x: Array, e: Array, fs: float) -> Array:
    """Less what the references explain."""
    x = x[:, x.std(axis=0) > 0]
    if not x.size:
        return e
    taps = min(power_of_two(NOISE_PATH_SECONDS * fs), len(x) // (SAMPLES_A_TAP * x.shape[1]))
    first = int(np.clip(find_lag(x, e), 0, taps)) - taps // 4
    return fit_paths(np.roll(x, first, axis=0), e, taps).residual


def _standing_out(played: Array, heard: Array, taps: int) -> Array | None:
    """The taps of a path that rise above their own error."""
    fitted = fit_paths(played, heard, taps)
    error = fitted.residual.var(axis=0)[:, None, None] / np.square(played).sum(axis=0)[:, None]
    envelope = scipy.ndimage.uniform_filter1d(np.square(fitted.paths), ENVELOPE_TAPS, mode="constant")
    kept = fitted.paths * (envelope > SIGNIFICANT * error / 2) * (envelope.max() > SIGNIFICANT * error)
    return kept if kept.any() else None


def measured(stream: Stream, seconds: float, level: float) -> Measured:
    card, (x, e, played) = stream.card, _probed(stream, seconds, level)
    for channel, heard in zip(card.mics, e.T, strict=True):
        require(heard.std() > 0, f"the microphone on input {channel} is silent. Is it plugged in, and powered?")
        require(not clipped(heard[:, None]).any(), f"input {channel} is clipping. Turn it down, or lower --level.")
    reach = min(
        max(find_lag(played, e), 0) + power_of_two(NOISE_PATH_SECONDS * card.fs),
        len(e) // (SAMPLES_A_TAP * played.shape[1]),
    )
    feedback = _standing_out(played, x, reach) if x.size else None
    cleaned = _without_noise(x if feedback is None else x - filtered(feedback, played), e, card.fs)
    try:
        is_single = e.shape[1] == played.shape[1] == 1
        sides = (played[:, 0], cleaned[:, 0]) if is_single else (played, cleaned)
        return Measured(identification.identify(*sides, card.fs, is_checked=True), feedback)
    except AntiphaseError as error:
        raise AntiphaseError(
            f"the secondary path cannot be measured: {error} Check the channels, the microphone and the amplifier, or "
            "raise --level."
        ) from None


def still_holds(stream: Stream, paths: Measured, level: float) -> bool:
    """Whether a short probe arrives when the paths say, and about as loud."""
    x, e, played = _probed(stream, CHECK_SECONDS, level)
    expected = filtered(as_matrix(paths.secondary.path), played)
    e = _without_noise(x if paths.feedback is None else x - filtered(paths.feedback, played), e, stream.card.fs)
    for heard, wanted in zip(e.T, expected.T, strict=True):
        gains = scipy.signal.correlate(heard, wanted) / (wanted @ wanted)
        if np.argmax(gains) != len(wanted) - 1 or not STEADY_GAINS[0] < gains.max() < STEADY_GAINS[1]:
            return False
    return True


def measure(
    card: SoundCard, out: PathLike | None = None, *, seconds: float = SECONDS, level: float = LEVEL
) -> Identified:
    """What ``antiphase measure`` does: it plays noise of the RMS ``level``, and gives what ``identify`` gives.

    If the card has references, the noise that they hear is taken out first.
    """
    seconds, level = coerced(seconds, Annotated[float, Within(1, 120)], "seconds"), coerced(level, Level, "the level")
    with tempfile.TemporaryDirectory() as scratch, opened(card, Path(scratch) / "recording.wav") as stream:
        found = measured(stream, seconds, level).secondary
    if out is not None:
        with results_folder(out) as folder:
            write_path(found, folder)
    return found
