"""Selective fixed-filter control, followed by FxNLMS.

After Luo, Shi and Gan, "A hybrid SFANC-FxNLMS algorithm for active noise control based on deep learning". Band energies
choose the filter here, in the place of their network.
"""

from __future__ import annotations

import math
from typing import ClassVar

from ... import blocks as b
from ...blocks.design.responses import energy_of
from ...blocks.learned.regressors.kernel import FADE
from ...blocks.plants.plant import Size
from ...blocks.signal.recursive import audible, centred
from ...runtime import Reals, Scope, Signal, Wiring
from ...runtime.language.background import Handover


class SFANC(Wiring):
    """y = the trained filter for the kind of noise just heard, plus an FxNLMS that learns what it leaves."""

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    trained: b.TrainedModel
    model: Reals
    limit: Size = math.inf

    def wire(self, g: Scope, x: Signal, e: Signal) -> Signal:
        mean, components, centres = (self.trained.arrays[name] for name in ("mean", "components", "centres"))
        g.cluster = b.NoiseClassifier(mean, components, centres, "bands", groups=self.trained.arrays.get("groups"))(x)
        g.centred, g.xf = centred(self.model, x), b.FIR(self.model)(audible(g, self.model, x))
        g.fixed = b.FilterBank(self.trained.arrays["filters"])(
            g.centred, b.CrossFade(len(centres), FADE)(Handover()(g.cluster))
        )
        g.remainder = g.supervisor.d_hat - b.FIR(self.model)(audible(g, self.model, g.fixed))
        taps = self.trained.taps
        g.mu = b.AutomaticStep(taps)(xf=g.xf, error=g.supervisor.left, d_hat=g.remainder)
        normaliser = b.Normaliser(taps, energy_of(self.model))
        g.scaled = g.supervisor.learning * normaliser(g.centred, g.xf, g.remainder - g.fit)
        g.adaptive, g.fit = b.ShadowedFilter(taps)(g.centred, g.xf, g.scaled, g.mu)
        g.supervisor = b.Supervisor(self.model, self.limit)(y=g.fixed + g.adaptive, x=x, e=e).sent
        return g.supervisor
