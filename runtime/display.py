"""Pictures and sounds that show themselves in a notebook, with no screen and no pyplot."""

from __future__ import annotations

import base64
import functools
import io
import itertools
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import matplotlib
import numpy as np
import soundfile
import soxr
from matplotlib.figure import Figure
from numpy.typing import NDArray

from .errors import require
from .printing import for_print

PLAYER_RATE = 16000  # browsers refuse some low rates
PLAYER_PEAK = 0.9
WIDTH_INCHES, PANEL_INCHES = 7.0, 1.4
ON_ONE_SCALE = ("d", "e")  # on a scale of its own, a quiet error would look as loud as the noise
COLUMNS_MM, MM_AN_INCH = {"one-column": 88, "two-column": 180}, 25.4

DRAWING = threading.RLock()  # matplotlib has one set of settings and fonts for all threads


class Picture(Figure):
    """A matplotlib figure that a notebook shows, though pyplot does not know of it."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with DRAWING, matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):  # publishers refuse Type 3
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


class Maths(str):
    """A label in which what stands between dollar signs is set as mathematics, in plots and in LaTeX tables."""

    __slots__ = ()


def styled(plot: Callable[..., Figure]) -> Callable[..., Any]:
    """Gives a plot the option ``style``, which is "screen", or in black and white "one-column" or "two-column"."""

    @functools.wraps(plot)
    def in_style(*arguments: Any, style: str = "screen", **options: Any) -> Figure:
        require(style in ("screen", *COLUMNS_MM), f"a style is screen, {' or '.join(COLUMNS_MM)}.")
        figure = plot(*arguments, **options)
        return figure if style == "screen" else for_print(figure, COLUMNS_MM[style] / MM_AN_INCH)

    return in_style


def literal(text: object) -> str:
    """Text that matplotlib will not read as mathematics, nor hide from a legend."""
    if isinstance(text, Maths):
        return text
    return str(text).replace("$", r"\$").replace("_", "\N{ZERO WIDTH SPACE}_", str(text).startswith("_"))


@styled
def plot_signals(signals: Mapping[str, tuple[NDArray, NDArray]]) -> Picture:
    """A panel for each pair of times and values, with a line for each element. A complex signal shows its size."""
    figure = Picture((WIDTH_INCHES, 0.6 + PANEL_INCHES * len(signals)), layout="constrained")
    panels = figure.subplots(len(signals), sharex=True, squeeze=False)[:, 0]
    for axes, (name, (times, values)) in zip(panels, signals.items(), strict=True):
        is_complex, columns = values.dtype.kind == "c", values.reshape(len(times), int(np.prod(values.shape[1:])))
        axes.plot(times, abs(columns) if is_complex else columns, linewidth=0.7)
        axes.set_ylabel(literal(f"|{name}|" if is_complex else name))
        axes.margins(x=0)
    for first, second in itertools.pairwise(a for a, name in zip(panels, signals, strict=True) if name in ON_ONE_SCALE):
        second.sharey(first)
        first.autoscale(axis="y")
    panels[-1].set_xlabel("Time (s)")
    figure.align_ylabels()
    return figure


@dataclass
class Player:
    """A sound, as the bytes of a WAV file."""

    wav: bytes = field(repr=False)

    def _repr_html_(self) -> str:
        return f'<audio controls src="data:audio/wav;base64,{base64.b64encode(self.wav).decode()}"></audio>'


def players(sounds: Mapping[str, NDArray], fs: float) -> dict[str, Player]:
    """At one common gain, so that what is heard is the real difference."""
    sounds = {
        name: soxr.resample(np.ascontiguousarray(sound, float), fs, PLAYER_RATE) for name, sound in sounds.items()
    }
    gain, found = PLAYER_PEAK / max(*(np.abs(sound).max(initial=0) for sound in sounds.values()), 1e-30), {}
    for name, sound in sounds.items():
        soundfile.write(buffer := io.BytesIO(), gain * sound, PLAYER_RATE, "PCM_16", format="WAV")
        found[name] = Player(buffer.getvalue())
    return found
