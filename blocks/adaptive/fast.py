"""The standard algorithms that converge faster than FxNLMS on coloured noise.

All have the modified form. They rebuild the noise, d_hat = e + model * y, and fit the weights to it, so the secondary
path's delay is not in their loop.
"""

from __future__ import annotations

import math
from typing import Annotated, Any, ClassVar

import numpy as np
import scipy

from ...runtime import (
    Array,
    Block,
    Context,
    Count,
    Frame,
    Matrix,
    NonNegative,
    Positive,
    Real,
    Reals,
    Sample,
    Scope,
    Signal,
    Value,
    Vector,
    Within,
    learned,
    require,
    state,
)
from ...runtime.language.background import Handover
from ..design.responses import as_matrix, energy_of
from ..plants.plant import Size
from ..signal.delays import Delay, TapLine
from ..signal.filters import FIR, VariableFIR
from ..signal.frames import FrameBuffer, Hold
from ..signal.parts import TINY
from .learner import Learner
from .rls import RecentLevel
from .solver import smooth
from .step import AutomaticStep

Step = Annotated[float, Within(0, 2)]
POWER_FALL, POWER_REACH = 0.9, 1.0  # for each frame; in bins
UPDATES_A_FILTER = 8
STEP_CAUTION = 5.0
LEAST_BIN = 0.1  # times the usual floor, for a sound that the loudspeaker hardly plays
CAUTION = 4.0  # so that no error, however large against the reference, moves the weights by more than step / 4
FEWEST_BANDS, MOST_BANDS, TAPS_A_BAND = 8, 64, 16
PROTOTYPE_TAPS_A_BAND, PROTOTYPE_WINDOW = 6, ("kaiser", 6.0)
PROTOTYPE_CUTOFF = 0.6  # of a band's width: a little over half, so that neighbours cross at half power


class Register(Block):
    """Gives what it was given at its last turn, and zeros at first. It holds the weights of an algorithm that is wired.

    y(n) = x(n - hop), at n = 0, hop, 2 hop, ...

    shape: The shape of what it holds.
    hop: The samples from one turn to the next.

        g.y = b.Register((3,))(g.v)
    """

    shape: tuple[int, ...]
    hop: Count = 1
    w: Array = learned()

    def setup(self, context: Context) -> None:
        context.require(isinstance(self.shape, tuple) and self.shape, "its shape is a tuple of sizes.")
        context.produce(self.shape)
        context.expect("x", self.shape)
        self.w = np.zeros(self.shape)
        if self.hop > 1:
            context.fire_every(self.hop, update=True)

    def output(self) -> Value:
        return self.w

    def update(self, x: Real[Value]) -> None:
        self.w[:] = x


class AffineProjection(Block):
    """The least change of weights that removes the errors of the last few samples: Uᵀ (U Uᵀ + floor I)⁻¹ errors.

    g.y = b.AffineProjection()(b.TapLine(3)(g.v), g.v, 0.1)
    """

    def setup(self, context: Context) -> None:
        context.expect("errors", context.shape("rows")[0])
        context.produce(context.shape("rows")[1])

    def output(self, rows: Matrix, errors: Vector, floor: Sample) -> Vector:
        gram = (floor + TINY) * np.eye(len(rows))
        for i in range(len(rows)):
            gram[i] += rows @ rows[i]
        return np.linalg.solve(gram, errors) @ rows


class BinPower(Block):
    """A step's divisor for each bin: the recent peak of its power, smoothed over its neighbours, plus a floor.

    peak = max(power, 0.9 peak), and then y = max(smoothed peak, peak) + floor mean(peak).

    floor: Its share of the mean over bins.

        g.y = b.BinPower()(g.frame**2)
    """

    floor: NonNegative = 0.01
    peak: Array = state()

    def setup(self, context: Context) -> None:
        self.peak = np.zeros(context.length("power"))

    def output(self, power: Frame[Vector]) -> Vector:
        self.peak[:] = np.maximum(power, POWER_FALL * self.peak)
        spread = self.peak.copy()
        smooth(spread, POWER_REACH)
        return np.maximum(spread, self.peak) + self.floor * self.peak.mean() + TINY


class _Modified(Learner):
    """
    step: The normalised step size. With one, it is the textbook rule and no more. Without one, an AutomaticStep
        chooses it, offsets are taken out, and it is supervised.
    regularisation: The floor under the step's divisor, against the recent level.
    """

    usual_step: ClassVar[float] = 0.5
    step: Step | None = None
    regularisation: Positive = 0.003

    def is_supervised(self) -> bool:
        return self.step is None

    def mu(self, g: Scope, hop: int = 1) -> Signal | float:
        if self.step is not None:
            return self.step
        automatic = AutomaticStep(self.taps, self.usual_step, STEP_CAUTION)
        g.mu = g.supervisor.learning * automatic(xf=g.xf, error=g.supervisor.left, d_hat=g.d_hat)
        return Hold(hop)(Delay(1)(g.mu)) if hop > 1 else g.mu

    def played(self, x: Signal, weights: Signal) -> Signal:
        """Through frame-rate weights. Unless it is the textbook rule, they are worked out in the background."""
        return VariableFIR()(x, Handover()(weights) if self.is_supervised() else weights)

    def floor(self, g: Scope, regularisation: float) -> Signal:
        """For the energy of xf over the filter's length. It follows the loudest recent sound."""
        return regularisation * self.taps * RecentLevel(np.sqrt(energy_of(self.model)))(g.reference) ** 2


class FxAP(_Modified):
    """Filtered-x affine projection: w(n+1) = w(n) + step Uᵀ (U Uᵀ + floor I)⁻¹ (d_hat - U w(n)).

    The rows of U are the last ``order`` vectors of xf = model * x, and d_hat has the noise at those times.

    order: How many samples each step fits. With 1 it is the modified FxNLMS.

        g.y = b.FxAP(model, taps=32)(x=g.x, e=g.e)

    Source: Douglas, "The fast affine projection algorithm for active noise control".
    """

    model: Reals
    usual_step: ClassVar[float] = 0.1
    order: Annotated[int, Within(1, 64)] = 4

    def controlled(self, g: Scope, x: Signal) -> Signal:
        g.rows = TapLine(self.order)(TapLine(self.taps)(g.xf))
        g.errors = TapLine(self.order)(g.d_hat) - g.rows @ g.w
        g.floor = self.floor(g, self.regularisation) + CAUTION * (g.errors @ g.errors)
        g.change = AffineProjection()(g.rows, g.errors, g.floor)
        g.w = Register((self.taps,))(g.w + self.mu(g) * g.change)
        return g.w @ TapLine(self.taps)(x)


class FrequencyDomainFxLMS(_Modified):
    """Delayless frequency-domain FxLMS: w += step IFFT(X* E / power), cut to the filter's length.

    The filter runs in time, so it adds no delay. Eight times in each of its lengths, X is the transform of two lengths
    of xf, and E that of the error which the present weights would have left over the last one. It takes any numbers of
    channels, with ``model`` shaped (mic, speaker, tap).

    power_limit: The largest mean square of the drive, summed over loudspeakers. The weights are scaled to keep it.
    references: How many there are.

        g.y = b.FrequencyDomainFxLMS(model, taps=32)(x=g.x, e=g.e)

    Source: Rafaely and Elliott, "A computationally efficient frequency-domain LMS algorithm with constraints on the
    adaptive filter".
    """

    power_limit: Size = math.inf
    references: Count = 1

    def controlled(self, g: Scope, x: Signal) -> Signal:
        taps, hop, (mics, speakers, _) = self.taps, max(self.taps // UPDATES_A_FILTER, 2), as_matrix(self.model).shape
        require(self.model.ndim == 3 or self.references == 1, "with several references, the model has three axes.")

        def spectra(signal: Signal, *channels: int) -> Signal:
            return np.fft.rfft(FrameBuffer(2 * taps, hop)(signal).reshape((2 * taps, *channels)), axis=0)  # type: ignore[return-value]

        def through(weights: Any, spectrum: Any) -> Any:
            """The last length of the sum over the last axis. Earlier samples wrap round."""
            return np.fft.irfft((np.fft.rfft(weights, 2 * taps, axis=0) * spectrum).sum(axis=2), axis=0)[taps:]

        g.old = Register((taps, 1, speakers * self.references), hop)(g.w)
        g.spectra = spectra(g.xf, mics, speakers * self.references)
        g.errors = FrameBuffer(taps, hop)(g.d_hat).reshape((taps, mics)) - through(g.old, g.spectra)
        floor = Hold(hop)(self.floor(g, LEAST_BIN * self.regularisation)) if self.is_supervised() else 0.0
        g.power = BinPower(self.regularisation)((abs(g.spectra) ** 2).sum(axis=2).sum(axis=1) + floor)
        errors = np.fft.rfft(np.concatenate([np.zeros((taps, mics)), g.errors]), axis=0)
        gradient = (g.spectra.conj() * errors[:, :, None]).sum(axis=1) / g.power[:, None]
        g.free = g.old + self.mu(g, hop) * np.fft.irfft(gradient, axis=0)[:taps, None]
        if self.power_limit < math.inf:
            drive = through(g.free.reshape((taps, speakers, -1)), spectra(x, 1, self.references))
            g.w = g.free / np.sqrt(np.maximum(1.0, (drive**2).sum() / (self.power_limit * taps)))
        else:
            g.w = g.free
        return self.played(x, g.w.T.reshape((speakers, self.references, taps)[-self.model.ndim :]))

    def caption(self) -> str:
        return "Frequency-domain FxLMS"


def cosine_bank(bands: int) -> Array:
    """Filters for equal bands from 0 to half the rate, shaped (band, tap). Together they pass all the power."""
    times = np.arange(PROTOTYPE_TAPS_A_BAND * bands) - (PROTOTYPE_TAPS_A_BAND * bands - 1) / 2
    prototype = scipy.signal.firwin(len(times), PROTOTYPE_CUTOFF / bands, window=PROTOTYPE_WINDOW)
    band = np.arange(bands)[:, None]
    return 2 * prototype * np.cos(np.pi * (band + 0.5) * times / bands + (-1) ** band * np.pi / 4)


class SubbandFxLMS(_Modified):
    """Delayless subband FxLMS: w += step Σ u[k] (d[k] - w·u[k]) / (|u[k]|² + floor), over the bands k.

    u[k] is the recent xf in a band, and d[k] is d_hat there. Each band has a step of its own, so quiet ones converge as
    fast as loud ones. The one filter runs on the whole band, so the bank adds no delay. It adapts once for each
    ``bands`` samples.

    bands: How many. The default is one for each 16 taps, from 8 to 64.

        g.y = b.SubbandFxLMS(model, taps=32)(x=g.x, e=g.e)

    Source: Lee and Gan, "On delayless architecture for the normalized subband adaptive filter".
    """

    model: Reals
    regularisation: Positive = 0.001
    bands: Annotated[int, Within(2, 1024)] | None = None

    def controlled(self, g: Scope, x: Signal) -> Signal:
        bands = self.bands or min(max(self.taps // TAPS_A_BAND, FEWEST_BANDS), MOST_BANDS)
        bank = FIR(cosine_bank(bands))
        g.old = Register((self.taps,), bands)(g.w)
        g.rows = FrameBuffer(self.taps, bands)(bank(g.xf))[::-1]
        g.errors = Hold(bands)(Delay(1)(bank(g.d_hat))) - g.old @ g.rows
        g.energy = (g.rows * g.rows).sum(axis=0) + Hold(bands)(self.floor(g, self.regularisation / bands)) + TINY
        g.w = g.old + self.mu(g, bands) * (g.rows @ (g.errors / g.energy))
        return self.played(x, g.w)

    def caption(self) -> str:
        return "Subband FxLMS"
