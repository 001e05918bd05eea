"""Noticing that the plant has changed, and measuring both of its paths again while the controller runs."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Frame,
    Part,
    Reals,
    Sample,
    Vector,
    add_scaled,
    copy_into,
    derived,
    dot,
    irfft_into,
    rfft_into,
    state,
)
from ..signal.parts import TINY

SMOOTHING = 6  # bins either side, in the preconditioner
ITERATIONS = 30
REST_FRAMES = 6


class PathFit(Part):
    """Least squares for both paths in e = P*x - S*u, by preconditioned conjugate gradients.

    A pair of paths is one vector: P, then -S. Convolutions are circular over the window, so its start is never scored.
    """

    inputs: Array = state()
    inverse: Array = state()
    work: Array = state()
    signal: Array = state()
    padded: Array = state()
    vectors: Array = state()

    def __init__(self, window: int, split: int, length: int) -> None:
        self.split = split
        self.inputs, self.work = np.zeros((2, 2, window // 2 + 1), complex)
        self.inverse = np.zeros((3, window // 2 + 1), complex)
        self.signal, self.padded, self.vectors = np.zeros(window), np.zeros(window), np.zeros((4, length))

    def hear(self, x: Array, u: Array) -> None:
        rfft_into(self.inputs[0], x)
        rfft_into(self.inputs[1], u)

    def misfit(self, paths: Array, e: Array, rows: int) -> float:
        """The mean square of what the paths fail to explain in the last ``rows`` samples. Leaves that in ``signal``."""
        self._predict(paths, rows)
        for n in range(len(e) - rows, len(e)):
            self.signal[n] = e[n] - self.signal[n]
        return dot(self.signal, self.signal) / rows

    def improve(self, paths: Array, e: Array, rows: int, stiffness: float) -> None:
        """``stiffness`` penalises the change, so that bands with no sound keep what is known."""
        residual, direction, whitened, curved = self.vectors[0], self.vectors[1], self.vectors[2], self.vectors[3]
        self._prepare(rows, stiffness)
        self.misfit(paths, e, rows)
        self._correlate(residual)
        direction[:] = 0.0
        previous = math.inf
        for _ in range(ITERATIONS):
            self._whiten(whitened, residual)
            size = dot(residual, whitened)
            if size < TINY:
                break
            for k in range(len(direction)):
                direction[k] = whitened[k] + size / previous * direction[k]
            self._predict(direction, rows)
            self._correlate(curved)
            add_scaled(curved, stiffness, direction)
            step = size / dot(direction, curved)
            add_scaled(paths, step, direction)
            add_scaled(residual, -step, curved)
            previous = size

    def _side(self, paths: Array, side: int) -> Array:
        return paths[self.split :] if side else paths[: self.split]

    def _to_spectra(self, paths: Array) -> None:
        for side in range(2):
            self.padded[:] = 0.0
            add_scaled(self.padded[: len(self._side(paths, side))], 1.0, self._side(paths, side))
            rfft_into(self.work[side], self.padded)

    def _from_spectra(self, paths: Array) -> None:
        for side in range(2):
            irfft_into(self.padded, self.work[side])
            copy_into(self._side(paths, side), self.padded[: len(self._side(paths, side))])

    def _predict(self, paths: Array, rows: int) -> None:
        self._to_spectra(paths)
        for k in range(self.work.shape[1]):
            self.work[0, k] = self.work[0, k] * self.inputs[0, k] + self.work[1, k] * self.inputs[1, k]
        irfft_into(self.signal, self.work[0])
        self.signal[:-rows] = 0.0

    def _correlate(self, paths: Array) -> None:
        rfft_into(self.work[0], self.signal)
        for k in range(self.work.shape[1]):
            self.work[1, k] = self.work[0, k] * self.inputs[1, k].conjugate()
            self.work[0, k] *= self.inputs[0, k].conjugate()
        self._from_spectra(paths)

    def _whiten(self, whitened: Array, residual: Array) -> None:
        self._to_spectra(residual)
        for k in range(self.work.shape[1]):
            first, second = self.work[0, k], self.work[1, k]
            self.work[0, k] = self.inverse[0, k] * first + self.inverse[2, k] * second
            self.work[1, k] = self.inverse[2, k].conjugate() * first + self.inverse[1, k] * second
        self._from_spectra(whitened)

    def _prepare(self, rows: int, stiffness: float) -> None:
        """Invert the inputs' smoothed 2 x 2 spectral matrix at each frequency."""
        for side in range(2):
            irfft_into(self.padded, self.inputs[side])
            self.padded[:-rows] = 0.0
            for n in range(rows):
                self.padded[n - rows] *= math.sin(math.pi * min(0.5, 4 * min(n + 1, rows - n) / rows)) ** 2
            rfft_into(self.work[side], self.padded)
        bins = self.work.shape[1]
        for k in range(bins):
            xx, uu, xu = stiffness, stiffness, 0j
            for near in range(max(k - SMOOTHING, 0), min(k + SMOOTHING + 1, bins)):
                weight, x, u = (1 - abs(near - k) / (SMOOTHING + 1)) / SMOOTHING, self.work[0, near], self.work[1, near]
                xx += weight * (x.real**2 + x.imag**2)
                uu += weight * (u.real**2 + u.imag**2)
                xu += 0.9999 * weight * x.conjugate() * u
            determinant = xx * uu - abs(xu) ** 2 + TINY
            self.inverse[0, k], self.inverse[1, k] = uu / determinant, xx / determinant
            self.inverse[2, k] = -xu * (1 / determinant)


class Tracked(NamedTuple):
    primary: Vector
    secondary: Vector
    probe_level: Sample


class PlantTracker(Block):
    """Keeps models of both paths that explain the error: e = primary*x - secondary*u, with u what the loudspeaker gave.

    While they do, it does nothing. When they do not, it fits new ones to the frames since, and tries them on the next
    frame. If they explain that, the plant has changed: it asks for probe noise, which tells the two paths apart, and
    takes on each later fit that passes the same test. Sensor noise and bursts never pass it. Its inputs are frames of
    several hops, and a hop must be at least as long as each path.

    primary: The primary path's model to start from.
    secondary: The secondary path's.

        g.frames = b.FrameBuffer(512, 64)(g.x)
        g.y, g.secondary, g.level = b.PlantTracker(model, model)(g.frames, g.frames, g.frames)
    """

    primary: Reals
    secondary: Reals
    hop: int = derived()
    fit: PathFit = derived()
    paths: Array = state()
    candidate: Array = state()
    shown: Array = state()
    age: int = state(0)
    probed: int = state(0)
    failures: int = state(0)
    rest: int = state(0)
    waiting: bool = state(False)
    last_misfit: float = state(0.0)

    def setup(self, context: Context) -> None:
        window, self.hop = context.length("x"), context.wire_type("x").hop or 1
        context.require(max(len(self.primary), len(self.secondary)) <= self.hop <= window // 2, "the hop does not fit.")
        self.paths = self.candidate = np.concatenate([self.primary, -self.secondary])
        self.shown, self.fit = self.secondary, PathFit(window, len(self.primary), len(self.paths))
        context.produce(len(self.primary), "primary")
        context.produce(len(self.secondary), "secondary")

    def output(self, x: Frame[Vector], u: Frame[Vector], e: Frame[Vector]) -> Tracked:
        self.fit.hear(x, u)
        misfit = self.fit.misfit(self.paths, e, self.hop)
        explained = misfit <= 0.1 * dot(e[-self.hop :], e[-self.hop :]) / self.hop + TINY
        if explained or (misfit > 10 * self.last_misfit and not self.probed):
            self.age, self.probed, self.failures, self.rest, self.waiting = 0, 0, 0, 0, False
        else:
            self.age += 1
            misfit = self.investigate(x, e, misfit)
        self.last_misfit = misfit
        level = 0.3 * math.sqrt(misfit / dot(self.shown, self.shown)) if self.probed else 0.0
        return Tracked(self.paths[: len(self.primary)], self.shown, level)

    def investigate(self, x: Array, e: Array, misfit: float) -> float:
        """Try the last candidate on the new frame, then fit the next. Returns the misfit of the paths now in use."""
        best, frames = misfit, len(e) // self.hop - 1
        if self.waiting:
            trial = self.fit.misfit(self.candidate, e, self.hop)
            self.failures = 0 if trial < 0.5 * misfit else self.failures + 1
            self.probed = self.probed + 1 if self.failures == 0 or (self.probed and self.failures < 4) else 0
            if self.failures == 0 and self.probed > 3:
                self.adopt()
                misfit = trial
            best, self.waiting = min(best, trial), False
            if trial >= misfit:
                copy_into(self.candidate, self.paths)
            if self.failures >= frames:
                self.rest = REST_FRAMES
        if self.rest:
            self.rest -= 1
        elif dot(x, x) > TINY:
            stiffness = 0.1 * best * len(self.paths) / dot(self.paths, self.paths)
            self.fit.improve(self.candidate, e, min(self.age, frames) * self.hop, stiffness)
            self.waiting = True
        return misfit

    def adopt(self) -> None:
        copy_into(self.paths, self.candidate)
        for k in range(len(self.shown)):
            self.shown[k] = -self.paths[len(self.primary) + k]
