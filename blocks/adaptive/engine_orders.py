"""Cancelling the tones of a machine whose speed is known."""

from __future__ import annotations

import cmath
import math
from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    NonNegative,
    Paths,
    Positive,
    Real,
    Reals,
    Sample,
    Scope,
    Signal,
    Value,
    Wiring,
    coerced,
    derived,
    element,
    like,
    require,
    scratch,
    state,
)
from ..design.responses import as_matrix, check_model, effective_length, mean_delay, power_of_two
from ..plants.plant import Size
from ..signal.recursive import centred
from ..supervision.referee import STARTING
from ..supervision.rein import Rein
from ..supervision.supervisor import ToneSupervisor

MOST_ORDERS = 64
SOFTENING = 0.03  # of the strongest direction's power gain: weaker directions are corrected more slowly
LEAK = 0.003  # of the step. With SOFTENING, it gives up on directions that are 40 dB weaker
OUT_OF_REACH, HIGHEST = 1e-3, 0.48  # of the largest power gain at any frequency, and of the sample rate
MARGIN, NEARBY_HZ = 1.4, 100.0  # on the loop's gain
FASTEST, FADING = 60.0, 10.0  # steps, for each second
APART, LARGEST_STEP = 0.2, 0.2  # of the distance to the next tone in radians, and at one turn to adapt
TREND, TREND_LEAK = 0.25, 0.05  # of the step. A quarter is critically damped
FEWEST_BINS, MOST_BINS, BINS_A_DELAY, OFFSETS = 256, 2**14, 16, 24


class Tables(NamedTuple):
    """By frequency. ``step`` is 0 where the loudspeakers cannot reach."""

    response: Array
    inverse: Array
    step: Array


def tables_of(model: Array, orders: int, fs: float) -> Tables:
    """The step is the largest that the small-gain theorem allows, for a loop that takes the path to be flat nearby."""
    wanted = max(effective_length(model, OUT_OF_REACH), BINS_A_DELAY * mean_delay(model), FEWEST_BINS)
    size = min(power_of_two(wanted), MOST_BINS)
    paths = as_matrix(model)
    folded = (
        np.pad(paths, [(0, 0), (0, 0), (0, -paths.shape[2] % size)]).reshape(*paths.shape[:2], -1, size).sum(axis=2)
    )
    around = np.fft.fft(folded / np.abs(folded).max()).transpose(2, 0, 1)
    bins = np.arange(size // 2 + 1)
    response, gain = around[bins], np.linalg.norm(around[bins], 2, axis=(1, 2)) ** 2
    floor = (SOFTENING * gain + OUT_OF_REACH / 10 * gain.max())[:, None, None] * np.eye(len(paths))
    inverse = np.linalg.solve(response @ response.conj().mT + floor, response).conj().mT
    step = np.ones(len(bins))
    for offset in np.outer([1, -1], np.unique(np.geomspace(1, size // 2, OFFSETS).astype(int))).flat:
        shared = 1 + orders / (1 + (NEARBY_HZ * size / (offset * fs)) ** 2)  # further off, all the orders' loops add up
        stray = MARGIN * shared * np.linalg.norm((around[(bins + offset) % size] - response) @ inverse, 2, axis=(1, 2))
        step = np.minimum(step, 2 * np.pi * abs(offset) / size / np.sqrt(np.maximum(stray**2 - 1, 1e-12)))
    is_in_reach = (gain > OUT_OF_REACH * gain.max()) & (bins > 0) & (bins < HIGHEST * size)
    scale = np.abs(folded).max()
    return Tables(np.ascontiguousarray(response * scale), np.ascontiguousarray(inverse / scale), step * is_in_reach)


class Tones(NamedTuple):
    y: Value
    heard: Value
    target: Sample


class OrderFilter(Block):
    """A complex weight for each order and loudspeaker. The orders take turns to adapt, one in each sample."""

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    model: Paths
    orders: Reals
    targets: Reals
    pace: float
    limit: float
    response: Array = derived()
    inverse: Array = derived()
    steps: Array = derived()
    distances: Array = derived()
    per_rpm: float = derived()
    tick: float = derived()
    speakers: Any = derived()
    mics: Any = derived()
    turn: int = state(0)
    speed: float = state(0.0)  # in turns a sample
    phases: Array = state()
    weights: Array = state()
    trends: Array = state()
    arriving: Array = state()
    errors: Array = state()
    peaks: Array = state()
    aims: Array = state()
    waves: Array = scratch()
    y: Array = scratch()
    heard: Array = scratch()

    def setup(self, context: Context) -> None:
        (mics, speakers, _), count = as_matrix(self.model).shape, len(self.orders)
        self.response, self.inverse, self.steps = tables_of(self.model, count, context.fs)
        self.distances = np.abs(self.orders[:, None] - np.append(self.orders, 0))
        self.distances = np.where(self.distances > 0, self.distances, np.inf).min(axis=1)
        self.per_rpm, self.tick = 1 / (60 * context.fs), 1 / context.fs
        self.phases, self.peaks, self.aims = np.zeros((3, count))
        self.weights, self.trends = np.zeros((2, count, speakers), complex)
        self.arriving, self.errors = np.zeros((2, count, mics), complex)
        self.waves, self.y, self.heard = np.zeros(count, complex), np.zeros(speakers), np.zeros(mics)
        self.speakers, self.mics = (np.zeros(speakers), np.zeros(mics)) if self.model.ndim == 3 else (0.0, 0.0)
        context.expect("e", np.shape(self.mics))
        context.produce(np.shape(self.speakers), "y")
        context.produce(np.shape(self.mics), "heard")

    def output(self, rpm: Sample) -> Tones:
        self.speed, target = abs(rpm) * self.per_rpm, 0.0
        self.y[:], self.heard[:] = 0.0, 0.0
        for k in range(len(self.orders)):
            self.phases[k] = (self.phases[k] + self.orders[k] * self.speed) % 1.0
            self.waves[k] = wave = cmath.rect(1.0, 2 * math.pi * self.phases[k])
            _add_tone(self.y, self.weights[k], wave)
            _add_tone(self.heard, self.arriving[k], wave)
            target += self.aims[k] * wave.real
        return Tones(like(self.y, self.speakers), like(self.heard, self.mics), target)

    def update(self, e: Real[Value]) -> None:
        for k in range(len(self.orders)):
            turned_back = 2 / len(self.orders) * self.waves[k].conjugate()
            for mic in range(len(self.heard)):
                self.errors[k, mic] += element(e, mic) * turned_back
        self.adapt(self.turn)
        self.turn = (self.turn + 1) % len(self.orders)

    def adapt(self, k: int) -> None:
        last, count = len(self.steps) - 1, len(self.orders)
        place = int(min(2 * self.orders[k] * self.speed, 1.0) * last + 0.5)
        safe = min(self.steps[place], FASTEST * self.tick, APART * 2 * math.pi * self.distances[k] * self.speed)
        step, fade = min(self.pace * safe * count, LARGEST_STEP), min(FADING * self.tick * count, 1.0)
        weights, trends = self.weights[k], self.trends[k]
        if step > 0:
            change = step * (self.inverse[place] @ (self.errors[k] + LEAK * self.arriving[k]) - LEAK * weights)
            trends += step * (TREND * change - TREND_LEAK * trends)
            weights += change + trends
            self.aims[k] += fade * (math.sqrt(2.0) * self.targets[k] - self.aims[k])
        else:
            trends[:] = 0.0
            weights *= 1 - fade
            self.aims[k] *= 1 - fade
        if self.limit < math.inf:
            self.peaks[k] = np.abs(weights).max()
            share = self.limit / max(self.peaks.sum(), self.limit)
            weights *= share
            trends *= share
        self.arriving[k] = self.response[place] @ weights
        self.errors[k] = 0.0

    def caption(self) -> str:
        return "Order weights"


def _add_tone(total: Array, amplitudes: Array, wave: complex) -> None:
    for k in range(len(total)):
        total[k] += amplitudes[k].real * wave.real - amplitudes[k].imag * wave.imag


class EngineOrders(Wiring):
    """Cancels chosen orders of a shaft, from its speed alone: y = Re Σ w[k] exp(j orders[k] θ).

    Each order's error E moves its weights by w ← w + μ S⁺ E, where S⁺ is a softened inverse of the model at the
    order's frequency. They also follow the trend of those moves, which keeps up with a run-up. The step μ comes from
    the model. An order is left alone while it is near half the sample rate, or where the loudspeakers are 30 dB weaker
    than at their best. It is supervised.

    model: The controller's copy of the secondary path. For several channels it is shaped (mic, speaker, tap).
    orders: The tones, in cycles for each turn of the shaft.
    targets: For sound design, a dictionary from an order to the RMS that it should have at each microphone.
    pace: Scales the step. Less leaves broadband noise more alone, and follows a change less well.
    limit: The largest drive.

        g.y = b.EngineOrders(model, orders=[2, 4, 6])(rpm=3000.0, e=g.e)
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    core: ClassVar[str | None] = "wanted"
    model: Paths
    orders: Reals
    _: KW_ONLY
    targets: Any = None
    pace: Positive = 1.0
    limit: Size = math.inf

    def check(self) -> None:
        check_model(self.model)
        is_listed = self.orders.min() > 0 and len(set(self.orders)) == len(self.orders) <= MOST_ORDERS
        require(is_listed, f"give up to {MOST_ORDERS} different orders, each above 0.")
        fits = self.targets is None or (isinstance(self.targets, Mapping) and self.targets.keys() <= set(self.orders))
        require(fits, "targets is a dictionary from some of the orders to a level.")

    def wire(self, g: Scope, rpm: Signal, e: Signal) -> Signal:
        levels = [coerced((self.targets or {}).get(order, 0.0), NonNegative, "a target") for order in self.orders]
        weights = OrderFilter(self.model, self.orders, np.array(levels), self.pace, self.limit)
        g.rein = Rein()(left=g.supervisor.left, d_hat=g.supervisor.d_hat)
        g.shown = g.rein * (g.supervisor.mode != STARTING)  # a room overshoots if a full drive is switched on
        g.wanted, g.heard, g.target = weights(rpm=rpm, e=g.shown * centred(self.model, g.error))
        missed = e - g.target if any(levels) else e
        g.supervisor, g.error = ToneSupervisor(self.model, self.limit)(y=g.wanted, heard=g.heard, e=missed)
        return g.supervisor
