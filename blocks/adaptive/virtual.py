"""Controlling the sound at points that have no microphone."""

from __future__ import annotations

from typing import ClassVar

from ...runtime import Element, Interface, Paths, Scope, Signal, Wiring, require
from ..signal.filters import path_filter


class VirtualSensing(Wiring):
    """Any controller, made to work on an estimate of the error at remote points, such as ears:

    e_remote = observer*(e + model*y) - remote_model*y.

    ``graphs.virtual_sensing`` calibrates one from a plant's monitors.

    controller: A block or wiring with an input e. It must have been built for ``remote_model``.
    model: The copy of the path to the real microphones.
    observer: The filters that give the noise at the remote points from that at the microphones, as (point, mic, tap).
    remote_model: The copy of the path to the remote points, as late as the observer's estimate is.

        g.y = b.VirtualSensing(b.FxNLMS(model, 32, step=0.1), model, [0.5], model)(x=g.x, e=g.e)

    Source: Roure and Albarrazin, "The remote microphone technique for active noise control".
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    core: ClassVar[str | None] = "sent"
    controller: Element
    model: Paths
    observer: Paths
    remote_model: Paths

    def check(self) -> None:
        require("e" in self.controller.interface().inputs, f"{self.controller.caption()} does not listen to an error.")

    def interface(self) -> Interface:
        return self.controller.interface().untyped()

    def wire(self, g: Scope, *inputs: Signal) -> Signal:
        sensed = dict(zip(self.interface().inputs, inputs, strict=True))
        g.d_hat = sensed["e"] + path_filter(self.model)(g.sent)
        estimate = path_filter(self.observer)(g.d_hat)
        is_single = self.observer.ndim == 3 and self.remote_model.ndim == 1
        g.d_remote = estimate[0] if is_single else estimate
        g.e_remote = g.d_remote - path_filter(self.remote_model)(g.sent)
        g.sent = self.controller(**sensed | {"e": g.e_remote})
        return g.sent

    def caption(self) -> str:
        return f"Virtual {self.controller.caption()}"
