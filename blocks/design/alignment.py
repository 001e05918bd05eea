"""How a recording lies in time against what was played: its lag, and the drift of its clock."""

from __future__ import annotations

import numpy as np
import scipy

from ...runtime import Array
from .path_fitting import fit_paths
from .responses import power_of_two

WEAKEST = 1e-3  # of the mean played power: weaker frequencies are not whitened
SMOOTHING = 33  # samples, over which the arrivals of several paths count together
STRONG, TOO_EARLY, BY_CHANCE = 0.1, 0.05, 10.0  # against the peak; a factor; against the 90th percentile
LARGEST_DRIFT = 1e-3
SEGMENTS, SHORTEST_SEGMENT, PADDING = 128, 256, 4
OVERSAMPLING, SPLINE_ORDER = 4, 5
SPREAD = 0.08  # of the length. Noise has 0.29, and one sweep next to none
ROUNDS, SIGNIFICANT, UNSEEN_SLIP = 5, 5.0, 1e-3  # the last in samples, over the whole recording


def arrivals(played: Array, recorded: Array) -> Array:
    """How strong the paths are at each lag, from minus the length of what was played."""
    size = scipy.fft.next_fast_len(len(played) + len(recorded), real=True)
    heard, strength = scipy.fft.rfft(recorded.T, size), np.zeros(size)
    for spectrum in scipy.fft.rfft(played.T, size):
        power = scipy.ndimage.uniform_filter1d(abs(spectrum) ** 2, size // 1024 + 1)
        whitened = heard * spectrum.conj() / (power + WEAKEST * power.mean())
        strength += (abs(scipy.fft.ifft(whitened, size)) ** 2).sum(axis=0)
    return np.roll(strength, len(played))


def find_lag(played: Array, recorded: Array) -> int:
    """The first strong peak of the paths, in samples.

    A signal that repeats gives false peaks before and after it, so one before time 0 counts for little.
    """
    strength = scipy.ndimage.convolve1d(arrivals(played, recorded), np.hanning(SMOOTHING))
    chance = BY_CHANCE * np.quantile(strength, 0.9)
    strength[: max(len(played) - 2 * SMOOTHING, 0)] *= TOO_EARLY
    strong = np.append(strength >= min(STRONG * strength.max() + chance, strength.max()), False)
    first = np.argmax(strong)
    return int(first + np.argmax(strength[first : first + np.argmin(strong[first:])])) - len(played)


def aligned(played: Array, recorded: Array, lag: int) -> tuple[Array, Array]:
    """Both of one length, with ``lag`` taken out. Silence follows what was played."""
    later = recorded[lag:] if lag >= 0 else np.pad(recorded, [(-lag, 0), (0, 0)])
    return np.pad(played, [(0, max(len(later) - len(played), 0)), (0, 0)])[: len(later)], later


def undrifted(recorded: Array, drift: float) -> Array:
    """As the player's clock would have sampled it, if the recorder's runs fast by the share ``drift``."""
    if not drift:
        return recorded
    size = scipy.fft.next_fast_len(len(recorded) + SHORTEST_SEGMENT, real=True)
    places = np.arange(int((len(recorded) - 1) / (1 + drift))) * (1 + drift) * OVERSAMPLING
    columns = (scipy.signal.resample(np.pad(c, (0, size - len(c))), OVERSAMPLING * size) for c in recorded.T)
    return np.column_stack([scipy.ndimage.map_coordinates(c, [places], order=SPLINE_ORDER) for c in columns])


def _segments(signal: Array) -> tuple[Array, int]:
    """Spectra shaped (segment, bin), and the hop between them."""
    size = min(max(power_of_two(len(signal) / SEGMENTS), SHORTEST_SEGMENT), len(signal))
    frames = np.lib.stride_tricks.sliding_window_view(signal, size)[:: max(size // 2, 1)]
    return scipy.fft.rfft(frames * np.hanning(size)), max(size // 2, 1)


def shows_drift(played: Array) -> bool:
    """Only if frequencies are played at more than one time. To one sweep, a drift is just another path."""
    power = abs(_segments(played[:, 0])[0]) ** 2
    used = np.flatnonzero(power.sum(axis=1) > WEAKEST * power.sum(axis=1).max())
    times = np.arange(len(power))[:, None]
    centres = (times * power).sum(axis=0) / (power.sum(axis=0) + 1e-300)
    weights = power * np.arange(power.shape[1]) ** 2  # a slip in time tells most at high frequencies
    return bool(np.average((times - centres) ** 2, weights=weights + 1e-300) ** 0.5 > max(SPREAD * np.ptp(used), 1))


def rough_drift(played: Array, recorded: Array) -> float:
    """The drift at which the cross-spectra of all segments of two aligned signals add up best."""
    sent, hop = _segments(played[:, 0])
    cross = _segments(recorded[:, np.argmax(recorded.std(axis=0))])[0] * sent.conj()
    power, size = (abs(sent) ** 2).sum(axis=0), PADDING * power_of_two(len(sent))
    turning = abs(scipy.fft.fft(cross.astype(np.complex64), size, axis=0)) ** 2 / (power + WEAKEST * power.mean())
    steps, bins = int(LARGEST_DRIFT * hop * size / 2) + 1, np.arange(len(power))
    candidates = np.array(sorted(range(-steps, steps + 1), key=abs))
    scores = [turning[np.round(-step * bins / bins[-1]).astype(int) % size, bins].sum() for step in candidates]
    return float(2 * candidates[np.argmax(scores)] / (hop * size))


def exact_drift(played: Array, recorded: Array, drift: float, lag: int, taps: int) -> float:
    """Gauss-Newton steps from a rough drift. It is 0 unless it stands out from the noise."""
    for _ in range(ROUNDS):
        x, d = aligned(played, undrifted(recorded, drift), lag)
        residual = fit_paths(x, d, taps).residual
        size = scipy.fft.next_fast_len(len(d), real=True)
        turn = 2j * np.pi * np.fft.rfftfreq(size)[:, None]
        slope = scipy.fft.irfft(turn * scipy.fft.rfft(d - residual, size, axis=0), size, axis=0)[: len(d)]
        effect = fit_paths(x, slope * (np.arange(len(d)) - len(d) / 2)[:, None], taps).residual
        step = -float(np.sum(residual * effect) / (np.square(effect).sum() + 1e-300))
        doubt = max(SIGNIFICANT * residual.std() / (np.linalg.norm(effect) + 1e-300), UNSEEN_SLIP / len(d))
        drift += step
        if abs(step) < doubt:
            break
    return float(drift) if abs(drift) > doubt else 0.0
