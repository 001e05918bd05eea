"""Figures for reports and papers. None needs a screen, and none touches pyplot's state."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ..blocks.design.weighting import HALF_BAND
from ..runtime import Array, require
from ..runtime.display import WIDTH_INCHES, Picture, literal, styled
from ..runtime.printing import DASHES, KEPT
from .curves import learning_curve
from .result import Result
from .tables import exactly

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
DIVERGED = {"marker": "x", "linestyle": "", "color": "black", "markersize": 7, "label": "diverged", "gid": KEPT}
HATCHES = {"louder": "....", "diverged": "xxxx"}


def new_axes(x: str, y: str) -> tuple[Figure, Any]:
    figure = Picture((WIDTH_INCHES, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=literal(x), ylabel=literal(y))
    axes.set_prop_cycle(color=COLOURS * len(DASHES), linestyle=DASHES * len(COLOURS))  # so it reads without colour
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
    """Each system's runs under its label, which counts those that diverged. They have no curve, unless all did."""
    groups = {}
    for name, given in results.items():
        runs = given if isinstance(given, list) else [given]
        whole = [run for run in runs if not run.diverged]
        lost = f"\n({len(runs) - len(whole)} of {len(runs)} diverged)" if len(runs) > 1 else " (diverged)"
        groups[literal(name) + (lost if len(whole) < len(runs) else "")] = whole or runs[:1]
    return groups


def _mark_divergence(axes: Any, results: Mapping[str, Result | list[Result]]) -> None:
    """A cross on the top edge, at the time at which each run diverged."""
    runs = (run for given in results.values() for run in (given if isinstance(given, list) else [given]))
    if times := [run.diverged_at for run in runs if run.diverged_at is not None]:
        axes.plot(times, np.ones(len(times)), transform=axes.get_xaxis_transform(), clip_on=False, **DIVERGED)


def _over_time(axes: Any, results: Mapping[str, Result | list[Result]], loudest: float) -> None:
    bounds: dict[int, list[float]] = {}
    for run in (run for runs in _grouped(results).values() for run in runs if run.wiener_db is not None):
        bounds.setdefault(run.taps, []).append(run.wiener_db)  # type: ignore[arg-type]
    for index, (taps, figures) in enumerate(sorted(bounds.items())):
        look = {"color": "black", "linestyle": (0, (9, 2, *[1, 2] * index)), "linewidth": 0.6, "gid": KEPT}
        axes.axhline(10 * np.log10(np.mean(10 ** (np.array(figures) / 10))), label=f"Wiener, {taps} taps", **look)
    axes.set_ylim(top=min(loudest + HEADROOM_DB, LOUDEST_ANR_DB))
    _mark_divergence(axes, results)
    axes.margins(x=0)
    axes.set_xlim(left=0)


@styled
def plot_learning(results: Mapping[str, Result | list[Result]], curve: str | None = None) -> Figure:
    """The mean square error of each system's runs against no control, with a Wiener figure for each filter length.

    ``curve`` names one of the runs' own ``curves`` to plot instead.
    """
    figure, axes = new_axes("Time (s)", f"{curve} (dB)" if curve else "Mean square error (dB)")
    groups, loudest, widest = _grouped(results), 0.0, 0.0
    for label, runs in groups.items():
        if curve:
            length = min(run.curves[curve].shape[1] for run in runs)
            times, squares = np.mean([run.curves[curve][:, :length] for run in runs], axis=0)
            axes.plot(times, 10 * np.log10(np.where(squares > 0, squares, np.nan)), label=label, linewidth=1.1)
            continue
        times, levels, spans, _ = learning_curve(runs)
        axes.plot(times, levels, label=label, linewidth=1.1)
        loudest, widest = (
            levels[len(levels) // 20 :].max(initial=loudest),
            max(widest, spans[:-1].max(initial=1) / runs[0].fs),
        )
    count = max(map(len, groups.values()))
    said = f"Mean of {count} runs" if count > 1 else "One run"
    axes.set_title(
        said if curve else f"{said}, averaged over up to {1000 * widest:.3g} ms", loc="left", fontsize="small"
    )
    if curve:
        _mark_divergence(axes, results)
    else:
        _over_time(axes, results, loudest)
    return add_legend(figure)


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


@styled
def plot_anr(results: Mapping[str, Result | list[Result]]) -> Figure:
    """The duct paper's averaged noise reduction, which lags by 1,000 samples. A list gives a mean and a band."""
    figure, axes = new_axes("Time (s)", "ANR (dB)")
    groups, loudest = _grouped(results), 0.0
    for label, runs in groups.items():
        edge = _draw_mean(axes, runs[0].times, [run.anr_db for run in runs], label)
        # The first samples of d are nearly silent, so a curve may start with a spike that means nothing.
        loudest = edge[len(edge) // 200 :].max(initial=loudest)
    _over_time(axes, results, loudest)
    _say_how_averaged(axes, groups)
    return add_legend(figure)


@styled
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


@styled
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


def plot_lines(
    lines: Mapping[str, tuple[Any, Any]], x: str, y: str, *, marker: str = "o", diverged: Sequence[Any] = ()
) -> Figure:
    """``diverged`` has the points to cross out."""
    figure, axes = new_axes(x, y)
    places = np.concatenate([np.asarray(across) for across, _ in lines.values()])
    are_numbers = places.dtype.kind in "iuf"
    for name, (across, up) in lines.items():
        across = across if are_numbers else list(map(literal, across))
        axes.plot(across, np.array(up, float), label=literal(name), marker=marker, markersize=4, linewidth=1.1)
    if diverged:
        axes.plot([at if are_numbers else literal(at) for at, _ in diverged], [up for _, up in diverged], **DIVERGED)
    if marker and are_numbers and 0 < LOGARITHMIC_SPAN * places.min() <= places.max():
        axes.set_xscale("log")
        if len(ticks := np.unique(places)) <= MOST_TICKS:
            axes.set_xticks(ticks, _told_apart(ticks.tolist()))
            axes.minorticks_off()
    return add_legend(figure)


def _told_apart(values: Sequence[Any]) -> list[str]:
    """With as few digits as keep them different."""
    for digits in range(3, 17):
        shown = [f"{v:.{digits}g}" if isinstance(v, float) and v % 1 else literal(exactly(v)) for v in values]
        if len(set(shown)) == len(set(values)) and not any(
            s.isdigit() and v % 1 for s, v in zip(shown, values, strict=True) if isinstance(v, float)
        ):
            break
    return shown


def plot_grid(
    values: Array, axes_values: Mapping[str, Sequence[Any]], title: str, hatched: Mapping[str, Array]
) -> Figure:
    """A cell for each pair of values, across and up. The colours span the cells that did not diverge."""
    figure, axes = new_axes(*axes_values)
    shown = np.ma.masked_invalid(np.where(hatched["diverged"], np.nan, values))
    mesh = axes.pcolormesh(*(np.arange(size + 1) - 0.5 for size in shown.shape[::-1]), shown, cmap="viridis")
    marks = []
    for name, hatch in HATCHES.items():
        look: Any = {"hatch": hatch, "fill": False, "linewidth": 0, "edgecolor": "#444444"}
        cells = np.argwhere(hatched[name] > (hatched["diverged"] if name == "louder" else 0))
        marks += [axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, label=name, **look)) for y, x in cells][:1]
    for axis, given in zip((axes.xaxis, axes.yaxis), axes_values.values(), strict=True):
        stride = -(-len(given) // (MOST_TICKS - 3 if axis is axes.xaxis else MOST_TICKS + 5))
        axis.set_ticks(range(0, len(given), stride), _told_apart(given)[::stride])
    axes.grid(False)
    figure.colorbar(mesh, label=literal(title))
    if marks:
        figure.legend(handles=marks, loc="outside lower center", ncols=2, frameon=False, fontsize="small")
    return figure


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


@styled
def plot_maps(model: Any, before: Array, after: Array) -> Figure:
    """A WaveModel's sound levels without control and with it, with the walls and the transducers."""
    figure = Picture((WIDTH_INCHES, 2.7), layout="constrained")
    x, y, _ = model.axes()
    panels = figure.subplots(1, 2, sharey=True)
    for axes, levels, title in zip(panels, (before, after), ("No control", "With control"), strict=True):
        mesh = axes.pcolormesh(x, y, levels.T, cmap="RdBu_r", vmin=-25, vmax=25, rasterized=True)
        marks = draw_room(axes, model.room, model.room.positions["mic"][0][2])
        axes.set_title(title)
    panels[0].set_ylabel("y (m)")
    figure.colorbar(mesh, ax=panels, label="dB re the microphone\nwith no control", shrink=0.85, extend="both")
    figure.legend(handles=marks, loc="outside lower center", ncols=4, frameon=False, fontsize="small")
    return figure


def draw_room(axes: Any, room: Any, height: float) -> list[Any]:
    """Its plan at a height. Returns a mark for each kind of point, for a legend."""
    axes.fill(*np.transpose(room.corners), fill=False, edgecolor="black", linewidth=1.5)
    for obstacle in room.obstacles:
        is_solid = room.top_of(obstacle) > height
        axes.fill(*np.transpose(obstacle.corners), fill=is_solid, facecolor="#999999", edgecolor="black")
    axes.set(aspect="equal", xlabel="x (m)")
    kinds = zip(("noise", "loudspeaker", "microphone", "monitor"), room.positions.values(), "*so+", strict=True)
    look = {"color": "black", "markerfacecolor": "none", "markersize": 6}
    return [axes.plot(*np.transpose(points)[:2], mark, label=name, **look)[0] for name, points, mark in kinds if points]


def rendered(figure: Figure, format: str) -> bytes:
    require(format in FORMATS, f"a figure is saved as {', '.join(FORMATS)}, not as '{format}'.")
    buffer = io.BytesIO()
    figure.savefig(buffer, format=format, dpi=200)
    return buffer.getvalue()
