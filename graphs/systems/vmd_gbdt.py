"""The controller of "A Novel Active Noise Control Method Based on Variational Mode Decomposition and Gradient Boosting
Decision Tree"."""

from __future__ import annotations

from ... import blocks as b
from ...runtime import Scope, Signal, Wiring


class VMDGBDT(Wiring):
    """The window just finished chooses the regressor for the next."""

    trained: b.TrainedModel

    def wire(self, g: Scope, x: Signal) -> Signal:
        mean, components, centres = (self.trained.arrays[name] for name in ("mean", "components", "centres"))
        g.cluster = b.NoiseClassifier(mean, components, centres, self.trained.settings["features"])(x)  # section 2.2
        g.bank = b.GBDTBank(self.trained)(x, g.cluster)  # section 2.3
        return g.bank

    def caption(self) -> str:
        return "VMD + GBDT"
