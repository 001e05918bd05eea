"""What a fixed filter K does to each of a set of plants, by frequency, and how that changes with K."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy

from ...runtime import Array
from .weighting import band_weights, third_octaves

DB = 10 / np.log(10)
LOADING = 1e-6  # without it, noise that has nothing outside a band could be predicted exactly
LOOP_PEAK_DB = 6.0  # where a feedforward filter hears its own loudspeaker


@dataclass(frozen=True)
class Responses:
    """Arrays have a row for each plant and a column for each frequency, from 0 to half the rate.

    The drive is y = reference K / (1 + K loop), and the error is e = disturbance - secondary y. In feedback control the
    reference is the disturbance and the loop is the secondary path. ``noise`` is the power that each frequency stands
    for, and ``heard`` the same as it is weighted for the listener. Only ``scored`` plants count in the mean.
    """

    frequencies: Array
    disturbance: Array
    reference: Array
    secondary: Array
    loop: Array
    noise: Array
    heard: Array
    scored: Array
    is_feedback: bool

    def of_plants(self, rows: Array) -> Responses:
        names = ("disturbance", "reference", "secondary", "loop", "scored")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def thinned(self, bins: Array) -> Responses:
        """At some of its frequencies, each of which stands for those nearest to it."""
        starts = np.append(0, (bins[1:] + bins[:-1] + 1) // 2)
        paths: dict[str, Any] = {
            name: getattr(self, name)[:, bins] for name in ("disturbance", "reference", "secondary", "loop")
        }
        powers: dict[str, Any] = {name: np.add.reduceat(getattr(self, name), starts) for name in ("noise", "heard")}
        return replace(self, frequencies=self.frequencies[bins], **paths, **powers)

    def centres(self) -> Array:
        return third_octaves(self.frequencies[1], self.frequencies[-1])

    def bands(self) -> Array:
        """Weights that sum pink noise into third-octave bands."""
        return band_weights(self.frequencies, self.centres()) / np.maximum(self.frequencies, self.frequencies[1])

    def signals(self, control: Array) -> dict[str, tuple[Array, Array | float]]:
        """Each signal for the filter's response ``control``, with its derivative by that response."""
        sensitivity = 1 / (1 + control * self.loop) if self.loop.any() else np.ones((1, 1))
        drive, more_drive = self.reference * (control * sensitivity), self.reference * sensitivity**2
        return {
            "gain": (control[None], 1.0),
            "sensitivity": (sensitivity, -self.loop * sensitivity**2),
            "drive": (drive, more_drive),
            "error": (self.disturbance - self.secondary * drive, -self.secondary * more_drive),
        }

    def wiener_db(self, taps: int) -> Array:
        """What the best causal filter from the reference leaves on each plant. The frequencies must be even."""
        found = []
        for d, filtered in zip(self.disturbance, self.secondary * self.reference, strict=True):
            auto, cross = (np.fft.irfft(self.heard * filtered.conj() * other)[:taps] for other in (filtered, d))
            weights = scipy.linalg.solve_toeplitz(auto + LOADING * auto[0] * (np.arange(taps) == 0), cross)
            left = d - filtered * np.fft.rfft(weights, 2 * (len(d) - 1))
            found.append(abs(left) ** 2 @ self.heard / (abs(d) ** 2 @ self.heard))
        return DB * np.log(found)

    def is_stable(self, control: Array) -> Array:
        """Nyquist's criterion for each plant: 1 + K loop must not go round 0."""
        difference = 1 + control * self.loop
        turns = np.angle(difference[:, 1:] * difference[:, :-1].conj()).sum(axis=1)
        return (difference[:, 0].real > 0) & (np.abs(turns) < np.pi / 2)


class Figure(NamedTuple):
    """A signal's power in dB against ``before``: at each frequency, or summed by each row of ``weights``."""

    signal: str
    weights: Array | None = None
    before: Array | float = 1.0

    @classmethod
    def against(cls, signal: str, weights: Array, other: Array) -> Figure:
        weights = np.atleast_2d(weights)
        before = abs(other) ** 2 @ weights.T
        return cls(signal, weights, before + 1e-12 * before.max())

    def power(self, value: Array) -> Array:
        power = value.real**2 + value.imag**2
        return (power if self.weights is None else power @ self.weights.T) + 1e-12 * self.before

    def level(self, power: Array) -> Array:
        return DB * np.log(power / self.before)

    def pulled_back(self, pull: Array, power: Array) -> Array:
        """From a cost's slope by each level to its slope by the signal's power at each frequency."""
        slope = DB * pull / power
        return slope if self.weights is None else slope @ self.weights


def figures(responses: Responses) -> dict[str, Figure]:
    peak = Figure("sensitivity")
    return {
        "reduction": Figure.against("error", responses.heard, responses.disturbance),
        "boost": peak if responses.is_feedback else Figure.against("error", responses.bands(), responses.disturbance),
        "gain": Figure("gain"),
        "effort": Figure.against("drive", responses.noise, responses.reference),
        "loop peak": peak,
    }


def levels(responses: Responses, control: Array) -> dict[str, Array]:
    signals = responses.signals(control)
    return {name: figure.level(figure.power(signals[figure.signal][0])) for name, figure in figures(responses).items()}
