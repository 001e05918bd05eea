"""The Wiener design inside the loop, for paths that arrive on wires."""

from __future__ import annotations

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Frame,
    Vector,
    add_scaled,
    derived,
    dot,
    irfft_into,
    rfft_into,
    state,
    unchecked,
)
from ..signal.design import check_taps, power_of_two
from .design import LOADING


class WienerDesigner(Block):
    """The ``taps`` of the causal Wiener filter for two paths and a noise ``spectrum``. It works only when a path changes.

    ``spectrum`` is a power spectrum on an even grid from 0 to half the sample rate.
    """

    taps: int
    spectrum: Array
    power: Array = derived()
    known: Array = state()
    spectra: Array = state()
    signals: Array = state()
    vectors: Array = state()
    w: Array = state()

    def check(self) -> None:
        check_taps(self.taps)

    def setup(self, context: Context) -> None:
        lengths = context.length("primary"), context.length("secondary")
        size = 2 * power_of_two(max(self.taps + lengths[1], lengths[0], 2048))
        self.power = np.interp(np.linspace(0, 1, size // 2 + 1), np.linspace(0, 1, len(self.spectrum)), self.spectrum)
        self.known, self.signals, self.spectra = (
            np.zeros((2, size)),
            np.zeros((2, size)),
            np.zeros((2, len(self.power)), complex),
        )
        self.vectors, self.w = np.zeros((3, self.taps)), np.zeros(self.taps)
        context.produce(self.taps)

    def output(self, primary: Frame[Vector], secondary: Frame[Vector]) -> Vector:
        changed = False
        for side, path in enumerate((primary, secondary)):
            for k in range(len(path)):
                changed |= path[k] != self.known[side, k]
                self.known[side, k] = path[k]
        if changed and dot(secondary, secondary) > 0:
            for side in range(2):
                rfft_into(self.spectra[side], self.known[side])
            for k in range(len(self.power)):
                weight = self.power[k] * self.spectra[1, k].conjugate()
                self.spectra[0, k] *= weight
                self.spectra[1, k] *= weight
            for side in range(2):
                irfft_into(self.signals[side], self.spectra[side])
            self.signals[1, 0] *= 1 + LOADING
            levinson(self.w, self.signals[1], self.signals[0], self.vectors)
        return self.w


@unchecked
def levinson(solution: Array, column: Array, target: Array, scratch: Array) -> None:
    """Solve a symmetric Toeplitz system. SciPy's solver cannot be called from compiled code."""
    size = len(solution)
    forward, backward, mirrored = scratch[0], scratch[1], scratch[2]
    for k in range(size):
        solution[k], forward[k], backward[k], mirrored[k] = 0.0, 0.0, 0.0, column[size - 1 - k]
    forward[0], backward[size - 1], error, solution[0] = 1.0, 1.0, column[0], target[0] / column[0]
    for order in range(1, size):
        lags, reverse = mirrored[size - 1 - order :], backward[size - 1 - order :]
        reflection = -dot(forward[:order], lags) / error
        for k in range(order + 1):
            forward[k], reverse[k] = forward[k] + reflection * reverse[k], reverse[k] + reflection * forward[k]
        error *= 1 - reflection * reflection
        add_scaled(solution[: order + 1], (target[order] - dot(solution[:order], lags)) / error, reverse)
