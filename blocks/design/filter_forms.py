"""Filters as smooth functions of free parameters, for an optimiser. Frequencies are in radians a sample."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import scipy

from ...runtime import Array

Slope = Callable[[Array], Array]  # from a weight for each frequency to Re Σ weight · dK/dθ, for each parameter θ
Bounds = list[tuple[float, float]] | None

LEAST_DAMPING, MOST_DAMPING = 0.08, 20.0
BELOW_BAND, HIGHEST_CORNER = 8.0, 30.0  # the lowest corner against the band's edge; the highest as tan(ω/2)
DAMPING_SCALE = 0.3  # a zero's damping is linear below this, so that it can change sign, and logarithmic above
FIRST_GAIN = 0.01
STARTS = 8
SMALL_SECTIONS, SMALL_TAPS = 2, 8
WHITENING_FLOOR = 0.2  # the limits bind at all frequencies, not only where the noise is


class Form(Protocol):
    bounds: Bounds

    def starts(self) -> list[Array]:
        """Filters so weak that every loop through them is stable."""

    def smaller(self) -> Form | None: ...

    def grown(self, smaller: Any, parameters: Array) -> Array:
        """Its own parameters for the filter that the smaller form has."""

    def at(self, frequencies: Array) -> Form:
        """The same form, with its response at other frequencies."""

    def response(self, parameters: Array) -> tuple[Array, Slope]: ...

    def coefficients(self, parameters: Array) -> Array: ...


def _warped(frequencies: Array) -> Array:
    return 1j * np.tan(np.minimum(frequencies, np.pi - 1e-9) / 2)


def _waves(taps: int, frequencies: Array) -> Array:
    return np.exp(-1j * np.outer(np.arange(taps), frequencies))


class Cascade:
    """K = gain Π (s²/z + 2 ζz s + z) / (s²/p + 2 ζp s + p), with s = j tan(ω/2).

    The parameters are asinh of the gain, and for each section the logarithms of z, p and ζp, and asinh of ζz. So every
    section is stable. ``scale`` is about the gain that is needed.
    """

    def __init__(self, sections: int, frequencies: Array, band: Array, scale: float) -> None:
        self.sections, self.band, self.scale = sections, np.log(np.tan(np.minimum(band, 3.0) / 2)), scale
        self.s, self._given = _warped(frequencies), (frequencies, band, scale)
        corner = (self.band[0] - np.log(BELOW_BAND), np.log(HIGHEST_CORNER))
        widest = np.arcsinh(MOST_DAMPING / DAMPING_SCALE)
        each = (corner, (-widest, widest), corner, (np.log(LEAST_DAMPING), np.log(MOST_DAMPING)))
        self.bounds: Bounds = [(-20, 20)]
        self.bounds += [bound for bound in each for _ in range(sections)]

    def starts(self) -> list[Array]:
        """Each has its zeros on its poles, spread over the band and above it."""
        random, found = np.random.default_rng(0), []
        for number in range(STARTS):
            places = (np.arange(self.sections) + random.random(self.sections)) / self.sections
            corners = np.minimum(self.band[0] + places * (np.ptp(self.band) + 1.5), np.log(HIGHEST_CORNER))
            damping = random.uniform(0.4, 1.2, self.sections)
            zeros = np.arcsinh(damping / DAMPING_SCALE)
            found.append(np.concatenate([[(-1) ** number], corners, zeros, corners, np.log(damping)]))
        return found

    def smaller(self) -> Cascade | None:
        return Cascade(SMALL_SECTIONS, *self._given) if self.sections > SMALL_SECTIONS else None

    def grown(self, smaller: Cascade, parameters: Array) -> Array:
        spare = Cascade(self.sections - smaller.sections, *self._given).starts()[0]
        return np.append(parameters[0], np.hstack([each[1:].reshape(4, -1) for each in (parameters, spare)]))

    def at(self, frequencies: Array) -> Cascade:
        moved = copy.copy(self)
        moved.s = _warped(frequencies)
        return moved

    def _unpacked(self, parameters: Array) -> tuple[float, Array, Array, Array, Array]:
        z, zero_damping, p, pole_damping = parameters[1:].reshape(4, -1, 1)
        gain = self.scale * FIRST_GAIN * np.sinh(parameters[0])
        return gain, np.exp(z), DAMPING_SCALE * np.sinh(zero_damping), np.exp(p), np.exp(pole_damping)

    def response(self, parameters: Array) -> tuple[Array, Slope]:
        (gain, z, zero_damping, p, pole_damping), s = self._unpacked(parameters), self.s
        top, bottom = s * s / z + 2 * zero_damping * s + z, s * s / p + 2 * pole_damping * s + p
        shape = (top / bottom).prod(axis=0)

        def slope(weights: Array) -> Array:
            logarithmic = [
                (z - s * s / z) / top,
                2 * np.hypot(DAMPING_SCALE, zero_damping) * s / top,
                (s * s / p - p) / bottom,
                -2 * pole_damping * s / bottom,
            ]
            of_gain = np.hypot(self.scale * FIRST_GAIN, gain) * shape @ weights
            return np.append(of_gain, np.concatenate(logarithmic) @ (gain * shape * weights)).real

        return gain * shape, slope

    def coefficients(self, parameters: Array) -> Array:
        """SciPy's sections, by the bilinear transform. Poles go with their nearest zeros, which suits fixed point."""
        gain, z, zero_damping, p, pole_damping = self._unpacked(parameters)
        top, bottom = (
            np.hstack([1 / w + 2 * damping + w, 2 * (w - 1 / w), 1 / w - 2 * damping + w])
            for w, damping in ((z, zero_damping), (p, pole_damping))
        )
        apart = np.abs(np.log(p) - np.log(z).T)
        sos = np.hstack([top[scipy.optimize.linear_sum_assignment(apart)[1]], bottom]) / bottom[:, :1]
        sos[0, :3] *= gain
        return sos


class Transversal:
    """K = Σ w[k] exp(-jωk). The parameters are the taps, whitened by how much each frequency ``matters``."""

    bounds: Bounds = None

    def __init__(self, taps: int, frequencies: Array, matters: Array, scale: float) -> None:
        waves, self._given = _waves(taps, frequencies), (frequencies, matters, scale)
        lags = waves.real @ (matters / matters.sum()) + WHITENING_FLOOR * (np.arange(taps) == 0)
        self.basis = FIRST_GAIN * scale * np.linalg.inv(np.linalg.cholesky(scipy.linalg.toeplitz(lags)))
        self.waves = np.ascontiguousarray(self.basis @ waves).view(float)

    def starts(self) -> list[Array]:
        return [np.eye(1, len(self.basis))[0]]

    def smaller(self) -> Transversal | None:
        return Transversal(len(self.basis) // 4, *self._given) if len(self.basis) >= 4 * SMALL_TAPS else None

    def grown(self, smaller: Transversal, parameters: Array) -> Array:
        taps = smaller.coefficients(parameters)
        return np.linalg.solve(self.basis.T, np.pad(taps, (0, len(self.basis) - len(taps))))

    def at(self, frequencies: Array) -> Transversal:
        moved = copy.copy(self)
        moved.waves = np.ascontiguousarray(self.basis @ _waves(len(self.basis), frequencies)).view(float)
        return moved

    def response(self, parameters: Array) -> tuple[Array, Slope]:
        return (parameters @ self.waves).view(complex), lambda weights: self.waves @ weights.conj().view(float)

    def coefficients(self, parameters: Array) -> Array:
        return parameters @ self.basis
