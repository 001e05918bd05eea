"""What the referee goes by: the present levels, the level of no control, and a test of the secondary path."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...runtime import Array, Part, element, squared_norm, state
from ..signal.parts import TINY, Average, inner

QUICK_SECONDS, MEMORY_SECONDS = 0.02, 0.25
# How fast the baseline moves, in factors of e each second.
DOUBTING, FALLING, RISING, GOING_STALE, CREEPING, FADING, FORGETTING = 15.0, 6.0, 2.0, 0.7, 0.5, 0.2, 0.05
LEARNING = 6.0  # how fast a drive may grow, and still count as usual
MOST_RISE, MOST_BELIEVED = 1.5, 30.0  # of the ratio and of the reference, above what was heard in silence
SUSTAINED_SECONDS, MOST_COUNTED = 1.0, 10.0  # an impact counts as no more than so many times what is vouched for
FORESIGHT, SWELL_SECONDS = 2.0, 0.4  # a noise that silence found grown may grow twice as many dB more, in this time
LULL = 0.05  # of the reference's recent peak power
TRAIL_SECONDS = 0.1
IN_STEP, RELAPSE = 4.0, 4.0  # factors of power
TEST_HZ, TEST_DEPTH, TEST_CYCLES = 25.0, 0.4, 4
LARGEST_SHORTFALL = 0.6
KEPT = 0.7  # of a failed test's weight, after one that is fainter
CHANCE, BENEFIT_OF_DOUBT = 0.4, 0.25  # the shortfall's scatter where the noise is as loud as the test; a share of that


class Levels(Part):
    """The present powers of the reference, the error, the ``drive`` that is wanted, and the model's ``anti``-noise."""

    past: Array = state()

    def __init__(self, fs: float, mics: int) -> None:
        self.unfiltered, self.reference, self.error, self.drive, self.anti, self.match, self.slope, self.slope_match = (
            Average(QUICK_SECONDS * fs) for _ in range(8)
        )
        self.past = np.zeros((3, mics))

    def push(self, unfiltered: Any, x: Any, e: Any, drive: float, anti: Any) -> None:
        slope, slope_match = 0.0, 0.0
        for m in range(self.past.shape[1]):
            change = element(anti, m) - self.past[1, m]
            slope, slope_match = slope + change * change, slope_match + change * self.past[2, m]
            self.past[1, m] = self.past[0, m]
            self.past[0, m], self.past[2, m] = element(anti, m), element(e, m)
        self.unfiltered.push(squared_norm(unfiltered))
        self.reference.push(squared_norm(x))
        self.error.push(squared_norm(e))
        self.drive.push(drive)
        self.anti.push(squared_norm(anti))
        self.match.push(inner(e, anti))
        self.slope.push(slope)
        self.slope_match.push(slope_match)

    def claimed(self) -> float:
        """The noise's power, if the model is right."""
        return max(self.error.value + 2 * self.match.value + self.anti.value, 0.0)

    def explained(self) -> float:
        """The part of the error's power that follows the anti-noise, in phase or a quarter of a cycle off."""
        in_phase = self.match.value * (self.match.value / (self.anti.value + TINY))
        return in_phase + self.slope_match.value * (self.slope_match.value / (self.slope.value + TINY))


class Course(Part):
    """Since the controller last began to play: for how long the error has kept ``in_step`` with the drive, and the
    ``best`` that the error has been against the reference."""

    anchor: float = state(0.0)
    in_step: float = state(0.0)
    trail: float = state(0.0)  # the drive of a moment ago
    error: float = state(0.0)
    source: float = state(0.0)
    best: float = state(0.0)

    def __init__(self, fs: float) -> None:
        self.tick = 1 / fs

    def start(self, drive: float) -> None:
        self.in_step, self.trail = 0.0, drive
        self.error, self.source, self.best = 0.0, 0.0, 0.0

    def has_relapsed(self, error: float, reference: float) -> bool:
        self.error += self.tick / TRAIL_SECONDS * (error - self.error)
        self.source += self.tick / TRAIL_SECONDS * (reference - self.source)
        left = self.error / (self.source + TINY)
        self.best = min(left, self.best * (1 + FADING * self.tick)) if self.best else left
        return left > RELAPSE * self.best

    def follow(self, error: float, drive: float, is_notable: bool) -> None:
        ratio = error / (drive + TINY)
        if self.anchor < IN_STEP * ratio and ratio < IN_STEP * self.anchor:
            self.in_step = self.in_step + self.tick if is_notable else max(self.in_step - self.tick, 0.0)
        else:
            self.anchor, self.in_step = ratio, 0.0
        self.trail += self.tick / TRAIL_SECONDS * (drive - self.trail)


class Baseline(Part):
    """What no control would give, as a ``ratio`` to the reference's power. Only silence sets it.

    In between, the model's word may lower the ratio at any time, and may restore it only while the error is far below
    it. Otherwise it goes stale, so that a controller that hardly helps is checked now and then, and a suspect one soon.
    ``loudest`` is the peak power of the error in silence, and ``strongest`` that of the reference. ``believed`` is the
    same at any time, and ``vouched`` is only what silence itself has heard. ``sustained`` is the reference's slow mean.
    ``hardest`` is the peak power of the drive, as far as it grew no faster than a learner's does. ``swell`` is how fast
    the peaks may rise without silence, in factors of e each second.
    """

    ratio: float = state(0.0)
    ceiling: float = state(0.0)
    before_lull: float = state(0.0)
    noise: float = state(0.0)
    source: float = state(0.0)
    busiest: float = state(0.0)
    in_silence: float = state(0.0)
    loudest: float = state(0.0)
    strongest: float = state(0.0)
    believed: float = state(0.0)
    vouched: float = state(0.0)
    sustained: float = state(0.0)
    hardest: float = state(0.0)
    swell: float = state(0.0)
    faith: float = state(1.0)  # in the ratio. It falls for as long as the controller is suspect

    def __init__(self, fs: float) -> None:
        self.tick, self.rate, self.quick = 1 / fs, 1 / (MEMORY_SECONDS * fs), min(1 / (QUICK_SECONDS * fs), 1.0)

    def hear(self, reference: float, noise: float, seconds: float) -> None:
        """In a silence that has lasted so long."""
        rate = max(self.rate, self.tick / seconds)
        self.noise += rate * (noise - self.noise)
        self.source += rate * (reference - self.source)
        self.ratio = max(self.noise / (self.source + TINY), self.before_lull if self.is_lull() else 0.0)
        self.ceiling, self.faith = MOST_RISE * self.ratio, 1.0

    def is_lull(self) -> bool:
        return self.source < LULL * self.busiest

    def hear_peaks(self, levels: Levels, noise: float, is_silent: bool, is_faint: bool, is_proven: bool) -> None:
        """Silence raises them at once, and good work slowly. The reference may hear the loudspeaker, so in between it
        is believed only as far as the noise bears it out. A test that is faint at the error microphone may be loud
        there."""
        reference, kept = levels.unfiltered.value, 1 - FORGETTING * self.tick
        swell = 1 + self.swell * self.tick
        rise = swell + CREEPING * self.tick * is_proven
        self.in_silence = self.in_silence + self.quick * (noise - self.in_silence) if is_silent or is_faint else 0.0
        self.loudest = max(self.in_silence, kept * self.loudest, min(levels.claimed(), rise * self.loudest))
        self.strongest = max(kept * self.strongest, reference if is_silent else min(reference, rise * self.strongest))
        self.vouched = max(min(swell * self.vouched, self.strongest), reference if is_silent else 0.0)
        self.sustained += self.tick / SUSTAINED_SECONDS * (min(reference, MOST_COUNTED * self.vouched) - self.sustained)
        borne_out = min(reference, levels.claimed() / (self.ratio + TINY), self.most_believed())
        self.believed = max(borne_out, self.strongest, kept * self.believed)
        drive, usual = levels.drive.value, max((1 + LEARNING * self.tick) * self.hardest, self.loudest)
        self.hardest = max(kept * self.hardest, drive if is_silent else min(drive, usual))

    def follow_swell(self, reference: float, is_silent: bool) -> None:
        """A machine that starts goes on growing after a check. An impact or a syllable falls back, which ends that."""
        if is_silent and reference > self.vouched:
            self.swell += FORESIGHT / SWELL_SECONDS * math.log(reference / (self.vouched + TINY))
        self.swell = self.swell * (1 - self.tick / SWELL_SECONDS) if RELAPSE * reference > self.vouched else 0.0

    def most_believed(self) -> float:
        return MOST_BELIEVED * self.strongest

    def follow(self, reference: float, claimed: float, is_good: bool, is_suspect: bool, share: float) -> float:
        """Returns the power that no control would give now. The error has been ``share`` of that."""
        self.noise += self.rate * (claimed - self.noise)
        self.source += self.rate * (reference - self.source)
        claim = self.noise / (self.source + TINY)
        pace = -FALLING if claim < self.ratio else RISING if is_good else -GOING_STALE * share
        self.faith = min(max(self.faith * (1 + (-DOUBTING if is_suspect else DOUBTING) * self.tick), TINY), 1.0)
        self.busiest = max(self.source, self.busiest * (1 - FADING * self.tick))
        if not self.is_lull():
            self.before_lull = self.ratio = min(self.ratio * (1 + pace * self.tick), self.ceiling)
        return min(min(self.faith * self.ratio, claim) * reference, 2 * claimed)


class PathTest(Part):
    """Measures how much of what the model promises does not arrive: 0 if it is right, 1 if mute, and 2 if flipped.

    The controller's output is played with a small gain that swings about 0. That does no harm whatever the path is,
    and no noise follows it. So the part of ``left`` that does follow it is the model's own error. Each swing ends above
    0, so that what is still on its way when the controller plays again is of use.
    """

    match: float = state(0.0)
    power: float = state(0.0)
    error: float = state(0.0)
    cycles: int = state(0)
    verdict: float = state(0.0)  # the shortfall of the last whole test
    weight: float = state(0.0)  # how clearly that was heard

    def __init__(self, precedent: float) -> None:
        self.precedent = precedent

    def start(self) -> None:
        self.match, self.power, self.error, self.cycles = 0.0, 0.0, 0.0, 0

    def gain(self, seconds: float) -> float:
        return -TEST_DEPTH * math.sin(2 * math.pi * TEST_HZ * seconds)

    def push(self, anti: Any, left: Any, seconds: float, failed_before: bool) -> bool:
        """Whether it has passed. It passes early only by more than chance, and a faint test overturns no clear one."""
        self.match += inner(left, anti)
        self.power += squared_norm(anti)
        self.error += squared_norm(left)
        if seconds * TEST_HZ < self.cycles + 1:
            return False
        self.cycles += 1
        doubt = (TEST_CYCLES / self.cycles - 1) / (TEST_CYCLES - 1)
        if self.is_over():
            doubt = BENEFIT_OF_DOUBT if failed_before else -BENEFIT_OF_DOUBT
        clarity, earlier = self.cycles / (self.unexplained() + TINY) + TINY, self.weight * failed_before
        found = self.verdict + (self.shortfall() - self.verdict) * clarity / (clarity + self.precedent * earlier)
        if self.is_over():
            self.verdict, self.weight = found, max(clarity, KEPT * earlier)
        return found + doubt * CHANCE * math.sqrt(self.unexplained()) < LARGEST_SHORTFALL

    def is_too_loud(self) -> bool:
        """By more than chance."""
        return self.shortfall() + CHANCE * math.sqrt(self.unexplained()) < -LARGEST_SHORTFALL

    def shortfall(self) -> float:
        return self.match / (self.power + TINY)

    def unexplained(self) -> float:
        return self.error / (self.power + TINY)

    def is_over(self) -> bool:
        return self.cycles >= TEST_CYCLES
