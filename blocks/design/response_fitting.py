"""A causal filter for a frequency response that was measured at some frequencies of some band."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy

from ...runtime import Array, require
from .responses import effective_length

FEWEST_POINTS, MOST_TAPS, SPLINE_ORDER, TRIED_DELAYS = 8, 2**14, 7, 64
EARLY = 8  # the last of so many parts of a period may be what came before time 0
LOADINGS, TAME = (
    10.0 ** np.arange(-9, 0),
    1.5,
)  # the least loading is taken that keeps the gain outside within this factor
DOUBTED_DB, REFUSED_DB, NEGLIGIBLE = -32.0, -10.0, 1e-10


class ResponseFit(NamedTuple):
    """Each figure is against the response's power in the ``band``.

    ``error_db`` is what the taps miss, ``early_db`` the part of that which comes before time 0, and ``between_db`` how
    far the response may differ between its points.
    """

    taps: Array
    band: tuple[float, float]
    error_db: float
    early_db: float
    between_db: float

    def doubts(self) -> bool:
        return max(self.error_db, self.between_db) > DOUBTED_DB

    def lines(self) -> list[str]:
        fit = (
            f"{len(self.taps)} taps fit it from {self.band[0]:.4g} to {self.band[1]:.5g} Hz, with an error of "
            f"{self.error_db:.0f} dB. The part that is not causal is {self.early_db:.0f} dB."
        )
        sparse = f"Its points are too sparse, or too noisy: between them it may be off by {self.between_db:.0f} dB."
        return [fit, sparse] if self.between_db > DOUBTED_DB else [fit]


def _db(share: float) -> float:
    return float(10 * np.log10(max(share, NEGLIGIBLE)))


def _interpolated(frequencies: Array, response: Array, delay: float, wanted: Array) -> Array:
    """Without its delay, a response turns slowly enough for a spline."""
    order = min(SPLINE_ORDER, len(frequencies) // 2 * 2 - 3)
    steady = scipy.interpolate.make_interp_spline(
        frequencies, response * np.exp(2j * np.pi * frequencies * delay), order
    )
    return steady(wanted) * np.exp(-2j * np.pi * wanted * delay)


def _on_an_even_grid(frequencies: Array, response: Array, fs: float) -> tuple[Array, Array, float]:
    """Also the share by which every other point is missed, when the rest are interpolated."""
    widths, held = np.gradient(frequencies), np.arange(1, len(frequencies) - 2, 2)
    weights = widths * np.abs(response) ** 2
    turns = np.angle(response[1:] * response[:-1].conj()) / np.diff(frequencies) / -2 / np.pi
    centres = np.quantile(turns, np.linspace(0.05, 0.95, 7))
    delays = [*centres, *np.linspace(0, 1 / np.average(widths, weights=weights), TRIED_DELAYS)]

    def missed(delay: float) -> float:
        guess = _interpolated(frequencies[::2], response[::2], delay, frequencies[held])
        return float(widths[held] @ np.abs(guess - response[held]) ** 2 / weights[held].sum())

    delay = min(delays, key=missed)
    step = max(widths.min() / 2, fs / MOST_TAPS)
    grid = np.linspace(frequencies[0], frequencies[-1], int(np.ptp(frequencies) / step) + 2)
    return grid, _interpolated(frequencies, response, delay, grid), missed(delay)


def _solved(angles: Array, response: Array, first: int, count: int, loading: float) -> tuple[Array, float]:
    """Least squares for ``count`` taps from the tap ``first``, at even angles. Also the share that they miss."""
    step = (angles[-1] - angles[0]) / (len(angles) - 1)
    weights = 1 - 0.5 * (np.abs(np.sin(angles)) < 0.01 * step)  # 0 and half the rate have no mirror image
    wanted = response * np.exp(1j * angles * first)
    sums = scipy.signal.czt([weights, weights * wanted], count, np.exp(1j * step)) * np.exp(
        1j * angles[0] * np.arange(count)
    )
    taps = scipy.linalg.solve_toeplitz(sums[0].real + loading * np.pi / step * (np.arange(count) == 0), sums[1].real)
    reached = scipy.signal.czt(taps, len(angles), np.exp(-1j * step), np.exp(1j * angles[0]))
    return taps, float(np.sum(np.abs(reached - wanted) ** 2) / np.sum(np.abs(wanted) ** 2))


def fit_response(frequencies: Array, response: Array, fs: float) -> ResponseFit:
    """Outside the band, its gain stays near the largest inside. It refuses what no causal filter comes near."""
    require(np.isfinite(frequencies).all() and np.isfinite(response).all(), "its response holds NaN or infinity.")
    frequencies, places = np.unique(frequencies, return_index=True)
    frequencies, response = frequencies[frequencies >= 0], response[places][frequencies >= 0]
    require(
        len(frequencies) >= FEWEST_POINTS and response.any(),
        f"a frequency response needs {FEWEST_POINTS} points below {fs / 2:g} Hz.",
    )
    grid = np.linspace(frequencies[0], frequencies[-1], len(frequencies))
    is_even, between = np.abs(grid - frequencies).max() < 0.02 * (grid[1] - grid[0]), 0.0
    if not is_even:
        grid, response, between = _on_an_even_grid(frequencies, response, fs)
    angles, period = 2 * np.pi * grid / fs, min(int(fs / (grid[1] - grid[0]) + 0.01), MOST_TAPS)
    early = period // EARLY
    two_sided, taper = _solved(angles, response, -early, period, LOADINGS[3])[1], np.ones(len(grid))
    for side, gap in ((slice(None), angles[0]), (slice(None, None, -1), np.pi - angles[-1])):
        if gap > 0.5 * (angles[1] - angles[0]):  # the edge of a band would ring for ever
            taper[side][: len(grid) // EARLY] *= np.hanning(2 * (len(grid) // EARLY))[: len(grid) // EARLY]
    both = _solved(angles, taper * response, -early, period, LOADINGS[-2] * (taper.min() < 1) + LOADINGS[0])[0]
    ends = [np.square(part).sum() / np.square(both).sum() for part in (both[:early], both[period - early :])]
    between = max(between, ends[1])  # a response that lasts a whole period may go on past it
    count = period if ends[0] < 4 * ends[1] else period - early
    count = min(count, effective_length(np.roll(both, -early)[:count], max(between / 10, NEGLIGIBLE)) + early // 4)
    for loading in LOADINGS:
        taps, error = _solved(angles, response, 0, count, loading)
        if np.abs(np.fft.rfft(taps, 4 * count)).max() < TAME * np.abs(response).max():
            break
    taps = taps[: effective_length(taps, NEGLIGIBLE)]
    fit = ResponseFit(taps, (grid[0], grid[-1]), _db(error), _db(min(error - two_sided, ends[0])), _db(between))
    advice = "Export it with its delay left in, with a phase that falls with a delay, and with more points."
    require(fit.error_db < REFUSED_DB, f"no causal filter fits it. {' '.join(fit.lines())} {advice}")
    return fit
