"""Choosing an LMS step, whatever the noise and its level."""

from __future__ import annotations

from ...runtime import Block, Context, Count, NonNegative, Real, Sample, Value, derived, squared_norm, state
from ..signal.parts import TINY, Average, MovingSum, Peak, Quietest

LEVEL_SAMPLES = 32
PRESENT_SECONDS = 0.25  # a step that answers each swell of the error falls just when there is most to learn


class Normaliser(Block):
    """The normalised error: e(n) / (|xf(n)|² + regularisation taps floor), over ``taps`` samples.

    The floor is the recent peak power of x, times ``model_energy``, plus the least power of e so far. It stops the step
    from growing without bound in a pause, and scales with the signals. With ``memory`` seconds, |xf|² is held at its
    recent peak.

    taps: The length of the filter that adapts, in samples.
    model_energy: The sum of squares of the secondary path's model.
    regularisation: The size of the floor. 0 gives the textbook rule.
    memory: For how many seconds the energy is held at its peak.

        g.y = b.Normaliser(32)(g.x, b.FIR(model)(g.x), g.e)
    """

    taps: Count
    model_energy: NonNegative = 1.0
    regularisation: NonNegative = 0.01
    memory: NonNegative = 0.0
    energy: MovingSum = derived()
    held: Peak = derived()
    reference: Average = derived()
    loudest: Peak = derived()
    error: Quietest = derived()

    def setup(self, context: Context) -> None:
        self.energy, self.held, self.loudest = MovingSum(self.taps), Peak(self.memory * context.fs), Peak(context.fs)
        self.reference, self.error = Average(LEVEL_SAMPLES), Quietest(LEVEL_SAMPLES)

    def output(self, x: Real[Value], xf: Real[Value], e: Real[Value]) -> Value:
        loudest, quietest = self.loudest.push(self.reference.push(squared_norm(x))), self.error.push(squared_norm(e))
        floor = self.model_energy * loudest + quietest
        energy = self.held.push(self.energy.push(squared_norm(xf)))
        return e * (1 / (energy + self.regularisation * self.taps * floor + TINY))


class AutomaticStep(Block):
    """A normalised step that shrinks as more of the noise is left: largest / (1 + caution ⟨error²⟩ / expected).

    What a filter cannot remove only shakes its weights. ``expected`` is the power of the noise that goes with the
    present xf: ⟨xf²⟩, times the ratio of d_hat's power to xf's over the last second. At first the error is only what
    has not been learned yet, so the step is at least largest unlearned expected / ⟨error²⟩, up to ``largest``. The
    share ``unlearned`` starts at 1, and falls as fast as white noise would be learned at that step. What the
    error has beyond d_hat is the filter's own doing, so the step is also at least largest (1 - ⟨d_hat²⟩ / ⟨error²⟩).

    taps: The length of the filter that adapts, over which ⟨⟩ averages, or over 0.25 s if that is longer.
    largest: The step when nothing is left.
    caution: How much the step shrinks.

        g.y = b.AutomaticStep(32)(g.x, g.e, g.e)
    """

    taps: Count
    largest: NonNegative = 0.7
    caution: NonNegative = 30.0
    present: Average = derived()
    left: Average = derived()
    untouched: Average = derived()
    reference: Average = derived()
    noise: Average = derived()
    weights: int = derived()
    unlearned: float = state(1.0)

    def setup(self, context: Context) -> None:
        window = max(self.taps, PRESENT_SECONDS * context.fs)
        self.present, self.left, self.untouched = Average(window), Average(window), Average(window)
        self.reference, self.noise = Average(context.fs), Average(context.fs)
        self.weights = self.taps * context.length("xf")

    def output(self, xf: Real[Value], error: Real[Value], d_hat: Real[Value]) -> Sample:
        share = self.present.push(squared_norm(xf)) / (self.reference.push(squared_norm(xf)) + TINY)
        expected = share * self.noise.push(squared_norm(d_hat))
        left = self.left.push(squared_norm(error)) + TINY
        eager = self.largest * min(self.unlearned * expected / left, 1.0)
        self.unlearned -= self.unlearned * min(eager / self.weights, 1.0)
        hasty = self.largest * (1 - self.untouched.push(squared_norm(d_hat)) / left)
        return max(self.largest * expected / (expected + self.caution * left + TINY), eager, hasty)
