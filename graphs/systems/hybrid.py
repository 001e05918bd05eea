"""The duct paper's controllers. Equation numbers are those of "A New Hybrid Adaptive Self-Loading Filter and GRU-Net
for Active Noise Control in a Right-Angle Bending Pipe of an Air Conditioner"."""

from __future__ import annotations

import math
from typing import ClassVar, NamedTuple

from ... import blocks as b
from ...blocks.design.responses import energy_of
from ...blocks.plants.plant import Size
from ...blocks.signal.recursive import audible, centred
from ...runtime import Array, Count, NonNegative, Reals, Scope, Signal, Wiring

EFFORT = 0.002  # against the path's energy: a little above the error that online modelling leaves in its model
ALONE_STEP, BESIDE_STEP, FINE_STEP = 0.2, 0.3, 0.06
THUMP_SECONDS = 0.3  # an offset in the noise starts with a thump, which the centred reference does not explain
SELF_LOADING, PROBE = 0.05, 0.3


class Branch(NamedTuple):
    y: Signal
    gate: Signal


class AdaptiveBranch(Wiring):
    """Section 4: FxLMS on a reference that is loaded with its own strongest tone. Its gate shuts during a burst."""

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("d_hat", "s_hat", "restart")
    update: b.RobustLMS
    self_loading: NonNegative

    def wire(self, g: Scope, x: Signal, d_hat: Signal, s_hat: Signal, restart: Signal) -> Branch:
        g.loaded = x + b.SelfLoadingFilter(self.self_loading)(x)  # eq. 42, 48-51
        g.xf = b.VariableFIR()(g.loaded, s_hat)
        g.adaptive, g.gate = self.update(x=g.loaded, xf=g.xf, target=d_hat, d_hat=d_hat, restart=restart)  # eq. 43, 47
        return Branch(g.adaptive, g.gate)

    def caption(self) -> str:
        return "ASL-FxLMS branch"


class HeardBranch(NamedTuple):
    y: Signal
    heard: Signal
    gate: Signal


class NetworkBranch(Wiring):
    """Section 3: the CNN-GRU's filter, phase-tracked and fine-tuned. ``heard`` is its output through the model."""

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("d_hat", "s_hat", "restart")
    trained: b.TrainedModel
    fine_tune: b.FineTuneFilter

    def wire(self, g: Scope, x: Signal, d_hat: Signal, s_hat: Signal, restart: Signal) -> HeardBranch:
        g.network = b.CNNGRU(self.trained)(x)  # Table 2
        if self.trained.settings["head"] == "waveform":
            g.tracked = b.FramePlayer()(g.network)
        else:
            tracking = b.PhaseTrackingFilter(self.trained.plant.model)  # eq. 21-32
            g.tracked = tracking(x=x, taps=g.network, e=g.tuned_error)
        g.xf = b.VariableFIR()(x, s_hat)
        g.tuned, g.gate = self.fine_tune(  # eq. 33, 34
            x=x, y_fixed=g.tracked, xf=g.xf, d_hat=d_hat, model=s_hat, restart=restart
        )
        g.tuned_f = b.VariableFIR()(g.tuned, s_hat)
        g.tuned_error = d_hat - g.tuned_f  # eq. 11
        return HeardBranch(g.tuned, g.tuned_f, g.gate)

    def caption(self) -> str:
        return "CNN-GRU branch"


def _listen(g: Scope, model: Array, probe: float, x: Signal, e: Signal) -> None:
    """What both controllers know of the plant, from the microphones and from what they ``sent``."""
    g.centred, g.audible = centred(model, x), audible(g, model, e)
    g.error = b.Burst(THUMP_SECONDS)(g.audible)
    online = b.OnlinePathModel(model, ratio=probe)  # eq. 45, 52, 53
    g.s_hat, g.injected, g.restart = online(x=g.centred, e=g.error, d_hat=g.d_hat)
    g.d_hat = b.DisturbanceEstimator()(e=g.error, y=g.sent, model=g.s_hat)  # eq. 15


def _send(g: Scope, model: Array, limit: float, y: Signal, x: Signal, e: Signal) -> None:
    """Eq. 44, under supervision."""
    g.sent = b.TrackingSupervisor(model, limit)(y=y, x=x, e=e, present=g.s_hat, probe=-g.injected).sent


class ASLFxLMS(Wiring):
    """The adaptive branch alone, with the secondary path modelled online.

    ``probe=0`` switches the online modelling off, and ``self_loading=0`` the loading. ``limit`` is the largest drive.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    model: Reals
    taps: Count = 256
    step: NonNegative = ALONE_STEP
    self_loading: NonNegative = SELF_LOADING
    probe: NonNegative = PROBE
    effort: NonNegative = EFFORT
    limit: Size = math.inf

    def wire(self, g: Scope, x: Signal, e: Signal) -> Signal:
        update = b.RobustLMS(self.taps, self.step, self.effort * energy_of(self.model))
        _listen(g, self.model, self.probe, x, e)
        g.asl, g.gate = AdaptiveBranch(update, self.self_loading)(
            x=g.centred, d_hat=g.d_hat, s_hat=g.s_hat, restart=g.restart
        )
        _send(g, self.model, self.limit, g.asl, x, e)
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
    """Section 2.2 and Figure 2: a convex combination of the adaptive branch and the network branch."""

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    trained: b.TrainedModel
    model: Reals
    step: NonNegative = BESIDE_STEP
    fine_step: NonNegative = FINE_STEP
    self_loading: NonNegative = SELF_LOADING
    probe: NonNegative = PROBE
    effort: NonNegative = EFFORT
    limit: Size = math.inf

    def wire(self, g: Scope, x: Signal, e: Signal) -> Signal:
        taps, effort = self.trained.taps, self.effort * energy_of(self.model)
        _listen(g, self.model, self.probe, x, e)
        known = {"x": g.centred, "d_hat": g.d_hat, "s_hat": g.s_hat, "restart": g.restart}
        g.asl, g.asl_gate = AdaptiveBranch(b.RobustLMS(taps, self.step, effort), self.self_loading)(**known)
        g.cnn, g.cnn_heard, g.cnn_gate = NetworkBranch(self.trained, b.FineTuneFilter(taps, self.fine_step, effort))(
            **known
        )
        g.asl_heard = b.VariableFIR()(g.asl, g.s_hat)
        g.mixed = b.ConvexCombiner(initial=0)(  # eq. 12-14
            a=g.asl, b=g.cnn, a_heard=g.asl_heard, b_heard=g.cnn_heard, e=g.error, gate=g.gate
        )
        g.mix = g.mixed.probe("mix")
        g.gate = g.cnn_gate + g.mix * (g.asl_gate - g.cnn_gate)
        _send(g, self.model, self.limit, g.mixed, x, e)
        return g.sent
