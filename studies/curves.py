"""Learning curves: the mean square error of an ensemble of runs, smoothed only as far as their number needs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..graphs import Graph
from ..runtime import Array, DivergenceError, Simulation
from ..runtime.language.flatten import flatten
from .scores import decibels, misalignment_db, settling_time

if TYPE_CHECKING:
    from .result import Result

POINTS, SIGNAL_POINTS = 2000, 500
FEWEST, ENOUGH = 32, 1000  # squared errors in a point, from all runs. A thousand scatter by 0.2 dB
KEPT_SHARE, SHOWN_SHARE = 0.02, 0.1  # of the time so far, which a point may span: early changes are quick
SETTLED_DB, SCATTER_DB = 3.0, 17.0  # the second is twice the scatter of a ratio of two single squares


@functools.lru_cache(maxsize=64)
def bin_edges(samples: int) -> Array:
    """Where a run's squared errors are parted, as it is scored. The last edge is its end."""
    edges, widest = [0], max(samples // POINTS, 1)
    while edges[-1] < samples:
        edges.append(edges[-1] + min(max(int(KEPT_SHARE * edges[-1]), 1), widest))
    return np.minimum(edges, samples)


@functools.lru_cache(maxsize=64)
def _first_bins(samples: int, runs: int) -> Array:
    edges, firsts = bin_edges(samples).tolist(), [0]
    for number, edge in enumerate(edges):
        start = edges[firsts[-1]]
        if edge - start >= min(max(SHOWN_SHARE * start, FEWEST / runs), ENOUGH / runs):
            firsts.append(number)
    return np.array(firsts[:-1] or firsts)


class Curve(NamedTuple):
    """``spans`` has the number of samples of each run that a point averages."""

    times: Array
    decibels: Array
    spans: Array
    runs: int

    def settling_seconds(self) -> float | None:
        """From when it stays within 3 dB of its final level, beyond what chance scatters it by."""
        margin = SETTLED_DB + SCATTER_DB / np.sqrt(self.spans * self.runs)
        return settling_time(self.times, self.decibels, margin) if len(self.times) else None


def learning_curve(runs: Sequence[Result]) -> Curve:
    """10 log10 of the runs' summed squared errors, over the same with no control, as far as the shortest run goes."""
    planned = min(runs, key=lambda run: run.planned_samples).planned_samples
    energies = sum(_rebinned(run, planned) for run in runs)
    edges, firsts = bin_edges(planned), _first_bins(planned, len(runs))
    starts, ends = edges[firsts], np.append(edges[firsts[1:]], planned)
    whole = ends <= min(run.samples for run in runs)
    levels = decibels(*np.add.reduceat(energies, firsts, axis=1))
    return Curve(((starts + ends - 1) / 2 / runs[0].fs)[whole], levels[whole], (ends - starts)[whole], len(runs))


def _rebinned(run: Result, samples: int) -> Any:
    if run.planned_samples == samples:
        return run.energies
    own, totals = bin_edges(run.planned_samples), np.pad(np.cumsum(run.energies, axis=1), [(0, 0), (1, 0)])
    return np.diff([np.interp(bin_edges(samples), own, total) for total in totals])


def signal_curve(graph: Graph, wanted: Any, seed: int, samples: int) -> Array:
    """Times, and the squared size of a signal or a state variable. With its best value, it is the misalignment."""
    path, best = (wanted, None) if isinstance(wanted, str) else wanted
    probed, (*outer, leaf) = graph._changed({}), path.split(".")
    holder: Any = functools.reduce(getattr, outer, probed)
    names = flatten(graph)
    is_signal = not outer or f"{names.canonical('.'.join(outer))}.{leaf}" in names.signals
    probed.curve_ = getattr(holder, leaf) if is_signal else holder.probe(leaf)
    every = max(samples // SIGNAL_POINTS, 1)
    try:
        run = Simulation(probed, seed=seed, record="curve_", every=every).advance(samples=samples, progress=False)
    except DivergenceError as error:
        assert error.run is not None
        run = error.run
    times, values = run.times("curve_"), run["curve_"]
    if best is not None:
        squares = 10 ** (
            misalignment_db(values.reshape(len(values), *(values.shape[1:] or (1,))), np.atleast_1d(best)) / 10
        )
    else:
        squares = np.square(np.abs(values)).reshape(len(values), -1).sum(axis=1)
    firsts = np.arange(0, len(times), max(len(times) // SIGNAL_POINTS, 1))
    return np.add.reduceat([times, squares], firsts, axis=1) / np.diff(firsts, append=len(times))
