"""The duct paper's controllers. Equation numbers are those of "A New Hybrid Adaptive Self-Loading Filter and GRU-Net
for Active Noise Control in a Right-Angle Bending Pipe of an Air Conditioner"."""

from __future__ import annotations

from typing import ClassVar

from ... import blocks as b
from ...runtime import Array, Scope, Signal, Wiring

EFFORT = 0.002  # against the path's energy: a little above the error that online modelling leaves in its model


class ASLFxLMS(Wiring):
    """Section 4: FxLMS on a reference loaded with its own strongest tone, with the secondary path modelled online.

    ``probe=0`` switches the online modelling off, and ``self_loading=0`` the loading.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    model: Array
    taps: int = 256
    step: float = 0.2
    self_loading: float = 0.05
    probe: float = 0.3
    effort: float = EFFORT

    def wire(self, g: Scope, x: Signal, e: Signal) -> Signal:
        g.s_hat, g.injected, g.restart = b.OnlinePathModel(self.model, ratio=self.probe)(
            x, e, g.d_hat
        )  # eq. 45, 52, 53
        g.d_hat = b.DisturbanceEstimator()(e, g.sent, g.s_hat)  # eq. 15
        g.loaded = x + b.SelfLoadingFilter(self.self_loading)(x)  # eq. 42, 48-51
        g.xf = b.VariableFIR()(g.loaded, g.s_hat)
        update = b.RobustLMS(self.taps, self.step, self.effort * float(self.model @ self.model))  # eq. 43, 47
        g.adaptive, g.gate = update(g.loaded, g.xf, g.d_hat, g.d_hat, g.restart)
        g.sent = g.adaptive - g.injected  # eq. 44
        return g.sent

    def caption(self) -> str:
        return "ASL-FxLMS"


class NetworkControl(Wiring):
    """Section 3.1: the trained CNN-GRU alone. It does not listen to the error."""

    trained: b.TrainedModel

    def wire(self, g: Scope, x: Signal) -> Signal:
        g.network = b.CNNGRU(self.trained)(x)
        if self.trained.settings["head"] == "waveform":
            return b.FramePlayer()(g.network)
        return b.VariableFIR()(x, g.network)

    def caption(self) -> str:
        return "CNN-GRU control"


class Hybrid(Wiring):
    """Section 2.2: a convex combination of ASL-FxLMS and the CNN-GRU, the latter phase-tracked and fine-tuned."""

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    trained: b.TrainedModel
    model: Array
    step: float = 0.3
    fine_step: float = 0.06
    self_loading: float = 0.05
    probe: float = 0.3
    effort: float = EFFORT

    def wire(self, g: Scope, x: Signal, e: Signal) -> Signal:
        taps, effort, filtered = self.trained.taps, self.effort * float(self.model @ self.model), b.VariableFIR()
        update, fine_tune = b.RobustLMS(taps, self.step, effort), b.FineTuneFilter(taps, self.fine_step, effort)
        g.s_hat, g.injected, g.restart = b.OnlinePathModel(self.model, ratio=self.probe)(
            x, e, g.d_hat
        )  # eq. 45, 52, 53
        g.d_hat = b.DisturbanceEstimator()(e, g.sent, g.s_hat)  # eq. 15

        g.loaded = x + b.SelfLoadingFilter(self.self_loading)(x)  # eq. 42, 48-51
        g.loaded_f = filtered(g.loaded, g.s_hat)
        g.adaptive, g.adaptive_gate = update(g.loaded, g.loaded_f, g.d_hat, g.d_hat, g.restart)  # eq. 43, 47
        g.adaptive_f = filtered(g.adaptive, g.s_hat)

        g.network = b.CNNGRU(self.trained)(x)  # Table 2
        if self.trained.settings["head"] == "waveform":
            g.tracked = b.FramePlayer()(g.network)
        else:
            g.tracked = b.PhaseTrackingFilter(self.trained.plant.model)(x, g.network, g.tuned_error)  # eq. 21-32
        g.xf = filtered(x, g.s_hat)
        g.tuned, g.tuned_gate = fine_tune(x, g.tracked, g.xf, g.d_hat, g.s_hat, g.restart)  # eq. 33, 34
        g.tuned_f = filtered(g.tuned, g.s_hat)
        g.tuned_error = g.d_hat - g.tuned_f  # eq. 11

        g.mixed = b.ConvexCombiner(initial=0)(g.adaptive, g.tuned, g.adaptive_f, g.tuned_f, e, g.gate)  # eq. 12-14
        g.mix = g.mixed.probe("mix")
        g.gate = g.tuned_gate + g.mix * (g.adaptive_gate - g.tuned_gate)
        g.sent = g.mixed - g.injected
        return g.sent
