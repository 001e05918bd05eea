"""The last line of defence: when in doubt, go silent and listen."""

from __future__ import annotations

from typing import Any, ClassVar, NamedTuple

from ...runtime import Block, Context, Label, NonNegative, Positive, Real, Sample, Value, derived, squared_norm, state
from ..signal.parts import TINY, inner
from .alarm import GOOD, HOWL, NEEDLESS, OURS_IN_COMPANY, OUT_OF_REACH, STRAIN, TOLERATED, Alarm
from .evidence import MOST_RISE, TEST_DEPTH, PathTest

STARTING, PLAYING, LISTENING, WAITING, TESTING = range(5)
NO_REASON, LOUDER, STRAINING, HOWLING, FAILED_TEST = range(5)
REASONS = (
    "",
    "the error rose above the level of no control",
    "the drive outgrew the noise",
    "the reference grew with the drive, as in a howl",
    "the loudspeaker did not answer as its model does",
)
FIRST_SECONDS = 0.03
# A reference that is still loud in silence is taken for the noise: soon if it keeps this share of its peak, else later.
HOLDS, HOLDS_SECONDS, FADES_SECONDS = 0.6, 0.07, 0.3
SHORTEST_WAIT, RETRY_WAIT, LONGEST_WAIT = 0.01, 0.1, 2.0
BACK_OFF, FORGIVING_SECONDS = 3.0, 1.5
RAMP = 0.5  # after a howl or a bang, the gain returns over this share of the wait
AUDIBLE = 1e-3  # of the error's power
COUNTED_FAILURES = 1024


class Ruling(NamedTuple):
    allowed: Sample
    probing: Sample
    mode: Label
    reason: Label
    failures: Label


class Referee(Block):
    """Allows a controller to play only while the error stays below what was heard in silence.

    Its ``mode`` is 0 while it first hears the noise, and 1 while the controller plays. After an alarm it is 2 until the
    sound has died away, 3 while it waits, and 4 while it tests the secondary path at a gain that can do no harm. If the
    silence was quieter than the controller, or the test fails, the next wait is longer. ``reason`` is above 0 while it
    has stepped in. ``failures`` counts the tests that showed a wrong model: those that failed, and those that found the
    loudspeaker too loud after harm. ``probing`` is 1 while a probe may be played.

    x and e have no offsets, and ``unfiltered`` is x with its rumble left in. ``anti`` is what was sent, through the
    model. ``left`` is the error that all of y would leave, by the model.

    ringing: How long the secondary path rings, in seconds.
    model_energy: The sum of squares of the secondary path's model.
    patience: Stretches all its times, for an ``anti`` that is only right while it changes slowly.
    precedent: How much a failed test counts in the next. It is 0 for a model that follows the path.

        g.y, g.probing, g.mode, g.reason, g.failures = b.Referee()(g.x, g.x, g.e, g.x, anti=g.x, left=g.e)
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("unfiltered", "x", "e", "y", "anti", "left")
    ringing: NonNegative = 0.0
    model_energy: NonNegative = 1.0
    patience: Positive = 1.0
    precedent: NonNegative = 0.3
    alarm: Alarm = derived()
    test: PathTest = derived()
    tick: float = derived()
    mode: int = state(STARTING)
    allowed: float = state(0.0)
    reason: int = state(NO_REASON)
    failures: int = state(0)
    seconds: float = state(0.0)  # in this mode
    # While it last listened, the peaks of the reference and of the drive that was wanted.
    peak: float = state(0.0)
    peak_drive: float = state(0.0)
    silence: float = state(0.0)  # for how long nothing has been heard from the loudspeaker
    wait: float = state(SHORTEST_WAIT)
    # At the last alarm: the error against the reference, the most that was expected of that, a howl's power, and that
    # which both the error and the anti-noise reached.
    alarming: float = state(0.0)
    usual: float = state(0.0)
    howl: float = state(0.0)
    bang: float = state(0.0)
    was_unexplained: bool = state(False)
    ramp: float = state(0.0)  # the seconds in which the gain returns

    def setup(self, context: Context) -> None:
        fs = self.patience * context.fs
        self.alarm, self.test, self.tick = Alarm(fs, context.length("e")), PathTest(self.precedent), 1 / fs
        for port in ("anti", "left"):
            context.expect(port, context.shape("e"))

    def output(self) -> Ruling:
        allowed = self.test.gain(self.seconds) if self.mode == TESTING else self.allowed
        probing = 1.0 if self.mode == PLAYING or self.mode == WAITING else 0.0
        return Ruling(allowed, probing, self.mode, self.reason, self.failures)

    def update(
        self,
        unfiltered: Real[Value],
        x: Real[Value],
        e: Real[Value],
        y: Real[Value],
        anti: Real[Value],
        left: Real[Value],
    ) -> None:
        self.alarm.levels.push(unfiltered, x, e, self.model_energy * squared_norm(y), anti)
        self.seconds += self.tick
        self.learn_from_silence(x, e, anti)
        self.move_on(e, anti, left)

    def is_howling(self) -> bool:
        return self.alarm.is_howling(SHORTEST_WAIT / self.wait)

    def may_still_ring(self) -> bool:
        """If a howl's tail were taken for the noise, each howl could grow louder than the last."""
        levels, baseline = self.alarm.levels, self.alarm.baseline
        return levels.unfiltered.value > TOLERATED * baseline.strongest or levels.drive.value > HOWL * baseline.hardest

    def has_outlasted_a_howl(self) -> bool:
        levels = self.alarm.levels
        holds = levels.unfiltered.value > HOLDS * self.peak and levels.drive.value > HOLDS**2 * self.peak_drive
        return self.seconds > FADES_SECONDS or (holds and self.seconds > self.ringing + HOLDS_SECONDS)

    def is_probed(self) -> bool:
        levels = self.alarm.levels
        return self.mode == WAITING and self.seconds > RETRY_WAIT and levels.anti.value > AUDIBLE * levels.error.value

    def learn_from_silence(self, x: Any, e: Any, anti: Any) -> None:
        """A run that was resumed from an earlier release plays while it starts, so there the noise is rebuilt."""
        levels, baseline = self.alarm.levels, self.alarm.baseline
        is_silent = self.mode == STARTING or (self.mode == WAITING and not self.is_probed())
        is_faint = self.mode == TESTING and levels.anti.value < GOOD * levels.error.value
        noise = squared_norm(e) + (2 * inner(e, anti) + squared_norm(anti) if self.mode == STARTING else 0.0)
        baseline.follow_swell(levels.unfiltered.value, is_silent and self.mode != STARTING)
        baseline.hear_peaks(levels, noise, is_silent, is_faint, self.mode == PLAYING and self.alarm.credit > 0)
        self.silence = self.silence + self.tick if is_silent or self.mode == TESTING else 0.0
        if self.silence:
            baseline.hear(squared_norm(x), noise, self.silence)

    def move_on(self, e: Any, anti: Any, left: Any) -> None:
        """From one mode to the next."""
        levels, baseline = self.alarm.levels, self.alarm.baseline
        error, sent = levels.error.value, levels.anti.value
        if self.mode == STARTING:
            if min(error, levels.reference.value) < TINY:
                self.seconds, self.silence = 0.0, 0.0
            elif self.seconds > self.ringing + FIRST_SECONDS + self.tick / 2:
                self.enter(PLAYING)
        elif self.mode == PLAYING:
            returned = self.seconds / (self.ramp + TINY)
            self.allowed = min(TEST_DEPTH + (1 - TEST_DEPTH) * returned, 1.0)
            if self.alarm.watch(e) or self.is_howling():
                self.step_in()
            self.wait += self.tick / FORGIVING_SECONDS * (1 - self.alarm.share) * (SHORTEST_WAIT - self.wait)
        elif self.mode == LISTENING:
            self.bang, self.peak = max(self.bang, min(error, sent)), max(self.peak, levels.unfiltered.value)
            self.peak_drive = max(self.peak_drive, levels.drive.value)
            has_faded = sent <= GOOD * error and (not self.may_still_ring() or self.has_outlasted_a_howl())
            if self.seconds > self.ringing and (has_faded or self.seconds > LONGEST_WAIT):
                self.enter(WAITING)
        elif self.mode == WAITING:
            if self.is_probed() and error > STRAIN * baseline.loudest:
                self.wait = max(self.wait - self.seconds, SHORTEST_WAIT)
                self.enter(LISTENING)
            elif self.seconds > self.wait:
                self.test.start()
                self.enter(TESTING)
        else:
            if self.is_howling() or sent > max(STRAIN * baseline.loudest, error):
                self.wait = min(self.wait * BACK_OFF, LONGEST_WAIT)
                self.enter(LISTENING)
            elif self.test.push(anti, left, self.seconds, self.reason == FAILED_TEST):
                self.resume()
            elif self.test.is_over():
                self.wait, self.reason = min(max(2 * self.wait, RETRY_WAIT), LONGEST_WAIT), FAILED_TEST
                self.failures = (self.failures + 1) % COUNTED_FAILURES
                self.alarm.has_company, self.was_unexplained = False, False
                self.enter(LISTENING if self.may_still_ring() else WAITING)

    def enter(self, mode: int) -> None:
        """Half a sample in, so that a time of whole samples is no tie, which float32 would break the other way."""
        self.mode, self.seconds, self.allowed = mode, self.tick / 2, 1.0 if mode == PLAYING else 0.0
        if mode == LISTENING:
            self.peak, self.peak_drive = 0.0, 0.0

    def step_in(self) -> None:
        levels, is_howling = self.alarm.levels, self.is_howling()
        self.alarming, self.usual = levels.error.value / (levels.reference.value + TINY), self.alarm.baseline.ceiling
        self.howl, self.bang = levels.unfiltered.value if is_howling else 0.0, 0.0
        is_active = GOOD * self.alarm.expected < levels.anti.value < STRAIN * self.alarm.expected
        is_explained = self.alarm.is_in_step() or levels.explained() >= OURS_IN_COMPANY * levels.error.value
        self.was_unexplained = is_active and not is_explained and not is_howling
        self.reason = HOWLING if is_howling else STRAINING if levels.anti.value > levels.error.value else LOUDER
        self.alarm.course.start(levels.drive.value)
        self.enter(LISTENING)

    def resume(self) -> None:
        """What silence and the test showed says whether the controller was at fault."""
        baseline = self.alarm.baseline
        is_drowning = self.test.unexplained() > OUT_OF_REACH
        is_lasting = is_drowning and baseline.ratio > STRAIN * self.usual
        is_usual = self.alarming * baseline.strongest < STRAIN * baseline.loudest  # silence has been as loud
        is_foreign = is_lasting or (is_usual and self.was_unexplained and abs(self.test.shortfall()) < GOOD)
        was_driven = self.howl > 0 and self.peak_drive > NEEDLESS * baseline.hardest
        was_too_loud = was_driven or self.howl > HOWL * baseline.strongest or self.bang > STRAIN * baseline.loudest
        if was_too_loud:
            baseline.believed = baseline.strongest
        if was_too_loud or (self.alarming > baseline.ratio and not is_foreign):
            self.wait, self.alarm.has_company = min(self.wait * BACK_OFF, LONGEST_WAIT), False
            self.failures = (self.failures + int(self.test.is_too_loud())) % COUNTED_FAILURES
        else:
            self.wait = max(self.wait / BACK_OFF, SHORTEST_WAIT)
        self.ramp = RAMP * self.wait * was_too_loud
        self.alarm.has_company, self.reason = self.alarm.has_company or is_foreign, NO_REASON
        self.alarm.reset(self.usual / MOST_RISE, baseline.noise if is_drowning else 0.0)
        self.enter(PLAYING)
