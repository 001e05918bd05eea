"""Variational mode decomposition, after Dragomiretskiy and Zosso, 2014."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Frame,
    Vector,
    copy_into,
    derived,
    irfft_into,
    require,
    rfft_into,
    state,
    unchecked,
)
from ..signal.parts import TINY


class Modes(NamedTuple):
    modes: Vector
    frequencies: Vector


class VMD(Block):
    """Splits a frame into ``modes`` narrow bands, laid end to end in rising order of their centre frequencies
    (Hz).

    In turn, U[k] = (F - Σ other modes - λ/2) / (1 + alpha (f - f[k])²), with f in cycles per sample, and f[k] moves to
    the centroid of |U[k]|². λ rises by tau (ΣU - F). The frame is mirrored at both ends. It stops when the modes change
    by less than ``tolerance`` of the frame's energy.
    """

    modes: int = 6
    alpha: float = 2000.0
    tau: float = 0.0
    tolerance: float = 1e-9
    iterations: int = 499
    fs: float = derived()
    grid: Array = derived()
    mirrored: Array = state()
    spectrum: Array = state()
    shaped: Array = state()
    power: Array = state()
    left: Array = state()
    dual: Array = state()
    gains: Array = state()
    centres: Array = state()
    waveforms: Array = state()
    frequencies: Array = state()

    def check(self) -> None:
        require(1 <= self.modes <= 64 and self.alpha > 0, "VMD takes 1 to 64 modes, and an alpha above 0.")

    def setup(self, context: Context) -> None:
        length = context.length("frame")
        self.fs, self.grid, self.mirrored = context.fs, np.arange(length) / (2 * length), np.zeros(2 * length)
        self.spectrum, self.shaped = np.zeros((2, length + 1), complex)
        self.power, self.left, self.dual = np.zeros((3, length))
        self.gains, self.waveforms = np.zeros((self.modes, length)), np.zeros(self.modes * length)
        self.centres, self.frequencies = np.zeros((2, self.modes))
        context.produce(len(self.waveforms), "modes")
        context.produce(self.modes, "frequencies")

    def output(self, frame: Frame[Vector]) -> Modes:
        length, half = len(frame), len(frame) // 2
        for n in range(2 * length):
            self.mirrored[n] = frame[half - 1 - n if n < half else min(n - half, 2 * length + half - 1 - n)]
        rfft_into(self.spectrum, self.mirrored)
        self.separate()
        for mode in range(self.modes):
            rank = 0
            for other in range(self.modes):
                rank += self.centres[other] < self.centres[mode] or (
                    self.centres[other] == self.centres[mode] and other < mode
                )
            for k in range(length):
                self.shaped[k] = self.gains[mode, k] * self.spectrum[k]
            irfft_into(self.mirrored, self.shaped)
            copy_into(self.waveforms[rank * length : (rank + 1) * length], self.mirrored[half : half + length])
            self.frequencies[rank] = self.fs * self.centres[mode]
        return Modes(self.waveforms, self.frequencies)

    def separate(self) -> None:
        """Every mode is the frame's spectrum times a real gain, so only the gains are iterated."""
        energy = 0.0
        for k in range(len(self.power)):
            self.power[k], self.left[k], self.dual[k] = abs(self.spectrum[k]) ** 2, 1.0, 0.0
            energy += self.power[k]
        for mode in range(self.modes):
            self.gains[mode][:] = 0.0
            self.centres[mode] = 0.5 * mode / self.modes
        for _ in range(self.iterations):
            change = 0.0
            for mode in range(self.modes):
                change += self.refine(mode)
            if change <= self.tolerance * energy:
                break
            if self.tau:
                for k in range(len(self.dual)):
                    rise = -0.5 * self.tau * (self.left[k] + self.dual[k])
                    self.dual[k], self.left[k] = self.dual[k] + rise, self.left[k] - rise

    @unchecked
    def refine(self, mode: int) -> float:
        """``left`` is 1 - Σ gains - λ/2."""
        gains, left, power, grid = self.gains[mode], self.left, self.power, self.grid
        centre, alpha, change, energy, moment = self.centres[mode], self.alpha, 0.0, 0.0, 0.0
        for k in range(len(gains)):
            free = left[k] + gains[k]
            gain = free / (1.0 + alpha * (grid[k] - centre) ** 2)
            change += power[k] * (gain - gains[k]) ** 2
            energy += power[k] * gain * gain
            moment += power[k] * gain * gain * grid[k]
            gains[k], left[k] = gain, free - gain
        if energy > TINY:
            self.centres[mode] = moment / energy
        return change
