"""An impulse response at another rate, with its gain and its delay."""

from __future__ import annotations

import math

import numpy as np
import scipy
import soxr

from ...runtime import MAX_RATE, MAX_TAPS, Array, require

RINGING = 128  # samples, at the lower rate, that resampling adds at each end
LONGEST_DELAY = 12  # at the lower rate. What rings earlier lies near half that rate, where no path is trusted
TOLERATED = 1e-6  # the share of a path's energy by which it may be wrong in the band that is kept
KEPT_BAND = 0.4  # of the lower rate
MENDED_TAPS = 48  # at the lower rate
MENDING_COST = 1e-4  # of a correction's energy, against the error in the band


def _two_sided(taps: Array, own_fs: float, fs: float) -> tuple[Array, int]:
    """The resampled path, and the place in it of time 0."""
    require(min(fs, own_fs) > 0 and max(fs, own_fs) <= MAX_RATE, f"a rate must be above 0 and at most {MAX_RATE} Hz.")
    require(len(taps) * fs / own_fs <= MAX_TAPS, f"at {fs:g} Hz the path would have more than {MAX_TAPS} taps.")
    margin = math.ceil(RINGING * max(own_fs / fs, 1))
    zero = math.ceil(margin * fs / own_fs)
    size = scipy.fft.next_fast_len(len(taps) + 4 * margin, real=True)
    # Time 0 must fall on a sample at both rates, which takes a fraction of a sample of delay.
    late = np.exp(-2j * np.pi * np.fft.rfftfreq(size) * (zero * own_fs / fs - margin))
    padded = np.fft.irfft(np.fft.rfft(np.pad(taps, (margin, 0)), size) * late, size)
    whole = soxr.resample(padded, own_fs, fs, "VHQ") * own_fs / fs
    return whole[: zero + math.ceil((len(taps) + margin * MENDED_TAPS / RINGING) * fs / own_fs)], zero


def _mended(whole: Array, start: int, slower: float) -> tuple[Array, float]:
    """The taps from ``start`` on, with their first few changed to make up, in the band, for those before.

    Also the share of the energy that is still wrong. ``slower`` is the lower rate over the path's present one.
    """
    count = min(math.ceil(MENDED_TAPS / slower), len(whole) - start)
    band = 2 * KEPT_BAND * slower
    likeness = band * np.sinc(band * np.arange(start + count))
    lost = np.pad(whole[:start], (0, count))
    matrix = likeness[:count] + MENDING_COST * (np.arange(count) == 0)
    change = scipy.linalg.solve_toeplitz(matrix, scipy.linalg.matmul_toeplitz(likeness, lost)[start:])
    wrong = lost - np.pad(change, (start, 0))
    error = wrong @ scipy.linalg.matmul_toeplitz(likeness, wrong) + MENDING_COST * change @ change
    return whole[start:] + np.pad(change, (0, len(whole) - start - count)), float(error / (whole @ whole))


def resample_path(taps: Array, own_fs: float, fs: float, delay: int = 0) -> Array:
    """The same path at another rate, later by ``delay`` samples of that rate."""
    if fs == own_fs:
        return np.pad(taps, (delay, 0))
    whole, zero = _two_sided(taps, own_fs, fs)
    return _mended(np.pad(whole, (delay, 0)), zero, min(own_fs / fs, 1))[0]


def delay_needed(taps: Array, own_fs: float, fs: float) -> int:
    """The least delay, in samples at ``fs``, with which resampling keeps a path's start."""
    if fs == own_fs:
        return 0
    (whole, zero), slower = _two_sided(taps, own_fs, fs), min(own_fs / fs, 1)
    delays = [math.ceil(delay / slower) for delay in range(LONGEST_DELAY + 1)]
    return next((delay for delay in delays if _mended(whole, zero - delay, slower)[1] < TOLERATED), delays[-1])
