"""Figures for reports and papers. None needs a screen, and none touches pyplot's state."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
import scipy
from matplotlib.figure import Figure

from ..blocks.design.weighting import HALF_BAND
from ..runtime import Array, require
from ..runtime.display import DRAWING, WIDTH_INCHES, Picture, literal
from .result import Result, sound_runs

FORMATS = ("svg", "pdf", "png")
# Colour-blind readers can tell these apart too.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a")
LINES = ("-", "--", ":")
BAND_PERCENTILES = (10, 90)
LOWEST_HZ = 10.0
LOGARITHMIC_SPAN = 16  # points that span this factor get a logarithmic axis
MOST_TICKS = 8
WIDEST_LINEAR_HZ = 4000.0  # a wider spectrum would squeeze the band of control into its left edge
SPECTRUM_RANGE_DB, SPECTROGRAM_RANGE_DB = 130.0, 80.0
HEADROOM_DB, LOUDEST_ANR_DB = 3.0, 25.0
UNCONTROLLED = "#888888"


def new_axes(x: str, y: str) -> tuple[Figure, Any]:
    figure = Picture((WIDTH_INCHES, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=literal(x), ylabel=literal(y))
    axes.set_prop_cycle(color=COLOURS * len(LINES), linestyle=[line for line in LINES for _ in COLOURS])
    axes.grid(alpha=0.3)
    return figure, axes


def add_legend(figure: Figure) -> Figure:
    if figure.axes[0].get_legend_handles_labels()[0]:
        figure.legend(loc="outside right upper", frameon=False, fontsize="small")
    return figure


def _cut_off_nulls(axes: Any) -> None:
    bottom, top = axes.get_ylim()
    axes.set_ylim(bottom=max(bottom, top - SPECTRUM_RANGE_DB))


def _grouped(results: Mapping[str, Result | list[Result]]) -> dict[str, list[Result]]:
    """Each system's runs under its label, which counts those that failed. They are left out, unless all did."""
    groups = {}
    for name, given in results.items():
        runs = given if isinstance(given, list) else [given]
        sound = sound_runs(runs)
        failed = f"\n({len(runs) - len(sound)} of {len(runs)} failed)" * (len(sound) < len(runs))
        label = literal(name) + (failed if len(runs) > 1 else " (diverged)" * bool(runs[0].diverged))
        groups[label] = sound or [run for run in runs if not run.diverged] or runs[:1]
    return groups


def _draw_mean(axes: Any, across: Array, curves: Any, label: str | None) -> Array:
    """Returns the upper edge of what it draws."""
    mean = np.mean(curves, axis=0)
    (line,) = axes.plot(across, mean, label=label, linewidth=1.1)
    if len(curves) == 1:
        return mean
    low, high = np.percentile(curves, BAND_PERCENTILES, axis=0)
    axes.fill_between(across, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    return np.maximum(mean, high)


def _say_how_averaged(axes: Any, groups: Mapping[str, list[Result]]) -> None:
    if max(map(len, groups.values())) > 1:
        text = "Mean of the runs in dB, with their percentiles {} to {}".format(*BAND_PERCENTILES)
        axes.set_title(text, loc="left", fontsize="small")


def plot_anr(results: Mapping[str, Result | list[Result]]) -> Figure:
    """Noise reduction over time, with a Wiener figure for each filter length. A list gives a mean and a band."""
    figure, axes = new_axes("Time (s)", "ANR (dB)")
    groups, bounds, loudest = _grouped(results), {}, 0.0
    for label, runs in groups.items():
        edge = _draw_mean(axes, runs[0].times, [run.anr_db for run in runs], label)
        # The first samples of d are nearly silent, so a curve may start with a spike that means nothing.
        loudest = edge[len(edge) // 200 :].max(initial=loudest)
        if figures := [run.wiener_db for run in runs if run.wiener_db is not None]:
            bounds[runs[0].taps] = np.mean(figures)
    for index, (taps, bound) in enumerate(sorted(bounds.items())):
        axes.axhline(
            bound, color="black", linestyle=(0, (6, 2, *[1, 2] * index)), linewidth=0.9, label=f"Wiener, {taps} taps"
        )
    axes.set_ylim(top=min(loudest + HEADROOM_DB, LOUDEST_ANR_DB))
    axes.margins(x=0)
    axes.set_xlim(left=0)
    _say_how_averaged(axes, groups)
    return add_legend(figure)


def plot_spectra(results: Mapping[str, Result | list[Result]]) -> Figure:
    """The microphone's spectrum in the scored part, without control and with each system."""
    figure, axes = new_axes("Frequency (Hz)", "Power density (dB re 1/Hz)")
    groups = _grouped(results)
    for runs in [runs for runs in groups.values() if not runs[0].diverged][:1]:
        before = np.mean([run.before_db for run in runs], axis=0)
        axes.plot(runs[0].frequencies, before, color=UNCONTROLLED, linestyle="-", label="no control", linewidth=1.1)
    for label, runs in groups.items():  # one that diverged draws nothing, and keeps its colour
        _draw_mean(axes, runs[0].frequencies, [run.after_db for run in runs], None if runs[0].diverged else label)
        if runs[0].fs / 2 > WIDEST_LINEAR_HZ:
            axes.set(xscale="log", xlim=(LOWEST_HZ, runs[0].fs / 2))
    _cut_off_nulls(axes)
    axes.margins(x=0)
    _say_how_averaged(axes, groups)
    return add_legend(figure)


def plot_spectrogram(signals: Mapping[str, Array], fs: float, segment: int = 256) -> Figure:
    """A panel for each signal, such as d and e, on one scale of colours. Several channels are averaged."""
    require(signals and min(map(len, signals.values())) >= segment > 1, f"each signal needs {segment} samples or more.")
    transform = scipy.signal.ShortTimeFFT.from_window(
        "hann", fs, segment, segment // 2, fft_mode="onesided2X", scale_to="psd"
    )
    powers = (transform.spectrogram(np.reshape(s, (len(s), -1)).T).mean(axis=0) for s in signals.values())
    levels = [10 * np.log10(power + 1e-300) for power in powers]
    figure, top = (
        Picture((WIDTH_INCHES, 0.8 + 1.7 * len(levels)), layout="constrained"),
        max(level.max() for level in levels),
    )
    panels = figure.subplots(len(levels), sharex=True, squeeze=False)[:, 0]
    for axes, (name, signal), level in zip(panels, signals.items(), levels, strict=True):
        scale = {"vmin": top - SPECTROGRAM_RANGE_DB, "vmax": top, "cmap": "magma"}
        image = axes.imshow(level, origin="lower", aspect="auto", extent=transform.extent(len(signal)), **scale)
        axes.set(title=literal(name), ylabel="Frequency (Hz)", xlim=(0, max(map(len, signals.values())) / fs))
    panels[-1].set_xlabel("Time (s)")
    figure.colorbar(image, ax=panels, label="Power density (dB re 1/Hz)")
    return figure


def plot_lines(lines: Mapping[str, tuple[Any, Any]], x: str, y: str, *, marker: str = "o") -> Figure:
    figure, axes = new_axes(x, y)
    places = np.concatenate([np.asarray(across) for across, _ in lines.values()])
    are_numbers = places.dtype.kind in "iuf"
    for name, (across, up) in lines.items():
        across = across if are_numbers else list(map(literal, across))
        axes.plot(across, np.array(up, float), label=literal(name), marker=marker, markersize=4, linewidth=1.1)
    if marker and are_numbers and 0 < LOGARITHMIC_SPAN * places.min() <= places.max():
        axes.set_xscale("log")
        if len(ticks := np.unique(places)) <= MOST_TICKS:
            axes.set_xticks(ticks, [f"{tick:.3g}" if tick % 1 else f"{tick:.0f}" for tick in ticks])
            axes.minorticks_off()
    return add_legend(figure)


def plot_by_frequency(frequencies: Array, groups: Mapping[str, Any], y: str) -> Figure:
    """A thin line for each curve of a group, and their mean, on a logarithmic axis."""
    figure, axes = new_axes("Frequency (Hz)", y)
    draw_by_frequency(axes, frequencies, groups)
    return add_legend(figure)


def draw_by_frequency(axes: Any, frequencies: Array, groups: Mapping[str, Any]) -> None:
    shown = frequencies >= min(LOWEST_HZ, frequencies[-1] / 200)
    for label, curves in ((label, np.array(curves)[:, shown]) for label, curves in groups.items() if len(curves)):
        label = literal(f"mean of {len(curves)} {label}" if len(curves) > 1 else label)
        (line,) = axes.semilogx(frequencies[shown], curves.mean(axis=0), label=label or None, linewidth=1.4)
        if len(curves) > 1:
            axes.plot(frequencies[shown], curves.T, color=line.get_color(), linestyle="-", linewidth=0.4, alpha=0.4)
    _cut_off_nulls(axes)
    axes.margins(x=0)


def plot_bands(result: Result, calibration: float | None = None) -> Figure:
    """Third-octave levels in the scored part. ``calibration`` is the dB SPL of a signal whose RMS is 1."""
    centres, before, after = result.bands()
    figure, axes = new_axes("Third-octave band (Hz)", "dB re full scale" if calibration is None else "dB SPL")
    edges = np.append(centres / HALF_BAND, centres[-1] * HALF_BAND)
    for levels, label, colour in ((before, "no control", UNCONTROLLED), (after, "with control", COLOURS[0])):
        axes.stairs(levels + (calibration or 0), edges, baseline=None, label=label, color=colour, linewidth=1.4)
    axes.set_xscale("log")
    _cut_off_nulls(axes)
    return add_legend(figure)


def plot_maps(model: Any, before: Array, after: Array) -> Figure:
    """A WaveModel's sound levels without control and with it, with the walls and the transducers."""
    figure, room = Picture((WIDTH_INCHES, 2.7), layout="constrained"), model.room
    x, y, _ = model.axes()
    panels = figure.subplots(1, 2, sharey=True)
    for axes, levels, title in zip(panels, (before, after), ("No control", "With control"), strict=True):
        mesh = axes.pcolormesh(x, y, levels.T, cmap="RdBu_r", vmin=-25, vmax=25, rasterized=True)
        axes.fill(*np.transpose(room.corners), fill=False, edgecolor="black", linewidth=1.5)
        for obstacle in room.obstacles:
            axes.fill(
                *np.transpose(obstacle.corners),
                fill=room.top_of(obstacle) > room.mic[2],
                facecolor="#999999",
                edgecolor="black",
            )
        for label, point, marker in zip(
            ("noise", "loudspeaker", "microphone"), room.positions.values(), "*so", strict=True
        ):
            axes.plot(
                *point[:2],
                marker,
                color="black",
                markerfacecolor="none",
                markersize=6,
                label=label if axes is panels[0] else None,
            )
        axes.set(aspect="equal", title=title, xlabel="x (m)")
    panels[0].set_ylabel("y (m)")
    figure.colorbar(mesh, ax=panels, label="dB re the microphone\nwith no control", shrink=0.85, extend="both")
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    return figure


def rendered(figure: Figure, format: str) -> bytes:
    require(format in FORMATS, f"a figure is saved as {', '.join(FORMATS)}, not as '{format}'.")
    buffer = io.BytesIO()
    with DRAWING, matplotlib.rc_context({"pdf.fonttype": 42}):  # publishers refuse Type 3 fonts
        figure.savefig(buffer, format=format, dpi=200)
    return buffer.getvalue()
