"""The supervisor, and the wiring that puts any controller behind it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from ...runtime import Element, Interface, Paths, Port, Scope, Signal, Wiring, require, sample_rate
from ..acoustics.elements import Limit
from ..design.responses import as_matrix, bass_corner, check_model, energy_of, mean_delay, ringing_samples
from ..plants.plant import Size
from ..signal.delays import Delay
from ..signal.filters import VariableFIR, path_filter
from ..signal.recursive import audible, centred
from .evidence import TEST_HZ
from .governor import Governor
from .referee import TESTING, Referee
from .rein import Rein

RINGING_TAIL = 0.02  # of the model's energy
DELAYS_A_SWING = 5  # a slower test of the path is one that a gain and a delay can foretell


class Supervision(NamedTuple):
    sent: Signal
    error: Signal


class Supervisor(Wiring):
    """Stands between a controller's output y and the loudspeaker, and turns it down while it would do harm.

    ``sent`` is the drive. ``error`` is what the microphones would hear if all of y were played, so a learner that is
    given it does not wind up while it is held back. A Governor judges by the model, and a Referee by the microphones.
    Inside, ``d_hat`` is the rebuilt noise, ``left`` is what all of y would leave of it, and ``learning`` is false while
    a test of the path would mislead a learner.

    model: The controller's copy of the secondary path. For several channels it is shaped (mic, speaker, tap).
    limit: The largest drive.

        g.y, g.error = b.Supervisor(model)(y=0.5 * g.x, x=g.x, e=g.e)
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("x", "e")
    model: Paths
    limit: Size = math.inf

    def check(self) -> None:
        check_model(self.model)

    def wire(self, g: Scope, y: Signal, x: Signal, e: Signal) -> Supervision:
        g.sent = self.bounded(g.faded)
        return self.supervise(g, y, x, e, path_filter(self.model))

    def bounded(self, y: Signal) -> Signal:
        return y if self.limit == math.inf else Limit(self.limit)(y)

    def referee(self, usual: Referee) -> Referee:
        return usual

    def supervise(
        self, g: Scope, y: Signal, x: Signal | None, e: Signal, through: Callable[[Signal], Signal]
    ) -> Supervision:
        g.bounded = self.bounded(y)
        g.heard, g.anti = through(g.bounded), through(g.sent)
        g.error = e - (g.heard - g.anti if self.limit == math.inf else through(y - g.sent))
        return self.judge(g, x, e)

    def judge(self, g: Scope, x: Signal | None, e: Signal, patience: float = 1.0) -> Supervision:
        """With no reference, the error is judged against a steady one."""
        references = (1.0, 1.0) if x is None else (centred(self.model, x), audible(g, self.model, x))
        error, heard, anti = (audible(g, self.model, signal) for signal in (e, g.heard, g.anti))
        g.d_hat = error + anti
        g.left = g.d_hat - heard
        g.learning = g.mode != TESTING
        energy = energy_of(self.model) / as_matrix(self.model).shape[1]
        ringing = ringing_samples(self.model, RINGING_TAIL) / sample_rate(g)
        ruling = self.referee(Referee(ringing, energy, patience))(
            *references, error, y=g.bounded, anti=anti, left=g.left
        )
        g.allowed, g.probing, g.mode, g.reason, g.failures = ruling
        governor = Governor(energy, bass_corner(self.model))
        g.faded, g.gain = governor(y=g.bounded, heard=heard, d_hat=g.d_hat, allowed=g.allowed)
        return Supervision(g.sent, g.error)


class TrackingSupervisor(Supervisor):
    """A Supervisor for a controller that follows the secondary path. It judges by the ``present`` model.

    The ``probe`` is added to the drive after the gain, so the path can be measured while the controller is silent.

        g.y, g.error = b.TrackingSupervisor(model)(y=0.5 * g.x, x=g.x, e=g.e, present=b.Constant(model)(), probe=0.0)
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("x", "e", "present")

    def wire(self, g: Scope, y: Signal, x: Signal, e: Signal, present: Signal, probe: Signal) -> Supervision:  # type: ignore[override]
        g.sent = self.bounded(g.faded + probe)
        return self.supervise(g, y, x, e, lambda signal: VariableFIR()(signal, present))

    def referee(self, usual: Referee) -> Referee:
        return usual.but(precedent=0.0)

    def caption(self) -> str:
        return "Supervisor"


class FeedbackSupervisor(Supervisor):
    """A Supervisor for a controller with no reference."""

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)

    def wire(self, g: Scope, y: Signal, e: Signal) -> Supervision:  # type: ignore[override]
        g.sent = self.bounded(g.faded)
        return self.supervise(g, y, None, e, path_filter(self.model))

    def caption(self) -> str:
        return "Supervisor"


class ToneSupervisor(Supervisor):
    """A Supervisor for a controller of tones, which works out how its output is ``heard`` with no long filter."""

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("heard", "e")

    def wire(self, g: Scope, y: Signal, heard: Signal, e: Signal) -> Supervision:
        late = max(round(mean_delay(self.model)), 1)
        patience = max(TEST_HZ * DELAYS_A_SWING * late / sample_rate(g), 1.0)
        g.bounded, g.heard = self.bounded(y), heard
        g.sent, g.anti = g.gain * g.bounded, Delay(late)(g.gain) * heard
        g.error = e - (heard - g.anti)
        return self.judge(g, None, e, patience)

    def caption(self) -> str:
        return "Supervisor"


class Supervised(Wiring):
    """Any controller behind a Supervisor, which keeps it from making the noise louder.

    The controller hears the error that it would leave if it were not held back, and less of it while it is unstable.
    Offsets that the loudspeaker cannot play are taken out of its inputs.

    controller: A block or wiring that takes x, e or both, and gives the drive.
    model: The controller's copy of the secondary path. For several channels it is shaped (mic, speaker, tap).
    limit: The largest drive.

        g.y = b.Supervised(b.FxNLMS(model, 32, step=0.1), model)(x=g.x, e=g.e)
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    core: ClassVar[str | None] = "wanted"
    controller: Element
    model: Paths
    limit: Size = math.inf

    def check(self) -> None:
        check_model(self.model)
        ports = self.controller.interface()
        require(
            ports.inputs and ports.inputs.keys() <= {"x", "e"} and len(ports.outputs) == 1,
            f"a controller has the inputs x, e or both, and one output. {type(self.controller).__name__} does not.",
        )

    def interface(self) -> Interface:
        ports = ("x", "e") if "x" in self.controller.interface().inputs else ("e",)
        return Interface(dict.fromkeys(ports, Port()), self.controller.interface().outputs)

    def wire(self, g: Scope, *inputs: Signal) -> Signal:
        given = dict(zip(self.interface().inputs, inputs, strict=True))
        g.rein = Rein()(left=g.supervisor.left, d_hat=g.supervisor.d_hat)
        share = g.rein * g.supervisor.learning if "x" in given else g.rein
        sensed = {"x": lambda: centred(self.model, given["x"]), "e": lambda: share * centred(self.model, g.error)}
        g.wanted = self.controller(**{port: sensed[port]() for port in self.controller.interface().inputs})
        kind = Supervisor if "x" in given else FeedbackSupervisor
        g.supervisor, g.error = kind(self.model, self.limit)(y=g.wanted, **given)
        return g.supervisor

    def caption(self) -> str:
        return f"Supervised {self.controller.caption()}"
