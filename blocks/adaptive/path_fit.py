"""Fitting both of a plant's paths to what its microphones heard, while the controller runs."""

from __future__ import annotations

import numpy as np

from ...runtime import Array, dot, flat, irfft_into, learned, rfft_into, scratch, state, unchecked
from ...runtime.language.state import temporary
from ..design.responses import power_of_two
from ..signal.parts import TINY
from .misfit import Misfit
from .solver import add_conjugate_product, add_power, add_product, smooth

MOST_ITERATIONS, ENOUGH = 60, 0.002  # in one frame; the next goes on from there
CELL_SECONDS, CELL_FLOOR = 0.025, 1e-4  # the floor is a share of the mean power
MEMORY_SECONDS, MOST_FORGOTTEN = 30.0, 0.9
PROGRESS, PATIENCE = 0.05, 6  # while a fit takes this share off the misfit, the next comes when the rows grow by 1/6


class PathFit(Misfit):
    """Weighted least squares for the paths, over the last ``rows`` of a frame.

    Time and frequency are cut into cells, and each counts by 1 over the power that is unexplained there, so speech at
    the error microphone hardly counts. All earlier rows are summed up in ``anchor``, the paths that they gave, and in
    their ``information``, which is the cost's curvature.
    """

    anchor: Array = learned()
    information: Array = state()
    rows: int = state(0)
    age: int = state(0)  # the samples since it started afresh, up to a frame
    heard: int = state(0)  # those with sound in them, while it has no primary path
    waited: int = state(0)  # those since the last fit
    is_due: bool = state(False)
    is_learning: bool = state(True)
    least: float = state(1.0)
    expected: float = state(1.0)
    secondary_doubt: float = state(0.0)
    cells: int = scratch(0)
    inverse: Array = temporary()
    weights: Array = temporary()
    piece: Array = temporary()
    piece_spectrum: Array = temporary()
    weighed: Array = temporary()

    def __init__(
        self, paths: Array, variances: Array, references: int, lengths: list[int], size: int, hop: int, fs: float
    ) -> None:
        """``variances`` are those of each input's taps. Cells are two ``step``s long, and overlap by half."""
        step = min(power_of_two(CELL_SECONDS * fs), hop // 2)
        super().__init__(len(paths) // len(lengths), references, lengths, size)
        self.anchor, self.information = paths.copy(), np.diag(1 / variances)[..., None] * np.ones(self.bins, complex)
        self.inverse = np.zeros_like(self.information)
        self.step, self.window = step, np.sin(np.pi * (np.arange(2 * step) + 0.5) / (2 * step))
        self.weights, self.weighed = np.zeros((self.valid // step, step + 1)), np.zeros(size)
        self.piece, self.piece_spectrum = np.zeros(2 * step), np.zeros(step + 1, complex)
        self.hop, self.forgetting = hop, min(self.valid / (MEMORY_SECONDS * fs), MOST_FORGOTTEN)

    def know(self, doubt: float) -> None:
        """Before the run: how wrong the paths may be. A doubt of 1 is for a primary path that was never measured."""
        self.expected, self.age = doubt, self.size if doubt < 1 else 0
        self.heard = self.age

    def advance(self) -> None:
        self.rows += self.hop
        self.age, self.waited = min(self.age + self.hop, self.size), min(self.waited + self.hop, self.size)

    def note(self, share: float) -> None:
        """``least`` follows the least recent misfit."""
        self.least = min((1 + 2 / PATIENCE) * self.least, share)

    def size_up(self, error: float, reference: float) -> None:
        """With no primary path to start from, the energies of the first sound say about how large one is."""
        for r in range(self.references):
            self.information[r, r] = self.taps * (reference + TINY) / (error + TINY)
        self.heard += self.hop
        self.age = self.heard

    def start_afresh(self, paths: Array, share: float, primary: float, secondary: float, rows: int) -> None:
        """From the last rows alone. A tap may have moved by this share of the mean square of its path's taps."""
        flat(self.anchor)[:] = flat(paths)
        flat(self.information)[:] = 0.0
        for channel in range(self.channels):
            power = primary if channel < self.references else secondary
            self.information[channel, channel] = 1 / (2 * share * power + TINY)
        self.least, self.rows, self.age, self.waited = share, rows, rows, rows

    def loosen(self, share: float, shares: Array) -> None:
        """After a fresh start with one share for all frequencies: a path may have moved more at some."""
        for k in range(self.bins):
            moved = min(shares[k * (len(shares) - 1) // (self.bins - 1)], 1.0)
            for channel in range(self.channels):
                self.information[channel, channel, k] *= share / max(moved, share)

    def allow_for(self, misfit: float) -> None:
        """Forgets enough to explain a misfit that is no jump."""
        self.forget(min(max(1 - 4 * self.expected / misfit, 0.0), MOST_FORGOTTEN))

    def is_ready(self, is_notable: bool) -> bool:
        """Whether to fit now. A frame whose misfit was never notable is let go."""
        self.is_due = self.is_due or is_notable
        if self.rows + self.hop <= self.valid:
            return is_notable and self.is_learning and self.waited * PATIENCE >= self.rows
        if not self.is_due:
            self.rows = 0
        return self.is_due

    def refine(self, paths: Array) -> None:
        self.is_learning, self.waited = self.improve(paths, self.least) > PROGRESS, 0
        self.expected, self.secondary_doubt = self.expected_misfit(), self.doubt_of_secondary(paths)
        if self.rows + self.hop > self.valid:  # the rows that were just fitted join the earlier ones
            self.add_rows(self.information)
            flat(self.anchor)[:] = flat(paths)
            self.forget(self.forgetting)
            self.rows, self.is_due = 0, False

    def improve(self, paths: Array, least: float) -> float:
        """Returns the share of the misfit that it took away.

        A fit flatters the rows that it was made on, so no cell is trusted to less than ``least`` of the noise.
        """
        self.find_weights(least)
        flat(self.direction)[:] = flat(self.anchor) - flat(paths)
        self.to_spectra(self.direction)
        self.multiply(self.information)
        for m in range(self.mics):
            self.correlate(m, self.residual[m])
        self.from_products(self.gradient)
        flat(self.inverse)[:] = flat(self.information)
        self.add_rows(self.inverse)
        self.invert_smoothly(self.inverse)
        cost = float(self.cells * self.step * self.mics)
        return 1 - self.descend(paths, MOST_ITERATIONS, cost, ENOUGH) / cost

    def forget(self, share: float) -> None:
        """Of the primary paths. What is known of the secondary ones stays."""
        information = self.information
        for r in range(self.references):
            for step in range(1, self.channels + 1):  # its own row last, since the others need it as it was
                i = (r + step) % self.channels
                ratio = share * information[i, r] * (1 / (information[r, r].real + TINY))
                for j in range(self.channels):
                    information[i, j] -= ratio * information[r, j]

    def expected_misfit(self) -> float:
        """What the last fit's errors should leave, against the noise."""
        total = 0.0
        for i in range(self.channels):
            for j in range(self.channels):
                total += np.vdot(self.input_spectra[j], self.input_spectra[i] * self.inverse[i, j]).real
        return self.mics * self.taps * max(total, 0.0) / self.bins / (self.noise_power * self.valid + TINY)

    def doubt_of_secondary(self, paths: Array) -> float:
        """The last fit's error in the secondary paths, from 0 to 1, over the frequencies of the noise."""
        self.to_spectra(paths)
        noise, size, error = np.zeros(self.bins), np.zeros(self.bins), np.zeros(self.bins)
        for m in range(self.mics):
            self.predict(m, 0, self.references)
            add_power(noise, self.spectrum)
            for channel in range(self.references, self.channels):
                add_power(size, self.spectra[m * self.channels + channel])
                error += self.lengths[channel] * self.inverse[channel, channel].real
        return dot(noise, error / (error + size + TINY)) / (noise.sum() + TINY)

    def multiply(self, matrices: Array) -> None:
        """``spectra`` into ``products``, for each microphone alike."""
        for row in range(len(self.spectra)):
            channel = row % self.channels
            self.products[row] = 0.0
            for other in range(self.channels):
                add_product(self.products[row], matrices[channel, other], self.spectra[row - channel + other])

    def whiten(self) -> None:
        self.multiply(self.inverse)

    def curve(self) -> None:
        self.multiply(self.information)
        for m in range(self.mics):
            self.predict(m, 0, self.channels)
            self.correlate(m, self.signal)

    def add_rows(self, information: Array) -> None:
        for channel in range(self.channels):
            irfft_into(self.signal, self.input_spectra[channel])
            self.weigh(self.signal, True)
            rfft_into(self.products[channel], self.weighed)
        for i in range(self.channels):
            for j in range(self.channels):
                add_conjugate_product(information[i, j], self.products[i], self.products[j])

    @unchecked
    def find_cell(self, signal: Array, cell: int) -> int:
        """Its spectrum, into ``piece_spectrum``. Cells count back from the end. Returns where it starts."""
        start = self.size - (cell + 2) * self.step
        self.piece[:] = self.window * signal[start : start + 2 * self.step]
        rfft_into(self.piece_spectrum, self.piece)
        return start

    def find_weights(self, least: float) -> None:
        """A misfit that never pauses sets a floor for all frequencies. Weights that differ much would take far more
        iterations, and the band that is most wrong would be left as it is."""
        self.cells, floor, quiet = self.rows // self.step - 1, np.zeros(self.step + 1), np.zeros(self.step + 1)
        for cell in range(self.cells):
            self.weights[cell] = 0.0
            for m in range(self.mics):
                self.find_cell(self.residual[m], cell)
                add_power(self.weights[cell], self.piece_spectrum)
                self.find_cell(self.noise[m], cell)
                add_power(floor, self.piece_spectrum)
            smooth(self.weights[cell], 1.0)
            quiet += 1 / (self.weights[cell] + TINY)
        floor *= least / self.cells
        smooth(floor, 1.0)
        floor += (self.cells / quiet).mean()  # a harmonic mean over time, which is what the pauses leave
        floor += CELL_FLOOR * (floor.mean() + flat(self.weights)[: self.cells * len(floor)].mean()) + TINY
        for cell in range(self.cells):
            self.weights[cell] = self.mics * self.step / (self.weights[cell] + floor)

    @unchecked
    def weigh(self, signal: Array, by_root: bool) -> None:
        """Each cell of a signal times its weights, or their square roots, into ``weighed``."""
        self.weighed[:] = 0.0
        for cell in range(self.cells):
            start, weights = self.find_cell(signal, cell), self.weights[cell]
            for k in range(len(weights)):
                self.piece_spectrum[k] *= np.sqrt(weights[k]) if by_root else weights[k]
            irfft_into(self.piece, self.piece_spectrum)
            self.weighed[start : start + 2 * self.step] += self.window * self.piece

    def correlate(self, mic: int, signal: Array) -> None:
        """Adds a weighed signal's correlation with each input to ``products``."""
        self.weigh(signal, False)
        rfft_into(self.spectrum, self.weighed)
        for channel in range(self.channels):
            add_conjugate_product(
                self.products[mic * self.channels + channel], self.input_spectra[channel], self.spectrum
            )
