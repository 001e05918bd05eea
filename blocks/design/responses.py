"""Working on impulse responses before a run."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
import scipy

from ...runtime import MAX_TAPS, Array, require

NEGLIGIBLE_TAIL = 1e-20  # of the energy
DEAF_TO_DC = 0.03  # of a path's mean power
MOST_POLES = 1024
SINC_HALF = 16  # taps on each side of a fractional delay
ONSET = 0.25  # of a path's peak


def check_taps(count: int, limit: int = MAX_TAPS) -> None:
    require(1 <= count <= limit, f"the number of taps must be from 1 to {limit}, not {count}.")


def check_response(taps: Array, dimensions: int = 1) -> None:
    shape = "a 1-D array" if dimensions == 1 else "an array shaped (outputs, inputs, taps)"
    require(taps.ndim == dimensions and taps.size, f"expected {shape} of taps, not one of shape {taps.shape}.")
    check_taps(taps.shape[-1])


def check_model(model: Array) -> None:
    check_taps(model.shape[-1])
    require(model.any(), "the model is all zeros.")


def check_fraction(numerator: Array, denominator: Array) -> None:
    check_response(numerator)
    check_response(denominator)
    require(np.isfinite([*numerator, *denominator]).all(), "the IIR filter holds NaN or infinity.")
    require(denominator[0] != 0, "the denominator's first coefficient is 0.")
    require(len(denominator) <= MOST_POLES + 1, f"an IIR filter's order is at most {MOST_POLES}.")
    radius = np.abs(np.roots(denominator)).max(initial=0)
    require(radius < 1, f"the IIR filter is unstable: it has a pole of radius {radius:.4g}.")


def check_sections(sos: Array) -> None:
    require(sos.ndim == 2 and sos.shape[1] == 6, f"second-order sections have 6 columns, not the shape {sos.shape}.")
    require(2 * len(sos) <= MOST_POLES, f"an IIR filter's order is at most {MOST_POLES}.")
    for section in sos:
        check_fraction(section[:3], section[3:])


def impulse_response(numerator: Array, denominator: Array) -> Array:
    """A stable IIR filter's response, until what remains is 200 dB down."""
    numerator, denominator = np.asarray(numerator, float), np.asarray(denominator, float)
    check_fraction(numerator, denominator)
    return _died_away(
        functools.partial(scipy.signal.lfilter, numerator, denominator), len(numerator) + len(denominator)
    )


def sections_response(sos: Array) -> Array:
    check_sections(sos)
    return _died_away(functools.partial(scipy.signal.sosfilt, np.ascontiguousarray(sos / sos[:, 3:4])), sos.size)


def _died_away(through: Callable[[Array], Array], order: int) -> Array:
    """It is followed until its last half holds nothing."""
    followed = length = min(8 * order, MAX_TAPS // 8)
    while 2 * length > followed and followed < MAX_TAPS:
        followed = min(8 * followed, MAX_TAPS)
        response = through(scipy.signal.unit_impulse(followed))
        length = effective_length(response, NEGLIGIBLE_TAIL)
    require(length < MAX_TAPS, f"the IIR filter rings for more than {MAX_TAPS} samples.")
    return response[:length]


def energy_of(path: Array) -> float:
    """The sum of squares. It stays in NumPy, so that firmware can work it out for a model that is tuned."""
    return np.square(path).sum()


def effective_length(taps: Array, tail: float) -> int:
    """How many taps hold all but the fraction ``tail`` of the energy."""
    return max(int(ringing_samples(taps, tail)), 1)


def ringing_samples(taps: Array, tail: float) -> float:
    """The same in NumPy alone, so that firmware can work it out for a model that is tuned."""
    remaining = np.cumsum(np.square(taps).reshape(-1, taps.shape[-1]).sum(axis=0)[::-1])
    return np.where(remaining > tail * remaining[-1], 1.0, 0.0).sum()


def delayed(taps: Array, samples: float) -> Array:
    """A path made later by any number of samples, with a windowed sinc for the fraction."""
    require(abs(samples) < MAX_TAPS, f"a delay must be under {MAX_TAPS} samples.")
    whole = int(np.floor(samples))
    if samples != whole:
        offsets = np.arange(1 - SINC_HALF, SINC_HALF + 1) - (samples - whole)
        kernel = np.sinc(offsets) * np.cos(np.pi * offsets / (2 * SINC_HALF)) ** 2
        taps, whole = np.apply_along_axis(np.convolve, -1, taps, kernel), whole + 1 - SINC_HALF
    return np.pad(taps, [(0, 0)] * (taps.ndim - 1) + [(max(whole, 0), 0)])[..., max(-whole, 0) :]


def causal_filter(taps: Array, signal: Array) -> Array:
    """A whole signal through a filter that starts at rest. Time is the last axis."""
    shaped = taps.reshape((1,) * (signal.ndim - taps.ndim) + taps.shape)
    return scipy.signal.oaconvolve(signal, shaped, axes=-1)[..., : signal.shape[-1]]


def as_matrix(path: Array) -> Array:
    """Shaped (outputs, inputs, taps), even if it is one impulse response."""
    return path if path.ndim == 3 else path[None, None]


def filtered(paths: Array, signal: Array) -> Array:
    """A signal with a row for each sample, through one path or a matrix of them."""
    if paths.ndim == 1:
        require(signal.ndim == 1, f"one path takes one signal, not an array of shape {signal.shape}.")
        return causal_filter(paths, signal)
    columns = signal.reshape(len(signal), -1).T
    require(len(columns) == paths.shape[1], f"the paths take {paths.shape[1]} channel(s), not {len(columns)}.")
    return causal_filter(paths, columns[None]).sum(axis=1).T


def never_instant(path: Array) -> Array:
    """A path with its first tap added to its second. No sound goes round a loop in no time."""
    later = np.pad(path, [(0, 0)] * (path.ndim - 1) + [(0, path.shape[-1] == 1)])
    later[..., 1] += later[..., 0]
    later[..., 0] = 0.0
    return later


def mean_delay(path: Array) -> float:
    """The centre of its energy, in samples."""
    energy = np.square(path).reshape(-1, path.shape[-1]).sum(axis=0)
    return float(energy @ np.arange(len(energy)) / energy.sum())


def onsets(paths: Array) -> Array:
    """The tap at which each path first reaches a quarter of its peak."""
    size = np.abs(paths)
    peaks = size.max(axis=-1, keepdims=True)
    return np.atleast_1d(np.where(peaks[..., 0] > 0, np.argmax(size >= ONSET * peaks, axis=-1), size.shape[-1]))


def plays_dc(model: Array) -> bool:
    """No real loudspeaker does, but a made-up path may. Then an offset is a sound like any other."""
    return bool(np.square(model.sum(axis=-1)).sum() > DEAF_TO_DC * np.square(model).sum())


def bass_corner(model: Array) -> float:
    """About where a loudspeaker begins to play, in radians a sample. It is 0 for one that plays an offset.

    The running sum of a response that is flat above ω has 1 / (π ω) times its energy.
    """
    if plays_dc(model):
        return 0.0
    return np.square(model).sum() / (np.pi * np.square(np.cumsum(model, axis=-1)).sum())


def power_of_two(least: float) -> int:
    return 1 << max(int(np.ceil(least)) - 1, 0).bit_length()
