"""What limits a plant, known before any controller runs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .. import blocks as b
from ..blocks.design.responses import power_of_two
from ..blocks.design.spectral import LARGEST_MULTICHANNEL
from ..runtime import Array

ONSET = 0.25  # of a path's peak
AUDIBLE = 1e-4  # of the secondary path's peak power; a phase error below it does no harm


@dataclass
class Diagnosis:
    """``lead`` is how many samples sooner the loudspeaker's sound can arrive than the noise; with several channels, at
    the worst microphone. ``wiener_db`` maps a tap count to its figure. ``wrong_phase`` lists bands in Hz where the
    model's phase is off by over 90 degrees."""

    fs: float
    lead: int
    wiener_db: dict[int, float]
    wrong_phase: list[tuple[float, float]]

    def lines(self) -> list[str]:
        lead = f"Acoustic lead: {self.lead} samples ({1000 * self.lead / self.fs:.2f} ms)."
        if self.lead <= 0:
            lead += " The controller must predict, so broadband noise is limited by causality."
        figures = ", ".join(f"{taps}: {figure:.1f} dB" for taps, figure in self.wiener_db.items())
        phase = "The model's phase is within 90 degrees of the secondary path's wherever that carries sound."
        if self.wrong_phase:
            bands = ", ".join(f"{low:.0f}-{high:.0f} Hz" for low, high in self.wrong_phase[:6])
            more = f" and {len(self.wrong_phase) - 6} more bands" if len(self.wrong_phase) > 6 else ""
            phase = f"The model's phase is off by more than 90 degrees at {bands}{more}. FxLMS diverges on noise there."
        return [lead, f"Wiener figure by taps, from the noise's spectrum: {figures}.", phase]


def diagnose(plant: b.Plant, noise: Array | None = None, taps: int | None = None) -> Diagnosis:
    """``noise`` gives the spectrum for the Wiener figures; without it, the noise is white."""
    spectrum = (
        np.ones(2) if noise is None or not np.any(noise) else b.noise_spectrum(noise.reshape(len(noise), -1)[:, 0])
    )
    longest = LARGEST_MULTICHANNEL // 4 // plant.model.shape[1] if plant.is_multichannel else 2**14
    taps, figures = taps or plant.taps, {}
    for size in sorted({min(max(int(taps * factor), 1), longest) for factor in (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)}):
        designer = b.Designer(plant.but(model=plant.secondary), size)
        figures[size] = designer.reduction_db(designer.design(spectrum), [spectrum])
    lead = np.min(_onsets(plant.primary).min(axis=-1) - _onsets(plant.secondary).min(axis=-1))
    return Diagnosis(plant.fs, int(lead), figures, _wrong_phase(plant))


def _onsets(paths: Array) -> Array:
    size = np.abs(paths)
    peaks = size.max(axis=-1, keepdims=True)
    return np.atleast_1d(np.where(peaks[..., 0] > 0, np.argmax(size >= ONSET * peaks, axis=-1), size.shape[-1]))


def _wrong_phase(plant: b.Plant) -> list[tuple[float, float]]:
    """With several channels: where modelᴴ S has an eigenvalue with a negative real part."""
    size = 4 * power_of_two(max(plant.secondary.shape[-1], plant.model.shape[-1], 256))
    true, model = (np.fft.rfft(p if p.ndim == 3 else p[None, None], size) for p in (plant.secondary, plant.model))
    values = np.linalg.eigvals(np.einsum("mak,mbk->kab", model.conj(), true))
    wrong = ((values.real < 0) & (np.abs(values) > AUDIBLE * np.abs(values).max())).any(axis=1)
    edges = np.flatnonzero(np.diff([0, *wrong, 0])).reshape(-1, 2) - [0, 1]
    return [(float(low), float(high)) for low, high in edges * plant.fs / size]
