"""Following the secondary path while the controller runs, with a little injected noise."""

from __future__ import annotations

import math
from typing import ClassVar, NamedTuple

import numpy as np
import scipy

from ...runtime import (
    Array,
    Block,
    Context,
    Count,
    Frame,
    NonNegative,
    Positive,
    Reals,
    Sample,
    Scope,
    Signal,
    Vector,
    Wiring,
    derived,
    dot,
    learned,
    sample_rate,
    scratch,
    state,
    unchecked,
)
from ...runtime.language.background import Handover
from ...runtime.language.kernels import adapt_and_filter
from ..design.responses import check_model, effective_length, energy_of, mean_delay, power_of_two
from ..signal.frames import FrameBuffer
from ..signal.parts import TINY, Average, Energy, Peak
from ..sources.generated import PseudoNoise
from .bursts import SLOW_SECONDS, BurstGate
from .model_checks import SignificantChange

RECOVERY_SECONDS = 2.5
SHORTEST_HOP = 32
LIMIT, URGENT_LIMIT, URGENT_SHARE = 0.03, 0.08, 0.7  # the probe's power: of the noise's, twice, and of the error's
PAUSE_SAMPLES, PAUSE_RATIO = 16, 3.0  # so that it stops when the noise does
FAST_SAMPLES, ERROR_SAMPLES, LEVEL_SAMPLES = 32, 128, 256
RESIDUE_STEP, LOUDEST_SECONDS = 0.2, 0.25
LEAST_URGENT_STEP, URGENT_STEP = 0.03, 0.6  # added to the identifier's: the second for each unit of urgency
SCATTER = 4 / 3  # neighbouring bins are not independent
HOPELESS_CHANCE = 0.5  # a bin counts for less as its chance error nears this
DEVIATIONS, PRIOR_WEIGHT = 2.0, 8.0  # chance is taken off so many times; and a few bins cannot decide alone
SHORTEST_FRAME, FRAME_DELAYS = 256, 8  # the watchdog's frame: in samples, and in mean delays of the path
RECOVERY_LENGTHS = 39  # of the model, in which an urgent identifier settles


class ProbeNoise(Block):
    """Noise that follows the error's level, so that at the microphone it is ``ratio`` of the error's RMS.

    probe = noise √min(ratio² ⟨e²⟩, 0.03 ⟨d_hat²⟩) / path_gain, where ⟨⟩ is a recent average.

    It stays 15 dB below the uncontrolled noise. While ``urgency`` is above 0, it is as loud as the rest of the error,
    up to 11 dB below that noise. It does not follow a burst that only the error microphone hears.

    path_gain: The norm of the secondary path's model.
    ratio: The probe's share of the error's RMS.

        g.y = b.ProbeNoise()(b.WhiteNoise(), g.x, g.e, g.e, 0.0)

    Source: the duct paper, eq. 45.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("x", "e", "d_hat", "urgency")
    path_gain: Positive = 1.0
    ratio: NonNegative = 0.3
    error_power: Average = derived()
    noise_power: Average = derived()
    reference_power: Average = derived()
    present_slope: Average = derived()
    recent_slope: Average = derived()
    usual_level: Average = derived()
    bursts: BurstGate = derived()
    level: float = state(0.0)
    previous: float = state(0.0)

    def setup(self, context: Context) -> None:
        self.error_power = Average(ERROR_SAMPLES)
        self.noise_power, self.reference_power = Average(LEVEL_SAMPLES), Average(LEVEL_SAMPLES)
        self.present_slope, self.recent_slope = Average(PAUSE_SAMPLES), Average(LEVEL_SAMPLES)
        self.usual_level, self.bursts = Average(context.fs), BurstGate(context.fs, SLOW_SECONDS)

    def output(self, noise: Sample) -> Sample:
        return self.level * noise

    def update(self, x: Sample, e: Sample, d_hat: Sample, urgency: Sample) -> None:
        error, noise = self.error_power.push(e * e), self.noise_power.push(d_hat * d_hat)
        power = (
            min(URGENT_SHARE * error, URGENT_LIMIT * noise)
            if urgency > 0
            else min(self.ratio**2 * error, LIMIT * noise)
        )
        # The reference hears a pause first. It shows in the slope, which the slow tail of a DC blocker hardly has.
        slope, self.previous = (x - self.previous) ** 2, x
        going_on = PAUSE_RATIO * self.present_slope.push(slope) / (self.recent_slope.push(slope) + TINY)
        self.level = math.sqrt(power) * min(going_on, 1.0) / self.path_gain
        if self.bursts.push(noise, self.reference_power.push(x * x)) < 1 and urgency == 0:
            self.level = min(self.level, self.usual_level.value)
        self.usual_level.push(self.level)


class PathIdentifier(Block):
    """Follows the secondary path from the probe noise in the error:

    err = e - model·probe - h·x;  model += step err probe / (|probe|² + taps var(err) / |model(0)|²).

    h is a second NLMS filter that takes the noise's own residue out of err; without it, each tone in the noise spoils
    the model at its frequency. ``urgency``, from 1 down to 0, adds to the step.

    initial: The model to start from.
    step: The normalised step size.
    hop: The model goes out every this many samples.

        g.y = b.PathIdentifier(model)(b.WhiteNoise(0.01), g.x, g.e, 0.0)

    Source: the duct paper, eq. 52 and 53.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("probe", "x", "e", "urgency")
    initial: Reals
    step: NonNegative = 0.003
    hop: Count = 32
    path_energy: float = derived()
    probes: Energy = derived()
    references: Energy = derived()
    loudest: Peak = derived()
    error_power: Average = derived()
    model: Array = learned()
    residue: Array = state()
    from_past: float = scratch(0.0)

    def check(self) -> None:
        check_model(self.initial)

    def setup(self, context: Context) -> None:
        self.model, self.path_energy = self.initial, energy_of(self.initial)
        self.probes, self.error_power = Energy(len(self.initial)), Average(FAST_SAMPLES)
        self.references, self.residue = Energy(len(self.initial)), np.zeros(len(self.initial))
        self.loudest = Peak(LOUDEST_SECONDS * context.fs)
        context.fire_every(self.hop)

    def output(self) -> Vector:
        return self.model

    def update(self, probe: Sample, x: Sample, e: Sample, urgency: Sample) -> None:
        energy, loudest = self.probes.push(probe), self.loudest.push(self.references.push(x))
        error = e - (self.model[0] * probe + self.residue[0] * x + self.from_past)
        unexplained = len(self.model) * self.error_power.push(error * error) / self.path_energy
        step = self.step + (LEAST_URGENT_STEP + URGENT_STEP * urgency if urgency > 0 else 0.0)
        self.move(step * error / (energy + unexplained + TINY), RESIDUE_STEP * error / (loudest + unexplained + TINY))

    @unchecked
    def move(self, along_probe: float, along_x: float) -> None:
        probes, x = self.probes.line.recent(), self.references.line.recent()
        from_probes = adapt_and_filter(self.model, 1.0, along_probe, probes, probes)
        self.from_past = from_probes + adapt_and_filter(self.residue, 1.0, along_x, x, x)

    def restore_state(self, values: dict[str, Array]) -> None:
        super().restore_state(values)
        self.move(0.0, 0.0)


class PathWatchdog(Block):
    """Notices that the model has gone wrong, and then gives an urgency that falls from 1 to 0 over ``seconds``.

    mismatch = Σ weight (|⟨(E - M P) conj(P)⟩ / ⟨|P|²⟩|² - chance) / |model|², over the bins of the spectra of e, the
    model and the probe. The weights sum to less than 1, and favour bins where chance is small.

    Over the last few frames it measures the path from the probe to e at each frequency, and compares it with the model.
    The most that chance alone would give is taken off, so a burst, which owes nothing to the probe, raises no alarm.

    seconds: How long the urgency lasts.
    threshold: The model's error, against its energy, that raises the alarm.
    frames: How many frames it averages.

        g.y = b.PathWatchdog()(g.frame, b.FrameBuffer(64)(g.e), b.Constant(model))
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("model",)
    seconds: Positive = RECOVERY_SECONDS
    threshold: NonNegative = 0.03
    frames: Count = 12
    window: Array = derived()
    fall: float = derived()
    sums: Array = state()  # the mean power of the probe in each bin, and the variance of ``cross``
    cross: Array = state()
    heard: int = state(0)
    urgency: float = state(0.0)
    mismatch: float = state(0.0)

    def setup(self, context: Context) -> None:
        length = context.length("probe")
        self.window = scipy.signal.get_window(("tukey", 0.5), length)
        self.fall = (context.wire_type("probe").hop or 1) / (self.seconds * context.fs)
        self.sums, self.cross = np.zeros((2, length // 2 + 1)), np.zeros(length // 2 + 1, complex)

    def output(self, probe: Frame[Vector], e: Frame[Vector], model: Vector) -> Sample:
        if self.urgency > 0:
            self.urgency, self.heard = max(self.urgency - self.fall, 0.0), 0
        elif dot(probe, probe) > TINY:
            self.measure(probe, e, model)
            self.mismatch = self.relative_error(dot(model, model))
            if self.heard >= self.frames and self.mismatch > self.threshold:
                self.urgency = 1.0
        return self.urgency

    def measure(self, probe: Array, e: Array, model: Array) -> None:
        scale = 1 / math.sqrt(dot(probe, probe) + dot(e, e) / dot(model, model))  # loud and quiet frames count alike
        window, path = scale * self.window, np.fft.rfft(model, len(probe))
        sent, arrived = np.fft.rfft(window * probe), np.fft.rfft(window * e)
        self.heard += 1
        rate, sent_power, variance = 1 / min(self.heard, self.frames), self.sums[0], self.sums[1]
        for k in range(len(self.cross)):
            product = (arrived[k] - path[k] * sent[k]) * sent[k].conjugate()
            self.cross[k] += rate * (product - self.cross[k])
            sent_power[k] += rate * (abs(sent[k]) ** 2 - sent_power[k])
            variance[k] = (1 - rate) ** 2 * variance[k] + rate**2 * abs(product) ** 2

    def relative_error(self, path_energy: float) -> float:
        sent_power, variance = self.sums[0], self.sums[1]
        total, scatter, weights = 0.0, 0.0, PRIOR_WEIGHT
        for k in range(len(self.cross)):
            per_sent = 1 / (sent_power[k] + TINY)
            chance = SCATTER * variance[k] * per_sent * per_sent / path_energy
            weight = 1 / (chance + HOPELESS_CHANCE) ** 2
            total += weight * (abs(self.cross[k] * per_sent) ** 2 / path_energy - chance)
            scatter += (weight * chance) ** 2
            weights += weight
        return (total - DEVIATIONS * math.sqrt(scatter)) / weights


class Modelled(NamedTuple):
    model: Signal
    probe: Signal
    restart: Signal


class OnlinePathModel(Wiring):
    """Online secondary-path modelling, with recovery after the path changes.

    Send ``y - probe`` to the loudspeaker. ``model`` is a frame-rate wire that starts at ``initial``, after one
    frame of zeros. ``restart`` is
    above 0 while the path is being measured afresh, when filters that adapt through the model should wait.

    initial: The model to start from.
    step: The PathIdentifier's step size.
    ratio: The probe's share of the error's RMS.

        g.y, g.probe, g.restart = b.OnlinePathModel(model)(g.x, g.e, g.e)

    Source: the duct paper, eq. 44, 45, 52 and 53.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("x", "e", "d_hat")
    initial: Reals
    step: NonNegative = 0.003
    ratio: NonNegative = 0.3

    def check(self) -> None:
        check_model(self.initial)

    def wire(self, g: Scope, x: Signal, e: Signal, d_hat: Signal) -> Modelled:
        length = effective_length(self.initial, 1e-2)
        frames = FrameBuffer(power_of_two(max(2 * length, FRAME_DELAYS * mean_delay(self.initial), SHORTEST_FRAME)))
        seconds = max(RECOVERY_SECONDS, RECOVERY_LENGTHS * len(self.initial) / sample_rate(g))
        g.noise = PseudoNoise()
        gain = np.sqrt(energy_of(self.initial))
        g.louder = np.maximum(np.sqrt(g.identified @ g.identified) * (1 / gain), 1.0)
        g.probe = ProbeNoise(gain, self.ratio)(g.noise / g.louder, x, e, d_hat, g.urgency)
        identifier = PathIdentifier(self.initial, self.step, max(SHORTEST_HOP, len(self.initial) // 4))
        g.identified = identifier(probe=g.probe, x=x, e=e, urgency=g.urgency)
        memory = len(self.initial) / max(self.step * min(self.ratio, 1) ** 2, 1e-9)
        g.checked = SignificantChange(self.initial, memory)(g.identified, g.urgency)
        g.model = Handover()(g.checked)
        g.alarm = PathWatchdog(seconds)(frames(g.probe), frames(e), g.identified)
        g.urgency = Handover()(g.alarm)
        return Modelled(g.model, g.probe, g.urgency)
