"""The default controller: a long Wiener filter, designed again and again for the plant and the noise as they are."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np
import scipy

from ... import blocks as b
from ...blocks.adaptive.clipping import speaker_limit
from ...blocks.adaptive.plant_tracker import PROBE_SMEAR_HZ, WarnedTracker
from ...blocks.design.responses import as_matrix, check_model, impulse_response, power_of_two
from ...blocks.design.spectral import LARGEST_MULTICHANNEL, expected_spectra
from ...blocks.design.wiener import figures_by_taps
from ...blocks.plants.plant import Size
from ...blocks.signal.recursive import audible, centred
from ...runtime import Array, Count, Fraction, Paths, Reals, Scope, Signal, Wiring, sample_rate
from ...runtime.language.background import Handover
from ...runtime.storage.cache import remembered

SIZES = (256, 512, 1024, 2048, 4096, 8192, 16384)
ENOUGH_DB, NEAR_DB = -60.0, 0.5
SAMPLED_SHARE, MOST_SAMPLED, SAMPLES_A_WEIGHT = 2 / 3, 2**17, 12  # of a recorded pair: never the part that is scored
HOP_SECONDS = 0.05
FRAME_SECONDS, FRAME_PATHS, MOST_HOPS = 1.0, 6, 64  # the tracker's frame: in seconds, in lengths of a path, in hops
SPARE_SHARE, SPARE_TAPS = 8, 16  # a path may grow by an eighth, and a little more
SPECTRUM_SECONDS = 4.0
WANDER_HZ = (8.0, PROBE_SMEAR_HZ)  # the probe is x, with each of its frequencies moved by about this much


class SelfTuning(Wiring):
    """A PlantTracker follows both paths, a WienerDesigner turns them into a filter, and a Supervisor watches it.

    The tracker and the designer work in the background, so what they find counts from the next frame.

    model: The secondary path as it was measured.
    taps: The length of the control filter.
    primary_model: The primary path as it was measured. Without it, it learns from the noise alone.
    spectrum: The noise's power spectrum to expect. The default is that of varied generated noise.
    eta2: The loudspeaker's curve, which it undoes.
    limit: The largest drive.
    doubt: The energy of the models' errors, against their own.
    references: How many there are, if ``primary_model`` does not say.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    model: Paths
    taps: Count = 256
    primary_model: Paths | None = None
    spectrum: Reals | None = None
    eta2: Size = math.inf
    limit: Size = math.inf
    doubt: Fraction = 0.0
    references: Count = 1

    def wire(self, g: Scope, x: Signal, e: Signal) -> Signal:
        fs, paths = sample_rate(g), self.paths()
        size = power_of_two(max(FRAME_PATHS * max(path.shape[-1] for path in paths), FRAME_SECONDS * fs))
        hop = max(power_of_two(HOP_SECONDS * fs), size // MOST_HOPS, 4)
        frames = b.FrameBuffer(size, hop)
        g.centred = centred(self.model, x)
        g.reference, g.drive, g.error = (audible(g, self.model, signal) for signal in (x, g.played, e))
        tracker = WarnedTracker(*paths, self.doubt)
        g.p_hat, g.s_hat, g.probe_level = tracker(*map(frames, (g.reference, g.drive, g.error)), g.played.failures)

        recent = b.FrameBuffer(max(size // 4, 4 * hop), hop)(g.centred)
        g.heard = b.CrossSpectrum(math.ceil(SPECTRUM_SECONDS * fs / hop))(recent)
        g.weights = b.WienerDesigner(self.taps, self.expected(fs))(primary=g.p_hat, secondary=g.s_hat, heard=g.heard)
        g.trusted = g.p_hat.probe("trust") * g.weights  # so that a change of trust fades in too, with no click
        g.next_weights, g.next_model, g.next_level = map(Handover(), (g.trusted, g.s_hat, g.probe_level))
        g.filtered = b.FadingFIR(hop)(g.centred, g.next_weights)

        carrier = g.reference.sum() if self.references > 1 else g.reference
        g.injected = g.played.probing * g.next_level * self.wander(fs) * carrier
        g.wanted = self.bounded(g.filtered)
        supervisor = b.TrackingSupervisor(self.model, self.largest())
        g.played = supervisor(y=g.wanted, x=x, e=e, present=g.next_model, probe=g.injected).sent
        return g.played if self.eta2 == math.inf else b.InverseLoudspeaker(self.eta2)(g.played)

    def check(self) -> None:
        check_model(self.model)
        if self.primary_model is not None:
            self.references = as_matrix(self.primary_model).shape[1]

    def paths(self) -> tuple[Array, Array]:
        """The models, with room for the paths to grow."""
        channels = (len(self.model), self.references) if self.model.ndim == 3 else ()
        unknown = np.zeros((*channels, self.taps + self.model.shape[-1]))
        primary, secondary = (
            np.pad(path, [(0, 0)] * (path.ndim - 1) + [(0, path.shape[-1] // SPARE_SHARE + SPARE_TAPS)])
            for path in (unknown if self.primary_model is None else self.primary_model, self.model)
        )
        return primary, secondary

    def expected(self, fs: float) -> Array:
        if self.spectrum is not None:
            return self.spectrum
        return np.mean([spectrum / spectrum.mean() for spectrum in expected_spectra(fs)], axis=0)

    def wander(self, fs: float) -> Signal:
        """Slow noise of unit power, for each loudspeaker."""
        band = scipy.signal.butter(1, np.minimum(WANDER_HZ, [fs / 16, fs / 4]), "bandpass", fs=fs)
        level = 1 / float(np.linalg.norm(impulse_response(*band)))
        return b.IIR(*band)(b.PseudoNoise(level, self.model.shape[1] if self.model.ndim == 3 else None))

    def largest(self) -> float:
        """That the loudspeaker can play."""
        if self.eta2 == math.inf:
            return self.limit
        return min(speaker_limit(self.eta2), b.Loudspeaker(self.eta2).curve(self.limit))

    def bounded(self, wanted: Signal) -> Signal:
        largest = self.largest()
        if largest == math.inf:
            return wanted
        return (b.Limit(largest) if self.model.ndim == 3 else b.ClipShaper(self.model, largest))(wanted)

    def caption(self) -> str:
        return "Self-tuning Wiener"


def suitable_taps(plant: b.Plant) -> int:
    """The shortest filter that comes within 0.5 dB of the longest, or that reaches -60 dB."""
    known, (references, speakers, _) = plant.measured(), plant.channels
    longest = LARGEST_MULTICHANNEL // 2 // (speakers * references) if plant.is_multichannel else SIZES[-1]
    sizes, figures = [size for size in SIZES if size <= longest] or [max(longest, 1)], {}
    if isinstance(plant.recorded, b.NoiseSource) and isinstance(plant.recorded_reference, b.NoiseSource):
        x, d = (source.load(plant.fs) for source in (plant.recorded_reference, plant.recorded))
        sizes = [plant.taps, *(size for size in sizes if size > plant.taps)]
        heard = min(math.ceil(SAMPLED_SHARE * len(x)), MOST_SAMPLED)
        figures = figures_by_taps(x[:heard], d[:heard], known.model, sizes, SAMPLES_A_WEIGHT)
    elif known.primary is None or not known.primary.any():
        return plant.taps
    else:
        for taps in sizes:
            figures[taps] = float(_expected_db(known, taps))
            if figures[taps] < ENOUGH_DB:
                break
    return next(taps for taps, figure in figures.items() if figure < max(min(figures.values()) + NEAR_DB, ENOUGH_DB))


@remembered("designs")
def _expected_db(plant: b.Plant, taps: int) -> Array:
    designer, spectra = b.Designer(plant, taps, deaf=0), expected_spectra(plant.fs)
    return np.array(designer.reduction_db(designer.design(designer.pooled(spectra, rounds=1)), spectra))


def self_tuning(plant: b.Plant, taps: int) -> SelfTuning:
    """From a measured plant."""
    spectrum = None
    if plant.primary is not None and plant.primary.any():
        spectrum = b.Designer(plant, min(taps, SIZES[0])).pooled(expected_spectra(plant.fs)).spectrum
    return SelfTuning(
        plant.model, taps, plant.primary, spectrum, plant.speaker_eta2, plant.drive_limit, plant.doubt, plant.references
    )
