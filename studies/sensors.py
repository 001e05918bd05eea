"""Choosing the best few reference sensors from many that were recorded."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from matplotlib.figure import Figure

from .. import blocks as b
from ..blocks.design.responses import as_matrix, check_taps
from ..blocks.design.wiener import WienerFit, filtered_references
from ..graphs.systems.inputs import as_plant
from ..runtime import Array, Within, coerced, require
from ..runtime.display import styled
from ..runtime.progress import progress_bar
from .plots import plot_lines
from .scores import scored_start
from .tables import Tabular

BEAM = 4  # sets of each size that are built on
TOLERANCE = 1e-4
SAMPLES_A_WEIGHT, FEWEST_TAPS, PIECE = 16, 16, 2**14
MOST_SENSORS, MOST_CORRELATIONS = 64, 1e8
Sensors = frozenset[int]


@dataclass(repr=False)
class References(Tabular):
    """``chosen`` counts from 0, the most useful first. ``reductions_db`` is for the first one, the first two, and so
    on.

    ``alone_db`` has every sensor's figure by itself. Each is for the best causal filter of ``taps`` taps.
    """

    chosen: list[int]
    reductions_db: list[float]
    alone_db: list[float]
    taps: int

    def rows(self) -> list[dict[str, Any]]:
        steps = zip(self.chosen, self.reductions_db, np.diff(self.reductions_db, prepend=0).tolist(), strict=True)
        return [
            {"sensor": sensor, "taps": self.taps, "nmse_db": total, "adds_db": step, "alone_db": self.alone_db[sensor]}
            for sensor, total, step in steps
        ]

    @styled
    def plot(self) -> Figure:
        """What each further sensor adds."""
        line = [f"+ {sensor}" for sensor in self.chosen], self.reductions_db
        return plot_lines({f"Wiener, {self.taps} taps": line}, "Sensor", "Reduction (dB)")


def choose_references(pair: b.Pair, plant: b.Plant | str, count: int = 4, *, taps: int | None = None) -> References:
    """The ``count`` channels of a pair's reference from which a causal filter removes most, through the plant's model.

    Filters are fitted to the first two thirds of the recording, and judged on the rest. The search tries every pair,
    builds on the best few sets of each size, and then swaps sensors while that helps.
    """
    require(isinstance(pair, b.Pair), "give the sensors and the error microphones as a Pair.")
    noise, placed = pair.on(as_plant(plant))
    assert isinstance(placed.recorded, b.NoiseSource)
    x, d = (np.reshape(sound, (len(sound), -1)) for sound in (noise.load(placed.fs), placed.recorded.load(placed.fs)))
    model, sensors, split = as_matrix(placed.measured().model), x.shape[1], scored_start(len(d))
    require(sensors <= MOST_SENSORS, f"it chooses from at most {MOST_SENSORS} sensors.")
    count, speakers = coerced(count, Annotated[int, Within(1, sensors)], "count"), model.shape[1]
    affordable = split * len(model) // (SAMPLES_A_WEIGHT * speakers * count)
    length = min(placed.taps, affordable) if taps is None else taps
    require(affordable >= FEWEST_TAPS and length < split, "the recording is too short to judge that many sensors.")
    check_taps(length)
    require((sensors * speakers) ** 2 * length <= MOST_CORRELATIONS, "give fewer sensors, or fewer taps.")
    x, d = x - x.mean(axis=0), d - d.mean(axis=0)
    require(d[split:].any(), "the disturbance is silent in the last third.")
    x = x / np.where(x.any(axis=0), x.std(axis=0), 1)  # sensors have different units
    fitted, judged = (_fit(x, d, model, length, *part) for part in ((min(length, split // 2), split), (split, len(d))))

    @functools.cache
    def figure(chosen: Sensors) -> float:
        channels = (sensors * np.arange(speakers)[:, None] + sorted(chosen)).ravel()
        return float(10 * np.log10(judged.only(channels).left_by(fitted.only(channels).solve(TOLERANCE)[0])))

    left, ranked = _search(figure, sensors, count), list[int]()
    while len(ranked) < count:
        ranked.append(min(left - set(ranked), key=lambda sensor: figure(frozenset([*ranked, sensor]))))
    totals = [figure(frozenset(ranked[: size + 1])) for size in range(count)]
    return References(ranked, totals, [figure(frozenset([sensor])) for sensor in range(sensors)], length)


def _fit(x: Array, d: Array, model: Array, taps: int, start: int, stop: int) -> WienerFit:
    fit = WienerFit(len(model), model.shape[1] * x.shape[1], taps)
    for first in range(start, stop, PIECE):
        earliest, last = max(first - taps - model.shape[2], 0), min(first + PIECE, stop)
        filtered = filtered_references(model, x[earliest:last])
        if first == start:
            fit.skip(filtered[..., : first - earliest])
        fit.add(filtered[..., first - earliest :], d[first:last].T)
    return fit


def _search(figure: Callable[[Sensors], float], sensors: int, count: int) -> Sensors:
    everything = frozenset(range(sensors))
    sets = [frozenset([sensor]) for sensor in everything]  # one that is useless alone may clean up another
    with progress_bar("Choosing sensors", count) as report:
        for size in range(2, count + 1):
            sets = sorted({one | {sensor} for one in sets for sensor in everything - one}, key=figure)[:BEAM]
            report(size - 1)
        best, before = min(sets, key=figure), None
        while best != before:
            swaps = [best - {old} | {new} for old in best for new in everything - best]
            best, before = min([best, *swaps], key=figure), best
    return best
