"""Paths from what was played and what was recorded, with the evidence for them."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from ...runtime import AntiphaseError, Array, require
from .alignment import aligned, exact_drift, find_lag, rough_drift, shows_drift, undrifted
from .damage import better_rate, change_of_path, click, clipped, distortion, is_steady
from .path_fitting import Fitted, density, fit_paths
from .responses import check_taps, delayed, filtered, never_instant, onsets
from .weighting import HALF_BAND

FEWEST_TAPS, ALWAYS_TRIED, MOST_TAPS = 64, 2**12, 2**16
SAMPLES_A_TAP = 4
BEFORE_PEAK = 0.25  # of the fitted taps
WORTH_DOUBLING = 0.995  # of the error
UNRELATED, EXACT = 0.95, 1e-10  # of the recording's power, left unexplained
JUDGED_SIZE, PLAYED = 512, 1e-3  # a frequency counts if it has this share of the mean played power
TRUSTED_ERROR = 0.01  # of the path's power in the third of an octave around
HELD_OUT, SETTLED_DB = 0.1, 0.5
OFFSET = 0.05  # of the RMS. A mean above it, of which none was played, is the microphone's own
ALIKE = 1e-4  # the least eigenvalue of the played channels' correlation
MOST_MENDINGS, MENDED, MOST_CUTS = 15, 1e-3, 6  # the second is a share of the recording's norm
NOTABLE_DISTORTION, LEAST_KEPT = 1e-3, 0.3  # of the path's power, and of the recording
BY_CHANCE, NEARBY_BINS = 2.0, 15
POOR = 0.2  # of the recording left unexplained: lost samples may have moved a part of the path far off
QUIETER = "Play quieter, or turn the input down."
SURELY, PROBABLY = 1.4, 1.1  # how much more compact a path must be at another rate; if it is refused anyway
BLIND_TO_DRIFT = (
    "One sweep cannot show clock drift, which would bend the path's phase, and may hide a few lost samples. If the "
    "player and the recorder do not share a clock, play the sweep twice, or play noise."
)


@dataclass(repr=False)
class Identified:
    """``path`` has its latency left in. With several channels it is shaped (recorded, played, tap).

    ``latency`` is the first arrival, in samples. In ``band``, in Hz, the error of every path is estimated to be 20 dB
    below it. ``coherence`` is the share of each recorded channel that the paths explain, at ``frequencies``.
    ``prediction_db`` is what they leave of samples that they were not fitted to. ``drift_ppm`` is how much faster the
    recorder's clock ran, which has been taken out; it is None if the played signal cannot show that. ``notes`` say what
    was wrong with the recording.
    """

    fs: float
    path: Array
    latency: int
    band: tuple[float, float] | None
    frequencies: Array
    coherence: Array
    error: Array
    prediction_db: float
    drift_ppm: float | None
    notes: tuple[str, ...] = ()

    def lines(self) -> list[str]:
        drift = f"The recorder's clock drifts by {self.drift_ppm or 0:+.1f} ppm. That has been taken out."
        return [
            f"The path has {self.path.shape[-1]} taps at {self.fs:g} Hz. Its latency, which is left in, is "
            f"{self.latency} sample{'s' if self.latency != 1 else ''} ({1000 * self.latency / self.fs:.2f} ms).",
            "It can be trusted from {:.0f} to {:.0f} Hz.".format(*self.band)
            if self.band
            else "It cannot be trusted at any frequency. Play louder or longer, and check that no samples were lost.",
            f"On a tenth of the recording that it was not fitted to, it leaves {self.prediction_db:.1f} dB.",
            BLIND_TO_DRIFT if self.drift_ppm is None else drift if self.drift_ppm else "There is no clock drift.",
            *self.notes,
        ]

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def _columns(played: Array, recorded: Array) -> tuple[Array, Array]:
    x, d = (np.asarray(signal, float) for signal in (played, recorded))
    require({x.ndim, d.ndim} <= {1, 2} and x.size and d.size, "each signal has a row for each sample.")
    require(np.isfinite(x).all() and np.isfinite(d).all(), "the signals hold NaN or infinity.")
    x, d = x.reshape(len(x), -1), d.reshape(len(d), -1)
    require(x.any(), "nothing was sent, so no path can be identified.")
    for name, signal in (("played", x), ("recorded", d)):
        for channel in np.flatnonzero(~signal.any(axis=0)):
            require(False, f"channel {channel + 1} of what was {name} is silent. Choose the channels to use.")
    unit = x / np.linalg.norm(x, axis=0)
    require(
        np.linalg.eigvalsh(unit.T @ unit)[0] > ALIKE,
        "the played channels carry the same signal, so their paths cannot be told apart. Choose one of them.",
    )
    is_offset = (abs(d.mean(axis=0)) > OFFSET * d.std(axis=0)) & (abs(x.mean(axis=0)) < OFFSET * x.std(axis=0)).all()
    return x, d - is_offset * d.mean(axis=0)


def _first_tap(lag: int, taps: int) -> int:
    return max(lag - int(BEFORE_PEAK * taps), min(lag, 0))


def _powers(signals: Array, size: int) -> Array:
    return np.einsum("aak->ak", density(signals, size)).real


def _left(x: Array, d: Array, fitted: Fitted) -> float:
    """The share that is unexplained, as it would be on fresh sound (generalised cross-validation).

    It is a mean in dB over the frequencies that were played, so that a rumble in the room does not decide it.
    """
    played, left, whole = (_powers(signal, JUDGED_SIZE) for signal in (x, fitted.residual, d))
    shares = ((left + EXACT * whole + 1e-300) / (whole + 1e-300))[:, played.sum(axis=0) > PLAYED * played.mean()]
    return float(np.exp(np.log(shares).mean()) / (1 - fitted.paths[0].size / len(d)) ** 2)


def _best_length(played: Array, recorded: Array, lag: int) -> tuple[int, float]:
    """Doubled until two doublings bring nothing. Also the share that it leaves."""
    taps, best, least = FEWEST_TAPS, FEWEST_TAPS, np.inf
    while taps <= np.clip(4 * best, ALWAYS_TRIED, MOST_TAPS):
        x, d = aligned(played, recorded, _first_tap(lag, taps))
        if len(d) < SAMPLES_A_TAP * taps * x.shape[1]:
            break
        if (left := _left(x, d, fit_paths(x, d, taps))) < WORTH_DOUBLING * least:
            best, least = taps, left
        taps *= 2
    return best, least


def _prediction_db(x: Array, d: Array, taps: int) -> float:
    """What a fit leaves of the last tenth of the sound.

    The end of one sweep has other frequencies than the rest, so there every tenth sample or so is held out. Those start
    as silence, and are then replaced by what the last fit predicts for them.
    """
    if shows_drift(x):
        played = np.cumsum(np.square(x).sum(axis=1))
        cut = int(np.searchsorted(played, (1 - HELD_OUT) * played[-1]))
        return _share_db((d - filtered(fit_paths(x[:cut], d[:cut], taps).paths, x))[cut:], d[cut:])
    held, guess, figures = np.random.default_rng(0).random((len(d), 1)) < HELD_OUT, np.zeros_like(d), [np.inf]
    while len(figures) < 2 or figures[-1] < figures[-2] - SETTLED_DB:
        guess = filtered(fit_paths(x, np.where(held, guess, d), taps).paths, x)
        figures.append(_share_db(held * (d - guess), held * d))
    return figures[-1]


def _share_db(part: Array, whole: Array) -> float:
    return float(10 * np.log10(np.square(part).sum() / (np.square(whole).sum() + 1e-300) + EXACT))


def _left_out(fitted: Fitted, first: int, whole: Fitted, whole_first: int) -> Array:
    """The power by which a fit that reaches further each way differs, beyond its own noise."""
    frequencies, other = (np.linspace(0, np.pi, one.error.shape[-1]) for one in (fitted, whole))
    size = 2 * (len(other) - 1)
    apart = np.fft.rfft(whole.paths, size) * np.exp(-1j * other * (whole_first - first)) - scipy.signal.czt(
        fitted.paths, len(other), np.exp(-1j * other[1])
    )
    excess = scipy.ndimage.uniform_filter1d(abs(apart) ** 2 - BY_CHANCE * whole.error, NEARBY_BINS)
    return np.maximum(scipy.interpolate.make_interp_spline(other, excess, 1, axis=-1)(frequencies), 0)


def _nearby(power: Array) -> Array:
    """Its mean over the third of an octave around each frequency."""
    bins, summed = np.arange(power.shape[-1]), np.cumsum(np.pad(power, [(0, 0), (0, 0), (1, 0)]), axis=-1)
    first, last = np.ceil(bins / HALF_BAND).astype(int), np.minimum(bins * HALF_BAND, bins[-1]).astype(int) + 1
    return (summed[..., last] - summed[..., first]) / (last - first)


def _trusted_band(frequencies: Array, power: Array, error: Array) -> tuple[float, float] | None:
    """The widest run of frequencies. A notch in a path does not end it."""
    trusted = (error < TRUSTED_ERROR * _nearby(power)).all(axis=(0, 1)) & (frequencies > 0)
    runs = np.flatnonzero(np.diff([0, *trusted, 0])).reshape(-1, 2) - [0, 1]
    runs = runs[runs[:, 1] >= HALF_BAND**2 * runs[:, 0]]  # a narrower one is chance
    if not len(runs):
        return None
    low, high = frequencies[runs[np.argmax(np.diff(runs**0.5))]]
    return float(low), float(high)


class Settled(NamedTuple):
    """A recording without its drift, its lag, the taps that it needs, and the share that those leave."""

    steady: Array
    lag: int
    taps: int
    drift: float | None
    left: float

    def require_related(self) -> None:
        require(
            self.left < np.inf, f"identifying a path needs at least {SAMPLES_A_TAP * FEWEST_TAPS} samples a channel."
        )
        require(
            self.left < UNRELATED,
            f"the recording is unrelated to what was played: a path explains {max(1 - self.left, 0):.0%} of it. Check "
            "that the files belong together, have their true sample rates, and have not lost samples.",
        )


def _settled(played: Array, recorded: Array, *, may_drift: bool = True) -> Settled:
    lag = find_lag(played, recorded)
    x, d = aligned(played, recorded, lag)
    drift = 0.0 if not may_drift else rough_drift(x, d) if len(d) > FEWEST_TAPS and shows_drift(x) else None
    steady = undrifted(recorded, drift or 0)
    lag = find_lag(played, steady) if drift else lag
    taps, left = _best_length(played, steady, lag)
    if may_drift and drift is not None and left < UNRELATED:
        rough, drift = drift, exact_drift(played, recorded, drift, _first_tap(lag, taps), taps)
        if drift != rough:
            steady = undrifted(recorded, drift)
            taps, left = _best_length(played, steady, lag)
    return Settled(steady - (_offset(played, steady, lag, taps) if left < UNRELATED else 0), lag, taps, drift, left)


def _offset(played: Array, recorded: Array, lag: int, taps: int) -> Array:
    """What is left of one, beside any that the path gives."""
    x, d = aligned(played, recorded, _first_tap(max(lag, 0), taps))
    left = fit_paths(x, np.column_stack([np.ones(len(d)), d]), taps).residual
    return left[:, 0] @ left[:, 1:] / max(left[:, 0] @ left[:, 0], OFFSET * len(d))


def _unclipped(played: Array, recorded: Array, missing: Array, found: Settled) -> tuple[Array, float]:
    """With each clipped sample as the rest predict it. Also by how much that raises the error, which may be endless."""
    drift, first, changes = found.drift or 0, _first_tap(max(found.lag, 0), found.taps), [np.inf]
    for _ in range(MOST_MENDINGS):
        x, d = aligned(played, undrifted(recorded, drift), first)
        fitted = fit_paths(x, d, found.taps)
        guess = undrifted(np.pad(d - fitted.residual, [(first, FEWEST_TAPS), (0, 0)]), -drift / (1 + drift))[
            : len(recorded)
        ]
        changes.append(float(np.linalg.norm((guess - recorded)[missing])))
        recorded = np.where(missing, guess, recorded)
        if changes[-1] < MENDED * np.linalg.norm(d):
            return recorded, (1 - min(changes[-1] / changes[-2], 0.9)) ** -2
    return recorded, np.inf


def _sound_part(played: Array, recorded: Array, fs: float) -> tuple[Settled, float, list[str]]:
    """Also by how much its error is raised, and what was wrong with the rest."""
    missing, lost, found = clipped(recorded), "", None
    clipping = f"{np.mean(missing):.1%} of its samples are clipped"
    for _ in range(MOST_CUTS):
        found, doubt, missing = _settled(played, recorded), 1.0, missing[: len(recorded)]
        if found.left == np.inf or (
            lost and (len(recorded) < LEAST_KEPT * len(played) or not is_steady(played[: len(recorded)]))
        ):
            break
        if found.left < UNRELATED:
            _check_order(found.lag)
        for _ in range(2 * missing.any()):  # the second time, with the drift and the taps of the mended recording
            recorded, raised = _unclipped(played, recorded, missing, found)
            found, doubt = _settled(played, recorded), max(raised, doubt * (doubt < np.inf))
        taps = max(2 * found.taps, min(len(recorded) // 8, ALWAYS_TRIED) * (found.left > POOR))
        x, d = aligned(played, found.steady, first := found.lag - taps // 2)
        residual = fit_paths(x, d, taps).residual
        is_related = np.square(residual).sum() < 0.5 * np.square(d).sum() or found.left < UNRELATED
        cut = change_of_path(d, residual) if is_related and found.drift is not None else None
        require(cut or doubt < np.inf, f"the recording is clipping: {clipping}. {QUIETER}")
        if not cut:
            at = click(d, residual, taps, not is_steady(played[: len(recorded)])) if is_related else None
            lost = lost if at is None else f"at about {max(first + at, 0) / fs:.3g} s"
            require(at is None or not missing.any(), f"the recording is clipping: {clipping}. {QUIETER}")
            if at is not None or (lost and found.left >= UNRELATED):
                break
            notes = [f"Of the recording, {clipping}. They were left out."] if missing.any() else []
            notes += (
                [f"Samples were lost {lost}, or the path changed then. Only what came before is used."] if lost else []
            )
            return found, doubt, notes
        recorded, lost = recorded[: first + cut], f"at about {max(first + cut, 0) / fs:.3g} s"
    require(
        not lost, f"the recording has lost samples {lost}, or a knock or a change of the path then. Record it again."
    )
    assert found
    return found, 1.0, []


def _check_rate(played: Array, recorded: Array, fs: float, factor: float) -> None:
    rate = better_rate(played, recorded, fs, factor)
    require(
        not rate,
        f"a sample rate is wrong: the recording fits what was played if it is at {rate or 0:.0f} Hz, not {fs:g}.",
    )


def _check_order(lag: int) -> None:
    require(
        lag > -FEWEST_TAPS // 8,
        f"the sound is in the recording {-lag} samples before it was played. Either the two are swapped, or the "
        "recorder started late or lost samples, and then the latency is not known.",
    )


def identify(
    played: Array,
    recorded: Array,
    fs: float,
    taps: int | None = None,
    card_latency: float = 0,
    *,
    is_checked: bool = False,
) -> Identified:
    """Both signals start at the same instant, and have a column for each channel if there are several.

    ``taps`` is how many are fitted, around the path's peak. By default it is as many as help. ``card_latency`` is
    taken off the path, in samples. ``is_checked`` says that one clock ran both, and that no sample is lost or clipped.
    """
    x, d = _columns(played, recorded)
    if not is_steady(x):
        _check_rate(x, d, fs, SURELY)
    try:
        found, doubt, notes = (_settled(x, d, may_drift=False), 1.0, []) if is_checked else _sound_part(x, d, fs)
        found.require_related()
        _check_order(found.lag)
    except AntiphaseError:
        _check_rate(x, d, fs, PROBABLY)
        raise
    check_taps(taps := found.taps if taps is None else taps, MOST_TAPS)
    first, whole_first = _first_tap(max(found.lag, 0), taps), found.lag - found.taps
    whole = (
        fit_paths(*aligned(x, found.steady, whole_first), 2 * found.taps)
        if len(found.steady) >= 2 * SAMPLES_A_TAP * found.taps * x.shape[1]
        else None
    )
    x, d = aligned(x, found.steady, first)
    require(len(d) >= 2 * taps * x.shape[1], f"identifying {taps} taps needs {2 * taps * x.shape[1]} samples.")
    fitted = fit_paths(x, d, taps)
    bent = distortion(x, fitted)
    size = 2 * (fitted.error.shape[-1] - 1)
    frequencies, paths = np.fft.rfftfreq(size, 1 / fs), np.pad(fitted.paths, [(0, 0), (0, 0), (first, 0)])
    power, error = abs(np.fft.rfft(fitted.paths, size)) ** 2, doubt * fitted.error + bent
    error += _left_out(fitted, first, whole, whole_first) if whole else 0
    error += (bent.sum() / power.sum()) * _nearby(power)  # the terms that are not fitted may bend other frequencies
    if bent.sum() > NOTABLE_DISTORTION * power.sum():
        notes.append(f"Distortion may have bent it by {10 * np.log10(bent.sum() / power.sum()):.0f} dB. Play quieter.")
    latency = int(onsets(paths).min())
    require(
        0 <= card_latency <= latency, f"the card's latency must be from 0 to the path's, which is {latency} samples."
    )
    paths = delayed(paths, -card_latency)
    latency = int(onsets(paths).min())
    paths = never_instant(paths) if latency else paths  # or noise in its first tap would bar it from a feedback loop
    left, heard = (_powers(signal, size) for signal in (fitted.residual, d))
    return Identified(
        fs,
        paths[0, 0] if np.ndim(played) == np.ndim(recorded) == 1 else paths,
        latency,
        _trusted_band(frequencies, power, error),
        frequencies,
        np.clip(1 - left / (heard + 1e-300), 0, 1),
        error,
        _prediction_db(x, d, taps),
        found.drift and 1e6 * found.drift,
        tuple(notes),
    )


def identify_path(sent: Array, received: Array, taps: int, *, start: int = 0) -> Array:
    """The first ``taps`` taps of the path from what was sent to what was received, fitted from sample ``start`` on.

    If either has a column for each channel, the result is shaped (received, sent, tap). Clock drift is taken out. It
    refuses unrelated signals, and a path that starts after those taps.
    """
    x, d = _columns(sent, received)
    check_taps(taps)
    require(len(x) >= 2 * taps, f"identifying {taps} taps needs at least {2 * taps} samples.")
    require(min(len(x), len(d)) > start >= 0, "the signals must go on past start.")
    lag = 0
    if len(x) >= 4 * SAMPLES_A_TAP * FEWEST_TAPS * x.shape[1]:
        d, lag, _, drift, _ = found = _settled(x, d)
        found.require_related()
        require(lag < taps, f"the path has a latency of about {lag} samples, so {taps} taps miss it. Take more.")
        if drift is None:
            warnings.warn(BLIND_TO_DRIFT, stacklevel=2)
    x, d = aligned(x, d, 0)
    fitted = fit_paths(x, d, taps, start)
    if _left(x[start:], d[start:], fitted) > UNRELATED:  # a filter that predicts an earlier signal has its uses
        _check_order(lag)
    return fitted.paths[0, 0] if np.ndim(sent) == np.ndim(received) == 1 else fitted.paths
