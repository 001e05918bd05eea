"""The duct paper's equations as printed, where Antiphase departs from them. quality.py measures what each costs."""

import math
from typing import NamedTuple
from unittest import mock

import numpy as np

from antiphase import blocks as b
from antiphase.blocks.learned.clips import Clips
from antiphase.blocks.learned.cnn_gru import training
from antiphase.graphs import train
from antiphase.graphs.systems.hybrid import EFFORT
from antiphase.runtime import Block, Sample, Signal, Wiring, state


class Combiner(Block):
    """Eq. 14: the other sign, on outputs that have not passed the secondary path's model. The step is 10."""

    sigma: float = state(0.0)
    mix: float = state(0.5)

    def output(self, a: Sample, b: Sample) -> Sample:
        return b + self.mix * (a - b)

    def update(self, a: Sample, b: Sample, e: Sample) -> None:
        self.sigma += 10 * 2 * e / (1 + e * e) ** 2 * (b - a) * self.mix * (1 - self.mix)
        self.mix = 1 / (1 + math.exp(-self.sigma))


class Probe(Block):
    """Eq. 45: unit noise times the last error's size."""

    size: float = state(0.0)

    def output(self, noise: Sample) -> Sample:
        return noise * self.size

    def update(self, e: Sample) -> None:
        self.size = abs(e)


class Adapted(NamedTuple):
    y: Signal
    gate: Signal


class LoadingSubtracted(Wiring):
    """Eq. 44: the self-loading tone is taken off the output. Its input x is the reference plus that tone."""

    def wire(self, g, x, xf, target, d_hat, restart) -> Adapted:
        g.tone = 0.5 * b.SelfLoadingFilter()(x)
        model = b.named_plant("duct").model
        update = b.RobustLMS(effort=EFFORT * float(model @ model))
        g.y, g.gate = update(x, xf, target + b.FIR(model)(g.tone), d_hat, restart)
        return Adapted(g.y - g.tone, g.gate)


def with_kernel_3(plant):
    with mock.patch.object(training, "KERNEL", 3):
        return train("cnn-gru", None, plant)


def from_zero(plant):
    pooled = Clips.pooled_filter
    with mock.patch.object(Clips, "pooled_filter", lambda *given: (np.zeros(plant.taps), pooled(*given)[1])):
        return train("cnn-gru", None, plant)
