"""Measuring a plant as one would on a bench: periodic noise is played, and its own microphones listen."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

import numpy as np
import scipy

from ...runtime import Array
from ..design.responses import as_matrix, never_instant, power_of_two

if TYPE_CHECKING:
    from .plant import Plant

LEVEL = 0.1  # the RMS of the test noise
SAMPLES = 2**16  # of it, from each source and each loudspeaker in turn
FEWEST_PERIODS = 4
ENVELOPE_TAPS = 33
SEED = 2**32  # no run has it, so no run meets the same microphone noise


@functools.lru_cache(maxsize=16)
def measure(plant: Plant) -> Plant:
    """A microphone with no noise gives a path exactly. A model that is not the true path is taken as it is given."""
    bench = _on_a_bench(plant)
    found: dict[str, tuple[Array, float]] = {}
    if plant.primary is not None and (bench.sensor_noise or bench.reference_noise or plant.reference is not None):
        _, x, e = _played(bench, "noise", LEVEL)
        found["primary"] = _fit(x, e, plant.primary.shape[-1])
    wants_model = bench.sensor_noise and np.array_equal(plant.model, plant.secondary)
    feedback_taps = plant.feedback.shape[-1] + 1 if bench.reference_noise and plant.feedback is not None else 0
    if wants_model or feedback_taps:
        loud_enough = bench.sensor_noise * len(as_matrix(plant.secondary)) ** 0.5 / np.linalg.norm(plant.secondary)
        y, x, e = _played(bench, "y", max(LEVEL, float(loud_enough)))
        if wants_model:
            found["model"] = _fit(y, -e, plant.model.shape[-1])
        if feedback_taps:
            found["feedback"] = _fit(y, x, feedback_taps)
    paths = {name: getattr(plant, name) for name in ("primary", "model", "feedback")}
    paths |= {name: path for name, (path, _) in found.items()}
    return type(plant)(
        paths["primary"],
        paths["model"],
        plant.fs,
        plant.name,
        feedback=never_instant(paths["feedback"]) if np.any(paths["feedback"]) else None,
        doubt=max([plant.doubt, *(doubt for _, doubt in found.values())]),
        **{n: getattr(plant, n) for n in ("taps", "references", "speaker_eta2", "primary_limit", "drive_limit")},
    )


def _on_a_bench(plant: Plant) -> Plant:
    """The test noise is gentle enough not to saturate, and the microphones hiss as they do while the noise plays."""
    references, _, mics = plant.channels
    primary = as_matrix(plant.secondary)[:, [0] * references] if plant.primary is None else plant.primary
    hiss = LEVEL * 10 ** (-plant.snr_db / 20)
    return plant.but(
        primary=primary,
        recorded=None,
        changes=(),
        monitor_primary=None,
        monitor_secondary=None,
        sensor_noise=math.hypot(plant.sensor_noise, hiss * np.linalg.norm(primary) / mics**0.5),
        reference_noise=math.hypot(plant.reference_noise, hiss),
        **dict.fromkeys(("snr_db", "speaker_eta2", "primary_limit", "drive_limit"), math.inf),
    )


def _played(bench: Plant, port: str, level: float) -> tuple[Array, Array, Array]:
    """What was played into one input, and x and e, each shaped (turn, period, sample, channel)."""
    paths = (bench.primary, bench.secondary, bench.feedback, bench.reference)
    period = power_of_two(max(path.shape[-1] for path in paths if path is not None) + 1)
    periods, widths = max(SAMPLES // period, FEWEST_PERIODS) + 1, {"noise": bench.sources, "y": bench.channels[1]}
    phases = np.random.default_rng(0).random(period // 2 + 1) * (np.arange(period // 2 + 1) % (period // 2) > 0)
    wave = level * period**0.5 * np.fft.irfft(np.exp(2j * np.pi * phases))
    sent = np.kron(np.eye(widths[port]), np.tile(wave, periods)[:, None])
    inputs = {name: sent if name == port else np.zeros((len(sent), width)) for name, width in widths.items()}
    is_vector = {"noise": bench.primary.ndim == 3, "y": bench.is_multichannel}
    heard = bench.process(**{n: v if is_vector[n] else v[:, 0] for n, v in inputs.items()}, fs=bench.fs, seed=SEED)
    played, x, e = (signal.reshape(widths[port], periods, period, -1)[:, 1:] for signal in (sent, heard.x, heard.e))
    return played, x, e


def _fit(sent: Array, heard: Array, taps: int) -> tuple[Array, float]:
    """The paths as (output, input, tap), and their error's share. Taps that do not rise above that error fade out."""
    inputs, outputs = (np.fft.rfft(signal.mean(axis=1), axis=1).transpose(1, 2, 0) for signal in (sent, heard))
    paths = np.fft.irfft(outputs @ np.linalg.pinv(inputs), axis=0)[:taps].transpose(1, 2, 0)
    scatter, played = (signal.var(axis=1, ddof=1).mean() for signal in (heard, sent))
    gain = np.square(paths).sum() / len(paths) / paths.shape[1]
    error = (scatter + gain * played) / (np.square(sent).sum() / sent.shape[-1])
    envelope = scipy.ndimage.convolve1d(np.square(paths), np.full(ENVELOPE_TAPS, 1 / ENVELOPE_TAPS), axis=-1)
    paths *= np.clip(1 - error / (envelope + 1e-300), 0, 1)
    return paths, float(min(error * paths.size / (np.square(paths).sum() + 1e-300), 1.0))
