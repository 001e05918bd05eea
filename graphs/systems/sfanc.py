"""Selective fixed-filter control, followed by FxNLMS.

After Luo, Shi and Gan, "A hybrid SFANC-FxNLMS algorithm for active noise control based on deep learning". Band energies
choose the filter here, in the place of their network.
"""

from __future__ import annotations

from typing import ClassVar

from ... import blocks as b
from ...blocks.learned.regressors.kernel import FADE
from ...runtime import Reals, Scope, Signal, Wiring


class SFANC(Wiring):
    """y = the trained filter for the kind of noise just heard, plus an FxNLMS that learns what it leaves."""

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    trained: b.TrainedModel
    model: Reals

    def wire(self, g: Scope, x: Signal, e: Signal) -> Signal:
        mean, components, centres = (self.trained.arrays[name] for name in ("mean", "components", "centres"))
        g.cluster = b.NoiseClassifier(mean, components, centres, "bands")(x)
        g.fixed = b.FilterBank(self.trained.arrays["filters"])(x, b.CrossFade(len(centres), FADE)(g.cluster))
        g.adaptive = b.FxNLMS(self.model, self.trained.taps)(x, e)
        return g.fixed + g.adaptive
