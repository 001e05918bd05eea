"""The default controller: a long Wiener filter, designed again when the plant or the noise has changed."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from ... import blocks as b
from ...blocks.adaptive.clipping import speaker_limit
from ...blocks.design.responses import power_of_two
from ...blocks.design.spectral import LARGEST_MULTICHANNEL, expected_spectra
from ...runtime import Array, Scope, Signal, Wiring, sample_rate

SIZES = (256, 512, 1024, 2048, 4096, 8192, 16384)
ENOUGH_DB = -60.0
WINDOW_HOPS = 8


class SelfTuning(Wiring):
    """``primary_model`` and ``model`` are the two paths as measured before the run. ``eta2`` is the loudspeaker's
    curve, and ``spectrum`` the noise spectrum to start from."""

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    primary_model: Array
    model: Array
    taps: int
    spectrum: Array
    eta2: float = math.inf

    def wire(self, g: Scope, x: Signal, e: Signal) -> Signal:
        primary, secondary = (np.pad(path, (0, len(path) // 8 + 16)) for path in (self.primary_model, self.model))
        hop = power_of_two(max(len(primary) + len(secondary), sample_rate(g) / 4))
        frames = b.FrameBuffer(WINDOW_HOPS * hop, hop)
        g.p_hat, g.s_hat, g.probe_level = b.PlantTracker(primary, secondary)(frames(x), frames(g.played), frames(e))
        g.heard = b.RunningSpectrum()(b.Spectrum()(b.FrameBuffer(2 * hop, hop)(x)).amplitudes)
        g.weights = b.WienerDesigner(self.taps, self.spectrum)(g.p_hat, g.s_hat, g.heard)
        g.wanted = b.VariableFIR()(x, g.weights) + g.probe_level * b.WhiteNoise()
        if self.eta2 == math.inf:
            g.played = g.wanted
            return g.played
        g.played = b.ClipShaper(self.model, speaker_limit(self.eta2))(g.wanted)
        return b.InverseLoudspeaker(self.eta2)(g.played)

    def caption(self) -> str:
        return "Self-tuning Wiener"


def suitable_taps(plant: b.Plant) -> int:
    """The shortest filter that comes within 0.5 dB of the longest, or that reaches -60 dB."""
    longest = LARGEST_MULTICHANNEL // 2 // plant.model.shape[1] if plant.is_multichannel else SIZES[-1]
    figures, spectra = {}, expected_spectra(plant.fs)
    for taps in [size for size in SIZES if size <= longest] or [max(longest, 1)]:
        designer = b.Designer(plant, taps)
        figures[taps] = designer.reduction_db(designer.design(designer.pooled_spectrum(spectra, rounds=1)), spectra)
        if figures[taps] < ENOUGH_DB:
            break
    return next(taps for taps, figure in figures.items() if figure < min(figures.values()) + 0.5)


def self_tuning(plant: b.Plant, taps: int) -> SelfTuning | b.MultichannelFxLMS:
    """Calibrate with the control off, as on real hardware: white noise in, and a model of the primary path out.

    With several channels it is the Wiener design, with multichannel FxNLMS adapting from there.
    """
    designer = b.Designer(plant, taps)
    spectrum = designer.pooled_spectrum(expected_spectra(plant.fs))
    if plant.is_multichannel:
        return b.MultichannelFxLMS(plant.model, taps, initial=designer.design(spectrum))
    x = 0.1 * np.random.default_rng(0).standard_normal(max(8 * len(plant.primary), 2**15))
    primary_model = b.identify_path(x, plant.disturbance(x), len(plant.primary))
    return SelfTuning(primary_model, plant.model, taps, spectrum, plant.speaker_eta2)
