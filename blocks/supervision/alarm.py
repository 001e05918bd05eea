"""Telling from the microphones alone that a controller may be doing harm."""

from __future__ import annotations

from typing import Any

from ...runtime import Part, squared_norm, state
from ..signal.parts import TINY, Peak
from .evidence import Baseline, Course, Levels

# Powers, against that of no control: of the error, and then of the anti-noise.
DOUBTFUL, GOOD, TOLERATED, TOLERATED_PEAK = 0.15, 0.25, 1.1, 1.3
STRAIN, RUNAWAY = 2.0, 8.0  # where it does no good, and even where it does
HOWL = 3.0  # of the reference or the drive, against the most that is believed of it
NEEDLESS = 10.0  # of the drive, against the noise that it is meant for
HARMLESS = 0.01  # an error so far below the noise that silence heard is worth no check
MODEL_ERROR = 0.01  # of the drive: where the loudspeaker is deaf, so much of the anti-noise may not be real
LEAST_REAL = 0.15  # but this share counts, or a learner could wind up there without end while the loudspeaker is mute
BUDGET_SECONDS = 0.012  # how much harm raises the alarm, as a time at twice the power of no control
CREDIT, CREDIT_SECONDS = 3.0, 3.0  # so many budgets, for so long after good work
PEAK_SECONDS, SHARE_SECONDS, CREST = 0.06, 0.1, 3.0  # harm counts against the recent peak, up to CREST times the mean
# An error is foreign if the controller explains less than this share of it, or is so many times weaker.
OURS, OURS_IN_COMPANY, OUT_OF_REACH = 0.2, 0.5, 20.0
UNEXPLAINED_REACH, FOREIGN_WEIGHT = 4.0, 0.15
SYLLABLE_SECONDS, SHOUT_SECONDS = 0.2, 0.4  # a voice seldom keeps its level for so long, and a loud one hardly ever


class Alarm(Part):
    """Adds up by how much the error passes the baseline, where the model does not see it. Quiet takes that away."""

    risk: float = state(0.0)
    expected: float = state(0.0)  # the power of no control
    share: float = state(1.0)  # the recent error, against that
    credit: float = state(0.0)  # for how long its last good work still counts
    has_company: bool = state(False)  # whether sound that the reference does not explain has been heard
    unbroken: float = state(0.0)  # a power that drowned the last test, until the error first falls far below it
    earlier_ratio: float = state(0.0)  # what the silence before that one heard, against the reference

    def __init__(self, fs: float, mics: int) -> None:
        self.levels, self.baseline, self.course = Levels(fs, mics), Baseline(fs), Course(fs)
        self.peak, self.tick = Peak(PEAK_SECONDS * fs), 1 / fs

    def reset(self, earlier_ratio: float, unbroken: float) -> None:
        self.risk, self.share, self.credit, self.peak.value = 0.0, 1.0, 0.0, 0.0
        self.baseline.sustained, self.unbroken, self.earlier_ratio = 0.0, unbroken, earlier_ratio
        self.course.start(self.levels.drive.value)

    def watch(self, e: Any) -> bool:
        """Whether it goes off."""
        levels, baseline = self.levels, self.baseline
        reference, error = levels.reference.value, levels.error.value
        anti = max(levels.anti.value - MODEL_ERROR * levels.drive.value, LEAST_REAL * levels.anti.value)
        is_good = self.share < GOOD and error < GOOD * self.expected
        # After a relapse the baseline may be too high, if the noise has grown fainter and a wrong model hides that.
        is_suspect = self.course.has_relapsed(error, reference) and error > DOUBTFUL * self.expected
        is_suspect = is_suspect and levels.explained() > OURS_IN_COMPANY * error
        self.expected = baseline.follow(reference, levels.claimed(), is_good, is_suspect, self.share)
        self.share += self.tick / SHARE_SECONDS * (min(error / (self.expected + TINY), 1.0) - self.share)
        is_cancelling = error < GOOD * GOOD * min(self.expected, anti)  # if only between two syllables
        self.credit = CREDIT_SECONDS if is_good or is_cancelling else max(self.credit - self.tick, 0.0)
        if error < GOOD * self.unbroken:
            self.forget_unbroken()
        self.course.follow(error, levels.drive.value, error > GOOD * self.expected and not self.is_drowned())

        unseen, strain = min(levels.claimed(), error), min(anti / STRAIN, error / GOOD)
        above_mean = (max(unseen, strain) - TOLERATED * self.expected) / (self.scale() + TINY)
        harm = max(above_mean, squared_norm(e) / (baseline.loudest + TINY) - TOLERATED_PEAK)
        if error > min(GOOD * self.expected, baseline.loudest):
            blame = self.blame()
            harm = blame * harm if blame else -FOREIGN_WEIGHT
        excess = anti / (RUNAWAY * max(baseline.loudest, baseline.ceiling * reference) + TINY) - 1
        self.risk = max(self.risk + self.tick * (max(harm, excess) if excess > 0 else harm), 0.0)
        return self.risk > BUDGET_SECONDS * (CREDIT if self.credit else 1.0)

    def scale(self) -> float:
        """What harm counts against. Harm that lasts through a lull would also meet the next impact."""
        recent = min(self.peak.push(self.expected), CREST * self.baseline.noise)
        is_lasting = self.is_in_step() and self.levels.error.value < STRAIN * self.levels.drive.value
        return self.expected if is_lasting else recent

    def is_drowned(self) -> bool:
        """By a sound that went on in silence, and has been steady since. It keeps in step with any steady drive."""
        error = self.levels.error.value
        return self.has_company and STRAIN * self.levels.anti.value < error < STRAIN * self.unbroken

    def forget_unbroken(self) -> None:
        """If it was not the controller that ended that sound, then the baseline is too high now."""
        if self.has_company and self.unbroken > UNEXPLAINED_REACH * self.levels.anti.value:
            self.baseline.ratio = min(self.baseline.ratio, self.earlier_ratio)
        self.unbroken = 0.0

    def is_in_step(self) -> bool:
        return self.course.in_step > SYLLABLE_SECONDS

    def blame(self) -> float:
        """How much an error above the baseline counts. It may be a voice, or a door."""
        levels, error = self.levels, self.levels.error.value
        if error > OUT_OF_REACH * max(levels.anti.value, levels.drive.value):  # unless the loudspeaker was turned up
            return 1.0 if self.course.in_step > SHOUT_SECONDS and error > STRAIN * self.baseline.loudest else 0.0
        is_raised = levels.anti.value > STRAIN * self.baseline.loudest or levels.drive.value > HOWL * self.course.trail
        if is_raised or self.is_in_step():  # no voice raises the drive, or keeps in step with it
            return 1.0
        if levels.explained() > (OURS_IN_COMPANY if self.has_company else OURS) * error:
            return 1.0
        if self.has_company or (self.credit and error > UNEXPLAINED_REACH * levels.anti.value):
            return 0.0
        return FOREIGN_WEIGHT if self.credit else 1.0

    def is_howling(self, trust: float) -> bool:
        """A loop through the reference can grow at a frequency that the error microphone hardly hears.

        The reference also leaps when a noise starts, but then the drive is no more than that noise needs. So a drive
        that leaps far beyond that is a howl, even before the reference shows it. How large a leap is believed falls
        with the ``trust``, from 1 to 0, in a controller that has been at fault. A slow howl can pass for a noise that
        is cancelled, so a lasting rise is checked in silence once the error can be heard.
        """
        levels, baseline = self.levels, self.baseline
        reference, drive = levels.unfiltered.value, levels.drive.value
        if drive <= baseline.loudest:
            return False
        needed = baseline.ratio * levels.reference.value
        if drive > NEEDLESS * max(needed, baseline.loudest) and drive > HOWL * baseline.hardest:
            return True
        most = max(trust * baseline.most_believed(), baseline.strongest)
        if drive > STRAIN * needed:
            most = min(baseline.believed, most)
        is_heard = levels.error.value > HARMLESS * baseline.ratio * baseline.vouched
        return reference > HOWL * most or (is_heard and baseline.sustained > HOWL * baseline.vouched)
