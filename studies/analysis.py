"""Frequency responses and loop margins of any linear, fixed part of a graph. They are measured by running it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import networkx as nx
import numpy as np
import scipy
from matplotlib.figure import Figure

from ..blocks.design.responses import effective_length, filtered, power_of_two
from ..graphs import Graph
from ..graphs.cuts import FED, NEGLIGIBLE, Opened
from ..runtime import AntiphaseError, Array, require
from ..runtime.display import WIDTH_INCHES, Picture
from ..runtime.language.flatten import flatten
from ..runtime.language.order import dependencies
from .plots import add_legend, draw_by_frequency, new_axes

FEWEST_BINS, BINS_A_TAP = 2**14, 16
TEST_LEVEL, TEST_SECONDS, TOLERANCE = 0.01, 1.0, 1e-3
NYQUIST_VIEW = 3.0


@dataclass(repr=False)
class Response:
    """``values`` are complex gains at ``frequencies`` in Hz. Between vectors they are shaped (output, input, bin)."""

    fs: float
    impulse_response: Array
    frequencies: Array
    values: Array

    def at(self, frequencies: Array | float) -> Array:
        turns = np.exp(-2j * np.pi * np.asarray(frequencies) / self.fs)
        return np.polynomial.polynomial.polyval(turns, np.moveaxis(self.impulse_response, -1, 0))

    def plot(self) -> Figure:
        """Bode's diagram."""
        return _bode(self.frequencies, {"": self.values})


@dataclass(repr=False)
class Loop(Response):
    """The loop gain L, with the sign at which the closed loop's sensitivity is 1 / (1 + L).

    Each margin is the one nearest to instability, at its frequency in Hz. It is infinite if there is no crossing.
    """

    gain_margin_db: float = np.inf
    gain_margin_hz: float = np.nan
    phase_margin_degrees: float = np.inf
    phase_margin_hz: float = np.nan

    @property
    def sensitivity(self) -> Array:
        return 1 / (1 + self.values)

    @property
    def peak_db(self) -> float:
        """The most by which the loop makes any frequency louder."""
        return float(20 * np.log10(abs(self.sensitivity).max()))

    @property
    def is_stable(self) -> bool:
        """By Nyquist's criterion."""
        phase = np.unwrap(np.angle(1 + self.values))
        return bool(abs(phase[0]) + abs(phase[-1]) < np.pi / 2)

    def lines(self) -> list[str]:
        if not self.is_stable:
            return ["The feedback loop is UNSTABLE."]
        hz = self.frequencies[np.argmax(abs(self.sensitivity))]
        sizes = {"{:.1f} dB": self.gain_margin_db, "{:.0f} degrees": abs(self.phase_margin_degrees)}
        margins = [form.format(size) if np.isfinite(size) else "unlimited" for form, size in sizes.items()]
        return [
            f"The feedback loop is stable. Its sensitivity peaks at {self.peak_db:+.1f} dB, at {hz:.0f} Hz. Its gain "
            f"margin is {margins[0]}, and its phase margin {margins[1]}."
        ]

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def plot(self) -> Figure:
        """Bode's diagram of the loop gain and the sensitivity."""
        return _bode(self.frequencies, {"loop gain": self.values, "sensitivity": self.sensitivity})

    def plot_nyquist(self) -> Figure:
        figure, axes = new_axes("Real part of L", "Imaginary part of L")
        axes.plot(self.values.real, self.values.imag, linewidth=1.1, label="loop gain")
        circle = -1 + 10 ** (-self.peak_db / 20) * np.exp(2j * np.pi * np.linspace(0, 1, 100))
        axes.plot(circle.real, circle.imag, linewidth=0.8, label="nearest approach to -1")
        axes.plot(-1, 0, "k+")
        reach = np.clip(1.1 * abs(self.values).max(), 1.2, NYQUIST_VIEW)
        axes.set(aspect="equal", xlim=(-reach, reach), ylim=(-reach, reach))
        return add_legend(figure)


def _bode(frequencies: Array, responses: dict[str, Array]) -> Figure:
    figure = Picture((WIDTH_INCHES, 4.6), layout="constrained")
    gain, phase = figure.subplots(2, sharex=True)
    rows = {
        f"{name} {index}".removesuffix(" ()"): values[index]
        for name, values in responses.items()
        for index in np.ndindex(values.shape[:-1])
    }
    draw_by_frequency(gain, frequencies, {name: [20 * np.log10(abs(row) + 1e-300)] for name, row in rows.items()})
    draw_by_frequency(phase, frequencies, {name: [np.angle(row, deg=True)] for name, row in rows.items()})
    gain.set(ylabel="Gain (dB)")
    phase.set(xlabel="Frequency (Hz)", ylabel="Phase (degrees)", ylim=(-185, 185), yticks=range(-180, 181, 90))
    gain.grid(alpha=0.3)
    phase.grid(alpha=0.3)
    figure.legend(*gain.get_legend_handles_labels(), loc="outside right upper", frameon=False, fontsize="small")
    return figure


def frequency_response(graph: Graph, source: str, target: str, *, seconds: float = 0.0) -> Response:
    """From one signal to another, with any loops between them closed, and paths as they are at ``seconds``.

    The blocks that read ``source`` are fed in its place. It refuses a part that adapts or is not linear.
    """
    opened = Opened(graph, source, target, seconds)
    for name in _adapting(opened.graph):
        raise AntiphaseError(f"the block behind '{name}' adapts, so it has no fixed response.")
    taps = opened.impulse_response()
    taps = taps[..., : effective_length(taps, NEGLIGIBLE)]
    _check_linear(Opened(graph, source, target, seconds, playing=True), taps, f"from '{source}' to '{target}'")
    taps = taps if opened.given.shape or opened.taken.shape else taps[0, 0]
    size = 2 * max(FEWEST_BINS, power_of_two(BINS_A_TAP * taps.shape[-1]))
    return Response(opened.fs, taps, np.fft.rfftfreq(size, 1 / opened.fs), np.fft.rfft(taps, size))


def _adapting(opened: Graph) -> list[str]:
    """The adaptive blocks that what is fed can reach."""
    netlist = flatten(opened)
    reached = nx.descendants(dependencies(netlist, direct_only=False), FED) if FED in netlist.primitives else ()
    around = (outer for name in sorted(reached) for outer in netlist.primitives[name].lineage())
    return [instance.name for instance in around if instance.block.adaptation_inputs]


def _check_linear(opened: Opened, taps: Array, way: str) -> None:
    samples = round(TEST_SECONDS * opened.fs) + taps.shape[-1]
    fed = TEST_LEVEL * np.random.default_rng(0).standard_normal((samples, taps.shape[1]))
    resting = opened.answer(opened.started(), 0 * fed)
    found, expected = opened.answer(opened.started(), fed) - resting, filtered(taps, fed)
    require(
        np.linalg.norm(found - expected) <= TOLERANCE * np.linalg.norm(expected) + 1e-12 * np.linalg.norm(resting),
        f"the way {way} is not linear and fixed, so it has no frequency response.",
    )


def analyse_loop(graph: Graph, at: str = "y", *, seconds: float = 0.0) -> Loop:
    """Cut a feedback loop at a signal, and measure what comes back round to it."""
    way = frequency_response(graph, at, at, seconds=seconds)
    require(way.values.ndim == 1, f"margins are for one channel, and '{at}' has several. Use frequency_response.")
    require(way.impulse_response.any(), f"'{at}' is in no feedback loop.")
    loop = Loop(way.fs, -way.impulse_response, way.frequencies, -way.values)
    real = [hz for hz in (0, *_crossings(loop, np.imag), loop.fs / 2) if loop.at(hz).real < 0]
    if margins := [(float(-20 * np.log10(abs(loop.at(hz)))), hz) for hz in real]:
        loop.gain_margin_db, loop.gain_margin_hz = min(margins, key=lambda margin: abs(margin[0]))
    if margins := [(float(np.angle(-loop.at(hz), deg=True)), hz) for hz in _crossings(loop, lambda L: abs(L) - 1)]:
        loop.phase_margin_degrees, loop.phase_margin_hz = min(margins, key=lambda margin: abs(margin[0]))
    return loop


def _crossings(loop: Loop, measure: Callable[[Array], Array]) -> list[float]:
    """The frequencies at which a measure of the loop gain passes 0."""
    return list(scipy.interpolate.CubicSpline(loop.frequencies, measure(loop.values)).roots(extrapolate=False))


def fixed_loop(graph: Graph) -> Loop | None:
    """The loop through y, if the graph has one that is linear and fixed."""
    try:
        return analyse_loop(graph)
    except AntiphaseError:
        return None
