"""How well a run did."""

from __future__ import annotations

import numpy as np
import scipy

from ..runtime import Array, require

ANR_MEMORY = 0.999
FLOOR = 1e-30
INAUDIBLE = 1e-12  # of the loudest second's power: what is left in silence, from rounding
TENTHS = 10  # in a second


def decibels(after: Array | float, before: Array | float) -> Array:
    """A ratio of powers in dB. Where there was nothing before and is nothing after, it is 0."""
    after, before = np.asarray(after, float), np.asarray(before, float)
    floor = FLOOR * np.maximum(after, before) + 1e-300
    return 10 * np.log10((after + floor) / (before + floor))


def seconds_db(tenths: Array) -> Array:
    """Each whole second against no control, from the energy in each tenth with control and without."""
    seconds = tenths[:, : tenths.shape[1] // TENTHS * TENTHS].reshape(2, -1, TENTHS).sum(axis=2)
    return decibels(*seconds + INAUDIBLE * seconds[1].max(initial=0))


def bursts_db(tenths: Array) -> Array:
    """Each tenth of a second against the loudest tenth of no control within half a second."""
    floor = INAUDIBLE * tenths[1].max(initial=0)
    return decibels(tenths[0] + floor, scipy.ndimage.maximum_filter1d(tenths[1], TENTHS + 1) + floor)


def nmse_db(e: Array, d: Array, last: float = 1 / 3) -> float:
    """10 log10(Σe²/Σd²) over the ``last`` share of a run, summed over microphones."""
    require(np.shape(e) == np.shape(d) and 0 < last <= 1, "e and d must have one shape, and last lie in (0, 1].")
    start = scored_start(len(d), last)
    require(np.any(d[start:]), "d is silent in the part that is scored.")
    return float(decibels(np.square(e[start:]).sum(), np.square(d[start:]).sum()))


def scored_start(samples: int, last: float = 1 / 3) -> int:
    return int(samples * (1 - last) + 1e-6)


def anr_db(e: Array, d: Array, memory: float = ANR_MEMORY) -> Array:
    """The duct paper's averaged noise reduction (its eq. 65): 20 log10(Ae/Ad).

    Each A(n) = memory A(n - 1) + (1 - memory) |signal(n)|.
    """
    after, before = (scipy.signal.lfilter([1 - memory], [1, -memory], magnitude(signal)) for signal in (e, d))
    return decibels(after**2, before**2)


def misalignment_db(weights: Array, best: Array) -> Array:
    """10 log10(|w - best|² / |best|²), for one filter or for a row of weights at each time.

    The shorter filter is padded with zeros. Filters for several channels have their taps last.
    """
    weights, best = np.asarray(weights, float), np.asarray(best, float)
    fits = best.ndim and weights.ndim - best.ndim in (0, 1) and weights.shape[-best.ndim : -1] == best.shape[:-1]
    require(fits and best.any(), "the best filter must have the weights' channels, and not be all zeros.")
    taps = max(weights.shape[-1], best.shape[-1])
    weights, best = (np.pad(w, [*[(0, 0)] * (w.ndim - 1), (0, taps - w.shape[-1])]) for w in (weights, best))
    return decibels(np.square(weights - best).sum(axis=tuple(range(-best.ndim, 0))), np.square(best).sum())


def magnitude(signal: Array) -> Array:
    return np.abs(signal).reshape(len(signal), -1).mean(axis=1)


def spectrum_db(signal: Array, fs: float, segment: int = 1024) -> tuple[Array, Array]:
    """Frequencies, and Welch's power density in dB re full scale per Hz, averaged over microphones."""
    frequencies, power = scipy.signal.welch(
        signal, fs, nperseg=min(segment, len(signal)), nfft=segment, detrend=False, axis=0
    )
    return frequencies, 10 * np.log10(power.reshape(len(frequencies), -1).mean(axis=1) + 1e-300)


def settling_time(times: Array, curve_db: Array, margin_db: Array | float = 3.0) -> float | None:
    """From when a curve stays within a margin of its median over the last third. None if it ends above that."""
    above = np.flatnonzero(curve_db > np.median(curve_db[times >= np.ptp(times) * 2 / 3 + times[0]]) + margin_db)
    settled = above[-1] + 1 if len(above) else 0
    return float(times[settled]) if settled < len(times) else None
