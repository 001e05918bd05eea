"""Designing a control filter before a run, from the paths and from spectra of the noise that is expected."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
import scipy

from ...runtime import Array, require
from ..plants.plant import Plant
from ..sources.corpus import generated_noises
from .responses import check_taps, power_of_two

LOADING = 1e-9
HARM_PENALTY = 20.0
LONGEST_DESIGN = 2**16
LARGEST_MULTICHANNEL = 8192


def noise_spectrum(clip: Array, segment: int = 2048) -> Array:
    """A power spectrum on an even grid from 0 to half the sample rate."""
    return scipy.signal.welch(clip, nperseg=min(segment, len(clip)), nfft=segment, detrend=False)[1]


class Designer:
    """Wiener filters of one length for one plant. It uses the plant's model of the secondary path, not the true one."""

    def __init__(self, plant: Plant, taps: int) -> None:
        check_taps(taps, LONGEST_DESIGN)
        self.taps, self.multichannel = taps, plant.is_multichannel
        self.size = 2 * power_of_two(max(taps + plant.model.shape[-1], plant.primary.shape[-1], 2048))
        self.primary, self.model = (
            np.fft.rfft(path if self.multichannel else path[None, None], self.size)
            for path in (plant.primary, plant.model)
        )

    def on_grid(self, spectrum: Array) -> Array:
        return np.interp(np.linspace(0, 1, self.size // 2 + 1), np.linspace(0, 1, len(spectrum)), spectrum)

    def design(self, spectrum: Array) -> Array:
        """The filter for noise of this spectrum. Several references are taken to be independent of each other."""
        power, taps = self.on_grid(spectrum), self.taps
        auto = np.fft.irfft(np.einsum("mak,mbk->abk", self.model.conj(), self.model) * power)
        cross = np.fft.irfft(np.einsum("mak,mrk->ark", self.model.conj(), self.primary) * power)[..., :taps]
        speakers = len(auto)
        auto[range(speakers), range(speakers), 0] *= 1 + LOADING
        if not self.multichannel:
            return scipy.linalg.solve_toeplitz(auto[0, 0, :taps], cross[0, 0])
        require(speakers * taps <= LARGEST_MULTICHANNEL, f"loudspeakers times taps is at most {LARGEST_MULTICHANNEL}.")
        matrix = (
            auto[:, :, np.subtract.outer(range(taps), range(taps))].transpose(0, 2, 1, 3).reshape(speakers * taps, -1)
        )
        solution = np.linalg.solve(matrix, cross.transpose(0, 2, 1).reshape(speakers * taps, -1))
        return solution.reshape(speakers, taps, -1).transpose(0, 2, 1)

    def leftover(self, weights: Array) -> Array:
        """|P - S W|² at each frequency."""
        control = np.fft.rfft(weights if self.multichannel else weights[None, None], self.size)
        return (np.abs(self.primary - np.einsum("mak,ark->mrk", self.model, control)) ** 2).sum(axis=(0, 1))

    def reduction_db(self, weights: Array, spectra: Sequence[Array]) -> float:
        """The mean over spectra."""
        powers = np.array([self.on_grid(spectrum) for spectrum in spectra])
        before = powers @ (np.abs(self.primary) ** 2).sum(axis=(0, 1))
        return float(np.mean(10 * np.log10(powers @ self.leftover(weights) / before + 1e-20)))

    def pooled_spectrum(self, spectra: Sequence[Array], rounds: int = 4) -> Array:
        """The mix of spectra whose filter is best on average in dB, short of making any of them louder.

        It minimises Σ (ln r + 20 r), where r is the share of a noise that is left, by reweighting.
        """
        powers = np.array([self.on_grid(spectrum) for spectrum in spectra])
        powers /= (powers @ (np.abs(self.primary) ** 2).sum(axis=(0, 1)))[:, None]
        weights = np.ones(len(powers))
        for _ in range(rounds):
            left = powers @ self.leftover(self.design(weights @ powers))
            weights = 1 / (left + 1e-12) + HARM_PENALTY
        return weights @ powers / (weights @ powers).mean()


@functools.cache
def expected_spectra(fs: float) -> list[Array]:
    """Spectra of varied generated noise: what to design for when the noise is unknown."""
    return [noise_spectrum(clip) for clip in generated_noises(fs, 48, 16384 / fs)]
