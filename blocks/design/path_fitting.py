"""A least-squares fit of paths that gives nothing where nothing was played."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy

from ...runtime import Array
from .responses import filtered, power_of_two
from .wiener import WienerFit

FIRST_LOADING = 1e-9  # of the played energy, for the fit that only shows how much noise there is
MOST_LOADING = 100.0
DISTRUST = 30.0  # keeps what noise adds to a path, at any frequency, 13 dB below the path's mean gain


class Fitted(NamedTuple):
    """``paths`` is shaped (recorded, played, tap). ``error`` is the power that noise adds to each, by frequency."""

    paths: Array
    residual: Array
    error: Array


def density(signals: Array, size: int) -> Array:
    """The energy at each frequency of a transform of ``size``, shaped (channel, channel, bin). Ends count in full."""
    padded = np.pad(signals, [(size, size), (0, 0)]).T
    frames = np.lib.stride_tricks.sliding_window_view(padded, size, axis=1)[:, :: size // 4]
    window = scipy.signal.get_window("hann", size)
    spectra = scipy.fft.rfft(frames * window)
    return np.einsum("atk,btk->abk", spectra, spectra.conj()) * (size // 4) / (window @ window)


def fit_paths(played: Array, recorded: Array, taps: int, start: int = 0) -> Fitted:
    """Signals have a column for each channel. Samples before ``start`` are not fitted.

    The paths minimise Σ (recorded - path*played)² + Σ Λ |path(f)|². With r as the share of the path's mean power that
    noise would add at a frequency, Λ is the played energy times r (1 + 30 r).
    """
    size, channels = 2 * power_of_two(max(taps, 4)), played.shape[1]
    energy, rows = np.square(played[start:]).sum() / channels, np.arange(channels)
    heard = density(played[max(start - taps, 0) :], size).T + FIRST_LOADING * energy * np.eye(channels)
    excited = 1 / np.einsum("kaa->ak", np.linalg.inv(heard)).real  # what no other channel explains
    found = []
    for column in recorded.T:
        fit = WienerFit(1, channels, taps)
        fit.skip(played.T[None, :, :start])
        fit.add(played.T[None, :, start:], column[None, start:])
        fit.auto[rows, rows, 0] += FIRST_LOADING * energy
        rough = (column - filtered(fit.solve()[0][None], played)[:, 0])[start:, None]
        noise = density(rough, size)[0, 0].real / max(len(rough) - channels * taps, 1)
        error = taps * noise / excited
        share = error / (np.square(column[start:] - rough[:, 0]).sum() / (channels * energy) or 1)
        fit.auto[rows, rows, 0] -= FIRST_LOADING * energy
        loading = np.minimum(excited * share * (1 + DISTRUST * share), MOST_LOADING * energy)
        fit.auto[rows, rows] += np.fft.irfft(loading)[:, :taps]
        found.append((fit.solve()[0], error))
    paths, errors = map(np.array, zip(*found, strict=True))
    return Fitted(paths, (recorded - filtered(paths, played))[start:], errors)
