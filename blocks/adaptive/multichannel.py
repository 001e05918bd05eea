"""Filtered-x LMS with any numbers of references, loudspeakers and microphones."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ...runtime import Array, Block, Context, Value, Vector, add_scaled, derived, dot, require, state
from ..signal.design import check_response, effective_length
from ..signal.filters import push_rows
from ..signal.parts import TINY, Peak, Quietest
from .lms import check_adaptation


class MultichannelFxLMS(Block):
    """y[l] = Σ w[l, r]·x[r];  w[l, r] = leak w[l, r] + step Σ e[m] xf[m, l, r],  xf[m, l, r] = model[m, l] * x[r].

    ``model`` is shaped (mic m, speaker l, tap), and the weights (speaker l, reference r, tap). With ``normalised``, the
    step is divided by the energy in all of xf, held at its peak for ``memory`` seconds. Without a ``step``, it takes a
    normalised one that is small against the paths' length. With one reference, ``x`` may be a sample.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    model: Array
    taps: int = 256
    step: float | None = None
    leak: float = 1.0
    normalised: bool = False
    memory: float = 0.0
    initial: Array | None = None
    rate: float = derived()
    divides: bool = derived()
    model_energy: float = derived()
    held: Peak = derived()
    hiss: Quietest = derived()
    w: Array = state()
    y: Array = state()
    references: Array = state()
    filtered: Array = state()
    latest: Array = state()
    position: int = state(0)
    filtered_position: int = state(0)

    def check(self) -> None:
        check_response(self.model, 3)
        check_adaptation(self.taps, self.step, self.leak)

    def setup(self, context: Context) -> None:
        (mics, speakers, length), references = self.model.shape, context.length("x")
        context.expect("e", mics)
        context.produce(speakers)
        shape = speakers, references, self.taps
        require(self.initial is None or self.initial.shape == shape, f"initial must be shaped {shape}.")
        self.rate = min(4 / effective_length(self.model, 0.05), 0.3) if self.step is None else self.step
        self.divides, self.held = self.normalised or self.step is None, Peak(self.memory * context.fs)
        self.model_energy, self.hiss = float(np.square(self.model).sum()), Quietest(32)
        self.w, self.y = np.zeros(shape) if self.initial is None else self.initial, np.zeros(speakers)
        self.references = np.zeros((references, 2 * max(self.taps, length)))
        self.latest = np.zeros(mics * speakers * references)
        self.filtered = np.zeros((len(self.latest), 2 * self.taps))

    def output(self, x: Value) -> Vector:
        self.position = push_rows(self.references, self.position, x)
        for speaker in range(len(self.y)):
            self.y[speaker] = 0.0
            for reference in range(len(self.references)):
                self.y[speaker] += dot(self.w[speaker, reference], self.references[reference, self.position :])
        return self.y

    def update(self, e: Vector) -> None:
        speakers, references = len(self.y), len(self.references)
        for row in range(len(self.latest)):
            path = self.model[row // (speakers * references), row // references % speakers]
            self.latest[row] = dot(path, self.references[row % references, self.position :])
        self.filtered_position = start = push_rows(self.filtered, self.filtered_position, self.latest)
        step = self.rate / self.energy(e) if self.divides else self.rate
        for row in range(len(self.latest)):
            mic, w = row // (speakers * references), self.w[row // references % speakers, row % references]
            if mic == 0 and self.leak != 1.0:
                add_scaled(w, self.leak - 1.0, w)
            add_scaled(w, step * e[mic], self.filtered[row, start:])

    def energy(self, e: Array) -> float:
        """With a floor like Normaliser's."""
        total = 0.0
        for row in self.filtered:
            total += dot(row[: self.taps], row)
        for row in self.references:
            total += (
                0.01 * self.model_energy * dot(row[self.position : self.position + self.taps], row[self.position :])
            )
        return self.held.push(total) + 0.01 * self.taps * self.hiss.push(dot(e, e)) + TINY
