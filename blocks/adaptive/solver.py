"""Least squares for filters, inside the loop: conjugate gradients, with the products done by FFT."""

from __future__ import annotations

import numpy as np

from ...runtime import Array, Part, add_scaled, dot, flat, irfft_into, rfft_into, unchecked
from ...runtime.language.state import temporary
from ..signal.parts import TINY

SMOOTHING = 0.25  # of the frequencies that a filter can tell apart
LOADING = 1e-5  # of a matrix's diagonal, so that float32 can invert it


class SpectralSolver(Part):
    """Minimises vᵀA v - 2 gᵀv for filters v, which have a row for each of ``groups`` times ``channels``.

    Matrices are shaped (row, column, bin). A subclass fills ``gradient``, and calls
    ``descend``. Its ``curve`` multiplies by A, and its ``whiten`` by the inverse of an easier matrix near to A.
    """

    gradient: Array = temporary()
    direction: Array = temporary()
    answer: Array = temporary()
    spectra: Array = temporary()
    products: Array = temporary()
    signal: Array = temporary()

    def __init__(self, groups: int, lengths: list[int], size: int) -> None:
        """``lengths`` has the taps of each channel. All rows are as long as the longest, and end in zeros."""
        self.lengths, channels, taps = np.array(lengths), len(lengths), max(lengths)
        self.channels, self.taps, self.size, self.bins = channels, taps, size, size // 2 + 1
        self.gradient, self.direction, self.answer = np.zeros((3, groups * channels, taps))
        self.spectra, self.products = np.zeros((2, groups * channels, self.bins), complex)
        self.signal = np.zeros(size)

    def transform(self, spectrum: Array, taps: Array) -> None:
        self.signal[: len(taps)] = taps
        self.signal[len(taps) :] = 0.0
        rfft_into(spectrum, self.signal)

    def to_spectra(self, filters: Array) -> None:
        for row in range(len(filters)):
            self.transform(self.spectra[row], filters[row])

    def from_products(self, filters: Array) -> None:
        for row in range(len(filters)):
            irfft_into(self.signal, self.products[row])
            length = self.lengths[row % self.channels]
            filters[row, :length] = self.signal[:length]
            filters[row, length:] = 0.0

    def curve(self) -> None:
        """A times ``spectra``, into ``products``."""

    def whiten(self) -> None:
        """Likewise."""

    def descend(self, filters: Array, iterations: int, cost: float, enough: float) -> float:
        """Stops once less than the share ``enough`` of the cost seems left to gain. Returns the cost that is left."""
        gradient, direction, answer, previous = flat(self.gradient), flat(self.direction), flat(self.answer), 0.0
        for _ in range(iterations):
            self.to_spectra(self.gradient)
            self.whiten()
            self.from_products(self.answer)
            size = dot(gradient, answer)
            if size < enough * cost:
                break
            if previous:
                direction *= size / previous
                direction += answer
            else:
                direction[:] = answer
            self.to_spectra(self.direction)
            self.curve()
            self.from_products(self.answer)
            bend = dot(direction, answer)
            if min(size, bend) <= TINY:
                break
            add_scaled(flat(filters), size / bend, direction)
            add_scaled(gradient, -size / bend, answer)
            cost, previous = cost - size * (size / bend), size
        return cost

    def invert_smoothly(self, matrices: Array) -> None:
        """A filter of so many taps cannot tell nearer frequencies apart, so neither should the preconditioner."""
        for i in range(len(matrices)):
            for j in range(len(matrices)):
                smooth(matrices[i, j], SMOOTHING * self.size / self.taps)
        invert(matrices)


@unchecked
def add_product(total: Array, one: Array, other: Array) -> None:
    for k in range(len(total)):
        total[k] += one[k] * other[k]


@unchecked
def add_conjugate_product(total: Array, one: Array, other: Array) -> None:
    for k in range(len(total)):
        total[k] += one[k].conjugate() * other[k]


@unchecked
def add_power(total: Array, spectrum: Array) -> None:
    for k in range(len(total)):
        total[k] += abs(spectrum[k]) ** 2


@unchecked
def smooth(values: Array, reach: float) -> None:
    """An exponential average, forwards and then backwards."""
    keep, level = reach / (1 + reach), values[0]
    for k in range(len(values)):
        level = values[k] = keep * level + (1 - keep) * values[k]
    for k in range(len(values) - 1, -1, -1):
        level = values[k] = keep * level + (1 - keep) * values[k]


@unchecked
def invert(matrices: Array) -> None:
    """Positive definite matrices, in place, by Gauss-Jordan elimination."""
    channels = len(matrices)
    for k in range(matrices.shape[2]):
        for i in range(channels):
            matrices[i, i, k] = (1 + LOADING) * matrices[i, i, k].real + TINY
        for pivot in range(channels):
            scale = 1 / max(matrices[pivot, pivot, k].real, TINY)
            matrices[pivot, pivot, k] = 1.0
            for j in range(channels):
                matrices[pivot, j, k] *= scale
            for i in range(channels):
                if i != pivot:
                    factor, matrices[i, pivot, k] = matrices[i, pivot, k], 0.0
                    for j in range(channels):
                        matrices[i, j, k] -= factor * matrices[pivot, j, k]
