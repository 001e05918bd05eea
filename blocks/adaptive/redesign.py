"""The Wiener design inside the loop, for paths and a spectrum that arrive on wires."""

from __future__ import annotations

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Frame,
    Reals,
    Vector,
    add_scaled,
    copy_into,
    derived,
    dot,
    irfft_into,
    rfft_into,
    state,
    unchecked,
)
from ..design.responses import check_taps, power_of_two
from ..design.spectral import LOADING
from ..signal.parts import TINY

WORTHWHILE = 0.8  # of the error: a smaller gain does not pay for the click of switching
PRIOR_SHARE = 0.1
PRIOR_ENOUGH = 0.01  # removing more than 20 dB of a noise that is not there earns nothing
TAPS_SQUARED_PER_SECOND = 6e7  # holds the designs to a few per cent of real time


class WienerDesigner(Block):
    """The ``taps`` of the causal Wiener filter for two paths and a noise spectrum.

    It designs for the ``heard`` spectrum, and keeps a tenth of its effort for the ``expected`` one in case the noise
    changes. Both are power spectra on an even grid from 0 to half the sample rate. A change of path takes effect at
    once. A change of spectrum is looked into now and then, and followed if it is worth 1 dB.

    taps: The length of the filter.
    expected: The spectrum to start from.

        g.y = b.WienerDesigner(16, np.ones(8))(g.frame, g.frame, abs(g.frame))
    """

    taps: int
    expected: Reals
    prior: Array = derived()
    interval: int = derived()
    known: Array = state()
    paths: Array = state()
    work: Array = state()
    signals: Array = state()
    vectors: Array = state()
    power: Array = state()
    left: Array = state()
    w: Array = state()
    wait: int = state(0)

    def check(self) -> None:
        check_taps(self.taps)

    def setup(self, context: Context) -> None:
        lengths = context.length("primary"), context.length("secondary")
        size = 2 * power_of_two(max(self.taps + lengths[1], lengths[0], 2048))
        self.prior = np.interp(np.linspace(0, 1, size // 2 + 1), np.linspace(0, 1, len(self.expected)), self.expected)
        seconds = max(self.taps**2 / TAPS_SQUARED_PER_SECOND, 0.5)
        self.interval = max(round(seconds * context.fs / (context.wire_type("primary").hop or 1)), 1)
        self.known, self.signals = np.zeros((2, 2, size))
        self.paths, self.work = np.zeros((2, 2, len(self.prior)), complex)
        self.power, self.left = np.zeros(len(self.prior)), np.zeros((2, len(self.prior)))
        self.vectors, self.w = np.zeros((4, self.taps)), np.zeros(self.taps)
        context.produce(self.taps)

    def output(self, primary: Frame[Vector], secondary: Frame[Vector], heard: Frame[Vector]) -> Vector:
        changed = False
        for side, path in enumerate((primary, secondary)):
            for k in range(len(path)):
                changed |= path[k] != self.known[side, k]
                self.known[side, k] = path[k]
        self.wait -= 1
        if dot(secondary, secondary) > 0 and (changed or (self.wait <= 0 and dot(heard, heard) > 0)):
            self.wait = self.interval
            self.blend(heard)
            self.design()
            if changed or dot(self.power, self.left[1]) < WORTHWHILE * dot(self.power, self.left[0]):
                copy_into(self.w, self.vectors[3])
                copy_into(self.left[0], self.left[1])
        return self.w

    def blend(self, heard: Array) -> None:
        """Each spectrum counts by 1 over what the present filter leaves of it, as it would in a sum of dB."""
        for k in range(len(self.power)):
            place = k * (len(heard) - 1) / (len(self.power) - 1)
            below = min(int(place), len(heard) - 2)
            self.power[k] = heard[below] + (place - below) * (heard[below + 1] - heard[below])
        prior_left = 0.0
        for k in range(len(self.power)):
            prior_left += self.prior[k] * (self.left[0, k] + PRIOR_ENOUGH * abs(self.paths[0, k]) ** 2)
        share = prior_left / PRIOR_SHARE / (dot(self.power, self.left[0]) + TINY)
        for k in range(len(self.power)):
            self.power[k] = self.prior[k] + share * self.power[k]

    def design(self) -> None:
        """Leaves a candidate in ``vectors[3]``, and |P - S W|² for it in ``left[1]``."""
        for side in range(2):
            rfft_into(self.paths[side], self.known[side])
        for side in range(2):
            for k in range(len(self.power)):
                self.work[side, k] = self.power[k] * self.paths[1, k].conjugate() * self.paths[side, k]
            irfft_into(self.signals[side], self.work[side])
        self.signals[1, 0] *= 1 + LOADING
        levinson(self.vectors[3], self.signals[1], self.signals[0], self.vectors)
        self.signals[0][:] = 0.0
        copy_into(self.signals[0, : self.taps], self.vectors[3])
        rfft_into(self.work[0], self.signals[0])
        for k in range(len(self.power)):
            self.left[1, k] = abs(self.paths[0, k] - self.paths[1, k] * self.work[0, k]) ** 2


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
