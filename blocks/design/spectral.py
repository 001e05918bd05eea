"""Designing a control filter before a run, from measured paths and from spectra of the noise that is expected."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from ...runtime import Array, require
from ...runtime.storage.cache import remembered
from ..plants.plant import Plant
from ..sources.corpus import generated_noises
from .responses import as_matrix, check_taps, power_of_two

LOADING = 1e-9
DEAF = 5e-5  # of the secondary path's mean power: well below it, a filter spends nothing
HARM_PENALTY = 20.0
LONGEST_DESIGN = 2**16
LARGEST_MULTICHANNEL = 8192
FEWEST_BINS = 2048
LEAST_SHARE = 1e-6  # of a noise: a share far below this is mostly rounding, and must not set a weight
EXPECTED_CLIPS, EXPECTED_SAMPLES = 48, 16384


def noise_spectrum(clip: Array, segment: int = 2048) -> Array:
    """A power spectrum on an even grid from 0 to half the sample rate.

    For a clip with a column for each channel, it is the cross-spectra, shaped (channel, channel, bin).
    """
    options = {"nperseg": min(segment, len(clip)), "nfft": segment, "detrend": False}
    if clip.ndim == 1:
        return scipy.signal.welch(clip, **options)[1]
    return scipy.signal.csd(clip.T[None], clip.T[:, None], **options)[1]


@dataclass(frozen=True)
class Noise:
    """What a design needs of a sound: the spectra E[x xᴴ] and E[d xᴴ], with bins last, and the power of d.

    Sounds that take turns add.
    """

    xx: Array
    dx: Array
    power: float

    def __add__(self, other: Noise) -> Noise:
        return Noise(self.xx + other.xx, self.dx + other.dx, self.power + other.power)

    def __mul__(self, weight: float) -> Noise:
        return Noise(weight * self.xx, weight * self.dx, weight * self.power)

    @property
    def spectrum(self) -> Array:
        """The references' power spectrum, with a mean of 1."""
        power = np.einsum("rrk->k", self.xx).real
        return power / power.mean()


class Designer:
    """Wiener filters of one length for one plant, as that was measured.

    Where the loudspeaker's power is near the share ``deaf`` of its mean, or below, the filter gives up.
    """

    def __init__(self, plant: Plant, taps: int, deaf: float = DEAF) -> None:
        check_taps(taps, LONGEST_DESIGN)
        self.plant, self.taps = plant.measured(), taps
        longest = 0 if self.plant.primary is None else self.plant.primary.shape[-1]
        self.size = 2 * power_of_two(max(taps + self.plant.model.shape[-1], longest, FEWEST_BINS))
        self.model = np.fft.rfft(as_matrix(self.plant.model), self.size)
        self.heard = np.einsum("mak,mbk->abk", self.model.conj(), self.model)
        floor = deaf * np.einsum("aak->", self.heard).real / self.heard[0].size
        identity = np.eye(len(self.heard))
        self.effort = floor**2 * np.linalg.inv(self.heard.T + (floor or 1) * identity).T

    def noise(self, spectrum: Array | Noise, primary: Array | None = None) -> Noise:
        """From a spectrum, or cross-spectra. One spectrum stands for independent references that all have it."""
        if isinstance(spectrum, Noise):
            return spectrum
        primary = self.plant.primary if primary is None else primary
        require(primary is not None, "a design needs a primary path, or a recording of the disturbance.")
        path, places = np.fft.rfft(as_matrix(primary), self.size), np.linspace(0, 1, self.size // 2 + 1)
        given = np.linspace(0, 1, spectrum.shape[-1])
        xx = np.apply_along_axis(lambda row: np.interp(places, given, row), -1, spectrum)
        dx = np.einsum("mqk,qrk->mrk", path, xx) if xx.ndim == 3 else path * xx
        xx = xx if xx.ndim == 3 else np.eye(path.shape[1])[..., None] * xx
        return Noise(xx, dx, _inner(path, dx))

    def design(self, spectrum: Array | Noise) -> Array:
        """The filter for this noise, shaped (speaker, reference, tap) if there are several channels."""
        noise, taps = self.noise(spectrum), self.taps
        speakers, references = len(self.heard), len(noise.xx)
        count = speakers * references
        auto = scipy.fft.irfft(np.einsum("abk,qrk->arbqk", self.heard + self.effort, noise.xx)).reshape(
            count, count, -1
        )
        cross = np.fft.irfft(np.einsum("mak,mrk->ark", self.model.conj(), noise.dx))[..., :taps]
        auto[range(count), range(count), 0] *= 1 + LOADING
        if not self.plant.is_multichannel:
            return scipy.linalg.solve_toeplitz(auto[0, 0, :taps], cross[0, 0])
        most = f"loudspeakers times references times taps is at most {LARGEST_MULTICHANNEL}."
        require(count * taps <= LARGEST_MULTICHANNEL, most)
        return solve_block_toeplitz(auto, cross.reshape(count, taps)).reshape(speakers, references, taps)

    def shares_left(self, weights: Array, noises: Sequence[Noise]) -> Array:
        anti = np.einsum("mak,ark->mrk", self.model, np.fft.rfft(as_matrix(weights), self.size))
        square = np.einsum("mqk,mrk->qrk", anti.conj(), anti)
        left = [1 + (_inner(square, noise.xx) - 2 * _inner(anti, noise.dx)) / noise.power for noise in noises]
        return np.maximum(left, 1e-14)

    def reduction_db(self, weights: Array, spectra: Sequence[Array | Noise]) -> float:
        """The mean over spectra."""
        return float(np.mean(10 * np.log10(self.shares_left(weights, list(map(self.noise, spectra))))))

    def pooled(self, spectra: Sequence[Array | Noise], rounds: int = 4) -> Noise:
        """The mix of noises whose filter is best on average in dB, short of making any of them louder.

        It minimises Σ (ln r + 20 r), where r is the share of a noise that is left, by reweighting.
        """
        noises = [noise * (1 / noise.power) for noise in map(self.noise, spectra) if noise.power > 0]
        require(noises, "none of the sound reaches the error microphone.")
        weights = np.ones(len(noises))
        for _ in range(rounds):
            weights = 1 / (self.shares_left(self.design(_mixed(noises, weights)), noises) + LEAST_SHARE) + HARM_PENALTY
        return _mixed(noises, weights)


def solve_block_toeplitz(lags: Array, target: Array) -> Array:
    """w with Σ lags[:, :, n - k] @ w[:, k] = target[:, n], where a negative lag is the transpose. Whittle's
    recursion."""
    count, taps = target.shape
    newest_last = lags[..., taps - 1 :: -1].transpose(0, 2, 1).reshape(count, -1)
    forward, backward, w = np.zeros((taps * count, count)), np.zeros((taps * count, count)), np.zeros(taps * count)
    forward[:count] = backward[-count:] = np.eye(count)
    ahead = behind = lags[..., 0]  # what each of the two predictors leaves
    for n in range(taps):
        row, size = newest_last[:, -(n + 1) * count : -count], (n + 1) * count
        if n:
            missed = row @ forward[: size - count]
            one, other = np.linalg.solve(behind, missed), np.linalg.solve(ahead, missed.T)
            changes = backward[-size:] @ one, forward[:size] @ other
            forward[:size] -= changes[0]
            backward[-size:] -= changes[1]
            ahead, behind = ahead - missed.T @ one, behind - missed @ other
        w[:size] += backward[-size:] @ np.linalg.solve(behind, target[:, n] - row @ w[: size - count])
    return w.reshape(taps, count).T


def _mixed(noises: list[Noise], weights: Array) -> Noise:
    return functools.reduce(Noise.__add__, map(Noise.__mul__, noises, weights / weights.sum()))


def _inner(one: Array, other: Array) -> float:
    """Over all frequencies, of which the first and the last have no mirror image."""
    ends = np.vdot(one[..., [0, -1]], other[..., [0, -1]])
    return float((np.vdot(one, other) - ends / 2).real)


@functools.cache
def expected_spectra(fs: float) -> list[Array]:
    """Spectra of varied generated noise: what to design for when the noise is unknown."""
    return list(_generated_spectra(fs))


@remembered("designs")
def _generated_spectra(fs: float) -> Array:
    return np.array([noise_spectrum(clip) for clip in generated_noises(fs, EXPECTED_CLIPS, EXPECTED_SAMPLES / fs)])
