"""The controller of "A Novel Active Noise Control Method Based on Variational Mode Decomposition and Gradient Boosting
Decision Tree"."""

from __future__ import annotations

from ... import blocks as b
from ...runtime import Scope, Signal, Wiring
from ...runtime.language.background import Handover


class VMDGBDT(Wiring):
    """A window is classified in the background during the next, and chooses the regressor for the one after."""

    trained: b.TrainedModel

    def wire(self, g: Scope, x: Signal) -> Signal:
        mean, components, centres = (self.trained.arrays[name] for name in ("mean", "components", "centres"))
        features, groups = self.trained.settings["features"], self.trained.arrays.get("groups")
        g.cluster = b.NoiseClassifier(mean, components, centres, features, groups=groups)(x)  # section 2.2
        g.bank = b.GBDTBank(self.trained)(x, Handover()(g.cluster))  # section 2.3
        return g.bank

    def caption(self) -> str:
        return "VMD + GBDT"
