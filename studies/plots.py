"""Figures for reports and papers. None needs a screen, and none touches pyplot's state."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ..runtime import Array, require

if TYPE_CHECKING:
    from .evaluation import Result

FORMATS = ("svg", "pdf", "png")
COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#6a3d9a",
)  # apart for colour-blind readers too
LINES = ("-", "--", ":")
UNCONTROLLED = "#888888"


def literal(text: object) -> str:
    """Text that matplotlib will not read as mathematics, nor hide from a legend."""
    return str(text).replace("$", r"\$").replace("_", "\N{ZERO WIDTH SPACE}_", str(text).startswith("_"))


def new_axes(x: str, y: str) -> tuple[Figure, Any]:
    figure = Figure((7.0, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=literal(x), ylabel=literal(y))
    axes.set_prop_cycle(color=COLOURS * len(LINES), linestyle=[line for line in LINES for _ in COLOURS])
    axes.grid(alpha=0.3)
    return figure, axes


def add_legend(figure: Figure) -> Figure:
    if figure.axes[0].get_legend_handles_labels()[0]:
        figure.legend(loc="outside right upper", frameon=False, fontsize="small")
    return figure


def plot_anr(results: Mapping[str, Result]) -> Figure:
    """Averaged noise reduction over time, with a Wiener figure for each filter length."""
    figure, axes = new_axes("Time (s)", "ANR (dB)")
    for name, result in results.items():
        axes.plot(
            result.times, result.anr_db, label=literal(name) + " (diverged)" * bool(result.diverged), linewidth=1.1
        )
    bounds = {result.taps: result.wiener_db for result in results.values() if result.wiener_db is not None}
    for index, (taps, bound) in enumerate(sorted(bounds.items())):
        axes.axhline(
            bound, color="black", linestyle=(0, (6, 2, *[1, 2] * index)), linewidth=0.9, label=f"Wiener, {taps} taps"
        )
    # The first samples of d are nearly silent, so a curve may start with a spike that means nothing.
    loudest = max(result.anr_db[len(result.anr_db) // 200 :].max(initial=0) for result in results.values())
    axes.set_ylim(top=min(loudest + 3, 25))
    axes.margins(x=0)
    return add_legend(figure)


def plot_spectra(results: Mapping[str, Result]) -> Figure:
    """The microphone's spectrum in the scored part, without control and with each system."""
    figure, axes = new_axes("Frequency (Hz)", "Power density (dB re 1/Hz)")
    heard = {name: result for name, result in results.items() if len(result.frequencies) and not result.diverged}
    for first in list(heard.values())[:1]:
        axes.plot(
            first.frequencies, first.before_db, color=UNCONTROLLED, linestyle="-", label="no control", linewidth=1.1
        )
    for name, result in results.items():
        drawn = (result.frequencies, result.after_db) if name in heard else ([], [])  # keeps each system's colour
        axes.plot(*drawn, label=literal(name) if name in heard else None, linewidth=1.1)
    axes.set_ylim(bottom=max(axes.get_ylim()[0], axes.get_ylim()[1] - 130))
    axes.margins(x=0)
    return add_legend(figure)


def plot_lines(lines: Mapping[str, tuple[Any, Any]], x: str, y: str, *, marker: str = "o") -> Figure:
    figure, axes = new_axes(x, y)
    for name, (across, up) in lines.items():
        across = [literal(value) if isinstance(value, str) else value for value in across]
        axes.plot(across, np.array(up, float), label=literal(name), marker=marker, markersize=4, linewidth=1.1)
    places = np.concatenate([np.asarray(across) for across, _ in lines.values()])
    if places.dtype.kind in "if" and places.min() > 0 and places.max() >= 16 * places.min() and marker:
        axes.set_xscale("log")
    return add_legend(figure)


def plot_maps(model: Any, before: Array, after: Array) -> Figure:
    """A WaveModel's sound levels without control and with it, with the walls and the transducers."""
    figure, room = Figure((7.0, 2.7), layout="constrained"), model.room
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
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # publishers refuse Type 3 fonts
        figure.savefig(buffer, format=format, dpi=200)
    return buffer.getvalue()
