"""Variational mode decomposition."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Frame,
    Matrix,
    NonNegative,
    Positive,
    Vector,
    Within,
    derived,
    scratch,
    unchecked,
)
from ..signal.parts import TINY

ModeCount = Annotated[int, Within(1, 64)]


class Modes(NamedTuple):
    modes: Matrix
    frequencies: Vector


class VMD(Block):
    """Splits a frame into narrow bands: a row for each, in rising order of their centre frequencies in Hz.

    In turn, U[k] = (F - Σ other modes - λ/2) / (1 + alpha (f - f[k])²), with f in cycles per sample, and f[k] moves to
    the centroid of |U[k]|². Then λ rises by tau (ΣU - F). The frame is mirrored at both ends.

    modes: The number of bands.
    alpha: How narrow each band is.
    tau: How hard the bands are made to add up to the frame. 0 suits noise.
    tolerance: It stops when the modes change by less than this share of the frame's energy.
    iterations: It stops after this many rounds in any case.

        g.y, g.centres = b.VMD(modes=3)(g.frame)

    Source: Dragomiretskiy and Zosso, "Variational Mode Decomposition".
    """

    modes: ModeCount = 6
    alpha: Positive = 2000.0
    tau: NonNegative = 0.0
    tolerance: NonNegative = 1e-9
    iterations: Annotated[int, Within(1, 10_000)] = 499
    fs: float = derived()
    grid: Array = derived()
    mirrored: Array = scratch()
    power: Array = scratch()
    left: Array = scratch()
    dual: Array = scratch()
    gains: Array = scratch()
    centres: Array = scratch()
    waveforms: Array = scratch()
    frequencies: Array = scratch()

    def setup(self, context: Context) -> None:
        length = context.length("frame")
        self.fs, self.grid, self.mirrored = context.fs, np.arange(length) / (2 * length), np.zeros(2 * length)
        self.power, self.left, self.dual = np.zeros((3, length))
        self.gains, self.waveforms = np.zeros((2, self.modes, length))
        self.centres, self.frequencies = np.zeros((2, self.modes))
        context.produce(self.waveforms.shape, "modes")
        context.produce(self.modes, "frequencies")

    def output(self, frame: Frame[Vector]) -> Modes:
        length, half = len(frame), len(frame) // 2
        self.mirrored[:half], self.mirrored[half + length :] = frame[:half][::-1], frame[half:][::-1]
        self.mirrored[half : half + length] = frame
        spectrum = np.fft.rfft(self.mirrored)[:length]
        self.power[:] = np.abs(spectrum) ** 2
        self.separate()
        for mode in range(self.modes):
            rank = self.rank_of(mode)
            self.waveforms[rank] = np.fft.irfft(self.gains[mode] * spectrum, 2 * length)[half : half + length]
            self.frequencies[rank] = self.fs * self.centres[mode]
        return Modes(self.waveforms, self.frequencies)

    def rank_of(self, mode: int) -> int:
        rank, centre = 0, self.centres[mode]
        for other in range(self.modes):
            rank += self.centres[other] < centre or (self.centres[other] == centre and other < mode)
        return rank

    def separate(self) -> None:
        """Every mode is the frame's spectrum times a real gain, so only the gains are iterated."""
        self.left[:], self.dual[:], self.gains[:], energy = 1.0, 0.0, 0.0, self.power.sum()
        for mode in range(self.modes):
            self.centres[mode] = 0.5 * mode / self.modes
        for _ in range(self.iterations):
            change = 0.0
            for mode in range(self.modes):
                change += self.refine(mode)
            if change <= self.tolerance * energy:
                break
            if self.tau:
                rise = -0.5 * self.tau * (self.left + self.dual)
                self.dual += rise
                self.left -= rise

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
