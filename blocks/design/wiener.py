"""The best causal fixed filter for given sound: the figure that every controller is measured against."""

from __future__ import annotations

import copy
from collections.abc import Callable

import numpy as np
import scipy

from ...runtime import Array, require
from .responses import as_matrix, causal_filter, check_taps, power_of_two

LARGEST_DENSE = 1024  # unknowns; more are found by conjugate gradients
LARGEST_RESCUED = 5000  # those are slow to end where some channels can stand in for others
ITERATIONS, EXACT = 400, 1e-9
LOADING, WHITENING_FLOOR = 1e-12, 1e-9  # of the mean power


class WienerFit:
    """Least squares for w in d[m] ≈ Σ w[c] * f[m, c], from sound that arrives in pieces.

    m counts microphones, and c the pairs of loudspeaker and reference. Only correlations are kept. The sum of squares
    runs over exactly the scored samples: it is the Toeplitz form, less the two edges where the filter overhangs.
    """

    def __init__(self, mics: int, channels: int, taps: int) -> None:
        check_taps(taps)
        self.taps = taps
        self.recent = np.zeros((mics, channels, taps))
        self.lead_in: Array | None = None
        self.auto = np.zeros((channels, channels, taps))
        self.cross = np.zeros((channels, taps))
        self.energy = 0.0

    def skip(self, filtered: Array) -> None:
        """Sound before the scored part, which the filter's memory reaches."""
        self.recent = np.concatenate([self.recent, filtered], axis=-1)[..., -self.taps :]

    def add(self, filtered: Array, d: Array) -> None:
        if self.lead_in is None:
            self.lead_in, self.recent = self.recent, np.zeros_like(self.recent)
            self.add(self.lead_in, np.zeros((len(d), self.taps)))
        whole = np.concatenate([self.recent, filtered], axis=-1)
        size = scipy.fft.next_fast_len(whole.shape[-1], real=True)
        past = np.fft.rfft(whole, size).conj()
        newest = np.concatenate([d[:, None], filtered], axis=1)
        present = np.fft.rfft(np.pad(newest, [(0, 0), (0, 0), (self.taps, 0)]), size)
        lags = np.fft.irfft(np.einsum("mak,mbk->abk", present, past), size)[..., : self.taps]
        self.cross += lags[0]
        self.auto += lags[1:]
        self.energy += float(np.square(d).sum())
        self.recent = whole[..., -self.taps :]

    def only(self, channels: Array) -> WienerFit:
        """The fit with just these channels."""
        assert self.lead_in is not None
        part = copy.copy(self)
        part.auto, part.cross = self.auto[np.ix_(channels, channels)], self.cross[channels]
        part.recent, part.lead_in = self.recent[:, channels], self.lead_in[:, channels]
        return part

    def solve(self, tolerance: float = EXACT) -> tuple[Array, float]:
        """The weights, shaped (channel, tap), and Σe²/Σd² with them. A larger ``tolerance`` is quicker."""
        if not (self._power and self.energy):
            return np.zeros_like(self.cross), 1.0
        target, unknowns = self.cross.ravel(), self.cross.size
        if unknowns <= LARGEST_DENSE and tolerance == EXACT:
            weights = np.linalg.solve(self._matrix(), target)
        else:
            products = self._normal(), self._whitener(2 * power_of_two(self.taps), WHITENING_FLOOR * self._power)
            system, guess = (scipy.sparse.linalg.LinearOperator((unknowns,) * 2, f, dtype=float) for f in products)
            weights, is_short = scipy.sparse.linalg.cg(system, target, rtol=tolerance, maxiter=ITERATIONS, M=guess)
            if is_short and tolerance == EXACT and self.taps <= LARGEST_DENSE and unknowns <= LARGEST_RESCUED:
                weights = np.linalg.solve(self._matrix(), target)
        return weights.reshape(self.cross.shape), min(self.left_by(weights), 1.0)

    def left_by(self, weights: Array) -> float:
        """Σe²/Σd² with any weights."""
        flat = weights.ravel()
        return max(float(1 - flat @ (2 * self.cross.ravel() - self._normal()(flat)) / self.energy), LOADING)

    @property
    def _power(self) -> float:
        return float(np.trace(self.auto[..., 0])) / len(self.auto)

    def _matrix(self) -> Array:
        """That of the normal equations. Along a diagonal, each step takes in one sample and leaves out another."""
        assert self.lead_in is not None
        (channels, taps), size = self.cross.shape, self.cross.size
        taken, left = (edge[..., ::-1].reshape(-1, size) for edge in (self.lead_in, self.recent))
        steps = (np.vstack([taken, left]).T @ np.vstack([taken, -left])).reshape(channels, taps, channels, taps)
        first = self._normal()(np.kron(np.eye(channels), np.eye(1, taps))).reshape(channels, channels, taps)
        matrix = np.empty_like(steps)
        matrix[:, 0], matrix[..., 0] = first, first.transpose(1, 2, 0)
        for k in range(taps - 1):
            np.add(matrix[:, k, :, :-1], steps[:, k, :, :-1], out=matrix[:, k + 1, :, 1:])
        return matrix.reshape(size, size)

    def _normal(self) -> Callable[[Array], Array]:
        """Multiplies weights by the matrix of the normal equations."""
        assert self.lead_in is not None
        size, taps, loading = 2 * power_of_two(self.taps), self.taps, LOADING * self._power
        toeplitz = np.ascontiguousarray(_spectrum(self.auto, size).transpose(2, 0, 1))
        edges = [
            (np.fft.rfft(self.lead_in, size), np.arange(size) < taps),
            (np.fft.rfft(self.recent, size), np.arange(size) >= taps),
        ]

        def normal(flat: Array) -> Array:
            weights = np.fft.rfft(flat.reshape(-1, *self.cross.shape), size)
            total = (toeplitz @ weights.T).T
            for sound, overhang in edges:
                output = np.fft.irfft(np.einsum("mck,nck->nmk", sound, weights)) * overhang
                total -= np.einsum("mck,nmk->nck", sound.conj(), np.fft.rfft(output))
            return np.fft.irfft(total)[..., :taps].reshape(flat.shape) + loading * flat

        return normal

    def _whitener(self, size: int, floor: float) -> Callable[[Array], Array]:
        """The preconditioner: it divides by the sound's smoothed spectra."""
        taper = scipy.signal.windows.parzen(2 * self.taps - 1)[self.taps - 1 :]
        inverse = np.linalg.inv(_spectrum(self.auto * taper, size).transpose(2, 0, 1) + floor * np.eye(len(self.auto)))

        def whiten(flat: Array) -> Array:
            spectrum = (inverse @ np.fft.rfft(flat.reshape(self.cross.shape), size).T[..., None])[..., 0].T
            return np.fft.irfft(spectrum)[:, : self.taps].ravel()

        return whiten


def _spectrum(lags: Array, size: int) -> Array:
    """The matrix that multiplies the weights' spectra, from lags[a, b, k] = Σ f[a](n) f[b](n - k)."""
    one_sided = np.fft.rfft(lags, size)
    return one_sided.conj() + one_sided.transpose(1, 0, 2) - lags[..., :1]


def filtered_references(secondary: Array, x: Array) -> Array:
    """Each reference through each path, shaped (mic, speaker and reference, sample). ``x`` has a row per sample."""
    paths = as_matrix(secondary)
    filtered = causal_filter(paths[:, :, None], x.reshape(len(x), -1).T[None, None])
    return filtered.reshape(len(paths), -1, len(x))


def figures_by_taps(x: Array, d: Array, secondary: Array, sizes: list[int], samples_a_weight: int) -> dict[int, float]:
    """The Wiener figure in dB for the first length, and for each other one that has so many samples for each weight.

    ``x`` and ``d`` have a row for each sample. What a fit takes away by chance is put back.
    """
    filtered, d, figures = filtered_references(secondary, x), d.reshape(len(d), -1), {}
    for size in (size for size in sizes if size == sizes[0] or samples_a_weight * size * filtered.shape[1] <= d.size):
        start = min(size + secondary.shape[-1], len(d) // 2)
        fit = WienerFit(len(filtered), filtered.shape[1], size)
        fit.skip(filtered[..., :start])
        fit.add(filtered[..., start:], d.T[:, start:])
        by_chance = min(fit.cross.size / d[start:].size, 0.99)
        figures[size] = float(10 * np.log10(min(fit.solve()[1] / (1 - by_chance), 1)))
    return figures


def wiener_filter(x: Array, d: Array, secondary: Array, taps: int, *, start: int = 0) -> Array:
    """The causal FIR filter w that minimises Σ (d - secondary*w*x)² from sample ``start`` on.

    With several channels, ``x`` and ``d`` have a column each, ``secondary`` is shaped (mic, speaker, tap), and the
    result (speaker, reference, tap).
    """
    x, d, secondary = (np.asarray(array, float) for array in (x, d, secondary))
    require(len(x) == len(d) > start >= 0, "x and d must be equally long, and go on past start.")
    filtered = filtered_references(secondary, x)
    fit = WienerFit(len(filtered), filtered.shape[1], taps)
    fit.skip(filtered[..., :start])
    fit.add(filtered[..., start:], d.reshape(len(d), -1).T[:, start:])
    weights = fit.solve()[0]
    return weights.reshape(secondary.shape[1], -1, taps) if secondary.ndim == 3 else weights[0]
