"""A shaft's speed from the pulses of a toothed wheel."""

from __future__ import annotations

from ...runtime import Block, Context, Count, Part, Positive, Sample, derived, require, state
from ..sources.engine import Missing

HYSTERESIS = 0.15  # of the pulses' height, on each side of their middle
FORGETTING_SECONDS = 1.0  # for their height
SLOWEST_RPM = 60.0
FEWEST_TEETH, SPACING_MEMORY = 6.0, 4.0  # that the fit and the spacing remember
STOPPED = 4.0  # times the longest wait for a tooth


class Edges(Part):
    """Finds where pulses of any height and offset rise."""

    top: float = state(0.0)
    bottom: float = state(0.0)
    last: float = state(0.0)
    is_high: bool = state(True)
    has_begun: bool = state(False)

    def __init__(self, fs: float) -> None:
        self.forgetting = 1 / (FORGETTING_SECONDS * fs)

    def push(self, x: float) -> float:
        """How many samples ago a pulse rose, below 1, or -1 if none did."""
        if not self.has_begun:
            self.top, self.bottom, self.has_begun = x, x, True
        shrinking = self.forgetting * (self.top - self.bottom)
        self.top, self.bottom = max(self.top - shrinking, x), min(self.bottom + shrinking, x)
        middle, margin = (self.top + self.bottom) / 2, HYSTERESIS * (self.top - self.bottom)
        ago = -1.0
        if x < middle - margin:
            self.is_high = False
        elif x > middle + margin and x > self.last and not self.is_high:
            self.is_high, ago = True, min((x - middle - margin) / (x - self.last), 1.0)
        self.last = x
        return ago


class Tachometer(Block):
    """A shaft's speed in rpm, from a pulse for each tooth of its wheel. It is the slope of a parabola that is fitted to
    the angle at the latest teeth.

    So it does not lag in a steady run-up. Its integral follows the shaft's angle, so a tone that is made from it does
    not drift. It is 0 until the shaft turns, and once it stops. Each tooth needs four samples or more, so it may need
    a faster graph than the controller does.

    teeth: How many teeth the wheel has room for.
    missing: How many of them, side by side, are left out.
    seconds: How far back the fit reaches. Longer smooths more jitter, and follows a gear change less well.

        g.y = b.Tachometer(teeth=12, missing=1)(b.Crankshaft(teeth=12, missing=1)(3000.0))
    """

    teeth: Count = 1
    missing: Missing = 0
    seconds: Positive = 0.15
    edges: Edges = derived()
    memory: float = derived()
    to_rpm: float = derived()
    # Angles are in teeth, and times in samples.
    count: float = state(0.0)
    waited: float = state(0.0)
    spacing: float = state(0.0)
    since_gap: int = state(0)
    lead: float = state(0.0)  # of the fit over the last tooth
    speed: float = state(0.0)
    acceleration: float = state(0.0)
    owed: float = state(0.0)  # corrections of the angle that the output has yet to make up

    def check(self) -> None:
        require(2 * self.missing < self.teeth, "most of a wheel's teeth must be there.")

    def setup(self, context: Context) -> None:
        self.edges, self.memory = Edges(context.fs), max(self.seconds * context.fs, 1.0)
        self.to_rpm = 60 * context.fs / self.teeth

    def output(self, pulses: Sample) -> Sample:
        self.waited += 1
        self.speed += self.acceleration
        self.lead += self.speed
        ago = self.edges.push(pulses)
        if ago >= 0:
            self.meet_tooth(self.waited - ago, ago)
            self.waited = ago
        elif self.waited > STOPPED * (self.missing + 1) * (self.spacing or self.to_rpm / SLOWEST_RPM):
            self.count, self.spacing, self.speed, self.acceleration, self.owed = 0.0, 0.0, 0.0, 0.0, 0.0
        paid = self.owed * min(SPACING_MEMORY / self.memory, 1.0)
        self.owed -= paid
        return self.to_rpm * max(self.speed + paid, 0.0)

    def teeth_passed(self, interval: float) -> int:
        is_gap = interval > (1 + self.missing / 2) * self.spacing > 0 and 2 * self.since_gap >= self.teeth - 2
        self.since_gap = 0 if is_gap else min(self.since_gap + 1, self.teeth)
        return self.missing + 1 if is_gap else 1

    def meet_tooth(self, interval: float, ago: float) -> None:
        """The gains are those of a least-squares parabola through n points."""
        n = self.count
        self.count = min(n + 1, max(self.memory * self.speed, FEWEST_TEETH))
        if n == 0 or interval <= 0:
            self.since_gap = self.teeth
            return
        passed = self.teeth_passed(interval)
        self.spacing += (interval / passed - self.spacing) / min(n, SPACING_MEMORY)
        self.lead -= passed
        error = ago * self.speed - self.lead
        if n < FEWEST_TEETH - 1 or abs(error) > self.teeth / 2:  # it has yet to lock, or has lost the shaft
            self.count, self.speed = min(self.count, FEWEST_TEETH), 1 / self.spacing
            self.lead, self.acceleration = ago * self.speed, 0.0
            return
        share = error / ((n + 1) * (n + 2) * (n + 3))
        correction = 3 * (3 * n * n + 3 * n + 2) * share
        self.lead += correction
        self.owed += correction
        self.speed += 18 * (2 * n + 1) * share / self.spacing
        self.acceleration += 60 * share / self.spacing**2
