"""From the files of a measurement to a path's file and a report."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from .. import blocks as b
from ..blocks.design import identification
from ..blocks.design.identification import Identified
from ..blocks.design.responses import as_matrix
from ..blocks.files.readers import read
from ..blocks.files.selection import Selection
from ..blocks.files.series import Request
from ..graphs.systems.inputs import as_source, files_of
from ..runtime import Array, require
from ..runtime.limits import check_rate
from ..runtime.storage.files import PathLike
from ..runtime.storage.results import results_folder
from .plots import plot_by_frequency, plot_lines
from .report import Report

MOST_SAMPLES = 2**24
MOST_DRAWN = 8


def identify(
    played: Any,
    recorded: Any,
    out: PathLike | None = None,
    *,
    fs: float | None = None,
    taps: int | None = None,
    card_latency: float = 0,
) -> Identified:
    """What ``antiphase identify`` does. Each signal is a file, an array or a NoiseSource, with all its channels.

    The path is at the recording's rate. ``fs`` is the rate of whatever states none. ``taps`` is how many are fitted
    around the path's peak; by default it is as many as help. ``card_latency`` is a sound card's own delay, in samples,
    to take off the path. With ``out``, it writes path.wav and report.html there.
    """
    sources = [as_source(signal) for signal in (played, recorded)]
    require(all(isinstance(source, b.NoiseSource) for source in sources), "identify takes files or arrays.")
    rate = _rate(sources[1]) or fs or _rate(sources[0])
    require(rate, "neither signal states its sample rate. Give it, with --fs.")
    check_rate(rate)
    sent, heard = (source.but(fs=source.fs or fs or rate).with_channels(None) for source in sources)  # type: ignore[attr-defined]
    x, d = sent.load_beside(heard, rate)
    require(max(x.size, d.size) <= MOST_SAMPLES, f"a measurement has at most {MOST_SAMPLES} samples in all channels.")
    found = identification.identify(x, d, rate, taps, card_latency)
    if out is not None:
        with results_folder(out, files_of(*sources)) as folder:
            write_path(found, folder)
    return found


def _rate(source: Any) -> Any:
    return (source.is_file and read(Request(Selection.parse(source.sound), 1)).fs) or source.fs


def write_paths(path: Array, fs: float, folder: Path, name: str, axis: str) -> str:
    """As WAV files, with a channel for each place on ``axis``. Returns the pattern that names them."""
    require(fs == round(fs), f"a WAV file cannot have the rate {fs:g} Hz.")
    outputs, speakers, taps = as_matrix(path).shape
    soundfile.write(folder / f"{name}.wav", path.reshape(-1, taps).T, round(fs), "FLOAT")
    for speaker in range(speakers) if speakers > 1 else ():
        soundfile.write(folder / f"{name}{speaker + 1}.wav", path[:, speaker].T, round(fs), "FLOAT")
    return name + ("{speaker}" if speakers > 1 else "") + ".wav" + (f":{{{axis}}}" if outputs > 1 else "")


def write_path(found: Identified, folder: Path) -> None:
    paths, report = as_matrix(found.path), Report("A measured path")
    (mics, speakers, taps), pattern = paths.shape, write_paths(paths, found.fs, folder, "path", "mic")
    report.text(*found.lines())
    if mics * speakers > 1:
        report.text(f"To use it as a plant's secondary path, name it {pattern}.")
    drawn = {f"{s + 1} to {m + 1}" if mics * speakers > 1 else "": paths[m, s] for m, s in np.ndindex(mics, speakers)}
    times = 1000 * np.arange(taps) / found.fs
    lines = {name: (times, path) for name, path in list(drawn.items())[:MOST_DRAWN]}
    report.heading("Impulse response")
    report.plot("impulse", plot_lines(lines, "Time (ms)", "Tap", marker=""))
    report.heading("Gain, and its estimated error")
    turns = np.exp(-2j * np.pi * found.frequencies / found.fs)
    gains = [abs(np.polynomial.polynomial.polyval(turns, np.trim_zeros(path, "f"))) ** 2 for path in drawn.values()]
    powers = {"paths": np.array(gains), "errors": found.error.reshape(len(gains), -1)}
    curves = {name[: None if len(gains) > 1 else -1]: 10 * np.log10(p + 1e-30) for name, p in powers.items()}
    report.plot("gain", plot_by_frequency(found.frequencies, curves, "dB"))
    report.heading("Coherence")
    report.plot(
        "coherence",
        plot_by_frequency(found.frequencies, {"microphones" if mics > 1 else "": found.coherence}, "Share explained"),
    )
    report.write(folder)
