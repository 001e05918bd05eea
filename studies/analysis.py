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
from ..graphs.cuts import FED, NEGLIGIBLE, Endless, Opened
from ..runtime import AntiphaseError, Array, DivergenceError, Simulation, require
from ..runtime.display import WIDTH_INCHES, Picture, styled
from ..runtime.language.flatten import flatten
from ..runtime.language.order import dependencies
from ..runtime.language.rates import Input
from .plots import add_legend, draw_by_frequency, new_axes

FEWEST_BINS, BINS_A_TAP = 2**14, 16
TEST_LEVEL, TEST_SECONDS, TOLERANCE = 0.01, 1.0, 1e-3
NYQUIST_VIEW = 3.0
MOST_INTEGRATORS, NEAR_ZERO = 2, 1e-3  # the second is a share of a bin
HEARD_SECONDS = 10.0
CLOSEST = 4  # crossings that are worked out exactly


@dataclass(repr=False)
class Response:
    """``values`` are complex gains at ``frequencies`` in Hz. Between vectors they are shaped (output, input, bin).

    With ``integrators``, the response is that of ``impulse_response`` over (1 - 1/z) to that power.
    """

    fs: float
    impulse_response: Array
    frequencies: Array
    values: Array
    integrators: int = 0

    def at(self, frequencies: Array | float) -> Array:
        angles, taps = -2j * np.pi * np.asarray(frequencies) / self.fs, self.impulse_response
        sums = [taps @ np.exp(angle * np.arange(taps.shape[-1])) for angle in angles.ravel()]
        values = np.moveaxis(np.reshape(sums, (-1, *taps.shape[:-1])), 0, -1).reshape(taps.shape[:-1] + angles.shape)
        return values / (1 - np.exp(angles)) ** self.integrators

    @styled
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
        poles = (1 - np.exp(-2j * np.pi * self.frequencies / self.fs)) ** self.integrators
        phase = np.unwrap(np.angle(poles * (1 + self.values)))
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

    @styled
    def plot(self) -> Figure:
        """Bode's diagram of the loop gain and the sensitivity."""
        return _bode(self.frequencies, {"loop gain": self.values, "sensitivity": self.sensitivity})

    @styled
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

    The blocks that read ``source`` are fed in its place. It refuses a part that adapts, or that is not linear for a
    small signal or for the one that it gets in the first 10 s of the graph's own run.
    """
    return _response(graph, source, target, seconds, _own_signal(graph, source))


def _own_signal(graph: Graph, name: str) -> list[Array]:
    """There is none in a graph that is fed, or that diverges."""
    simulation = Simulation(graph, record=name, every=1)
    if any(isinstance(unit.running, Input) for unit in simulation.design.units.values()):
        return []
    try:
        signal = simulation.advance(min(HEARD_SECONDS, (simulation.duration or np.inf) / simulation.fs))[name]
    except DivergenceError:
        return []
    return [signal.reshape(len(signal), -1)]


def _response(graph: Graph, source: str, target: str, seconds: float, signals: list[Array]) -> Response:
    opened = Opened(graph, source, target, seconds)
    for name in _adapting(opened.graph):
        raise AntiphaseError(f"the block behind '{name}' adapts, so it has no fixed response.")
    taps, integrators = _impulse_response(opened)
    small = TEST_LEVEL * np.random.default_rng(0).standard_normal(
        (round(TEST_SECONDS * opened.fs) + taps.shape[-1], taps.shape[1])
    )
    for fed in (small, *signals):
        _check_linear(
            Opened(graph, source, target, seconds, playing=True),
            taps,
            integrators,
            fed,
            f"from '{source}' to '{target}'",
        )
    taps = taps if opened.given.shape or opened.taken.shape else taps[0, 0]
    size = 2 * max(FEWEST_BINS, power_of_two(BINS_A_TAP * taps.shape[-1]))
    frequencies = np.fft.rfftfreq(size, 1 / opened.fs)
    frequencies[0] = NEAR_ZERO * frequencies[1] if integrators else 0.0
    poles = (1 - np.exp(-2j * np.pi * frequencies / opened.fs)) ** integrators
    return Response(opened.fs, taps, frequencies, np.fft.rfft(taps, size) / poles, integrators)


def _impulse_response(opened: Opened, integrators: int = 0) -> tuple[Array, int]:
    try:
        taps = opened.impulse_response(integrators=integrators)
    except (Endless, DivergenceError):
        if integrators == MOST_INTEGRATORS:
            raise
        return _impulse_response(opened, integrators + 1)
    return taps[..., : effective_length(taps, NEGLIGIBLE)], integrators


def _adapting(opened: Graph) -> list[str]:
    """The adaptive blocks that what is fed can reach."""
    netlist = flatten(opened)
    reached = nx.descendants(dependencies(netlist, direct_only=False), FED) if FED in netlist.primitives else ()
    around = (outer for name in sorted(reached) for outer in netlist.primitives[name].lineage())
    return [instance.name for instance in around if instance.block.adaptation_inputs]


def _check_linear(opened: Opened, taps: Array, integrators: int, fed: Array, way: str) -> None:
    resting = opened.answer(opened.started(), 0 * fed)
    found, expected = opened.answer(opened.started(), fed) - resting, filtered(taps, fed)
    found = np.diff(found, integrators, axis=0, prepend=np.zeros((integrators, found.shape[1])))
    require(
        np.linalg.norm(found - expected) <= TOLERANCE * np.linalg.norm(expected) + 1e-12 * np.linalg.norm(resting),
        f"the way {way} is not linear and fixed, so it has no frequency response.",
    )


def analyse_loop(graph: Graph, at: str = "y", *, seconds: float = 0.0) -> Loop:
    """Cut a feedback loop at a signal, and measure what comes back round to it for a small signal."""
    way = _response(graph, at, at, seconds, [])
    require(way.values.ndim == 1, f"margins are for one channel, and '{at}' has several. Use frequency_response.")
    require(way.impulse_response.any(), f"'{at}' is in no feedback loop.")
    loop = Loop(way.fs, -way.impulse_response, way.frequencies, -way.values, way.integrators)
    ends = [hz for hz in ([loop.fs / 2] if loop.integrators else [0.0, loop.fs / 2]) if loop.at(hz).real < 0]
    real = _crossings(loop, np.imag, lambda L: np.where(L.real < 0, abs(np.log(abs(L) + 1e-300)), np.inf))
    if margins := [(float(-20 * np.log10(abs(loop.at(hz)))), hz) for hz in sorted([*ends, *real])]:
        loop.gain_margin_db, loop.gain_margin_hz = min(margins, key=lambda margin: abs(margin[0]))
    whole = _crossings(loop, lambda L: abs(L) - 1, lambda L: abs(np.angle(-L)))
    if margins := [(float(np.angle(-loop.at(hz), deg=True)), hz) for hz in whole]:
        loop.phase_margin_degrees, loop.phase_margin_hz = min(margins, key=lambda margin: abs(margin[0]))
    return loop


def _crossings(loop: Loop, measure: Callable[[Array], Array], distance: Callable[[Array], Array]) -> list[float]:
    """Frequencies at which a measure of the loop gain passes 0: the few at the least distance from instability."""
    measured, found = measure(loop.values), []
    before = np.flatnonzero(np.diff(measured > 0))
    share = measured[before] / (measured[before] - measured[before + 1])
    distances = distance((1 - share) * loop.values[before] + share * loop.values[before + 1])
    for place in before[np.argsort(distances)[: min(CLOSEST, np.isfinite(distances).sum())]]:
        near = slice(max(place - 2, 0), place + 4)
        roots = scipy.interpolate.CubicSpline(loop.frequencies[near], measured[near]).roots()
        found.append(float(roots[np.argmin(abs(roots - loop.frequencies[place : place + 2].mean()))]))
    return found


def fixed_loop(graph: Graph) -> Loop | None:
    """The loop through y, if the graph has one that is linear and fixed."""
    try:
        return analyse_loop(graph)
    except AntiphaseError:
        return None
