"""What can be wrong with the recording of a measurement: clipping, lost samples, a wrong rate and distortion."""

from __future__ import annotations

import itertools

import numpy as np
import scipy
import soxr

from ...runtime import Array
from .alignment import arrivals
from .path_fitting import Fitted, density, fit_paths
from .responses import filtered, power_of_two

NEAR_THE_PEAK, CROWDED = 1e-3, 6  # a sine puts 2.4 times as many samples in that top slice as in the next
USUAL_RATES = (8000, 11025, 16000, 22050, 32000, 44100, 48000, 96000)
COMPACT, LEAST_COMPACT, MOST_COMPARED = 0.1, 3e-4, 2**18
SEGMENTS, SHORTEST_SEGMENT = 64, 128
NOTABLE_CHANGE, BY_CHANCE, CLEAR = 2e-3, 1.6, 0.1  # of the path's power; times what noise gives; of the residual
CLICK_SAMPLES, CLICK, NOTABLE_CLICK, AROUND = (
    16,
    12.0,
    (0.1, 1e-4),
    33,
)  # times the power around; of the sound's; in those
POWERS, SIGNIFICANT, CAUTION = (2, 3, 5), 40.0, 2.0


def clipped(recorded: Array) -> Array:
    """Which samples sit at a limit that far too many reach."""
    found = np.zeros(recorded.shape, bool)
    for channel, sign in itertools.product(range(recorded.shape[1]), (1, -1)):
        below = np.max(sign * recorded[:, channel]) - sign * recorded[:, channel]
        width = max(NEAR_THE_PEAK * below.max(), 1.01 * below[below > 0].min(initial=np.inf) * (below.max() > 0))
        top, next_slice = (np.count_nonzero((below >= k * width) & (below < (k + 1) * width)) for k in range(2))
        if top > CROWDED * (next_slice + 2) and np.mean((below > width) & (below < below.max() - width)) > 0.1:
            found[:, channel] |= below <= 0.25 * width
    return found


def better_rate(played: Array, recorded: Array, fs: float, factor: float) -> float | None:
    """A rate at which the recording shows a path that is more compact, by this factor. To one sweep, a wrong rate is a
    long chirp."""

    def compactness(rate: float) -> float:
        heard = recorded[: round(MOST_COMPARED * rate / fs), :1]
        strength = arrivals(played[:MOST_COMPARED], heard if rate == fs else soxr.resample(heard, rate, fs, "MQ"))
        return float(np.square(strength).sum() / strength.sum() ** 2)

    if (own := compactness(fs)) > COMPACT:
        return None
    ratios = {round(a / b, 9) for a, b in itertools.permutations(USUAL_RATES, 2) if 1 / 3 <= a / b <= 3}
    usual = {rate for rate in USUAL_RATES if 1 / 3 <= rate / fs <= 3} if fs in USUAL_RATES else {fs * r for r in ratios}
    figures = {
        rate: compactness(rate) for rate in sorted(usual | {fs * 44100 / 48000, fs * 48000 / 44100, fs / 2, 2 * fs})
    }
    return max(figures, key=figures.__getitem__) if max(figures.values()) > factor * own + LEAST_COMPACT else None


def is_steady(played: Array) -> bool:
    """Whether each part has the same frequencies, as in noise."""
    spectra = [density(part[:, :1], SHORTEST_SEGMENT)[0, 0].real ** 0.5 for part in np.array_split(played, 4)]
    return all(
        one @ other > 0.9 * np.linalg.norm(one) * np.linalg.norm(other) for one, other in itertools.pairwise(spectra)
    )


def change_of_path(heard: Array, residual: Array) -> int | None:
    """The sample before which the path is another than after, as it is when samples are lost.

    What the fit missed is correlated with what it explains, and summed over time. That sum strays furthest there.
    """
    size = max(power_of_two(len(heard) / SEGMENTS), SHORTEST_SEGMENT)
    explained, left = (
        scipy.fft.rfft(
            signal[: len(signal) // size * size].reshape(-1, size, signal.shape[1]) * np.hanning(size)[:, None], axis=1
        )
        for signal in (heard - residual, residual)
    )
    if len(left) < 4:
        return None
    pulls, powers = (left * explained.conj()).reshape(len(left), -1), np.abs(explained.reshape(len(left), -1)) ** 2
    is_clear = powers.sum(axis=0) > CLEAR * np.square(np.abs(left)).sum(axis=0).ravel()  # not under a rumble
    pulls, powers = pulls[:, is_clear], powers[:, is_clear]
    whole = powers.sum(axis=0) + 1e-300
    pulls -= powers * pulls.sum(axis=0) / whole
    shares = np.cumsum(powers, axis=0)[:-1] / whole
    spread = shares * (1 - shares)
    weights = (spread > 0.01) / (whole * np.maximum(spread, 0.01))
    stray = (weights * np.abs(np.cumsum(pulls, axis=0)[:-1]) ** 2).sum(axis=1)
    noise = np.cumsum(np.abs(pulls) ** 2, axis=0)
    chance = (weights * ((1 - shares) ** 2 * noise[:-1] + shares**2 * (noise[-1] - noise[:-1]))).sum(axis=1)
    change = (stray - chance) / ((spread * whole).sum(axis=1) + 1e-300)
    is_real = (stray > BY_CHANCE * chance) & (change > NOTABLE_CHANGE) & (spread @ whole > 0.01 * whole.sum())
    return int(np.argmax((stray - chance) * is_real)) * size if is_real.any() else None


def click(heard: Array, residual: Array, taps: int, is_swept: bool) -> int | None:
    """The sample at which the fit misses far more than around it.

    A sweep plays each frequency once, so that is all that lost samples show. With noise it matters only near the start,
    after the first ``taps``, which may answer a sound that was not recorded.
    """
    if not is_swept:  # a rumble comes in swells
        heard, residual = (np.diff(signal, axis=0, prepend=0) for signal in (heard, residual))
    left, sound = (
        np.square(signal[: len(signal) // CLICK_SAMPLES * CLICK_SAMPLES])
        .reshape(-1, CLICK_SAMPLES * signal.shape[1])
        .mean(axis=1)
        for signal in (residual, heard - residual)
    )
    around = scipy.ndimage.median_filter(left, AROUND if is_swept else len(left) // 4 + 1, mode="mirror")
    excess = left / (CLICK * around + NOTABLE_CLICK[is_swept] * sound.mean() + 1e-300)
    if not is_swept:
        excess[: taps // CLICK_SAMPLES + 1] = excess[len(excess) // (SEGMENTS // 4) + 1 :] = 0
    return int(np.argmax(excess)) * CLICK_SAMPLES if excess.max() > 1 else None


def distortion(played: Array, fitted: Fitted) -> Array:
    """The power by which distortion may have bent each path, by frequency.

    Powers of the drive, and of the sound, are fitted to the residual. What a path explains of those is in the paths.
    """
    taps, bias = fitted.paths.shape[-1], np.zeros_like(fitted.paths)
    for mic, (paths, residual) in enumerate(zip(fitted.paths, fitted.residual.T, strict=True)):
        sound = filtered(paths[None], played)[:, 0]
        terms = [filtered(paths[None], (played / np.abs(played).max()) ** power)[:, 0] for power in POWERS]
        terms += [(sound / np.abs(sound).max()) ** power for power in POWERS]
        linear = fit_paths(played, np.column_stack(terms), taps)
        rest = linear.residual - linear.residual.mean(axis=0)
        sizes = np.linalg.lstsq(rest, residual, rcond=1e-3)[0]
        if np.square(rest @ sizes).sum() > SIGNIFICANT * residual.var():
            bias[mic] = np.tensordot(sizes, linear.paths, 1)
    return CAUTION * np.abs(np.fft.rfft(bias, 2 * (fitted.error.shape[-1] - 1))) ** 2
