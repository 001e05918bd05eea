"""Varied generated noise, for training when a user has no recordings."""

from __future__ import annotations

import numpy as np
import scipy

from ...runtime import Array


def generated_noises(fs: float, count: int, seconds: float, seed: int = 0) -> list[Array]:
    """Clips with random slopes, resonances, band limits, harmonics and bursts, at RMS levels from 0.03 to 0.3."""
    return [_clip(np.random.default_rng([seed, index]), fs, round(seconds * fs)) for index in range(count)]


def random_equaliser(random: np.random.Generator, bins: int, spread_db: float) -> Array:
    """Smooth random gains over a spectrum."""
    knots = random.normal(0, spread_db, random.integers(4, 24))
    return 10 ** (np.interp(np.sqrt(np.linspace(0, 1, bins)), np.linspace(0, 1, len(knots)), knots) / 20)


def _clip(random: np.random.Generator, fs: float, samples: int) -> Array:
    frequencies = np.fft.rfftfreq(samples, 1 / fs)
    gains = random_equaliser(random, len(frequencies), random.uniform(0, 8))
    gains *= (1 + (frequencies / log_uniform(random, 30, 600)) ** 2) ** (-random.uniform(0, 1.6) / 2)
    noise = _unit(np.fft.irfft(np.fft.rfft(random.standard_normal(samples)) * gains, samples))
    if random.random() < 0.4:
        noise = _unit(_harmonics(random, fs, samples) + log_uniform(random, 0.03, 1) * noise)
    if random.random() < 0.4:
        knots = random.normal(0, random.uniform(3, 12), max(2, int(samples / fs * random.uniform(2, 12))))
        noise *= 10 ** (np.interp(np.linspace(0, 1, samples), np.linspace(0, 1, len(knots)), knots) / 20)
    if random.random() < 0.8:
        band = log_uniform(random, 20, 120), random.uniform(0.3, 0.48) * fs
        if band[0] < band[1]:
            noise = scipy.signal.sosfilt(scipy.signal.butter(4, band, "bandpass", fs=fs, output="sos"), noise)
    return _unit(noise) * log_uniform(random, 0.03, 0.3)


def _harmonics(random: np.random.Generator, fs: float, samples: int) -> Array:
    fundamental, times = min(log_uniform(random, 30, 400), 0.2 * fs), np.arange(samples) / fs
    wander = random.uniform(0, 0.03) * np.sin(2 * np.pi * random.uniform(0.05, 1) * times)
    angle = 2 * np.pi * fundamental * np.cumsum(1 + wander) / fs
    orders = [1, *(k for k in range(2, min(int(0.45 * fs / fundamental), 24)) if random.random() < 0.7)]
    rolloff = random.uniform(0, 1.5)
    return _unit(
        np.sum([random.lognormal() * k**-rolloff * np.sin(k * angle + random.uniform(0, 7)) for k in orders], 0)
    )


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _unit(signal: Array) -> Array:
    return signal / np.sqrt(np.mean(signal**2))
