"""Noises drawn at random. Each function takes a random generator, a rate and the times of the samples."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy

from ...blocks.sources.corpus import log_uniform, random_equaliser
from ...runtime import Array

Random = np.random.Generator
LOWEST_HZ, HIGHEST_HZ = 40.0, 3000.0  # of tones


def broadband(random: Random, fs: float, times: Array) -> Array:
    """From white to brown, with a few broad peaks."""
    size = scipy.fft.next_fast_len(len(times), real=True)
    frequencies = np.fft.rfftfreq(size, 1 / fs)
    slope = (1 + (frequencies / log_uniform(random, 50, 800)) ** 2) ** -random.uniform(0, 0.5)
    gains = slope * random_equaliser(random, len(frequencies), random.uniform(0, 5))
    return unit(np.fft.irfft(np.fft.rfft(random.standard_normal(size)) * gains, size)[: len(times)])


def tones(random: Random, fs: float, times: Array) -> Array:
    return _machine(random, fs, times, np.full(len(times), _pitch(random, fs)))


def hopping_tones(random: Random, fs: float, times: Array) -> Array:
    turns = (times / random.uniform(0.7, 3)).astype(int)
    return _machine(random, fs, times, np.array([_pitch(random, fs) for _ in range(turns[-1] + 1)])[turns])


def sweep(random: Random, fs: float, times: Array) -> Array:
    """Up and down, or only one way."""
    start, stop = _pitch(random, fs), _pitch(random, fs)
    way = np.abs(scipy.signal.sawtooth(np.pi * times / random.uniform(2, 14)))
    return _machine(random, fs, times, start * (stop / start) ** way)


def speech(random: Random, fs: float, times: Array) -> Array:
    """Syllables with pauses. Each has a pitch that glides, and two formants of its own."""
    voice, start = np.zeros(len(times)), 0
    usual = min(random.uniform(90, 240), fs / 10)
    while start < len(times):
        length = round(random.uniform(0.08, 0.35) * fs)
        pitch = usual * np.geomspace(random.uniform(0.8, 1.25), random.uniform(0.8, 1.25), length)
        sound = np.diff(np.cumsum(pitch / fs) // 1, prepend=0) + random.normal(0, 0.02, length)
        for formant in np.minimum(random.uniform([250, 900], [850, 2300]), random.uniform(0.2, 0.45, 2) * fs):
            sound = sound + 6 * scipy.signal.lfilter(*scipy.signal.iirpeak(formant, 5, fs), sound)
        syllable = unit(sound - sound.mean()) * np.hanning(length) * random.lognormal(0, 0.5)
        voice[start : start + length] = syllable[: len(times) - start]
        start += length + round(random.choice([0, 0.05, 0.5], p=[0.5, 0.35, 0.15]) * fs)
    return unit(voice) + _background(random, fs, times)


def impacts(random: Random, fs: float, times: Array) -> Array:
    count = max(round(times[-1] * random.uniform(1.5, 8)), 1)
    blows = np.zeros(len(times))
    blows[random.integers(len(times), size=count)] = random.lognormal(0, 0.5, count)
    ringing = scipy.signal.lfilter([1], [1, -np.exp(-1 / (random.uniform(0.01, 0.08) * fs))], blows)
    return unit(ringing * broadband(random, fs, times)) + _background(random, fs, times)


def rumble(random: Random, fs: float, times: Array) -> Array:
    """Nearly all of it is below the loudspeaker's range."""
    band = scipy.signal.butter(2, random.uniform([5, 18], [12, 40]), "bandpass", fs=fs, output="sos")
    return unit(scipy.signal.sosfilt(band, random.standard_normal(len(times)))) + _background(random, fs, times)


KINDS: dict[str, Callable[[Random, float, Array], Array]] = {
    kind.__name__.replace("_", " "): kind for kind in (broadband, tones, hopping_tones, sweep, speech, impacts, rumble)
}


def unit(signal: Array) -> Array:
    return signal / np.sqrt(np.mean(signal**2))


def _pitch(random: Random, fs: float) -> float:
    return log_uniform(random, LOWEST_HZ, min(HIGHEST_HZ, fs / 4))


def _machine(random: Random, fs: float, times: Array, pitch: Array) -> Array:
    """Up to four harmonics, of which those that would alias are left out."""
    angle = 2 * np.pi * np.cumsum(pitch) / fs
    orders = [k for k in range(1, random.integers(2, 6)) if k * pitch.max() < fs / 2]
    sound = np.sum([random.lognormal(0, 0.5) / k * np.sin(k * angle + random.uniform(0, 7)) for k in orders], axis=0)
    return unit(sound) + _background(random, fs, times)


def _background(random: Random, fs: float, times: Array) -> Array:
    return log_uniform(random, 0.003, 0.1) * broadband(random, fs, times)
