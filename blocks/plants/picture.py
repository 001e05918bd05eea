"""A plant's paths as a picture."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...runtime import Array
from ...runtime.display import WIDTH_INCHES, Picture, literal, styled
from ..design.responses import power_of_two

FEWEST_BINS, RANGE_DB, LOWEST_HZ = 1024, 70, 10.0
MOST_DOTTED = 64  # taps. A line alone would make a short path look like ramps
PATH_INCHES, GAINS_INCHES, LABELS_INCHES = 0.9, 2.0, 1.2


@styled
def plot_paths(paths: Mapping[str, Array], fs: float, title: str) -> Picture:
    """Each path has its own panel in time, since one may be far stronger than another. They share one for gains."""
    heights = [*[PATH_INCHES] * len(paths), GAINS_INCHES]
    figure = Picture((WIDTH_INCHES, sum(heights) + LABELS_INCHES), layout="constrained")
    *in_time, by_frequency = figure.subplots(len(heights), height_ratios=heights)
    longest = max(path.shape[-1] for path in paths.values())
    size = 2 * power_of_two(max(longest, FEWEST_BINS))
    frequencies = np.fft.rfftfreq(size, 1 / fs)
    shown = frequencies >= min(LOWEST_HZ, fs / 400)
    for number, (axes, (name, path)) in enumerate(zip(in_time, paths.items(), strict=True)):
        rows, style = path.reshape(-1, path.shape[-1]), {"color": f"C{number}", "linewidth": 0.9}
        axes.plot(1000 * np.arange(rows.shape[1]) / fs, rows.T, ".-" if longest <= MOST_DOTTED else "-", **style)
        axes.sharex(in_time[0])
        axes.tick_params(labelbottom=axes is in_time[-1])
        axes.set_ylabel(name, color=style["color"])
        gains = 20 * np.log10(abs(np.fft.rfft(rows, size)) + 1e-15)
        line = "--" if name == "model" else "-"  # it lies on the secondary path
        by_frequency.semilogx(frequencies[shown], gains.T[shown], line, **style)
    in_time[0].set_title(literal(f"{title}: impulse responses and gains"))
    in_time[-1].set_xlabel("Time (ms)")
    lowest, highest = by_frequency.get_ylim()
    by_frequency.set(xlabel="Frequency (Hz)", ylabel="Gain (dB)", ylim=(max(lowest, highest - RANGE_DB), highest))
    by_frequency.margins(x=0)
    by_frequency.grid(alpha=0.3)
    figure.align_ylabels()
    return figure
