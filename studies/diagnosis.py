"""What limits a plant, known before any controller runs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .. import blocks as b
from ..blocks.design.responses import onsets, power_of_two
from ..blocks.design.spectral import LARGEST_MULTICHANNEL
from ..blocks.design.wiener import figures_by_taps
from ..runtime import Array, require
from .coherence import CoherenceLimit, coherence_limit

SAMPLES_A_WEIGHT, MOST_TAPS, LISTED_BANDS = 8, 2**14, 6
FACTORS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
AUDIBLE = 1e-4  # of the secondary path's peak power; a phase error below it does no harm


@dataclass
class Diagnosis:
    """``lead`` is how many samples sooner the loudspeaker's sound can arrive than the noise; with several channels, at
    the worst microphone. ``wiener_db`` maps a tap count to its figure. ``wrong_phase`` lists bands in Hz where the
    model's phase is off by over 90 degrees. Where the reference is not the noise itself, ``coherence`` has the limit
    that this sets."""

    fs: float
    lead: int
    wiener_db: dict[int, float]
    wrong_phase: list[tuple[float, float]]
    coherence: CoherenceLimit | None = None

    def lines(self) -> list[str]:
        lead = f"Acoustic lead: {self.lead} samples ({1000 * self.lead / self.fs:.2f} ms)."
        if self.lead <= 0:
            lead += " The controller must predict, so broadband noise is limited by causality."
        figures = ", ".join(f"{taps}: {figure:.1f} dB" for taps, figure in self.wiener_db.items())
        phase = "The model's phase is within 90 degrees of the secondary path's wherever that carries sound."
        if self.wrong_phase:
            bands = ", ".join(f"{low:.0f}-{high:.0f} Hz" for low, high in self.wrong_phase[:LISTED_BANDS])
            more = f" and {rest} more bands" if (rest := len(self.wrong_phase) - LISTED_BANDS) > 0 else ""
            phase = f"The model's phase is off by more than 90 degrees at {bands}{more}. FxLMS diverges on noise there."
        if not self.coherence:
            return [lead, f"Wiener figure by taps, from the noise's spectrum: {figures}.", phase]
        return [lead, f"Wiener figure by taps, from the microphones: {figures}.", phase, str(self.coherence)]


def diagnose(plant: b.Plant, noise: Array | b.Pair | None = None, taps: int | None = None) -> Diagnosis:
    """``noise`` is an array or a recorded pair, for the Wiener figures. Without it, the noise is white."""
    if isinstance(noise, b.Pair):
        source, plant = noise.on(plant)
        noise = source.load(plant.fs)
    references, speakers, _ = plant.channels
    longest = LARGEST_MULTICHANNEL // 4 // (speakers * references) if plant.is_multichannel else MOST_TAPS
    sizes = sorted({min(max(int((taps or plant.taps) * factor), 1), longest) for factor in FACTORS})
    is_noisy = plant.reference_noise or plant.sensor_noise or plant.snr_db < np.inf
    if plant.primary is None or plant.reference is not None or is_noisy:
        return _from_microphones(plant, noise, sizes)
    spectrum = np.ones(2) if noise is None or not np.any(noise) else b.noise_spectrum(np.squeeze(noise))
    designers = (b.Designer(b.Plant(plant.primary, plant.secondary, plant.fs), size, deaf=0) for size in sizes)
    figures = {one.taps: one.reduction_db(one.design(spectrum), [spectrum]) for one in designers}
    return Diagnosis(plant.fs, _lead(onsets(plant.primary).min(axis=-1), plant.secondary), figures, _wrong_phase(plant))


def _from_microphones(plant: b.Plant, noise: Array | None, sizes: list[int]) -> Diagnosis:
    require(noise is not None or plant.primary is not None, "a plant with no primary path needs its recorded pair.")
    noise = 0.1 * np.random.default_rng(0).standard_normal((2**16, plant.sources)) if noise is None else noise
    silence = np.zeros((len(noise), *plant.secondary.shape[1:-1]))
    heard = plant.but(changes=()).process(np.squeeze(noise), silence, fs=plant.fs)
    x, d = (signal.reshape(len(noise), -1) for signal in (heard.x, heard.e))
    limit, figures = (
        coherence_limit(x, d, plant.fs),
        figures_by_taps(x, d, plant.secondary, sizes, SAMPLES_A_WEIGHT),
    )
    lead = _lead(limit.onsets, plant.secondary)
    return Diagnosis(plant.fs, lead, figures, _wrong_phase(plant), limit)


def _lead(arrivals: Array, secondary: Array) -> int:
    return int(np.min(arrivals - onsets(secondary).min(axis=-1)))


def _wrong_phase(plant: b.Plant) -> list[tuple[float, float]]:
    """With several channels: where modelᴴ S has an eigenvalue with a negative real part."""
    size = 4 * power_of_two(max(plant.secondary.shape[-1], plant.model.shape[-1], 256))
    true, model = (np.fft.rfft(p if p.ndim == 3 else p[None, None], size) for p in (plant.secondary, plant.model))
    values = np.linalg.eigvals(np.einsum("mak,mbk->kab", model.conj(), true))
    wrong = ((values.real < 0) & (np.abs(values) > AUDIBLE * np.abs(values).max())).any(axis=1)
    edges = np.flatnonzero(np.diff([0, *wrong, 0])).reshape(-1, 2) - [0, 1]
    return [(float(low), float(high)) for low, high in edges * plant.fs / size]
