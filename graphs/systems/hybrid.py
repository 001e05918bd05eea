"""The duct paper's controllers. Equation numbers are those of "A New Hybrid Adaptive Self-Loading Filter and GRU-Net
for Active Noise Control in a Right-Angle Bending Pipe of an Air Conditioner"."""

from __future__ import annotations

import math
from typing import ClassVar, NamedTuple

from ... import blocks as b
from ...blocks.adaptive.online_path import Modelled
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
    model: Reals
    update: b.RobustLMS
    self_loading: NonNegative

    def wire(self, g: Scope, x: Signal, d_hat: Signal, s_hat: Signal, restart: Signal) -> Branch:
        g.centred = centred(self.model, x)
        g.loaded = g.centred + b.SelfLoadingFilter(self.self_loading)(g.centred)  # eq. 42, 48-51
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
    model: Reals
    trained: b.TrainedModel
    fine_tune: b.FineTuneFilter

    def wire(self, g: Scope, x: Signal, d_hat: Signal, s_hat: Signal, restart: Signal) -> HeardBranch:
        g.centred = x = centred(self.model, x)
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


class AudibleError(Wiring):
    """The error without the rumble that the loudspeaker cannot play, and without its first thump."""

    model: Reals

    def wire(self, g: Scope, e: Signal) -> Signal:
        g.audible = audible(g, self.model, e)
        return b.Burst(THUMP_SECONDS)(g.audible)

    def caption(self) -> str:
        return "High-pass"


class PathModelling(b.OnlinePathModel):
    """For a reference as it comes. Its probe is to be added to the drive."""

    def wire(self, g: Scope, x: Signal, e: Signal, d_hat: Signal) -> Modelled:
        g.centred = centred(self.initial, x)
        model, probe, restart = super().wire(g, g.centred, e, d_hat)
        return Modelled(model, -probe, restart)

    def caption(self) -> str:
        return "Online path model"


def _listen(g: Scope, model: Array, probe: float, x: Signal, e: Signal) -> None:
    """What both controllers know of the plant, from the microphones and from what they ``sent``."""
    g.error = AudibleError(model)(e)
    g.s_hat, g.v, g.restart = PathModelling(model, ratio=probe)(x=x, e=g.error, d_hat=g.d_hat)  # eq. 45, 52, 53
    g.d_hat = b.DisturbanceEstimator()(e=g.error, y=g.sent, model=g.s_hat)  # eq. 15


def _send(g: Scope, model: Array, limit: float, y: Signal, x: Signal, e: Signal) -> None:
    """Eq. 44, under supervision."""
    g.sent = b.TrackingSupervisor(model, limit)(y=y, x=x, e=e, present=g.s_hat, probe=g.v).sent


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
        g.asl, g.gate = AdaptiveBranch(self.model, update, self.self_loading)(
            x=x, d_hat=g.d_hat, s_hat=g.s_hat, restart=g.restart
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
        known = {"x": x, "d_hat": g.d_hat, "s_hat": g.s_hat, "restart": g.restart}
        g.asl, g.g_A = AdaptiveBranch(self.model, b.RobustLMS(taps, self.step, effort), self.self_loading)(**known)
        g.cnn, g.y_CGf, g.g_CG = NetworkBranch(
            self.model, self.trained, b.FineTuneFilter(taps, self.fine_step, effort)
        )(**known)
        g.y_Af = b.VariableFIR()(g.asl, g.s_hat)
        g.mixed = b.ConvexCombiner(initial=0)(  # eq. 12-14
            a=g.asl, b=g.cnn, a_heard=g.y_Af, b_heard=g.y_CGf, e=g.error, gate=g.gate
        )
        g.mix = g.mixed.probe("mix")
        g.gate = g.g_CG + g.mix * (g.g_A - g.g_CG)
        _send(g, self.model, self.limit, g.mixed, x, e)
        return g.sent
