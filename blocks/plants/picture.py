"""A plant's paths as a picture."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...runtime import Array
from ...runtime.display import WIDTH_INCHES, Picture, literal
from ..design.responses import power_of_two

FEWEST_BINS, RANGE_DB = 1024, 70


def plot_paths(paths: Mapping[str, Array], fs: float, title: str) -> Picture:
    figure = Picture((WIDTH_INCHES, 4.4), layout="constrained")
    in_time, by_frequency = figure.subplots(2)
    for number, (name, path) in enumerate(paths.items()):
        rows, size = path.reshape(-1, path.shape[-1]), 2 * power_of_two(max(path.shape[-1], FEWEST_BINS))
        style = {"color": f"C{number}", "linewidth": 0.9}
        in_time.plot(1000 * np.arange(rows.shape[1]) / fs, rows.T, **style)[0].set_label(name)
        gains = 20 * np.log10(abs(np.fft.rfft(rows, size)) + 1e-15)
        by_frequency.semilogx(np.fft.rfftfreq(size, 1 / fs)[1:], gains.T[1:], **style)
    in_time.set(title=literal(title), xlabel="Time (ms)", ylabel="Impulse response")
    in_time.legend(frameon=False)
    lowest, highest = by_frequency.get_ylim()
    by_frequency.set(xlabel="Frequency (Hz)", ylabel="Gain (dB)", ylim=(max(lowest, highest - RANGE_DB), highest))
    return figure
