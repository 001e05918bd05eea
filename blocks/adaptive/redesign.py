"""The Wiener design inside the loop, for paths and a spectrum that arrive on wires."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Frame,
    Real,
    Reals,
    Value,
    Within,
    derived,
    dot,
    element,
    flat,
    learned,
    require,
    state,
)
from ...runtime.language.state import temporary
from ..design.responses import power_of_two
from ..design.spectral import FEWEST_BINS, LONGEST_DESIGN
from ..signal.parts import TINY
from .solver import SpectralSolver, add_conjugate_product, add_product, invert

PRIOR_SHARE = 0.1
PRIOR_ENOUGH = 0.01  # removing more than 20 dB of a noise that is not there earns nothing
DEAF = 3e-4  # of the secondary path's mean power: well below it, the filter spends nothing
DRIVE_PRICE = 0.02  # the less a filter can remove, the weaker a band it gives up on
SETTLED = 0.7  # while that threshold falls faster, it designs again at once
PRECISION = 1e-6  # the heard spectrum outweighs the expected one by no more than its inverse
REVIEW_SECONDS = 0.5
MOST_ITERATIONS, ENOUGH = 40, 1e-3


class WienerProblem(SpectralSolver):
    """The filter W, with a row for each loudspeaker and reference, that leaves the least of P x - S W x.

    It also pays for drive where the loudspeakers are deaf, as ``Designer`` does.
    """

    primary: Array = temporary()
    secondary: Array = temporary()
    effort: Array = temporary()
    left: Array = temporary()
    noise: Array = temporary()
    weighed: Array = temporary()
    inverse_effort: Array = temporary()
    inverse_noise: Array = temporary()
    term: Array = temporary()

    def __init__(self, mics: int, speakers: int, references: int, taps: int, size: int) -> None:
        super().__init__(1, [taps] * (speakers * references), size)
        self.mics, self.speakers, self.references = mics, speakers, references
        self.primary, self.left, self.weighed = np.zeros((3, mics, references, self.bins), complex)
        self.secondary = np.zeros((mics, speakers, self.bins), complex)
        self.effort, self.inverse_effort = np.zeros((2, speakers, speakers, self.bins), complex)
        self.noise, self.inverse_noise = np.zeros((2, references, references, self.bins), complex)
        self.term = np.zeros(self.bins, complex)

    def load(self, spectra: Array, paths: Array) -> None:
        inputs, taps = spectra.shape[1], len(paths) // (self.mics * spectra.shape[1])
        for row in range(self.mics * inputs):
            self.transform(spectra[row // inputs, row % inputs], paths[row * taps : (row + 1) * taps])

    def find_left(self, w: Array) -> None:
        """P - S W."""
        self.to_spectra(w)
        for m in range(self.mics):
            for r in range(self.references):
                self.left[m, r] = 0.0
                for a in range(self.speakers):
                    add_product(self.left[m, r], self.secondary[m, a], self.spectra[a * self.references + r])
                self.left[m, r] = self.primary[m, r] - self.left[m, r]

    def power(self, paths: Array) -> float:
        """Of ``noise`` through some paths. Leaves their product in ``weighed``."""
        total = 0.0
        for m in range(self.mics):
            for r in range(self.references):
                self.weighed[m, r] = 0.0
                for q in range(self.references):
                    add_product(self.weighed[m, r], paths[m, q], self.noise[q, r])
                total += np.vdot(paths[m, r], self.weighed[m, r]).real
        return total / self.bins

    def improve(self, w: Array, deaf: float) -> None:
        """``find_left`` must have been called on these weights."""
        cost, references = self.power(self.left), self.references
        self.find_effort(deaf)
        self.curve()
        for row in range(self.channels):
            self.products[row] *= -1.0
            for m in range(self.mics):
                a = row // references
                add_conjugate_product(self.products[row], self.secondary[m, a], self.weighed[m, row % references])
        self.from_products(self.gradient)
        self.add_heard(self.effort)
        self.find_inverses()
        self.descend(w, MOST_ITERATIONS, cost, ENOUGH)

    def curve(self) -> None:
        self.multiply(self.effort, self.noise)

    def whiten(self) -> None:
        self.multiply(self.inverse_effort, self.inverse_noise)

    def multiply(self, of_speakers: Array, of_references: Array) -> None:
        """``spectra``, as a matrix between these two, into ``products``."""
        flat(self.products)[:] = 0.0
        for row in range(self.channels):
            a, r = row // self.references, row % self.references
            self.term[:] = 0.0
            for q in range(self.references):
                add_product(self.term, self.spectra[a * self.references + q], of_references[q, r])
            for b in range(self.speakers):
                add_product(self.products[b * self.references + r], of_speakers[b, a], self.term)

    def find_inverses(self) -> None:
        """The noise's level goes with the loudspeakers' matrix, since it is their product that should be smooth."""
        for k in range(self.bins):
            level = TINY
            for r in range(self.references):
                level += self.noise[r, r, k].real / self.references
            for place in range(k, self.effort.size, self.bins):
                flat(self.inverse_effort)[place] = flat(self.effort)[place] * level
            for place in range(k, self.noise.size, self.bins):
                flat(self.inverse_noise)[place] = flat(self.noise)[place] * (1 / level)
        self.invert_smoothly(self.inverse_effort)
        self.invert_smoothly(self.inverse_noise)

    def add_heard(self, matrices: Array) -> None:
        """SᴴS."""
        for a in range(self.speakers):
            for b in range(self.speakers):
                for m in range(self.mics):
                    add_conjugate_product(matrices[a, b], self.secondary[m, a], self.secondary[m, b])

    def find_effort(self, deaf: float) -> None:
        """floor² (SᴴS + floor)⁻¹, which is nothing where S is well above the floor."""
        effort, secondary = flat(self.effort), flat(self.secondary)
        floor = deaf * np.vdot(secondary, secondary).real / (self.speakers * self.bins) + TINY
        effort[:] = 0.0
        self.add_heard(self.effort)
        effort *= 1 / floor
        for a in range(self.speakers):
            self.effort[a, a] += 1.0
        invert(self.effort)
        effort *= floor


class WienerDesigner(Block):
    """The causal filter that leaves the least noise, for two paths and a spectrum that arrive each frame.

    W makes Σ spectrum (|P - S W|² + effort |W|²) least, summed over frequencies.

    It designs for the ``heard`` spectrum, and keeps a tenth of its effort for the ``expected`` one in case the noise
    changes. Both are on an even grid from 0 to half the sample rate. It spends nothing where the loudspeaker is deaf.
    A change of path takes effect at once, and the spectrum is looked at twice a second, or less often for several
    references, whose spectra take longer to know.

    With several channels, the paths are matrices, ``heard`` comes from a CrossSpectrum, and the result is shaped
    (speaker, reference, tap).

    taps: The length of the filter, in samples.
    expected: The power spectrum to start from.

        g.y = b.WienerDesigner(16, np.ones(8))(g.frame, g.frame, abs(g.frame))
    """

    taps: Annotated[int, Within(1, LONGEST_DESIGN)]
    expected: Reals
    problem: WienerProblem = derived()
    prior: Array = derived()
    places: Array = derived()
    interval: int = derived()
    w: Array = learned()
    known: Array = state()
    wait: int = state(0)
    deaf: float = state(1.0)

    def check(self) -> None:
        require(self.expected.min() >= 0 and self.expected.any(), "the expected spectrum is a power, above 0.")

    def setup(self, context: Context) -> None:
        primary, secondary, heard = map(context.shape, ("primary", "secondary", "heard"))
        fits = len(primary) == len(secondary) in (1, 3) and primary[:-2] == secondary[:-2]
        context.require(
            fits, "the paths are both vectors, or are shaped (mic, reference, tap) and (mic, speaker, tap)."
        )
        (mics, references, reach), (_, speakers, length) = (1, 1, *primary)[-3:], (1, 1, *secondary)[-3:]
        context.require(
            heard and (1, 1, *heard)[-3:-1] == (references, references), "'heard' needs a row for each reference."
        )
        size = power_of_two(1.5 * max(self.taps + length, reach, FEWEST_BINS // 2))
        context.afford(4 * size, max(speakers, references, mics), max(speakers, references))
        self.problem, grid = (
            WienerProblem(mics, speakers, references, self.taps, size),
            np.linspace(0, 1, size // 2 + 1),
        )
        self.prior = np.interp(grid, np.linspace(0, 1, len(self.expected)), self.expected / self.expected.mean())
        self.places = grid * (heard[-1] - 1)
        self.interval = max(
            round(REVIEW_SECONDS * references**0.5 * context.fs / (context.wire_type("primary").hop or 1)), 1
        )
        self.w = np.zeros((speakers * references, self.taps))
        self.known = np.zeros(context.length("primary") + context.length("secondary"))
        context.produce((speakers, references, self.taps)[-len(primary) :])

    def output(self, primary: Frame[Real[Value]], secondary: Frame[Real[Value]], heard: Frame[Value]) -> Value:
        problem, split = self.problem, primary.size
        changed = renewed(self.known[:split], primary) | renewed(self.known[split:], secondary)
        self.wait -= 1
        if changed or self.wait <= 0:
            problem.load(problem.primary, self.known[:split])
            problem.load(problem.secondary, self.known[split:])
            problem.find_left(self.w)
            self.blend(heard)
            whole = problem.power(problem.primary) + TINY
            deaf = DEAF + DRIVE_PRICE * min(problem.power(problem.left) / whole, 1.0)
            problem.improve(self.w, deaf)
            self.wait, self.deaf = self.interval if deaf > SETTLED * self.deaf else 0, deaf
        return flat(self.w)

    def blend(self, heard: Any) -> None:
        """Each spectrum counts by 1 over what the present filter leaves of it, as it would in a sum of dB."""
        problem, bins, prior_left = self.problem, heard.shape[-1], 0.0
        for row in range(problem.references**2):
            noise = problem.noise[row // problem.references, row % problem.references]
            for k in range(len(noise)):
                below = int(self.places[k])
                low, high = element(heard, row * bins + below), element(heard, row * bins + min(below + 1, bins - 1))
                noise[k] = low + (self.places[k] - below) * (high - low)
        for m in range(problem.mics):
            for r in range(problem.references):
                left = np.abs(problem.left[m, r]) ** 2 + PRIOR_ENOUGH * np.abs(problem.primary[m, r]) ** 2
                prior_left += dot(self.prior, left) / problem.bins
        noise = flat(problem.noise)
        noise *= prior_left / PRIOR_SHARE / (problem.power(problem.left) + PRECISION * prior_left + TINY)
        for r in range(problem.references):
            problem.noise[r, r] += self.prior


def renewed(known: Array, present: Any) -> bool:
    changed = False
    for k in range(len(known)):
        changed |= known[k] != element(present, k)
        known[k] = element(present, k)
    return changed
