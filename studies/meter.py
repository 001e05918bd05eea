"""Scoring a run as it goes, in memory that hardly grows with its length."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

from ..blocks.design.responses import power_of_two
from ..blocks.design.weighting import a_weighting
from ..runtime import Array
from .curves import bin_edges, learning_curve
from .result import Result
from .scores import ANR_MEMORY, TENTHS, decibels, magnitude, seconds_db

CURVE_POINTS = 2000
SEGMENT_SECONDS = 0.25  # fine enough for a third-octave band at 50 Hz


def by_tenths(powers: Array, first: int, fs: float) -> tuple[Array, Array]:
    """Which tenths of a second hold the samples from ``first`` on, and the sum over each. Time is the last axis."""
    tenths = np.arange(int(first * TENTHS / fs), int((first + powers.shape[-1] - 1) * TENTHS / fs) + 1)
    starts = np.maximum(np.ceil(tenths * fs / TENTHS).astype(int) - first, 0)
    has_samples = np.diff(starts, append=powers.shape[-1]) > 0
    return tenths[has_samples], np.add.reduceat(powers, starts[has_samples], axis=-1)


class Meter:
    """Each array has the error first and the error with no control second."""

    def __init__(self, fs: float, samples: int) -> None:
        self.fs, self.stride, self.count = fs, max(samples // CURVE_POINTS, 1), 0
        self.memory, self.curve = np.zeros((2, 1)), [np.zeros(0)]
        self.tenths, self.peaks = np.zeros((2, int(samples * TENTHS / fs) + 1)), np.zeros(2)
        self.scored, self.true = np.zeros(2), np.zeros(2)
        self.spectra, self.edges = _Spectra(fs), bin_edges(samples)
        self.energies = np.zeros((2, len(self.edges) - 1))
        self.at_mics: Any = 0.0
        self.at_monitors: Any = 0.0
        self.drive_energy, self.drive_count, self.drive_peak = 0.0, 0, 0.0

    def add(self, e: Array, no_control: Array, d: Array, y: Array, scored: bool) -> None:
        self.drive_energy, self.drive_count = self.drive_energy + np.vdot(y, y).real, self.drive_count + y.size
        self.drive_peak = max(self.drive_peak, np.abs(y).max(initial=0))
        if not len(e):
            return
        both = np.array([e, no_control]).reshape(2, len(e), -1)
        sizes = np.array([magnitude(e), magnitude(no_control)])
        levels, self.memory = scipy.signal.lfilter([1 - ANR_MEMORY], [1, -ANR_MEMORY], sizes, zi=self.memory)
        self.curve.append(decibels(*levels[:, (self.stride - 1 - self.count) % self.stride :: self.stride] ** 2))
        powers = np.square(both).sum(axis=2)
        tenths, energies = by_tenths(powers, self.count, self.fs)
        self.tenths[:, tenths] += energies
        first, last = np.searchsorted(self.edges, [self.count, self.count + len(e) - 1], side="right") - 1
        starts = np.maximum(self.edges[first : last + 1] - self.count, 0)
        self.energies[:, first : last + 1] += np.add.reduceat(powers, starts, axis=1)
        self.peaks, self.count = np.maximum(self.peaks, np.abs(both).max(axis=(1, 2))), self.count + len(e)
        if scored:
            self.scored, self.at_mics = self.scored + powers.sum(axis=1), self.at_mics + np.square(both).sum(axis=1)
            self.true += np.square(e - (no_control - d)).sum(), np.square(d).sum()
            self.spectra.add(both)

    def add_monitors(self, sound: Array, no_control: Array) -> None:
        self.at_monitors += np.square([sound, no_control]).sum(axis=1).reshape(2, -1)

    def fill(self, result: Result) -> None:
        result.anr_db, result.samples = np.concatenate(self.curve), self.count
        result.times = (np.arange(len(result.anr_db)) + 1) * self.stride / self.fs
        result.tenths = self.tenths[:, : int(self.count * TENTHS / self.fs)]
        result.energies, result.planned_samples = self.energies, int(self.edges[-1])
        result.seconds_db = seconds_db(result.tenths)
        if result.diverged:
            return
        result.frequencies, densities = self.spectra.densities()
        result.after_db, result.before_db = 10 * np.log10(densities + 1e-300)
        result.nmse_db, result.whole_run_db = float(decibels(*self.scored)), float(decibels(*self.tenths.sum(axis=1)))
        result.by_microphone = decibels(*self.at_mics)
        if np.ndim(self.at_monitors):
            result.by_monitor = decibels(*self.at_monitors)
            result.monitors_db = float(decibels(*self.at_monitors.sum(axis=1)))
        result.worst_second_db = float(result.seconds_db.max()) if len(result.seconds_db) else None
        result.peak_db = float(decibels(*self.peaks**2))
        result.a_weighted_db = float(decibels(*densities @ a_weighting(result.frequencies) ** 2))
        result.residual_db = float(decibels(*self.true)) if self.true[1] else None
        result.drive_rms, result.drive_peak = float(self.drive_energy / self.drive_count) ** 0.5, float(self.drive_peak)
        result.settling_seconds = None if result.is_louder else learning_curve([result]).settling_seconds()


class _Spectra:
    """Welch's estimate, whatever the pieces. Segments overlap by three quarters, so that all samples count alike."""

    def __init__(self, fs: float) -> None:
        self.fs, self.length = fs, power_of_two(max(SEGMENT_SECONDS * fs, 64))
        self.total, self.segments = np.zeros((2, self.length // 2 + 1)), 0
        self.waiting: Array | None = None

    def add(self, signals: Array) -> None:
        whole, hop = signals if self.waiting is None else np.hstack([self.waiting, signals]), self.length // 4
        count = max((whole.shape[1] - self.length) // hop + 1, 0)
        if count:
            self.total, self.segments = self.total + count * self._mean(whole, self.length), self.segments + count
        self.waiting = whole[:, count * hop :]

    def _mean(self, signals: Array, length: int) -> Array:
        window = scipy.signal.get_window("hann", length) if length > 1 else np.ones(1)
        frames = np.lib.stride_tricks.sliding_window_view(signals, length, axis=1)[:, :: self.length // 4]
        spectra = scipy.fft.rfft(frames * window, self.length)
        power = (spectra.real**2 + spectra.imag**2).mean(axis=(1, 2))
        power[:, 1:-1] *= 2
        return power / (self.fs * window @ window)

    def densities(self) -> tuple[Array, Array]:
        assert self.waiting is not None
        mean = self.total / self.segments if self.segments else self._mean(self.waiting, self.waiting.shape[1])
        return np.fft.rfftfreq(self.length, 1 / self.fs), mean
