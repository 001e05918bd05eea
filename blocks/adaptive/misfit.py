"""What the models of a plant leave unexplained, and whether that means that the plant has changed."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...runtime import Array, dot, element, irfft_into, rfft_into, scratch, state
from ...runtime.language.state import temporary
from ..signal.parts import TINY
from .solver import SpectralSolver, add_power, add_product, smooth

TAPER = 0.125  # the share of a stretch over which it fades in, and out
WHITENING_REACH, SHARE_REACH = 4.0, 0.5  # how far a stretch's spectrum is smoothed, in its own bins
WHITENING_FLOOR = 1e-5  # of the mean power
FAINT = 0.1  # of the noise's mean power. Below that, a misfit may be the microphone's own hiss
# In standard deviations of chance. Each hop's likeness above DRIFT adds up, until it passes ALARM.
DRIFT, ALARM = 1.5, 5.0
SURE = 6.0  # with less, only a part of the misfit follows from the inputs
PLAIN_WEIGHT = 0.5  # a voice can resemble a tone in the noise for a while


class Misfit(SpectralSolver):
    """What some paths leave unexplained of e[m] = Σ paths[m, c] * z[c], at the end of a frame.

    z is the references, and then the drives with their sign turned. Convolutions are circular, so the first taps of
    the stretch that it hears are never scored.
    """

    inputs: Array = temporary()
    input_spectra: Array = temporary()
    residual: Array = temporary()
    noise: Array = temporary()
    anti: Array = temporary()
    spectrum: Array = temporary()
    noise_power: float = scratch(0.0)

    def __init__(self, mics: int, references: int, lengths: list[int], size: int) -> None:
        super().__init__(mics, lengths, size)
        self.mics, self.references, self.valid = mics, references, size - self.taps
        self.inputs, (self.residual, self.noise, self.anti) = np.zeros((self.channels, size)), np.zeros((3, mics, size))
        self.input_spectra, self.spectrum = np.zeros((self.channels, self.bins), complex), np.zeros(self.bins, complex)

    def hear(self, paths: Array, x: Any, u: Any, e: Any) -> None:
        """Leaves the ``noise`` and the ``anti``-noise that the paths expect, and the ``residual`` of e."""
        _by_channel(self.inputs[: self.references], x, 1.0)
        _by_channel(self.inputs[self.references :], u, -1.0)
        _by_channel(self.residual, e, 1.0)
        for channel in range(self.channels):
            rfft_into(self.input_spectra[channel], self.inputs[channel])
        self.to_spectra(paths)
        for m in range(self.mics):
            self.predict(m, 0, self.references)
            self.noise[m] = self.signal
            self.residual[m] -= self.signal
            self.predict(m, self.references, self.channels)
            self.anti[m] = self.signal
            self.residual[m] -= self.signal
        self.noise_power = energy(self.noise, self.valid) / self.valid

    def predict(self, mic: int, first: int, stop: int) -> None:
        """What some inputs give through ``spectra``, into ``spectrum`` and ``signal``."""
        self.spectrum[:] = 0.0
        for channel in range(first, stop):
            add_product(self.spectrum, self.spectra[mic * self.channels + channel], self.input_spectra[channel])
        irfft_into(self.signal, self.spectrum)


class Watch(Misfit):
    """Tells a misfit that follows from the inputs from one that does not, such as speech."""

    evidence: float = state(0.0)
    suspected: int = state(0)
    witnessed: float = state(0.0)
    log_share: float = state(0.0)
    window: Array = temporary()
    windowed: Array = temporary()
    power: Array = temporary()
    source: Array = temporary()
    shares: Array = temporary()

    def __init__(self, mics: int, references: int, lengths: list[int], size: int, hop: int) -> None:
        super().__init__(mics, references, lengths, size)
        self.hop, self.window = hop, np.zeros(size)
        self.power, self.source, self.shares = np.zeros((3, self.bins))
        self.windowed = np.zeros((mics, self.bins), complex)

    def hear(self, paths: Array, x: Any, u: Any, e: Any) -> None:
        """And the power spectrum of the references, as ``source``."""
        Misfit.hear(self, paths, x, u, e)
        _sum_of_powers(self.source, self.input_spectra[: self.references])

    def dismiss(self) -> None:
        self.evidence, self.suspected = 0.0, 0

    def gather(self, rows: int, share: float) -> float:
        """Weighs the newest hop. Once the evidence is enough, returns the misfit that it shows, against the noise."""
        likeness = self.likeness(min(rows, self.valid))
        if likeness > DRIFT:
            weight = (likeness - DRIFT) * energy(self.noise, self.hop) + TINY
            self.witnessed = weight + (self.witnessed if self.evidence else 0.0)
            self.log_share += (math.log(share * min(likeness / SURE, 1.0)) - self.log_share) * weight / self.witnessed
        self.evidence = max(self.evidence + likeness - DRIFT, 0.0)
        self.suspected = self.suspected + self.hop if self.evidence else 0
        return math.exp(self.log_share) if self.evidence > ALARM else 0.0

    def likeness(self, rows: int) -> float:
        """How well the newest hop's misfit is foretold, in standard deviations of chance, however loud it is.

        One forecast is a correction that is read off the older rows. The other is the noise itself, which is quicker.
        """
        self.find_correction(rows)
        self.taper(self.size - self.hop, self.size, TAPER)
        self.find_spectra(self.residual, WHITENING_REACH * self.size / self.hop)
        corrected, plain = np.zeros(self.hop), np.zeros(self.hop)
        for m in range(self.mics):
            self.spectrum[:] = self.windowed[m] * (1 / np.sqrt(self.power))
            irfft_into(self.signal, self.spectrum)
            whitened = self.window[-self.hop :] * self.signal[-self.hop :]
            self.predict(m, 0, self.channels)
            corrected += whitened * self.signal[-self.hop :]
            plain += whitened * self.noise[m, -self.hop :]
        return max(_significance(corrected), PLAIN_WEIGHT * abs(_significance(plain)))

    def find_correction(self, rows: int) -> None:
        """Paths that lead from the inputs to the whitened misfit before the newest hop, into ``spectra``."""
        self.taper(self.size - rows, self.size - self.hop, TAPER)
        self.find_spectra(self.residual, WHITENING_REACH * self.size / (rows - self.hop))
        for m in range(self.mics):
            self.windowed[m] *= 1 / np.sqrt(self.power)
        for channel in range(self.channels):
            self.find_power(self.input_spectra[channel : channel + 1], WHITENING_REACH)
            inverse = np.conj(self.input_spectra[channel]) * (1 / self.power)
            for m in range(self.mics):
                self.products[m * self.channels + channel] = inverse * self.windowed[m]
        self.from_products(self.direction)
        self.to_spectra(self.direction)

    def typical_share(self) -> float:
        """The misfit against the noise just now, as a geometric mean over the frequencies of the noise.

        Speech fills only some of them, so it counts for far less than its power. ``shares`` gets each frequency's.
        """
        self.taper(self.size - 2 * self.hop, self.size, 0.5)
        self.find_spectra(self.noise, SHARE_REACH * self.size / self.hop)
        noise = self.power.copy()
        self.find_spectra(self.residual, SHARE_REACH * self.size / self.hop)
        self.shares[:] = self.power / (noise + FAINT * noise.mean())
        return math.exp(dot(noise, np.log(self.power) - np.log(noise)) / noise.sum())

    def probe_power(self, paths: Array, reach: float) -> float:
        """At the microphones, of the references times slow noise, from each loudspeaker.

        That noise has a corner ``reach`` bins up. Its skirt carries a rumble far up, to where the loudspeaker is loud.
        """
        correlation, kept, fading = np.fft.irfft(self.source + 0j), 1.0, math.exp(-2 * math.pi * reach / self.size)
        for lag in range(1, self.size // 2):
            kept *= fading
            correlation[lag] = correlation[-lag] = kept * correlation[lag]
        correlation[self.size // 2] *= kept * fading
        power, gains = np.fft.rfft(correlation).real + WHITENING_FLOOR * self.source.mean() + TINY, np.zeros(self.bins)
        for row in range(len(paths)):
            if row % self.channels >= self.references:
                add_power(gains, np.fft.rfft(paths[row], self.size))
        return dot(power, gains) / self.bins / self.size

    def taper(self, start: int, stop: int, share: float) -> None:
        self.window[:] = 0.0
        self.window[start:stop] = 1.0
        edge = int(share * (stop - start))
        for n in range(edge):
            self.window[start + n] = self.window[stop - 1 - n] = math.sin(math.pi / 2 * (n + 0.5) / edge) ** 2

    def find_spectra(self, signals: Array, reach: float) -> None:
        """Of the signals under the ``window``, into ``windowed`` and ``power``."""
        for m in range(self.mics):
            self.signal[:] = self.window * signals[m]
            rfft_into(self.windowed[m], self.signal)
        self.find_power(self.windowed, reach)

    def find_power(self, spectra: Array, reach: float) -> None:
        _sum_of_powers(self.power, spectra)
        smooth(self.power, reach)
        self.power += WHITENING_FLOOR * self.power.mean() + TINY
        self.power *= 1 / len(spectra)


def energy(signals: Array, samples: int) -> float:
    """In the last samples of all rows."""
    total = 0.0
    for row in range(len(signals)):
        total += dot(signals[row, -samples:], signals[row, -samples:])
    return total


def _sum_of_powers(total: Array, spectra: Array) -> None:
    total[:] = 0.0
    for row in range(len(spectra)):
        add_power(total, spectra[row])


def _significance(terms: Array) -> float:
    return terms.sum() / math.sqrt(dot(terms, terms) + TINY)


def _by_channel(rows: Array, frame: Any, sign: float) -> None:
    first = frame.size - rows.size
    for channel in range(len(rows)):
        for n in range(rows.shape[1]):
            rows[channel, n] = sign * element(frame, first + n * len(rows) + channel)
