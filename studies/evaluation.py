"""Running a graph and scoring it as it goes, in memory that does not grow with the run."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import scipy

from .. import blocks as b
from ..blocks.design.wiener import WienerFit, filtered_references
from ..graphs import Graph
from ..graphs.systems.own_graphs import controller_taps
from ..runtime import Array, DivergenceError, Run, Simulation, require
from ..runtime.language.flatten import flatten
from ..runtime.limits import MAX_SECONDS
from ..runtime.progress import progress_bar
from .scores import ANR_MEMORY, decibels, magnitude, scored_start, settling_time, spectrum_db

PIECE = 2**15
CURVE_POINTS = 2000
RUNAWAY = 1e4  # the error's power against the loudest that the noise has been
SIGNALS = ("x", "d", "y", "e")


@dataclass
class Result:
    """``nmse_db`` and ``wiener_db`` are for the scored part.

    If the run blew up, ``diverged`` says how, and they are None.
    """

    fs: float
    samples: int
    taps: int
    nmse_db: float | None = None
    wiener_db: float | None = None
    settling_seconds: float | None = None
    nanoseconds_per_sample: float = 0.0
    diverged: str | None = None
    times: Array = field(default_factory=lambda: np.zeros(0), repr=False)
    anr_db: Array = field(default_factory=lambda: np.zeros(0), repr=False)
    frequencies: Array = field(default_factory=lambda: np.zeros(0), repr=False)
    before_db: Array = field(default_factory=lambda: np.zeros(0), repr=False)
    after_db: Array = field(default_factory=lambda: np.zeros(0), repr=False)

    def __str__(self) -> str:
        figure = self.diverged or f"{self.nmse_db:.1f} dB" + ", LOUDER than no control" * self.is_louder
        if self.wiener_db is None:
            return figure
        caveat = ", flattered by so short a sound" * self.is_short
        return f"{figure}  (best fixed causal filter of {self.taps} taps: {self.wiener_db:.1f} dB{caveat})"

    @property
    def is_louder(self) -> bool:
        return (self.nmse_db or 0) > 0.5

    @property
    def is_short(self) -> bool:
        """So short against the filter that fitting it to the scored sound gains half a dB or more."""
        return self.samples < 30 * self.taps

    def row(self) -> dict[str, float | str | None]:
        """The figures that do not depend on the machine."""
        figures = {name: getattr(self, name) for name in ("nmse_db", "wiener_db", "settling_seconds")}
        reason = "".join((self.diverged or "").partition("the run diverged")[1:])  # without the caller's line
        return {name: value and round(value, 3) for name, value in figures.items()} | {"diverged": reason}


class _Bound:
    """The Wiener figure: the best fixed filter for the scored part, through the true secondary path at its start."""

    def __init__(self, secondary: Array, taps: int, sensor_noise: float) -> None:
        self.secondary, self.taps, self.sensor_noise = secondary, taps, sensor_noise
        self.hiss = 0.0  # part of e, whatever the controller does
        self.past: Array | None = None
        self.fit: WienerFit | None = None

    def add(self, x: Array, d: Array, scored: bool) -> None:
        whole = x if self.past is None else np.concatenate([self.past, x])
        self.past = whole[-(self.secondary.shape[-1] + self.taps) :]
        if not scored:
            return
        self.hiss += d.size * self.sensor_noise**2
        filtered = filtered_references(self.secondary, whole)
        if self.fit is None:
            self.fit = WienerFit(len(filtered), filtered.shape[1], self.taps)
            self.fit.skip(filtered[..., : -len(x)])
        self.fit.add(filtered[..., -len(x) :], d.reshape(len(d), -1).T)

    def figure(self) -> float:
        assert self.fit
        return 10 * math.log10(self.fit.solve()[1] + self.hiss / self.fit.energy)


class _Meter:
    def __init__(self, fs: float, samples: int) -> None:
        self.fs, self.stride, self.count = fs, max(samples // CURVE_POINTS, 1), 0
        self.memory, self.curve = np.zeros((2, 1)), [np.zeros(0)]
        self.energies, self.scored = np.zeros(2), 0
        self.frequencies, self.spectra = np.zeros(0), np.zeros((2, 1))

    def add(self, e: Array, d: Array, scored: bool) -> None:
        sizes = np.array([magnitude(e), magnitude(d)])
        levels, self.memory = scipy.signal.lfilter([1 - ANR_MEMORY], [1, -ANR_MEMORY], sizes, zi=self.memory)
        self.curve.append(decibels(*levels[:, (self.stride - 1 - self.count) % self.stride :: self.stride] ** 2))
        self.count += len(d)
        if scored:
            self.energies += np.square(e).sum(), np.square(d).sum()
            (self.frequencies, after), (_, before) = spectrum_db(e, self.fs), spectrum_db(d, self.fs)
            self.spectra, self.scored = (
                self.spectra + len(d) * 10 ** (np.array([after, before]) / 10),
                self.scored + len(d),
            )

    def fill(self, result: Result) -> None:
        result.samples, result.anr_db = self.count, np.concatenate(self.curve)
        result.times = (np.arange(len(result.anr_db)) + 1) * self.stride / self.fs
        if self.scored:
            result.frequencies = self.frequencies
            result.after_db, result.before_db = 10 * np.log10(self.spectra / self.scored + 1e-300)


def _bound_for(graph: Graph, taps: int, seconds: float) -> _Bound | None:
    """Through the graph's SecondaryPath as it is at a time, if it has exactly one."""
    wirings = {name: instance.block for name, instance in flatten(graph).wirings.items()}
    paths, mic = [block for block in wirings.values() if isinstance(block, b.SecondaryPath)], wirings.get("e")
    if len(paths) != 1:
        return None
    return _Bound(paths[0].response_at(seconds), taps, mic.noise if isinstance(mic, b.ErrorMic) else 0.0)


def check_seconds(seconds: float | None) -> None:
    require(
        seconds is None or 0 < seconds <= MAX_SECONDS, f"a run lasts more than 0 and at most {MAX_SECONDS} seconds."
    )


def evaluate(
    graph: Graph,
    taps: int | None = None,
    *,
    seconds: float | None = None,
    seed: int = 0,
    start: float | None = None,
    wiener: bool = True,
    keep: Callable[[Run], None] | None = None,
) -> Result:
    """Run a graph that has the signals x, d, y and e, and score its last third, or from ``start`` seconds on.

    ``wiener_db`` is for the best causal fixed filter of ``taps`` taps, fitted to the scored part itself with a linear
    loudspeaker. An error 40 dB above the noise counts as divergence. ``keep`` is given each piece of the run.
    ``taps`` defaults to that of the block behind y, or else to 256.
    """
    simulation = Simulation(graph, seed=seed, record=SIGNALS, every=1)
    taps = taps or controller_taps(graph) or 256
    require(seconds is not None or simulation.duration, "say how long to run: the noise has no length of its own.")
    check_seconds(seconds)
    fs = simulation.fs
    samples = max(round(seconds * fs), 1) if seconds else simulation.duration or 0
    first = scored_start(samples) if start is None else round(start * fs)
    require(0 <= first < samples, "the scored part must start within the run.")
    bound, meter = _bound_for(graph, taps, first / fs) if wiener else None, _Meter(fs, samples)
    result, spent, loudest = Result(fs, samples, taps), 0, 0.0
    with progress_bar("Simulating", samples) as report:
        while simulation.position < samples and not result.diverged:
            scored, began = simulation.position >= first, time.perf_counter_ns()
            try:
                count = min(PIECE, (samples if scored else first) - simulation.position)
                run = simulation.advance(samples=count, progress=False)
            except DivergenceError as error:
                assert error.run is not None
                run, result.diverged = error.run, str(error)
            spent += time.perf_counter_ns() - began
            if not run.samples:
                break
            meter.add(run["e"], run["d"], scored)
            if bound:
                bound.add(run["x"], run["d"], scored)
            if keep:
                keep(run)
            loudest = max(loudest, np.square(run["d"]).max())
            if not result.diverged and np.square(run["e"]).mean() > RUNAWAY * loudest > 0:
                when = (run.start + np.argmax(magnitude(run["e"]) ** 2 > RUNAWAY * loudest)) / fs
                result.diverged = f"the run diverged at {when:.4g} s: the signal 'e' is 40 dB above the noise."
            report(simulation.position)
    meter.fill(result)
    result.nanoseconds_per_sample = spent / max(result.samples, 1)
    if not result.diverged:
        require(
            meter.energies[1], "the noise is silent at the microphone in the last third of the run, so it has no score."
        )
        result.nmse_db = float(decibels(*meter.energies))
        result.wiener_db = bound.figure() if bound else None
        result.settling_seconds = None if result.is_louder else settling_time(result.times, result.anr_db)
    return result
